//! Node by node: drain, run a role, reboot, prove, uncordon. For patching the systems under a cluster.

use std::time::Duration;

use futures::future::join_all;

use super::agenda::{Agenda, Selection};
use super::catalog::Catalog;
use super::fleet::{Fleet, Survey};
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::roles::{Pass, Scene};
use super::rolling::{Pace, Rolling};
use super::running::Running;
use super::{Operation, Outline, Summary};
use crate::host::record::{self, Flag};
use crate::inventory::{Host, Pattern, Phase};
use crate::kube::upgrade;
use crate::model::RoleName;
use crate::report::{Problem, Result, names};
use crate::role::Mode;
use crate::ssh::Holder;

const REBOOT_DEADLINE: Duration = Duration::from_secs(900);

pub struct Order {
    pub pattern: Pattern,
    pub role: Option<RoleName>,
    pub reboot: bool,
    pub pace: Pace,
}

pub struct Roll<'a> {
    catalog: &'a Catalog<'a>,
    survey: Survey<'a>,
    running: Running<'a>,
    order: Order,
    hosts: Vec<Member<'a>>,
    ledger: Ledger,
    outline: Outline,
}

pub async fn prepare<'a>(
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    order: Order,
    holder: &Holder,
) -> Result<Roll<'a>> {
    let mut chosen = order.pattern.select(&fleet.inventory.hosts)?;
    if order.role.is_some() {
        let agenda = agenda(catalog, &order, order.pattern.clone())?;
        // A secret that is missing should be the first thing said.
        Pass::new(fleet, &agenda, Mode::Plan)?;
        chosen.retain(|host| order.reboot || agenda.acts_on(host));
    }
    if let Some(host) = chosen.iter().find(|host| order.reboot && host.ssh.local && host.serves_the_cluster()) {
        return Err(Problem::input(format!(
            "{} is the machine that kubewright runs on, which it cannot reboot",
            host.name
        ))
        .hint(format!("leave it out with `all,!{}`", host.name)));
    }
    let is_chosen = |host: &Host| chosen.iter().any(|other| other.name == host.name);
    let survey = fleet.survey(Some(holder)).await?;
    let (running, ledger) = (Running::reach(fleet, &survey).await?, Ledger::new(&fleet.reporter));
    for (host, problem) in survey.unreachable.iter().filter(|(host, _)| is_chosen(host) && host.serves_the_cluster()) {
        ledger.skip(host, problem);
    }
    let others = Member::of_etcd(running.cluster, &survey).into_iter().filter(|member| !member.host.is_node());
    let hosts: Vec<_> = others.chain(running.nodes.iter().cloned()).filter(|member| is_chosen(member.host)).collect();

    let (rolling, mut outline) = (rolling(&running, &order), Outline::default());
    rolling.foresee(&hosts.iter().collect::<Vec<_>>(), &mut outline).await?;
    let work =
        order.role.iter().map(|role| format!("run the role {role}")).chain(order.reboot.then(|| "reboot".to_owned()));
    let work: Vec<_> = work.collect();
    for wave in rolling.waves(hosts.iter().collect()) {
        let (before, after): (&[_], &[_]) =
            if wave[0].host.is_node() { (&["drain"], &["prove", "uncordon"]) } else { (&[], &["wait for etcd"]) };
        let steps = before.iter().copied().chain(work.iter().map(String::as_str)).chain(after.iter().copied());
        outline.steps.push(format!("{}: {}", names(wave.iter().map(|member| member.name())), names(steps)));
    }
    Ok(Roll { catalog, survey, running, order, hosts, ledger, outline })
}

fn agenda<'a>(catalog: &'a Catalog<'a>, order: &Order, hosts: Pattern) -> Result<Agenda<'a>> {
    Agenda::new(
        catalog.inventory,
        &catalog.playbook,
        &Selection { limit: Some(hosts), role: order.role.clone(), reclaim: Vec::new() },
    )
}

fn rolling<'r, 'a>(running: &'r Running<'a>, order: &Order) -> Rolling<'r, 'a> {
    // A role may reboot too.
    Rolling { running, pace: order.pace, stops_etcd: order.reboot || order.role.is_some() }
}

impl Operation for Roll<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    async fn run(self) -> Summary {
        let (running, ledger) = (&self.running, &self.ledger);
        let stages = async {
            if self.hosts.iter().any(|member| member.host.is_control_plane() || member.host.runs_etcd) {
                running.safeguard(running.live.api, "roll", ledger).await?;
            }
            rolling(running, &self.order)
                .visit(self.hosts.iter().collect(), ledger, async |_, wave| self.work_on(wave).await)
                .await
        };
        let _in_the_ledger = stages.await;
        self.ledger.into_summary(running.fleet.inventory, Some(running.live.version))
    }
}

impl Roll<'_> {
    async fn work_on(&self, wave: &[&Member<'_>]) -> Result<(), Blocker> {
        if self.order.role.is_some() {
            self.ledger.check("the role", self.run_role(wave).await)?;
            wave.iter()
                .find_map(|member| self.ledger.blocker(member.name()))
                .or(self.ledger.halted_by())
                .map_or(Ok(()), Err)?;
        }
        let returns = wave.iter().map(async |member| {
            let explain = |problem: Problem| problem.under(format!("{} did not come back", member.name()));
            self.ledger.settle(member.name(), Fate::Changed, self.bring_back(member).await.map_err(explain))
        });
        join_all(returns).await.into_iter().collect()
    }

    async fn run_role(&self, wave: &[&Member<'_>]) -> Result<()> {
        let set_drained = async |is_set| {
            Problem::gather(
                join_all(wave.iter().map(|member| record::set(member.connection, Flag::Drained, is_set))).await,
            )
        };
        let agenda = agenda(
            self.catalog,
            &self.order,
            names(wave.iter().map(|member| member.name())).parse().expect("any text is a pattern"),
        )?;
        let pass = Pass::new(self.running.fleet, &agenda, Mode::Apply)?.without_proofs();
        set_drained(true).await?;
        for phase in [Phase::Prepare, Phase::Before, Phase::After] {
            let version = Some(self.running.live.version);
            pass.run(phase, Scene { survey: &self.survey, ledger: &self.ledger, version, is_waiting: &|_| false })
                .await;
        }
        set_drained(false).await.map(drop)
    }

    async fn bring_back(&self, member: &Member<'_>) -> Result<()> {
        if self.order.reboot {
            self.running.fleet.reporter.changing(member.name(), "reboot");
            if member.host.is_control_plane() {
                upgrade::hand_over(member.connection).await?;
            }
            member.connection.reboot(REBOOT_DEADLINE).await?;
        }
        if let Some(version) = member.facts.etcd.version.filter(|_| member.host.runs_etcd) {
            member.etcd_host().await_quorum(version).await?;
        }
        if member.host.is_control_plane() {
            self.running.fleet.reporter.working(member.name(), "waiting for its control plane");
            upgrade::await_control_plane(member.connection).await?;
        }
        Ok(())
    }
}
