//! `plan` and `apply`: the `prepare` roles, the checks, the `before` roles, the cluster, and the other roles.

use super::agenda::{Agenda, Selection};
use super::build;
use super::catalog::Catalog;
use super::fleet::{Fleet, Survey};
use super::ledger::{Fate, Ledger, Summary};
use super::membership;
use super::plan::{self, Action, Plan, Scope};
use super::preview::{HostPreview, Preview};
use super::roles::{Changes, Pass, Scene};
use crate::host::Depth;
use crate::host::record::Operation;
use crate::inventory::{Cluster, Host, Phase};
use crate::model::{Name, Version};
use crate::report::{Problem, Reporter, Result};
use crate::role::Mode;
use crate::ssh::Holder;

/// What a run is to do, before any host is contacted.
pub struct Intent<'a> {
    catalog: &'a Catalog<'a>,
    agenda: Agenda<'a>,
    /// Absent if the run is for roles alone.
    cluster: Option<&'a Cluster>,
    reclaim: Vec<Name>,
}

/// A run that has looked at its hosts.
pub struct Run<'a> {
    intent: &'a Intent<'a>,
    fleet: &'a Fleet<'a>,
    survey: Survey<'a>,
    /// The preview's plan for the cluster, while it still holds.
    plan: Option<Plan<'a>>,
}

impl<'a> Intent<'a> {
    pub fn new(catalog: &'a Catalog<'a>, selection: &Selection) -> Result<Self> {
        let agenda = Agenda::new(catalog.inventory, &catalog.playbook, selection)?;
        let is_a_node =
            |name: &&Name| catalog.inventory.nodes().any(|host| host.name == **name && agenda.may_change(host));
        if let Some(name) = selection.reclaim.iter().find(|name| !is_a_node(name)) {
            return Err(Problem::input(format!(
                "--reclaim takes a node of the inventory that the run may change, and {name} is none"
            )));
        }
        Ok(Self {
            catalog,
            agenda,
            reclaim: selection.reclaim.clone(),
            cluster: catalog.inventory.cluster.as_ref().filter(|_| selection.role.is_none()),
        })
    }

    /// Connections to the hosts that the run concerns. Control planes always do: they are locked first.
    pub fn fleet(&self, reporter: &Reporter) -> Result<Fleet<'a>> {
        let (inventory, with_roles) = (self.catalog.inventory, self.agenda.hosts());
        let everyone = self.agenda.looks_at_every_host();
        let is_concerned = |host: &&Host| {
            everyone
                || with_roles.contains(&host.name)
                || host.is_control_plane()
                || (self.cluster.is_some() && host.serves_the_cluster())
        };
        Fleet::new(inventory, inventory.hosts.iter().filter(is_concerned), reporter)
    }

    /// With a `holder` the hosts are locked, so that the run can go on to change them.
    pub async fn begin(&'a self, fleet: &'a Fleet<'a>, holder: Option<&Holder>) -> Result<Run<'a>> {
        // A secret that is missing should be the first thing said.
        Pass::new(fleet, &self.agenda, Mode::Plan)?;
        let mut run =
            Run { intent: self, fleet, survey: fleet.survey_as_found(Depth::Quick, holder).await?, plan: None };
        run.mark_reclaimed()?;
        // Otherwise the plan says it, with whatever else is wrong.
        if self.cluster.is_none() || self.agenda.has_work_in(Phase::Prepare) {
            run.refuse_strangers()?;
        }
        Ok(run)
    }
}

