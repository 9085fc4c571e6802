//! Moving a live cluster to the inventory's version, a minor at a time. What is left to do is read from
//! the hosts before each hop, so a run that was cut short is simply run again.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;

use super::catalog::Catalog;
use super::fleet::{Fleet, Survey};
use super::layout::Layout;
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::plugin::Plugin;
use super::rolling::{Pace, Rolling};
use super::running::Running;
use super::settings::{self, Pending};
use super::setup::{Extent, Kit};
use super::supply::Supply;
use super::{Operation, Outline, Summary, external_etcd, hops, offer};
use crate::checks;
use crate::host::Depth;
use crate::kube::settings::Target;
use crate::kube::{Node, upgrade};
use crate::model::{Name, Version};
use crate::report::{Problem, Result, names};
use crate::ssh::Holder;

pub struct Upgrade<'a> {
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    survey: Survey<'a>,
    hops: Vec<Version>,
    last: Version,
    /// What each node's kubelet is to be in the end.
    goals: HashMap<&'a Name, Version>,
    pace: Pace,
    ledger: Ledger,
    outline: Outline,
}

/// One step of the way, on the cluster as it is.
struct Hop<'h, 'a> {
    version: Version,
    /// Where the way ends.
    last: Version,
    running: &'h Running<'a>,
    goals: &'h HashMap<&'a Name, Version>,
    survey: &'h Survey<'a>,
}

pub async fn prepare<'a>(
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    pace: Pace,
    holder: &Holder,
) -> Result<Upgrade<'a>> {
    let survey = fleet.survey_to(Depth::Thorough, Some(holder)).await?;
    let running = Running::reach(fleet, &survey).await?;
    fleet.reporter.stage("Checking");
    let host = running.live.api.connection();
    let api_servers: Vec<_> = running.control_planes().filter_map(|member| member.facts.api_server).collect();
    let mut hops = Vec::<Version>::new();
    for wanted in hops::route(&api_servers, running.cluster.kubernetes)? {
        let known = wanted.exact().filter(|exact| api_servers.contains(exact));
        let version = if let Some(known) = known { known } else { offer::newest(fleet, host, wanted).await? };
        hops.extend(hops.last().is_none_or(|last| *last < version).then_some(version));
    }
    let last = *hops.last().expect("a route starts where the cluster is");
    let goals = goals(&running, last).await?;
    let hop = |version| Hop { version, last, running: &running, goals: &goals, survey: &survey };
    // Of the versions that the cluster has had, only one with work left is a hop.
    // A new containerd waits for a drain that is to come anyway.
    let needs_containerd = running.nodes.iter().any(Member::has_another_containerd);
    hops.retain(|version| {
        !api_servers.contains(version) || hop(*version).has_work() || *version == last && needs_containerd
    });

    let (mut outline, rolling) = (Outline::default(), Rolling { running: &running, pace, stops_etcd: true });
    if !hops.is_empty() {
        check(&running, &survey, &hops, &goals).await?;
        let touched: Vec<_> = running
            .nodes
            .iter()
            .filter(|member| hops.iter().any(|version| hop(*version).needs_draining(member)))
            .collect();
        rolling.foresee(&touched, &mut outline).await?;
        let layout = hop(running.live.version).layout()?;
        let pending =
            Pending::find(&running, &layout, &settings::files(fleet, running.cluster, |_| true)?, &|_| true).await?;
        outline.steps.extend((!api_servers.contains(&hops[0])).then(|| format!("take a backup on {}", host.name())));
        outline.steps.extend(
            (!pending.is_empty())
                .then(|| "apply the changes to `kubeadm`, `kubelet` and `control_plane_files`".to_owned()),
        );
        let mut installed = running.live.snapshot.plugin.clone();
        for version in &hops {
            let plugin =
                Plugin::pending(fleet, running.cluster, version.minor(), &running.nodes, installed.as_ref()).await?;
            outline
                .steps
                .extend([hop(*version).describe(&rolling)].into_iter().chain(plugin.as_ref().map(Plugin::change)));
            installed = plugin.map(|plugin| plugin.installed).or(installed);
        }
    }
    let ledger = Ledger::new(&fleet.reporter);
    survey.unreachable.iter().for_each(|(host, problem)| drop(ledger.skip(host, problem)));
    Ok(Upgrade { fleet, catalog, survey, hops, last, goals, pace, ledger, outline })
}

