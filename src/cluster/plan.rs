//! Working out what is to be done to the cluster. Nothing here changes a host.

use futures::future::join_all;
use serde::Serialize;

use super::catalog::Catalog;
use super::context::Context;
use super::fleet::{Fleet, Survey};
use super::layout::Layout;
use super::live::Live;
use super::member::Member;
use super::offer;
use super::preflight::Preflight;
use super::setup::{self, PEERS, Setup};
use crate::inventory::{Cluster, Host};
use crate::kube::{Node, Snapshot};
use crate::model::{Name, Version, WantedVersion};
use crate::report::{Problem, Result};
use crate::role::{Call, Change, Mode};
use crate::sources::Sources;

pub struct Plan<'a> {
    pub nodes: Vec<NodePlan<'a>>,
    /// Changes to the cluster as a whole.
    pub changes: Vec<String>,
    pub layout: Layout<'a>,
    pub live: Option<Live<'a>>,
}

pub struct NodePlan<'a> {
    pub name: Name,
    pub version: Version,
    pub action: Action,
    pub changes: Vec<Change>,
    pub only_hears_of_peers: bool,
    /// Changes to the Node object.
    pub node_changes: Vec<String>,
    /// An earlier run changed this node, and ended before its proof passed.
    pub owes_proof: bool,
    pub member: Member<'a>,
    pub setup: Setup<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// `kubeadm init`.
    Create,
    Join,
    Keep,
}

pub struct Scope<'s> {
    pub may_change: &'s dyn Fn(&Host) -> bool,
    /// In a preview: whether `prepare` roles have yet to change a host, and so may mend what fails a check.
    pub is_unprepared: &'s dyn Fn(&Host) -> bool,
}

impl Plan<'_> {
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty() || self.nodes.iter().any(NodePlan::has_changes)
    }
}

impl NodePlan<'_> {
    pub fn has_changes(&self) -> bool {
        self.action != Action::Keep || self.owes_proof || !self.changes.is_empty() || !self.node_changes.is_empty()
    }

    pub fn restarts_something(&self) -> bool {
        self.action == Action::Keep && self.changes.iter().any(|change| change.disruptive)
    }
}

pub async fn make<'a>(
    cluster: &'a Cluster,
    fleet: &Fleet<'a>,
    survey: &Survey<'a>,
    catalog: &'a Catalog<'a>,
    scope: &Scope<'_>,
) -> Result<Plan<'a>> {
    let is_concerned = |(host, member): &(&Host, Result<Member>)| {
        (scope.may_change)(host) || member.as_ref().is_ok_and(|member| member.has_joined)
    };
    // Hosts that cannot be nodes at all go in the same report as the others' failed checks.
    let mut failures = Vec::new();
    let members = Member::all(cluster, survey)?.into_iter().filter(is_concerned);
    let members: Vec<_> =
        members.filter_map(|(_, member)| member.map_err(|problem| failures.push(problem)).ok()).collect();
    if !members.iter().any(|member| member.host.is_control_plane()) {
        Problem::any(std::mem::take(&mut failures))?;
    }
    let live = Live::reach(&members, true).await?;
    let snapshot = live.as_ref().map(|live| live.snapshot.clone()).unwrap_or_default();
    let control_plane = members.iter().find(|member| member.is_running_control_plane());
    let control_plane =
        control_plane.or(members.iter().find(|member| member.host.is_control_plane())).ok_or_else(|| {
            Problem::input(format!(
                "the cluster {} does not exist yet, and --limit leaves out every control plane",
                cluster.name
            ))
        })?;

    fleet.reporter.stage("Checking");
    let sources = Sources::new(&fleet.inventory.sources);
    let version = match &live {
        Some(live) => running_version(cluster, live.version)?,
        None => resolve(cluster.kubernetes, control_plane, &sources).await?,
    };
    let mut versions = Vec::new();
    for member in &members {
        versions.push(node_version(member, version, &snapshot, &sources).await?);
    }
    let silent: Vec<_> = survey.unreachable.iter().map(|(host, _)| *host).collect();
    let preflight =
        Preflight { cluster, sources: &sources, members: &members, control_plane, is_unprepared: scope.is_unprepared };
    failures.extend(preflight.run(&versions).await?.into_iter().chain(preflight.guard_etcd(&silent, &snapshot)));
    Problem::any(failures)?;
    let layout = Layout::new(fleet.inventory, cluster, version, &members, &snapshot)?;
    for node in
        snapshot.nodes.iter().filter(|node| !fleet.inventory.nodes().any(|host| host.name.as_str() == node.name()))
    {
        fleet
            .reporter
            .warn(format!("the node {} is in the cluster but not in the inventory; it is left as it is", node.name()));
    }

    fleet.reporter.stage("Planning");
    let (founder, context) =
        (live.is_none().then(|| control_plane.name()), Context::new(fleet.inventory, &survey.machines, Some(version)));
    let planner = Planner { fleet, catalog, context, layout: &layout, snapshot: &snapshot, founder };
    let nodes = members
        .into_iter()
        .zip(versions)
        .map(|(member, version)| planner.plan((scope.may_change)(member.host), member, version));
    let nodes = Problem::gather(join_all(nodes).await)?;
    let changes = cluster_changes(&nodes, &layout, live.as_ref());
    Ok(Plan { nodes, changes, layout, live })
}