impl<'a> Run<'a> {
    pub async fn preview(&mut self) -> Result<Preview> {
        let (pass, ledger) =
            (Pass::new(self.fleet, &self.intent.agenda, Mode::Plan)?, Ledger::new(&self.fleet.reporter));
        let has_changes = |changes: &Changes, name: &Name| changes.get(name).is_some_and(|changes| !changes.is_empty());

        let mut prepare = pass.run(Phase::Prepare, self.scene(&ledger, &|_| false)).await;
        self.plan = self.plan_cluster(&ledger, &|host| has_changes(&prepare, &host.name)).await?;
        let mut before = pass.run(Phase::Before, self.scene(&ledger, &|name| has_changes(&prepare, name))).await;
        let node = |name: &Name| self.plan.iter().flat_map(Plan::hosts).find(|node| node.name == *name);
        let is_waiting = |name: &Name| {
            has_changes(&prepare, name)
                || has_changes(&before, name)
                || node(name).is_some_and(|node| node.has_changes())
        };
        let mut after = pass.run(Phase::After, self.scene(&ledger, &is_waiting)).await;

        let hosts = self.survey.machines.iter().map(|machine| {
            let (name, node) = (&machine.host.name, node(&machine.host.name));
            let early = [
                prepare.remove(name),
                before.remove(name),
                node.map(|node| node.changes.clone()),
                self.plan.as_ref().map(|plan| plan.settings.on(name)),
            ];
            HostPreview {
                name: name.clone(),
                kind: machine.host.kind,
                os: machine.facts.os.name.clone(),
                changes: early.into_iter().flatten().flatten().collect(),
                reclaim: machine.facts.is_reclaimed,
                action: node.map_or(Action::Keep, |node| node.action),
                kubernetes: node.filter(|node| node.member.host.is_node()).map(|node| node.version),
                node_changes: node.map(|node| node.node_changes.clone()).unwrap_or_default(),
                owes_proof: node.is_some_and(|node| node.owes_proof),
                later_changes: after.remove(name).unwrap_or_default(),
            }
        });
        let (hosts, changes) =
            (hosts.collect(), self.plan.as_ref().map(|plan| plan.changes.clone()).unwrap_or_default());
        let Summary { cluster, kubernetes, problems, .. } = ledger.into_summary(self.fleet.inventory, self.version());
        Ok(Preview { cluster, kubernetes, hosts, changes, problems })
    }

    /// Fails only if it has changed nothing. Otherwise the summary holds what went wrong.
    pub async fn apply(mut self) -> Result<Summary> {
        let ledger = Ledger::new(&self.fleet.reporter);
        match self.stages(&ledger).await {
            Err(problem) if ledger.is_untouched() => return Err(problem),
            Err(problem) => ledger.complain(problem),
            Ok(()) => {}
        }
        let mut summary = ledger.into_summary(self.fleet.inventory, self.version());
        super::doctor::explain(self.fleet, &mut summary.problems).await;
        Ok(summary)
    }

    async fn stages(&mut self, ledger: &Ledger) -> Result<()> {
        let pass = Pass::new(self.fleet, &self.intent.agenda, Mode::Apply)?;
        self.run_early_roles(&pass, Phase::Prepare, ledger).await?;
        self.run_early_roles(&pass, Phase::Before, ledger).await?;
        if let Some(plan) = &self.plan {
            build::build(plan, ledger, &self.fleet.reporter).await;
            if plan.has_changes() && self.intent.agenda.has_work_in(Phase::After) {
                self.survey.refresh().await;
            }
        }
        pass.run(Phase::After, self.scene(ledger, &|_| false)).await;
        Ok(())
    }

    /// Runs one phase, and then makes sure of a plan that has passed preflight and allows for what the phase did.
    async fn run_early_roles(&mut self, pass: &Pass<'a>, phase: Phase, ledger: &Ledger) -> Result<()> {
        let changes = pass.run(phase, self.scene(ledger, &|_| false)).await;
        let has_failures = self.survey.machines.iter().any(|machine| ledger.blocker(&machine.host.name).is_some());
        if changes.values().any(|changes| !changes.is_empty())
            || (has_failures && self.intent.agenda.has_work_in(phase))
        {
            self.survey.refresh().await;
            self.mark_reclaimed()?;
            self.plan = None;
        }
        if self.plan.is_none() {
            self.plan = self.plan_cluster(ledger, &|_| false).await?;
        } else if phase == Phase::Prepare {
            self.skip_unreachable(ledger);
        }
        Ok(())
    }

