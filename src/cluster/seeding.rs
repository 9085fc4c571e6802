//! What building a cluster takes besides, when it is to hold a backup's objects.

use futures::future::join_all;

use super::layout::Layout;
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::plan::Plan;
use crate::host::cargo;
use crate::inventory::{EtcdPlace, Inventory};
use crate::kube::backup::Backup;
use crate::kube::restore::{Restoration, Store};
use crate::kube::{Node, Snapshot};
use crate::report::{Problem, Result};

pub struct Seeding<'a> {
    pub backup: &'a Backup,
    then: Snapshot,
    restoration: Restoration,
}

impl<'a> Seeding<'a> {
    pub fn new(backup: &'a Backup) -> Result<Self> {
        Ok(Self { backup, then: backup.snapshot()?, restoration: Restoration::begin() })
    }

    /// The backup's cluster, as it is to be on these hosts: without the control planes that have gone, and at new addresses.
    pub fn snapshot_for(&self, inventory: &Inventory, members: &[Member]) -> Result<Snapshot> {
        let mut snapshot = self.then.clone();
        let is_stale = |node: &Node| {
            let is_listed = inventory.nodes().any(|host| host.name.as_str() == node.name());
            !is_listed
                && (node.is_control_plane() || members.iter().any(|member| node.address() == Some(member.address())))
        };
        let is_fresh =
            |node: &Node| members.iter().any(|member| member.name().as_str() == node.name() && !member.has_joined);
        let nodes = snapshot.nodes.into_iter().filter(|node| !is_stale(node));
        snapshot.nodes = nodes.map(|node| if is_fresh(&node) { node.without_address() } else { node }).collect();
        // Every control plane is made anew, so what they were made with binds none of them.
        for shared in snapshot.shared.iter_mut() {
            shared.foundations.fixed.retain(|key, _| key.ends_with("dnsDomain") || key.ends_with("etcd-prefix"));
        }
        Ok(snapshot)
    }

    /// The backup's Nodes that `kept` lacks.
    pub fn stale_nodes(&self, kept: &Snapshot) -> Vec<String> {
        let names = self.then.nodes.iter().map(Node::name);
        names.filter(|name| !kept.nodes.iter().any(|node| node.name() == *name)).map(String::from).collect()
    }

    /// Nothing is stopped until the snapshot, and a program that can restore it, are on every host that needs them.
    pub async fn take_the_place_of_the_old(
        &self,
        plan: &Plan<'_>,
        founder: &Member<'_>,
        ledger: &Ledger,
    ) -> Result<(), Blocker> {
        let (config, folder) = (&plan.layout.config, plan.layout.config.etcd_folder());
        let (bearers, store, members) = match config.cluster.etcd {
            EtcdPlace::Stacked => (vec![founder], Store::Stacked(&folder), vec![founder.etcd_host().entry()]),
            EtcdPlace::External | EtcdPlace::Existing => {
                (plan.etcd.hosts.iter().collect(), Store::External, plan.etcd.entries())
            }
        };
        let snapshots = each(&bearers, ledger, async |host| {
            if host.host.runs_etcd || !self.restoration.can_restore(host.connection, &folder).await? {
                plan.etcd.install(host).await?;
            }
            let snapshot = &self.backup.etcd;
            cargo::deliver(host.connection, &[snapshot], "etcd's snapshot").await.map(|()| cargo::path(snapshot))
        });
        let snapshots = snapshots.await?;

        let control_planes: Vec<_> =
            plan.nodes.iter().map(|node| &node.member).filter(|member| member.host.is_control_plane()).collect();
        let stacked = (config.cluster.etcd == EtcdPlace::Stacked).then_some(folder.as_str());
        let tell = |host: &Member, folders: Vec<String>| {
            folders.iter().for_each(|folder| {
                host.connection.reporter().note(format!("{}: the old data is in {folder}", host.name()))
            });
        };
        each(&control_planes, ledger, async |host| {
            let folders =
                self.restoration.set_control_plane_aside(host.connection, &config.cluster.name, stacked).await;
            folders.map(|folders| tell(host, folders))
        })
        .await?;
        each(&bearers, ledger, async |host| {
            if host.host.runs_etcd {
                tell(host, self.restoration.set_member_aside(host.connection).await?);
            }
            host.connection.reporter().changing(host.name(), "restore etcd's snapshot");
            self.restoration.seed(host.connection, host.address(), &snapshots[0], store, &members).await
        })
        .await
        .map(drop)
    }

    pub async fn reconnect(&self, survivor: &Member<'_>, layout: &Layout<'_>) -> Result<()> {
        self.restoration.reconnect(survivor.connection, layout.config.cluster.endpoint.authority()).await
    }
}

async fn each<T>(
    hosts: &[&Member<'_>],
    ledger: &Ledger,
    step: impl AsyncFn(&Member<'_>) -> Result<T>,
) -> Result<Vec<T>, Blocker> {
    let explain = |problem: Problem, host: &Member| {
        problem.under(format!("the backup could not be restored on {}", host.name())).hint("run `restore` again")
    };
    let steps = hosts.iter().map(async |host| {
        ledger.settle(host.name(), Fate::Changed, step(host).await.map_err(|problem| explain(problem, host)))
    });
    join_all(steps).await.into_iter().collect()
}
