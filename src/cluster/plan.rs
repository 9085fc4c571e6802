//! Working out what `apply` would do. Nothing here changes a host.

use futures::future::join_all;
use serde::Serialize;

use super::fleet::Fleet;
use super::layout::Layout;
use super::live::Live;
use super::member::Member;
use super::setup::{BuiltInRoles, PEERS, Setup};
use super::{described_by, offer};
use crate::checks::{self, Subject};
use crate::inventory::{Cluster, Host, Kind};
use crate::kube::{Node, Snapshot};
use crate::model::{CheckName, Name, Version, WantedVersion};
use crate::report::{Problem, Reporter, Result};
use crate::role::{Change, Mode};
use crate::sources::Sources;
use crate::ssh::Holder;

/// What is serialised is what `plan -o json` prints.
#[derive(Serialize)]
pub struct Plan<'a> {
    pub cluster: Name,
    pub kubernetes: Version,
    pub nodes: Vec<NodePlan<'a>>,
    /// Changes to the cluster as a whole.
    pub changes: Vec<String>,
    /// Hosts that are left out, because they cannot be reached.
    pub skipped: Vec<Problem>,
    #[serde(skip)]
    pub(super) skipped_hosts: Vec<&'a Host>,
    #[serde(skip)]
    pub(super) layout: Layout<'a>,
    #[serde(skip)]
    pub(super) live: Option<Live<'a>>,
}

#[derive(Serialize)]
pub struct NodePlan<'a> {
    pub name: Name,
    pub kind: Kind,
    pub os: String,
    pub kubernetes: Version,
    pub action: Action,
    pub changes: Vec<Change>,
    /// Changes to the Node object.
    pub node_changes: Vec<String>,
    /// An earlier run changed this node, and ended before its proof passed.
    pub owes_proof: bool,
    #[serde(skip)]
    pub(super) member: Member<'a>,
    #[serde(skip)]
    pub(super) setup: Setup<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// `kubeadm init`.
    Create,
    Join,
    Keep,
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

    pub(super) fn only_hears_of_peers(&self) -> bool {
        self.changes.iter().all(|change| change.role == PEERS)
    }

    pub(super) fn waives_proof(&self) -> bool {
        self.member.host.waives(CheckName::Proof)
    }
}

/// Plans for the hosts in `limit`. With a `holder` the hosts stay locked, so that the plan can be applied.
pub async fn make<'a>(
    fleet: &'a Fleet<'a>,
    roles: &'a BuiltInRoles,
    limit: &[&Host],
    holder: Option<&Holder>,
) -> Result<Plan<'a>> {
    let (cluster, reporter) = (described_by(fleet.inventory)?, &fleet.reporter);
    let in_limit = |host: &Host| limit.iter().any(|wanted| wanted.name == host.name);

    let survey = fleet.survey(holder).await?;
    let is_concerned = |(host, member): &(&Host, Result<Member>)| {
        in_limit(host) || member.as_ref().is_ok_and(|member| member.has_joined)
    };
    let members =
        Problem::gather(Member::all(cluster, &survey)?.into_iter().filter(is_concerned).map(|(_, member)| member))?;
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

    reporter.stage("Checking");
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
    preflight(cluster, &members, &versions, control_plane, reporter).and(guard_etcd(&members, &silent, &snapshot))?;
    let layout = Layout::new(fleet.inventory, cluster, version, &members, &snapshot)?;
    for node in
        snapshot.nodes.iter().filter(|node| !fleet.inventory.nodes().any(|host| host.name.as_str() == node.name()))
    {
        reporter
            .warn(format!("the node {} is in the cluster but not in the inventory; it is left as it is", node.name()));
    }

    reporter.stage("Planning");
    let founder = live.is_none().then(|| control_plane.name());
    let nodes = members.into_iter().zip(versions).map(|(member, version)| {
        let (is_founder, in_limit) = (founder == Some(member.name()), in_limit(member.host));
        plan_node(member, version, is_founder, in_limit, roles, &layout, &snapshot)
    });
    let nodes = Problem::gather(join_all(nodes).await)?;
    let changes = cluster_changes(&nodes, &layout, live.as_ref());
    let (skipped_hosts, skipped) = survey.unreachable.into_iter().filter(|(host, _)| in_limit(host)).unzip();
    Ok(Plan {
        cluster: cluster.name.clone(),
        kubernetes: version,
        nodes,
        changes,
        skipped,
        skipped_hosts,
        layout,
        live,
    })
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

