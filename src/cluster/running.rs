//! A cluster whose API answers, and the nodes of it that do.

use std::time::Duration;

use futures::future::join_all;

use super::fleet::{Fleet, Survey};
use super::ledger::{Blocker, Fate, Ledger};
use super::live::Live;
use super::member::Member;
use super::{described_by, is_absent, proof};
use crate::host::record::{self, Flag};
use crate::inventory::{Cluster, EtcdPlace};
use crate::kube::{Api, Etcd, Node, Roster, Shared};
use crate::model::Name;
use crate::report::{Problem, Result};
use crate::ssh::{Script, template};

pub struct Running<'a> {
    pub fleet: &'a Fleet<'a>,
    pub cluster: &'a Cluster,
    /// Those that have joined; control planes first.
    pub nodes: Vec<Member<'a>>,
    pub live: Live<'a>,
}

impl<'a> Running<'a> {
    pub async fn reach(fleet: &'a Fleet<'a>, survey: &Survey<'a>) -> Result<Self> {
        let cluster = described_by(fleet.inventory)?;
        let nodes = Member::joined(cluster, survey)?;
        let live = Live::reach(&nodes, true).await?.ok_or_else(|| is_absent(cluster))?;
        Ok(Self { fleet, cluster, nodes, live })
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Member<'a>> {
        self.nodes.iter().filter(|member| member.host.is_control_plane())
    }

    pub fn member(&self, name: &Name) -> Option<&Member<'a>> {
        self.nodes.iter().find(|member| member.name() == name)
    }

    /// As it was when the cluster was reached.
    pub fn node(&self, member: &Member) -> Option<&Node> {
        self.live.snapshot.node(member.name())
    }

    /// The API on a control plane other than `busy`, if there is one that answers.
    pub async fn api_besides(&self, busy: &[&Name]) -> Api<'a> {
        if busy.contains(&self.live.api.host()) {
            for member in self.control_planes().filter(|member| !busy.contains(&member.name())) {
                if let Ok((api, _)) = Api::reach(member.connection, member.address(), Duration::ZERO).await {
                    return api;
                }
            }
        }
        self.live.api
    }

    /// Empty for an etcd that is someone else's to look after.
    pub async fn roster(&self) -> Result<Roster> {
        match self.cluster.etcd {
            EtcdPlace::Existing => Ok(Roster::default()),
            _ => Etcd(self.live.api.connection()).roster().await,
        }
    }

    pub fn is_migrating(&self) -> bool {
        self.live.snapshot.shared.as_ref().is_some_and(|shared| shared.foundations.leaving.is_some())
    }

    /// Leaves a backup on the control plane of `api`, before something risky.
    pub async fn safeguard(&self, api: Api<'a>, occasion: &str, ledger: &Ledger) -> Result<(), Blocker> {
        // One from the middle of a migration could not be restored, and would push out the one from before it.
        if !ledger.wants_backup() || self.is_migrating() {
            return Ok(());
        }
        let (name, reporter) =
            (format!("{}-{occasion}.tar", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")), &self.fleet.reporter);
        reporter.working(api.host(), "taking a backup");
        let taken = api.back_up(self.fleet.inventory, &self.cluster.name, self.live.version, &name).await;
        reporter.idle(api.host());
        let path = ledger.check("the backup", taken)?;
        reporter.note(format!("a backup is in {path} on {}", api.host()));
        Ok(())
    }

    pub async fn prove(&self, api: Api<'a>, changed: &[&Member<'a>], ledger: &Ledger) -> Result<(), Blocker> {
        let is_sound =
            |member: &&Member| ledger.blocker(member.name()).is_none() && self.node(member).is_none_or(Node::is_ready);
        let partners: Vec<_> = self.nodes.iter().filter(is_sound).collect();
        prove(api, self.cluster, changed, &partners, ledger).await
    }
}

/// Proves `changed`, and has their records say so.
pub async fn prove(
    api: Api<'_>,
    cluster: &Cluster,
    changed: &[&Member<'_>],
    partners: &[&Member<'_>],
    ledger: &Ledger,
) -> Result<(), Blocker> {
    let verdict = proof::prove(api, cluster, changed, partners).await;
    let settled =
        changed.iter().filter(|_| verdict.is_ok()).map(|member| record::set(member.connection, Flag::Unproved, false));
    ledger.note_proof(Problem::gather(join_all(settled).await).and(verdict))
}

/// Publishes a new list of nodes, and has `hosts` apply it at once.
pub async fn tell<'m>(
    api: Api<'_>,
    shared: &Shared,
    hosts: impl Iterator<Item = &'m Member<'m>>,
    ledger: &Ledger,
) -> Result<(), Blocker> {
    ledger.check("the API", api.publish(shared).await)?;
    let script =
        Script::to("apply the list of nodes").within(Duration::from_secs(400)).set("peers", shared.peer_list());
    let script = script.code(template!("cluster/tell.sh"));
    let told = hosts.map(async |member| {
        let outcome = async { member.connection.change(&script).await?.ok() }.await;
        ledger.settle(member.name(), Fate::Changed, outcome.map(drop))
    });
    join_all(told).await.into_iter().collect()
}