async fn goals<'a>(running: &Running<'a>, cluster: Version) -> Result<HashMap<&'a Name, Version>> {
    let (mut goals, mut offered) = (HashMap::new(), HashMap::new());
    for member in &running.nodes {
        let (own, pin) = (kubelet_of(running, member), member.host.kubernetes);
        let goal = match pin.filter(|pin| !pin.admits(cluster)) {
            None => cluster,
            Some(pin) if pin.admits(own) => own,
            Some(pin) => match offered.get(&pin.to_string()) {
                Some(known) => *known,
                None => *offered
                    .entry(pin.to_string())
                    .or_insert(offer::newest(running.fleet, member.connection, pin).await?),
            },
        };
        if goal < own && pin.unwrap_or(running.cluster.kubernetes).exact().is_some() || goal.minor() < own.minor() {
            return Err(Problem::new(format!(
                "{} runs Kubernetes {own}, and cannot be downgraded to {goal}",
                member.name()
            ))
            .hint(format!("give it `kubernetes: {own}`, or `remove` it and add it again")));
        }
        goals.insert(member.name(), goal);
    }
    Ok(goals)
}

fn kubelet_of(running: &Running, member: &Member) -> Version {
    running.node(member).and_then(Node::version).or(member.facts.kubelet).unwrap_or(running.live.version)
}

/// Everything that could stop it halfway, in one report.
async fn check<'a>(
    running: &Running<'a>,
    survey: &Survey<'a>,
    hops: &[Version],
    goals: &HashMap<&'a Name, Version>,
) -> Result<()> {
    let (last, mut failures) = (hops[hops.len() - 1], Vec::new());
    let hop = |version| Hop { version, last, running, goals, survey };
    failures.extend(survey.require(|host| host.runs_etcd).err());
    for node in running.live.snapshot.nodes.iter().filter(|node| !goals.keys().any(|name| name.as_str() == node.name()))
    {
        let why = match node.version() {
            _ if node.is_control_plane() => "it is a control plane, and all of those move together".to_owned(),
            Some(own) if !own.minor().may_serve(last.minor()) => {
                format!("its kubelet, {own}, would be too old for {last}")
            }
            _ => continue,
        };
        let problem =
            Problem::new(format!("the node {} cannot be reached, or is not in the inventory", node.name())).cause(why);
        failures.push(
            problem.hint(format!("bring it back; or, if it is gone for good, run `kubewright remove {}`", node.name())),
        );
    }
    for member in &running.nodes {
        let versions: BTreeSet<_> = hops.iter().map(|version| hop(*version).kubelet_for(member)).collect();
        failures.extend(
            versions.into_iter().find_map(|version| checks::upgrade(member.host, &member.facts, version).err()),
        );
    }
    let fleet = running.fleet;
    let supply = |member: &Member, version| hop(version).supply(member, Extent::Upgrade);
    for &version in hops {
        let supplies = running.nodes.iter().map(async |member| supply(member, version).check(member).await.err());
        failures.extend(join_all(supplies).await.into_iter().flatten());
        let (members, etcd) = hop(version).etcd_members();
        for member in members {
            failures.extend(fleet.depot.get(&external_etcd::release(fleet, &member, etcd)).await.err());
        }
    }
    let pinned =
        running.nodes.iter().filter(|member| member.has_another_containerd() && !supply(member, last).takes_binaries);
    failures.extend(join_all(pinned.map(offer::containerd)).await.into_iter().filter_map(Result::err));
    if !fleet.sources().is_a_bundle() {
        let components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
        let prefix = fleet.sources().images.prefix();
        let images: Vec<_> =
            hops.iter().flat_map(|hop| components.map(|name| format!("{prefix}/{name}:v{hop}"))).collect();
        failures.extend(upgrade::find_images(running.live.api.connection(), &images).await.err());
    }
    Problem::any(failures)
}

impl Operation for Upgrade<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    async fn run(mut self) -> Summary {
        let outcome = self.walk().await;
        let version = self.survey.machines.iter().filter_map(|machine| machine.facts.api_server).min();
        if let Err(blocker) = outcome {
            self.ledger.hold_up(self.goals.keys().copied(), blocker);
        }
        self.ledger.into_summary(self.fleet.inventory, version)
    }
}

impl<'a> Upgrade<'a> {
    async fn walk(&mut self) -> Result<(), Blocker> {
        self.goals.keys().for_each(|name| self.ledger.mark(name, Fate::Unchanged));
        for (index, version) in self.hops.clone().into_iter().enumerate() {
            let running = self.settle(index == 0).await?;
            Hop { version, last: self.last, running: &running, goals: &self.goals, survey: &self.survey }
                .take(self.catalog, self.pace, &self.ledger)
                .await?;
            self.survey.refresh().await;
        }
        self.settle(false).await.map(drop)
    }

