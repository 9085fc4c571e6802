//! Bringing a cluster back from a backup, on the same hosts or on fresh ones. It is built as a new one
//! is, around the backup's keys and objects.

use super::catalog::Catalog;
use super::fleet::{Fleet, Machine};
use super::ledger::Ledger;
use super::plan::{self, Action, Plan, Scope};
use super::{Operation, Outline, Summary, build, described_by};
use crate::host::Depth;
use crate::host::etcd::MemberState;
use crate::host::record;
use crate::inventory::{Cluster, EtcdPlace};
use crate::kube::backup::Backup;
use crate::kube::encryption::Encryption;
use crate::report::{Problem, Result, names};
use crate::ssh::Holder;

pub use super::seeding::Seeding;

pub struct Restore<'a> {
    fleet: &'a Fleet<'a>,
    plan: Plan<'a>,
    ledger: Ledger,
    outline: Outline,
}

/// Whether the backup is one of this inventory's cluster. No host is needed for this.
pub fn check(cluster: &Cluster, backup: &Backup) -> Result<()> {
    let about = &backup.about;
    if about.cluster != cluster.name {
        return Err(Problem::new(format!(
            "this is a backup of the cluster {}, and the inventory describes {}",
            about.cluster, cluster.name
        ))
        .hint("the backup holds its own inventory: `tar -xOf BACKUP ./inventory.yaml`"));
    }
    if !cluster.kubernetes.admits(about.kubernetes) {
        return Err(Problem::new(format!(
            "the backup is of Kubernetes {}, and the inventory asks for {}",
            about.kubernetes, cluster.kubernetes
        ))
        .hint(format!("set `kubernetes: {}`, and `upgrade` afterwards", about.kubernetes)));
    }
    Ok(())
}

pub async fn prepare<'a>(
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    seeding: &'a Seeding<'a>,
    holder: &Holder,
) -> Result<Restore<'a>> {
    let (cluster, backup) = (described_by(fleet.inventory)?, seeding.backup);
    let mut survey = fleet.survey_to(Depth::Thorough, Some(holder)).await?;
    let needed = survey.require(|host| host.is_control_plane() || host.runs_etcd);
    needed.map_err(|problem| {
        problem.with_hint("bring it back; or, if it is gone for good, take it out of the inventory")
    })?;
    let old: Vec<_> =
        survey.machines.iter().filter(|machine| holds_data(machine)).map(|machine| machine.host.name.clone()).collect();
    Problem::gather(survey.machines.iter_mut().map(|machine| make_way(machine, cluster, backup)))?;

    let scope = Scope { may_change: &|_| true, is_unprepared: &|_| false };
    let plan = plan::make(cluster, fleet, &survey, catalog, &scope, Some(seeding)).await?;
    if !reads(&plan, backup)? {
        return Err(Problem::new(
            "the API server could not read the backup's objects with the inventory's encryption keys",
        )
        .hint(
            "set `encryption-provider-config` as the backup's own inventory does: `tar -xOf BACKUP ./inventory.yaml`",
        ));
    }
    let ledger = Ledger::new(&fleet.reporter);
    survey.unreachable.iter().for_each(|(host, problem)| drop(ledger.skip(host, problem)));

    let those = |action| names(plan.nodes.iter().filter(|node| node.action == action).map(|node| &node.name));
    let is_restored = cluster.etcd != EtcdPlace::Existing;
    let steps = [
        (names(&old), "stop the control plane and etcd, and set their data aside without deleting it"),
        (those(Action::Create), "start the cluster from the backup"),
        (those(Action::Join), "join it"),
        (those(Action::Keep), "restart the kubelet"),
    ];
    let is_newer = |node: &&plan::NodePlan| {
        node.member.has_joined
            && node.member.facts.kubelet.is_some_and(|own| own.minor() > backup.about.kubernetes.minor())
    };
    let newer = plan
        .nodes
        .iter()
        .filter(is_newer)
        .map(|node| format!("{} has a newer kubelet than the backup's API servers: `upgrade` next", node.name));
    let foreign = (!is_restored).then(|| {
        "etcd is not ours, and keeps what it holds. To go back in time, first restore the backup's etcd.db there"
            .to_owned()
    });
    let stale = seeding
        .stale_nodes(&plan.snapshot)
        .into_iter()
        .map(|name| format!("the Node {name}, which the inventory no longer lists"));
    let outline = Outline {
        steps: steps
            .iter()
            .filter(|(hosts, _)| !hosts.is_empty())
            .map(|(hosts, step)| format!("{hosts}: {step}"))
            .collect(),
        destroys: is_restored
            .then(|| format!("every change to the cluster's objects since {}", backup.about.taken))
            .into_iter()
            .chain(stale)
            .collect(),
        cautions: newer.chain(foreign).collect(),
    };
    Ok(Restore { fleet, plan, ledger, outline })
}

fn holds_data(machine: &Machine) -> bool {
    (machine.host.is_control_plane() && !machine.facts.leftovers.is_empty())
        || machine.facts.etcd.state != MemberState::Absent
}

/// From here on, the control planes and etcd's hosts count as ones that have yet to join.
fn make_way(machine: &mut Machine, cluster: &Cluster, backup: &Backup) -> Result<()> {
    let facts = &mut machine.facts;
    facts.etcd.state = MemberState::Absent;
    if !machine.host.is_control_plane() {
        return Ok(());
    }
    let is_named_so = facts.record.cluster.as_deref() == Some(cluster.name.as_str());
    let is_ours = match &facts.ca {
        Some(ca) => *ca == backup.ca || (is_named_so && facts.record.unfinished.is_some()),
        None => is_named_so || (facts.record.cluster.is_none() && facts.leftovers.is_empty()),
    };
    if !is_ours {
        return Err(Problem::new(format!("{} belongs to another cluster than the backup's", machine.host.name))
            .hint("take it out of the inventory, or `reset` that cluster first"));
    }
    facts.record.cluster = Some(cluster.name.to_string());
    facts.record.unfinished = Some(record::Operation::Restore);
    Ok(())
}

impl Operation for Restore<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    async fn run(self) -> Summary {
        build::build(&self.plan, &self.ledger, &self.fleet.reporter).await;
        self.ledger.into_summary(self.fleet.inventory, Some(self.plan.layout.config.version))
    }
}

/// Whether the restored cluster would have every key that the backup's had, `identity` included.
fn reads(plan: &Plan, backup: &Backup) -> Result<bool> {
    let Some(path) = plan.layout.config.encryption_file() else { return Ok(!backup.was_encrypted) };
    let Some(next) = plan.files.iter().find(|file| file.path == path).map(Encryption::parse).transpose()? else {
        return Ok(false);
    };
    Ok(match backup.was_encrypted {
        true => backup.files.iter().flat_map(Encryption::parse).any(|old| old.is_read_by(&next)),
        false => Encryption::default().is_read_by(&next),
    })
}