    async fn plan_cluster(&self, ledger: &Ledger, is_unprepared: &dyn Fn(&Host) -> bool) -> Result<Option<Plan<'a>>> {
        let Some(cluster) = self.intent.cluster else { return Ok(None) };
        let blocked_control_plane =
            self.fleet.inventory.control_planes().find_map(|host| match ledger.fate(&host.name) {
                Fate::Skipped => None,
                _ => ledger.blocker(&host.name),
            });
        if let Some(on) = blocked_control_plane.or(ledger.halted_by()) {
            self.fleet
                .inventory
                .nodes()
                .for_each(|host| ledger.mark(&host.name, Fate::Waiting { on: ledger.halt(on.clone()) }));
            return Ok(None);
        }
        let may_change = |host: &Host| self.intent.agenda.may_change(host) && ledger.blocker(&host.name).is_none();
        let plan = plan::make(
            cluster,
            self.fleet,
            &self.survey,
            self.intent.catalog,
            &Scope { may_change: &may_change, is_unprepared },
            None,
        )
        .await?;
        self.skip_unreachable(ledger);
        Ok(Some(plan))
    }

    fn skip_unreachable(&self, ledger: &Ledger) {
        for (host, problem) in self
            .survey
            .unreachable
            .iter()
            .filter(|(host, _)| host.serves_the_cluster() && self.intent.agenda.may_change(host))
        {
            ledger.skip(host, problem);
        }
    }

    /// From here on, a host that is to be reclaimed counts as one with unfinished work of ours on it.
    fn mark_reclaimed(&mut self) -> Result<()> {
        let Some(cluster) = self.intent.cluster else { return Ok(()) };
        let is_wanted = |host: &Host| self.intent.reclaim.contains(&host.name);
        let all = self.survey.machines.iter().map(|machine| (machine.host, &machine.facts));
        // Asking twice must not wipe what has joined by now, even if every control plane is named.
        let ca = match membership::find(&cluster.name, all.clone().filter(|(host, _)| !is_wanted(host)))? {
            None => membership::find(&cluster.name, all)?.cloned(),
            found => found.cloned(),
        };
        for machine in self.survey.machines.iter_mut().filter(|machine| is_wanted(machine.host)) {
            if membership::joined_ca(&cluster.name, &machine.facts).is_some_and(|joined| Some(joined) == ca.as_ref()) {
                self.fleet
                    .reporter
                    .warn(format!("{} is in {} already, so it is not reclaimed", machine.host.name, cluster.name));
                continue;
            }
            machine.facts.is_reclaimed = true;
            machine.facts.record.cluster = Some(cluster.name.to_string());
            machine.facts.record.unfinished = Some(Operation::Reset);
        }
        Ok(())
    }

    /// Not even a `prepare` role touches a node of another cluster.
    fn refuse_strangers(&self) -> Result<()> {
        let Some(cluster) = &self.fleet.inventory.cluster else { return Ok(()) };
        let ca =
            membership::find(&cluster.name, self.survey.machines.iter().map(|machine| (machine.host, &machine.facts)))?;
        // With every control plane silent there is no telling, and the plan says that instead.
        let is_blind = ca.is_none() && self.survey.unreachable.iter().any(|(host, _)| host.is_control_plane());
        let nodes = self
            .survey
            .machines
            .iter()
            .filter(|machine| machine.is_a_node() && self.intent.agenda.may_change(machine.host));
        let strangers =
            nodes.filter_map(|machine| membership::has_joined(&cluster.name, ca, machine.host, &machine.facts).err());
        match Problem::any(strangers) {
            Err(_) if is_blind => self.survey.require(Host::is_control_plane),
            verdict => verdict,
        }
    }

    fn version(&self) -> Option<Version> {
        let running = || self.survey.machines.iter().filter_map(|machine| machine.facts.api_server).min();
        self.plan
            .as_ref()
            .map(|plan| plan.layout.config.version)
            .or_else(running)
            .filter(|_| self.fleet.inventory.cluster.is_some())
    }

    fn scene<'s>(&'s self, ledger: &'s Ledger, is_waiting: &'s dyn Fn(&Name) -> bool) -> Scene<'s, 'a> {
        Scene { survey: &self.survey, ledger, version: self.version(), is_waiting }
    }
}
