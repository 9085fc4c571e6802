//! The loop that `upgrade` and `roll` share: drain a few nodes, work on them, prove them, and let pods back.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::running::Running;
use super::{Outline, proof};
use crate::host::record::{self, Flag};
use crate::inventory::Kind;
use crate::kube::{Api, Node, Pod};
use crate::model::Name;
use crate::report::{Problem, Result, names};

const READY_DEADLINE: Duration = Duration::from_secs(180);

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// How many workers at a time, after the first. By default, a fifth of them.
    pub batch: Option<usize>,
    pub drain: Duration,
}

pub struct Rolling<'r, 'a> {
    pub running: &'r Running<'a>,
    pub pace: Pace,
    /// Whether the work may stop a host's etcd member.
    pub stops_etcd: bool,
}

impl<'a> Rolling<'_, 'a> {
    /// What a dead run left drained, then the control planes singly, one worker, and the others in batches.
    pub fn waves<'m>(&self, hosts: Vec<&'m Member<'a>>) -> Vec<Vec<&'m Member<'a>>> {
        let is_delicate = |member: &&Member| member.host.kind != Kind::Worker || member.host.runs_etcd;
        let (left, rest): (Vec<_>, Vec<_>) =
            hosts.into_iter().partition(|member| self.running.node(member).is_some_and(Node::is_cordoned_by_us));
        let (delicate, workers): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_delicate);
        let singles = left.into_iter().chain(delicate).map(|member| vec![member]);
        singles.chain(proof::waves(workers, |_| Kind::Worker, self.pace.batch)).collect()
    }

    /// Fails if a budget or etcd's quorum would stop it halfway. Otherwise `outline` gains what it costs.
    pub async fn foresee(&self, hosts: &[&Member<'a>], outline: &mut Outline) -> Result<()> {
        let names: Vec<_> = hosts.iter().map(|member| member.name().as_str()).collect();
        foresee_drains(self.running.live.api, &names, outline).await?;
        if self.stops_etcd {
            let roster = self.running.roster().await?;
            hosts.iter().try_for_each(|member| roster.may_stop(member.address()))?;
            let is_alone = self.running.control_planes().count() == 1;
            if hosts.iter().any(|member| {
                (roster.is_fragile() && roster.at(member.address()).is_some())
                    || (is_alone && member.host.is_control_plane())
            }) {
                outline.cautions.push(
                    "the API pauses while a control plane or a member of etcd restarts: there are too few to take over"
                        .to_owned(),
                );
            }
        }
        Ok(())
    }

    /// Stops at the first failure.
    pub async fn visit(
        &self,
        hosts: Vec<&Member<'a>>,
        ledger: &Ledger,
        work: impl AsyncFn(Api<'a>, &[&Member<'a>]) -> Result<(), Blocker>,
    ) -> Result<(), Blocker> {
        let waves = self.waves(hosts);
        waves.iter().flatten().for_each(|member| ledger.mark(member.name(), Fate::Unchanged));
        for (index, wave) in waves.iter().enumerate() {
            if let Err(on) = self.visit_wave(wave, ledger, &work).await {
                waves[index + 1..]
                    .iter()
                    .flatten()
                    .for_each(|member| ledger.mark(member.name(), Fate::Waiting { on: on.clone() }));
                return Err(ledger.halt(on));
            }
        }
        Ok(())
    }

    async fn visit_wave(
        &self,
        wave: &[&Member<'a>],
        ledger: &Ledger,
        work: &impl AsyncFn(Api<'a>, &[&Member<'a>]) -> Result<(), Blocker>,
    ) -> Result<(), Blocker> {
        let (running, busy) = (self.running, wave.iter().map(|member| member.name()).collect::<Vec<_>>());
        running.fleet.reporter.stage(format!("Working on {}", names(&busy)));
        let api = running.api_besides(&busy).await;
        if self.stops_etcd && wave.iter().any(|member| member.host.is_control_plane() || member.host.runs_etcd) {
            let verdict = async { running.roster().await?.may_stop(wave[0].address()) };
            ledger.settle(busy[0], Fate::Unchanged, verdict.await)?;
        }
        let nodes: Vec<_> = wave.iter().copied().filter(|member| member.host.is_node()).collect();
        let cordoned =
            drain(api, &nodes.iter().map(|member| member.name()).collect::<Vec<_>>(), self.pace.drain, ledger).await?;

        let worked = async {
            for member in &nodes {
                ledger.settle(
                    member.name(),
                    Fate::Changed,
                    record::set(member.connection, Flag::Unproved, true).await,
                )?;
            }
            work(api, wave).await?;
            let others = ledger.check("the API", self.await_ready(api, &nodes).await)?;
            // Otherwise CoreDNS would have nowhere to run.
            if others.iter().all(|node| node.is_cordoned() || !node.is_ready()) {
                uncordon(api, &cordoned, ledger).await?;
            }
            running.prove(api, &nodes, ledger).await
        };
        let left = format!("{} stays cordoned until the command is run again", names(&cordoned));
        worked.await.inspect_err(|_| cordoned.iter().take(1).for_each(|_| running.fleet.reporter.warn(&left)))?;
        uncordon(api, &cordoned, ledger).await
    }

    /// Returns every Node, once those of `nodes` that were Ready are so again.
    async fn await_ready(&self, api: Api<'a>, nodes: &[&Member<'a>]) -> Result<Vec<Node>> {
        let started = Instant::now();
        let expected: Vec<_> = nodes
            .iter()
            .filter_map(|member| self.running.node(member))
            .filter(|node| node.is_ready())
            .map(Node::name)
            .collect();
        loop {
            let all = api.nodes().await?;
            let Some(late) = all.iter().find(|node| expected.contains(&node.name()) && !node.is_ready()) else {
                return Ok(all);
            };
            if started.elapsed() > READY_DEADLINE {
                return Err(Problem::new(format!("{} is not Ready again", late.name()))
                    .cause(late.why())
                    .symptom()
                    .hint("look at `journalctl -u kubelet` there"));
            }
            self.running.fleet.reporter.working(late.name(), "waiting to be Ready");
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

/// Fails if a budget can never let `nodes` be drained. Otherwise `outline` gains what draining them costs.
pub async fn foresee_drains(api: Api<'_>, nodes: &[&str], outline: &mut Outline) -> Result<()> {
    let is_evicted = |pod: &&Pod| nodes.contains(&pod.node.as_str()) && pod.is_evicted_by_a_drain();
    let mut refusals = Vec::new();
    for budget in api.spent_budgets().await? {
        let Some(pod) = budget.pods.iter().find(is_evicted) else { continue };
        let finding = format!("the disruption budget {} does not let the pod {pod} be evicted", budget.name);
        match budget.is_lasting {
            true => refusals.push(
                Problem::new(finding).hint("give it more replicas, or loosen the budget. No eviction is ever forced"),
            ),
            false => outline.cautions.push(format!("{finding} until more of its pods are healthy")),
        }
    }
    outline.destroys.extend(api.pods().await?.iter().filter(is_evicted).filter_map(Pod::loss));
    Problem::any(refusals)
}

/// Returns those that we have cordoned; one that the user had stays so. If any drain fails, all are uncordoned.
pub async fn drain<'n>(
    api: Api<'_>,
    nodes: &[&'n Name],
    deadline: Duration,
    ledger: &Ledger,
) -> Result<Vec<&'n Name>, Blocker> {
    let known = ledger.check("the API", api.nodes().await)?;
    let state = |name: &&Name| known.iter().find(|node| node.name() == name.as_str());
    let cordoned: Vec<_> = nodes
        .iter()
        .copied()
        .filter(|name| state(name).is_some_and(|node| !node.is_cordoned() || node.is_cordoned_by_us()))
        .collect();
    for name in &cordoned {
        ledger.settle(name, Fate::Unchanged, api.set_cordon(name.as_str(), true).await)?;
    }
    // A node that is not Ready would never let its pods go.
    let drains = nodes.iter().filter(|name| state(name).is_some_and(Node::is_ready)).map(async |name| {
        api.connection().reporter().changing(name, "drain");
        let explain = |problem: Problem| problem.under(format!("{name} could not be drained within {} s", deadline.as_secs())).symptom().hint("it has been uncordoned. Make room for its pods, or give a longer --drain-timeout, and run the command again");
        ledger.settle(name, Fate::Changed, api.drain(name.as_str(), deadline).await.map_err(explain))
    });
    match join_all(drains).await.into_iter().collect::<Result<(), _>>() {
        Ok(()) => Ok(cordoned),
        Err(blocker) => uncordon(api, &cordoned, ledger).await.and(Err(blocker)),
    }
}

async fn uncordon(api: Api<'_>, nodes: &[&Name], ledger: &Ledger) -> Result<(), Blocker> {
    for name in nodes {
        ledger.settle(name, Fate::Unchanged, api.set_cordon(name.as_str(), false).await)?;
    }
    Ok(())
}