fn preflight(
    cluster: &Cluster,
    members: &[Member],
    versions: &[Version],
    control_plane: &Member,
    reporter: &Reporter,
) -> Result<()> {
    let mut failures = Vec::new();
    for (member, version) in members.iter().zip(versions).filter(|(member, _)| !member.has_joined) {
        let (host, facts, control_plane) = (member.host, &member.facts, &control_plane.facts);
        let findings = checks::preflight(&Subject {
            host,
            facts,
            minor: version.minor(),
            network: cluster.network,
            control_plane,
        });
        findings.warnings.into_iter().for_each(|warning| reporter.warn(warning));
        failures.extend(findings.failures);
    }
    Problem::any(failures)
}

/// A new etcd member raises the quorum, so it joins only a healthy etcd that has no trace of it.
fn guard_etcd(members: &[Member], silent: &[&Host], snapshot: &Snapshot) -> Result<()> {
    let Some(newcomer) = members.iter().find(|member| member.host.is_control_plane() && !member.has_joined) else {
        return Ok(());
    };
    let refusal = Problem::new(format!("{} cannot join as a control plane now", newcomer.name()));
    if let Some(host) = silent.iter().find(|host| host.is_control_plane()) {
        return Err(refusal
            .cause(format!("the control plane {} cannot be reached", host.name))
            .hint("bring it back first"));
    }
    if newcomer.facts.record.unfinished.is_none() && snapshot.node(newcomer.name()).is_some_and(Node::is_control_plane)
    {
        let hint = format!("remove its etcd member with etcdctl, then run `kubectl delete node {}`", newcomer.name());
        return Err(refusal.cause("it was one before, and etcd may still count on it").hint(hint));
    }
    Ok(())
}

async fn plan_node<'a>(
    member: Member<'a>,
    version: Version,
    is_founder: bool,
    in_limit: bool,
    roles: &'a BuiltInRoles,
    layout: &Layout<'_>,
    snapshot: &Snapshot,
) -> Result<NodePlan<'a>> {
    let setup = Setup::new(roles, layout, &member, version, in_limit)?;
    let changes = setup.run(&member, Mode::Plan).await?.changes;
    let wanted = layout.wanted_node(&member);
    let node_changes = match snapshot.node(member.name()) {
        _ if !in_limit => Vec::new(),
        _ if !member.has_joined => wanted.described(),
        Some(node) => wanted.edit(node).changes,
        None => vec!["create its Node again".to_owned()],
    };
    let action = match (member.has_joined, is_founder) {
        (true, _) => Action::Keep,
        (false, true) => Action::Create,
        (false, false) => Action::Join,
    };
    Ok(NodePlan {
        name: member.name().clone(),
        kind: member.host.kind,
        os: member.facts.os.name.clone(),
        kubernetes: version,
        action,
        changes,
        node_changes,
        owes_proof: in_limit && member.has_joined && member.facts.record.unproved,
        member,
        setup,
    })
}

fn cluster_changes(nodes: &[NodePlan], layout: &Layout, live: Option<&Live>) -> Vec<String> {
    let Some(live) = live else { return Vec::new() };
    let control_planes = |joined: bool| {
        nodes.iter().filter(|node| node.kind == Kind::ControlPlane && node.member.has_joined == joined).count()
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