fn running_version(cluster: &Cluster, running: Version) -> Result<Version> {
    if cluster.kubernetes.admits(running) {
        return Ok(running);
    }
    Err(Problem::new(format!(
        "the cluster runs Kubernetes {running}, and the inventory asks for {}",
        cluster.kubernetes
    ))
    .hint(format!("`apply` never upgrades a cluster: set `kubernetes: {running}`")))
}

async fn resolve(wanted: WantedVersion, member: &Member<'_>, sources: &Sources) -> Result<Version> {
    if let Some(exact) = wanted.exact() {
        return Ok(exact);
    }
    offer::newest_patch(member.connection, sources, wanted.minor).await?.ok_or_else(|| {
        Problem::new(format!("the sources do not offer Kubernetes {wanted}"))
            .cause(format!("{} is missing, or lists no kubeadm", sources.package_index(wanted.minor)))
            .hint("choose another minor, or give a whole version, such as 1.34.3")
    })
}

async fn node_version(
    member: &Member<'_>,
    cluster: Version,
    snapshot: &Snapshot,
    sources: &Sources,
) -> Result<Version> {
    let running = snapshot.node(member.name()).and_then(Node::version).filter(|_| member.has_joined);
    match (running, member.host.kubernetes) {
        (Some(running), Some(wanted)) if !wanted.admits(running) => {
            let warning =
                format!("{} runs Kubernetes {running}, not {wanted}; `apply` never upgrades a node", member.name());
            member.connection.reporter().warn(warning);
            Ok(running)
        }
        (Some(running), _) => Ok(running),
        (None, Some(wanted)) if !wanted.admits(cluster) => resolve(wanted, member, sources).await,
        (None, _) => Ok(cluster),
    }
}

struct Planner<'p, 'a> {
    fleet: &'p Fleet<'a>,
    catalog: &'a Catalog<'a>,
    context: Context,
    layout: &'p Layout<'a>,
    snapshot: &'p Snapshot,
    founder: Option<&'a Name>,
}

impl<'a> Planner<'_, 'a> {
    async fn plan(&self, may_change: bool, member: Member<'a>, version: Version) -> Result<NodePlan<'a>> {
        let setup = self.setup(may_change, &member, version)?;
        let changes = setup.run(&member, Mode::Plan).await?;
        let wanted = self.layout.wanted_node(&member);
        let node_changes = match self.snapshot.node(member.name()) {
            _ if !may_change => Vec::new(),
            _ if !member.has_joined => wanted.described(),
            Some(node) => wanted.edit(node).changes,
            None => vec!["create its Node again".to_owned()],
        };
        let action = match member.has_joined {
            true => Action::Keep,
            false if self.founder == Some(member.name()) => Action::Create,
            false => Action::Join,
        };
        let peers = setup.calls.last().map(|call| &call.role.name);
        let only_hears_of_peers = changes.iter().all(|change| Some(&change.role) == peers);
        let owes_proof = may_change && member.has_joined && member.facts.record.unproved;
        Ok(NodePlan {
            name: member.name().clone(),
            version,
            action,
            changes,
            only_hears_of_peers,
            node_changes,
            owes_proof,
            member,
            setup,
        })
    }

    /// A node that may not be changed still hears of its peers.
    fn setup(&self, may_change: bool, member: &Member<'a>, version: Version) -> Result<Setup<'a>> {
        let roles = self.catalog.setup.iter().filter(|(built_in, _)| may_change || *built_in == PEERS);
        let call = |(_, role): &'a (_, _)| {
            Ok(Call { role, values: self.catalog.assign(role, member.host)?.values(Some(&self.fleet.secrets))? })
        };
        let replaces_containerd = self.catalog.inventory.replace.keys().any(|built_in| built_in.value == "containerd");
        let context = setup::with_node(
            self.context.on(member.host, &member.facts),
            self.layout,
            member,
            version,
            replaces_containerd,
        )?;
        Ok(Setup { calls: roles.map(call).collect::<Result<_>>()?, folder: &self.catalog.inventory.folder, context })
    }
}

fn cluster_changes(nodes: &[NodePlan], layout: &Layout, live: Option<&Live>) -> Vec<String> {
    let Some(live) = live else { return Vec::new() };
    let control_planes = |joined: bool| {
        nodes.iter().filter(|node| node.member.host.is_control_plane() && node.member.has_joined == joined).count()
    };
    [
        (live.snapshot.shared.as_ref() != Some(&layout.shared), "publish the list of nodes"),
        (
            nodes.iter().any(|node| node.member.has_stale_tickets()),
            "revoke the join tokens that an interrupted run left",
        ),
        (
            control_planes(true) == 1 && control_planes(false) > 0,
            "grow etcd from one member; the API may pause while the second starts",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, change)| change.to_owned())
    .collect()
}