    /// The cluster as it is now, with the inventory's settings, which the next hop carries over.
    async fn settle(&self, is_the_start: bool) -> Result<Running<'a>, Blocker> {
        let (fleet, ledger) = (self.fleet, &self.ledger);
        self.survey.unreachable.iter().for_each(|(host, problem)| drop(ledger.skip(host, problem)));
        ledger.check(
            "a control plane",
            self.survey.require(|host| host.is_control_plane() && self.goals.contains_key(&host.name)),
        )?;
        let running = ledger.check("the API", Running::reach(fleet, &self.survey).await)?;
        // A run that only carries on keeps the backup from before the first.
        if is_the_start && running.control_planes().all(|member| member.facts.api_server < Some(self.hops[0])) {
            running.safeguard(running.live.api, "upgrade", ledger).await?;
        }
        let hop = Hop {
            version: running.live.version,
            last: self.last,
            running: &running,
            goals: &self.goals,
            survey: &self.survey,
        };
        // kubeadm would write the wrong version's manifests, or be the wrong version itself.
        let is_halfway = running
            .control_planes()
            .any(|member| member.facts.api_server != Some(hop.version) || member.facts.record.is_upgrading);
        if !is_halfway && !running.nodes.iter().any(|member| hop.is_behind(member)) {
            let layout = ledger.check("the settings", hop.layout())?;
            let files = ledger.check("the settings", settings::files(fleet, running.cluster, |_| true))?;
            let pending = ledger.check("the settings", Pending::find(&running, &layout, &files, &|_| true).await)?;
            if !pending.is_empty() {
                // Only these roles have kubeadm say what it does not know.
                let (kit, first) = (Kit::new(fleet, self.catalog, &self.survey, &layout), &running.nodes[0]);
                hop.set_up(&kit, first, kubelet_of(&running, first), Extent::Kubeadm, ledger).await?;
            }
            pending.apply(&running, &layout, ledger).await?;
            let plugin = Plugin::pending(
                fleet,
                running.cluster,
                hop.version.minor(),
                &running.nodes,
                running.live.snapshot.plugin.as_ref(),
            )
            .await;
            if let Some(plugin) = ledger.check("the pod network", plugin)? {
                plugin.roll_out(&running, ledger).await?;
            }
        }
        Ok(running)
    }
}

