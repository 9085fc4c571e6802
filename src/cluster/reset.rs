//! Taking a whole cluster down.

use futures::future::join_all;

use super::fleet::{Fleet, Machine};
use super::{described_by, membership};
use crate::kube::kubeadm;
use crate::model::Name;
use crate::report::{Problem, Result};
use crate::ssh::Holder;

/// The hosts that a reset would clear, locked.
pub struct Doomed<'a> {
    pub cluster: &'a Name,
    machines: Vec<Machine<'a>>,
    unreachable: Vec<Problem>,
}

/// Picks the hosts whose record names this cluster. Those of any other are never touched.
pub async fn prepare<'a>(fleet: &'a Fleet<'a>, holder: &Holder) -> Result<Doomed<'a>> {
    let cluster = &described_by(fleet.inventory)?.name;
    let survey = fleet.survey(Some(holder)).await?;
    let ca = membership::find(cluster, survey.machines.iter().map(|machine| (machine.host, &machine.facts)))?.cloned();
    let is_ours = |machine: &Machine| {
        let (facts, record) = (&machine.facts, &machine.facts.record);
        let is_named = record.cluster.as_deref() == Some(cluster.as_str());
        // With no control plane left, the record alone says which nodes were this cluster's.
        let trusts_our_ca = facts.ca.is_none() || facts.ca.as_ref() == ca.as_ref().or(record.ca.as_ref());
        let is_only_prepared = record.cluster.is_none() && facts.ca.is_none();
        is_only_prepared || is_named && (trusts_our_ca || record.unfinished.is_some())
    };
    let (machines, strangers): (Vec<_>, Vec<_>) = survey.machines.into_iter().partition(is_ours);
    for stranger in strangers {
        fleet.reporter.warn(format!("{} belongs to another cluster, and is left alone", stranger.host.name));
    }
    let machines = machines.into_iter().filter(|machine| machine.facts.record.exists).collect();
    Ok(Doomed { cluster, machines, unreachable: survey.unreachable.into_iter().map(|(_, problem)| problem).collect() })
}

impl Doomed<'_> {
    pub fn hosts(&self) -> Vec<&Name> {
        self.machines.iter().map(|machine| &machine.host.name).collect()
    }

    /// Clears every host that it can, and fails if any was left.
    pub async fn reset(&self, fleet: &Fleet<'_>) -> Result<()> {
        fleet.reporter.stage("Taking the cluster down");
        let resets = self.machines.iter().map(async |machine| {
            let name = &machine.host.name;
            fleet.reporter.changing(name, "reset");
            let outcome = kubeadm::reset(machine.connection).await;
            fleet.reporter.idle(name);
            outcome.map_err(|problem| problem.under(format!("{name} could not be reset")).hint("run `reset` again"))
        });
        let unreachable = self.unreachable.iter().map(|problem| Err(problem.clone()));
        Problem::gather(join_all(resets).await.into_iter().chain(unreachable)).map(drop)
    }
}
