//! Taking a whole cluster down.

use futures::future::join_all;

use super::fleet::{Fleet, Machine};
use super::{described_by, membership};
use crate::inventory::{EtcdPlace, Host};
use crate::kube::{Peer, kubeadm};
use crate::model::Name;
use crate::report::{Problem, Result};
use crate::ssh::Holder;

/// The hosts that a reset would clear, locked.
pub struct Doomed<'a> {
    pub cluster: &'a Name,
    machines: Vec<Machine<'a>>,
    unreachable: Vec<Problem>,
}

/// Picks the hosts of this cluster. A name is not enough: a listed control plane must vouch for their CA.
pub async fn prepare<'a>(fleet: &'a Fleet<'a>, holder: &Holder) -> Result<Doomed<'a>> {
    let (cluster, etcd) = described_by(fleet.inventory).map(|cluster| (&cluster.name, cluster.etcd))?;
    let survey = fleet.survey(Some(holder)).await?;
    let ca = membership::find(cluster, survey.machines.iter().map(|machine| (machine.host, &machine.facts)))?;
    let control_planes =
        || survey.machines.iter().filter(|machine| machine.host.is_control_plane()).map(|machine| &machine.facts);
    survey
        .require(|host: &Host| host.is_control_plane() && ca.is_none())
        .map_err(|problem| problem.under("nothing was reset"))?;
    // A node that missed an earlier reset still trusts the CA that the control planes had then.
    let vouched_for: Vec<_> =
        ca.into_iter().chain(control_planes().flat_map(|facts| &facts.record.former_ca)).cloned().collect();
    let is_listed = |name: &Name| fleet.inventory.nodes().any(|host| host.name == *name);
    for name in control_planes()
        .filter(|facts| ca.is_some() && facts.ca.as_ref() == ca)
        .flat_map(|facts| facts.record.peers.lines().filter_map(Peer::parse))
        .map(|peer| peer.name)
        .filter(|name| !is_listed(name))
    {
        fleet
            .reporter
            .warn(format!("the node {name} is not in the inventory, so it is not reset, and its kubelet runs on"));
    }
    for (host, _) in &survey.unreachable {
        fleet.reporter.warn(format!("{} cannot be reached, so it is not reset", host.name));
    }

    if etcd == EtcdPlace::Existing {
        fleet
            .reporter
            .warn("etcd is not ours, and keeps the cluster's objects: delete them there before building another");
    }

    let etcd_cas: Vec<_> = control_planes().filter_map(|facts| facts.etcd.ca.clone()).collect();
    let has_another_etcd = |machine: &Machine| {
        let own = &machine.facts.etcd;
        let is_vouched_for = etcd_cas.is_empty() || own.ca.as_ref().is_none_or(|ca| etcd_cas.contains(ca));
        own.cluster.as_ref().is_some_and(|name| name != cluster.as_str() || !is_vouched_for)
    };
    let is_ours = |machine: &Machine| match (&machine.facts.ca, machine.facts.record.cluster.as_deref()) {
        _ if has_another_etcd(machine) => false,
        (None, None) => true,
        (ca, name) => {
            let is_vouched_for =
                ca.as_ref().is_none_or(|ca| vouched_for.contains(ca)) || machine.facts.record.unfinished.is_some();
            name == Some(cluster.as_str()) && is_vouched_for
        }
    };
    let (machines, strangers): (Vec<_>, Vec<_>) = survey.machines.into_iter().partition(is_ours);
    for stranger in strangers {
        fleet.reporter.warn(format!(
            "{} belongs to another cluster than these control planes', and is left alone",
            stranger.host.name
        ));
    }
    let machines = machines.into_iter().filter(|machine| machine.facts.record.exists).collect();
    Ok(Doomed { cluster, machines, unreachable: survey.unreachable.into_iter().map(|(_, problem)| problem).collect() })
}

impl Doomed<'_> {
    pub fn hosts(&self) -> Vec<&Name> {
        self.machines.iter().map(|machine| &machine.host.name).collect()
    }

    /// The hosts that were cleared, and a problem for each that was not.
    pub async fn reset(&self, fleet: &Fleet<'_>) -> (Vec<&Name>, Vec<Problem>) {
        fleet.reporter.stage("Taking the cluster down");
        let resets = self.machines.iter().map(async |machine| {
            let name = &machine.host.name;
            fleet.reporter.changing(name, "reset");
            let outcome = kubeadm::reset(machine.connection).await;
            fleet.reporter.idle(name);
            outcome
                .map(|()| name)
                .map_err(|problem| problem.under(format!("{name} could not be reset")).hint("run `reset` again"))
        });
        let mut problems = self.unreachable.clone();
        let cleared = join_all(resets)
            .await
            .into_iter()
            .filter_map(|outcome| outcome.map_err(|problem| problems.push(problem)).ok())
            .collect();
        (cleared, problems)
    }
}