impl<'a> Hop<'_, 'a> {
    fn kubelet_for(&self, member: &Member) -> Version {
        let own = kubelet_of(self.running, member);
        hops::kubelet_at(self.version, self.last, own, self.goals.get(member.name()).copied().unwrap_or(own))
    }

    fn supply(&self, member: &Member, extent: Extent) -> Supply<'a> {
        Supply::new(self.running.fleet, self.running.cluster, member, self.version, self.kubelet_for(member), extent)
    }

    fn control_planes(&self) -> Vec<&Member<'a>> {
        let is_behind = |member: &&Member| match member.facts.api_server {
            Some(own) if own == self.version => member.facts.record.is_upgrading,
            own => own < Some(self.version),
        };
        let mut behind: Vec<_> = self.running.control_planes().filter(is_behind).collect();
        behind.sort_by_key(|member| !member.facts.record.is_upgrading);
        behind
    }

    fn etcd_members(&self) -> (Vec<Member<'a>>, Version) {
        let version = self.running.fleet.sources().etcd_version(self.version);
        let mut members = Member::of_etcd(self.running.cluster, self.survey);
        members.retain(|member| member.facts.etcd.version < Some(version));
        (members, version)
    }

    fn is_behind(&self, member: &Member) -> bool {
        self.kubelet_for(member) != kubelet_of(self.running, member)
            || self.running.node(member).is_some_and(Node::is_cordoned_by_us)
    }

    fn needs_draining(&self, member: &Member) -> bool {
        self.is_behind(member) || member.has_another_containerd()
    }

    fn has_work(&self) -> bool {
        // Once a control plane is ahead, that hop does whatever this one had left.
        let is_passed = self.running.control_planes().any(|member| member.facts.api_server > Some(self.version));
        !is_passed
            && (!self.control_planes().is_empty()
                || !self.etcd_members().0.is_empty()
                || self.running.nodes.iter().any(|member| self.is_behind(member)))
    }

    fn describe(&self, rolling: &Rolling<'_, 'a>) -> String {
        let ((etcd, etcd_version), control_planes) = (self.etcd_members(), self.control_planes());
        let waves = rolling.waves(self.running.nodes.iter().filter(|member| self.needs_draining(member)).collect());
        let waves: Vec<_> = waves.iter().map(|wave| names(wave.iter().map(|member| member.name()))).collect();
        let with_containerd =
            names(self.running.nodes.iter().filter(|member| member.has_another_containerd()).map(Member::name));
        let parts = [
            (format!("etcd to {etcd_version}, one at a time"), names(etcd.iter().map(Member::name))),
            ("the control planes, one at a time".to_owned(), names(control_planes.iter().map(|member| member.name()))),
            ("the kubelets, each drained and then proved".to_owned(), waves.join("; then ")),
            ("containerd, with the first of those".to_owned(), with_containerd),
        ];
        let parts =
            parts.iter().filter(|(_, hosts)| !hosts.is_empty()).map(|(what, hosts)| format!("\n  {what}: {hosts}"));
        format!("to Kubernetes {}{}", self.version, parts.collect::<String>())
    }

    fn layout(&self) -> Result<Layout<'a>> {
        let running = self.running;
        Layout::new(running.fleet.inventory, running.cluster, self.version, &running.nodes, &running.live.snapshot)
    }

    async fn take(&self, catalog: &'a Catalog<'a>, pace: Pace, ledger: &Ledger) -> Result<(), Blocker> {
        let (running, fleet) = (self.running, self.running.fleet);
        fleet.reporter.stage(format!("Upgrading to {}", self.version));
        let layout = ledger.check("the settings", self.layout())?;
        let kit = Kit::new(fleet, catalog, self.survey, &layout);
        let target = |member: &Member<'a>| (member.connection, layout.node_config(member));

        // All of them have their packages and images before any restarts.
        let control_planes = self.control_planes();
        let fetches = control_planes
            .iter()
            .map(|member| self.set_up(&kit, member, kubelet_of(running, member), Extent::Kubeadm, ledger));
        join_all(fetches).await.into_iter().collect::<Result<(), _>>()?;
        // The first control plane moves kube-proxy and CoreDNS on every node.
        let loads = running.nodes.iter().map(async |member| {
            let supply = self.supply(member, Extent::Kubeadm);
            ledger.settle(
                member.name(),
                Fate::Unchanged,
                supply.load_images(member).await.map_err(|problem| failure(problem, member)),
            )
        });
        join_all(loads).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let (etcd, etcd_version) = self.etcd_members();
        for member in &etcd {
            ledger.settle(
                member.name(),
                Fate::Changed,
                external_etcd::upgrade(fleet, member, etcd_version).await.map_err(|problem| failure(problem, member)),
            )?;
        }
        for member in control_planes {
            let (host, node) = target(member);
            let upgraded = async {
                running.roster().await?.may_stop(member.address())?;
                fleet.reporter.changing(member.name(), format!("kubeadm upgrade, to {}", self.version));
                Target { host, cluster: &layout.config, node: &node }.upgrade_control_plane().await
            };
            ledger.settle(member.name(), Fate::Changed, upgraded.await.map_err(|problem| failure(problem, member)))?;
        }

        // A node that keeps its kubelet still gets the cluster's kubeadm and images.
        let (moving, staying): (Vec<_>, Vec<_>) = running.nodes.iter().partition(|member| self.needs_draining(member));
        for member in staying {
            self.set_up(&kit, member, self.kubelet_for(member), Extent::Upgrade, ledger).await?;
        }
        let upgrade_node = async |member: &Member<'a>| {
            self.set_up(&kit, member, self.kubelet_for(member), Extent::Upgrade, ledger).await?;
            fleet.reporter.changing(member.name(), format!("restart the kubelet as {}", self.kubelet_for(member)));
            let (host, node) = target(member);
            let restarted = Target { host, cluster: &layout.config, node: &node }
                .upgrade_kubelet(member.host.containerd.version.is_some())
                .await;
            ledger.settle(member.name(), Fate::Changed, restarted.map_err(|problem| failure(problem, member)))
        };
        let rolling = Rolling { running, pace, stops_etcd: true };
        rolling
            .visit(moving, ledger, async |_, wave| {
                join_all(wave.iter().map(|member| upgrade_node(member))).await.into_iter().collect()
            })
            .await
    }

    async fn set_up(
        &self,
        kit: &Kit<'_, 'a>,
        member: &Member<'a>,
        kubelet: Version,
        extent: Extent,
        ledger: &Ledger,
    ) -> Result<(), Blocker> {
        let changes = async { kit.setup(member, kubelet, extent)?.apply(member).await }.await;
        let fate = if changes.as_ref().is_ok_and(Vec::is_empty) { Fate::Unchanged } else { Fate::Changed };
        ledger.settle(member.name(), fate, changes.map(drop))
    }
}

fn failure(problem: Problem, member: &Member) -> Problem {
    problem
        .under(format!("{} could not be upgraded", member.name()))
        .symptom()
        .hint("mend what is named above; `upgrade` then carries on from here")
}
