//! Working out what is to be done to the cluster. Nothing here changes a host.

use futures::future::join_all;
use serde::Serialize;

use super::adoption;
use super::catalog::Catalog;
use super::external_etcd::ExternalEtcd;
use super::fleet::{Fleet, Survey};
use super::layout::Layout;
use super::live::Live;
use super::member::Member;
use super::offer;
use super::plugin::Plugin;
use super::preflight::Preflight;
use super::running::Running;
use super::seeding::Seeding;
use super::settings::{self, Pending};
use super::setup::{Extent, Kit, Setup};
use crate::host::record::Operation;
use crate::inventory::{Cluster, EtcdPlace, Host};
use crate::kube::{Node, SharedFile, Snapshot};
use crate::model::{Name, Version, WantedVersion};
use crate::report::{Problem, Result};
use crate::role::Change;

pub struct Plan<'a> {
    pub nodes: Vec<NodePlan<'a>>,
    /// etcd's hosts that are not nodes.
    pub others: Vec<NodePlan<'a>>,
    pub etcd: ExternalEtcd<'a>,
    pub settings: Pending,
    pub plugin: Option<Plugin>,
    /// Changes to the cluster as a whole.
    pub changes: Vec<String>,
    pub layout: Layout<'a>,
    /// `control_plane_files`, and a backup's.
    pub files: Vec<SharedFile>,
    /// The cluster as it is, or as its backup has it.
    pub snapshot: Snapshot,
    pub origin: Origin<'a>,
}

/// Where the cluster comes from.
pub enum Origin<'a> {
    Nothing,
    Backup(&'a Seeding<'a>),
    Running(Box<Running<'a>>),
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

impl<'a> Plan<'a> {
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty() || !self.settings.is_empty() || self.hosts().any(NodePlan::has_changes)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &NodePlan<'a>> {
        self.nodes.iter().chain(&self.others)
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

/// With a `seeding`, the cluster is to come from its backup.
pub async fn make<'a>(
    cluster: &'a Cluster,
    fleet: &'a Fleet<'a>,
    survey: &Survey<'a>,
    catalog: &'a Catalog<'a>,
    scope: &Scope<'_>,
    seeding: Option<&'a Seeding<'a>>,
) -> Result<Plan<'a>> {
    let is_concerned = |(host, member): &(&Host, Result<Member>)| {
        (scope.may_change)(host) || member.as_ref().is_ok_and(|member| member.has_joined)
    };
    // Hosts that cannot be nodes at all go in the same report as the others' failed checks.
    let mut failures = Vec::new();
    let members = match seeding {
        Some(seeding) => Member::under(cluster, Some(&seeding.backup.ca), survey),
        None => Member::all(cluster, survey)?,
    };
    let mut members: Vec<_> = members
        .into_iter()
        .filter(is_concerned)
        .filter_map(|(_, member)| member.map_err(|problem| failures.push(problem)).ok())
        .collect();
    if !members.iter().any(|member| member.host.is_control_plane()) {
        Problem::any(std::mem::take(&mut failures))?;
    }
    let adopted = adoption::read(cluster, survey, &mut members).await?;
    let mut origin = origin(cluster, fleet, survey, &members, seeding).await?;
    if let Origin::Running(running) = &mut origin {
        running.live.snapshot.shared = running.live.snapshot.shared.take().or(adopted);
    }
    let control_plane = first_control_plane(cluster, &members, &origin)?;

    fleet.reporter.stage("Checking");
    let (version, snapshot) = match &origin {
        Origin::Nothing => (resolve(cluster.kubernetes, control_plane, fleet).await?, Snapshot::default()),
        Origin::Backup(seeding) => (seeding.backup.about.kubernetes, seeding.snapshot_for(fleet.inventory, &members)?),
        Origin::Running(running) => (running_version(running)?, running.live.snapshot.clone()),
    };
    let mut versions = Vec::new();
    for member in &members {
        versions.push(node_version(member, version, &snapshot, fleet).await?);
    }
    let running = if let Origin::Running(running) = &origin { Some(&**running) } else { None };
    let preflight = Preflight {
        cluster,
        sources: fleet.sources(),
        registries: &*fleet.registries()?,
        members: &members,
        control_plane,
        running,
        is_unprepared: scope.is_unprepared,
    };
    failures.extend(preflight.run(&versions).await?.into_iter().chain(preflight.guard_etcd(survey).await.err()));
    let etcd = ExternalEtcd::plan(fleet, cluster, survey, version, running.is_some()).await;
    failures.extend(etcd.as_ref().err().cloned());
    Problem::any(failures)?;
    let (etcd, mut layout) = (etcd?, Layout::new(fleet.inventory, cluster, version, &members, &snapshot)?);
    if let Some(host) = etcd.newcomers().find(|host| !(scope.may_change)(host)) {
        return Err(Problem::new(format!("{} has yet to join etcd, and is left out of this run", host.name)));
    }
    if running.is_none() {
        layout.shared.digests = layout.config.digests();
    }
    for node in
        snapshot.nodes.iter().filter(|node| !fleet.inventory.nodes().any(|host| host.name.as_str() == node.name()))
    {
        let name = node.name();
        fleet.reporter.warn(format!(
            "the node {name} is in the cluster but not in the inventory; it is left as it is, until `remove {name}`"
        ));
    }

    fleet.reporter.stage("Planning");
    let mut files = seeding.map(|seeding| seeding.backup.files.clone()).unwrap_or_default();
    files.extend(settings::files(fleet, cluster, |path| !files.iter().any(|file| file.path == path))?);
    // The roles would give such a node a configuration that its kubeadm cannot read.
    let lagging: Vec<_> = members
        .iter()
        .zip(&versions)
        .filter(|(member, own)| is_lagging(member, **own, version))
        .map(|(member, _)| member.name())
        .collect();
    let may_change = |host: &Host| (scope.may_change)(host) && !lagging.contains(&&host.name);
    let settings = match running {
        Some(running) => Pending::find(running, &layout, &files, &may_change).await?,
        None => Pending::default(),
    };
    // Its pods restart on every node.
    let plugin = match running.is_none() || fleet.inventory.nodes().all(may_change) {
        true => Plugin::pending(fleet, cluster, version.minor(), &members, snapshot.plugin.as_ref()).await?,
        false => None,
    };
    let founder = running.is_none().then(|| control_plane.name());
    let planner = Planner {
        kit: Kit::new(fleet, catalog, survey, &layout),
        snapshot: &snapshot,
        founder,
        may_change: &may_change,
    };
    let others = etcd.hosts.iter().filter(|member| !member.host.is_node()).map(|member| (member.clone(), version));
    let hosts = members.into_iter().zip(versions).chain(others).map(|(member, version)| planner.plan(member, version));
    let (nodes, others): (Vec<_>, Vec<_>) =
        Problem::gather(join_all(hosts).await)?.into_iter().partition(|plan| plan.member.host.is_node());
    let changes = running.iter().flat_map(|running| cluster_changes(&nodes, &layout, running));
    let changes = changes
        .chain(etcd.change())
        .chain(settings.on_the_cluster())
        .chain(plugin.as_ref().map(Plugin::change))
        .collect();
    Ok(Plan { nodes, others, etcd, settings, plugin, changes, layout, files, snapshot, origin })
}

async fn origin<'a>(
    cluster: &'a Cluster,
    fleet: &'a Fleet<'a>,
    survey: &Survey<'a>,
    members: &[Member<'a>],
    seeding: Option<&'a Seeding<'a>>,
) -> Result<Origin<'a>> {
    let restoring = survey.machines.iter().find(|machine| machine.facts.record.unfinished == Some(Operation::Restore));
    match (seeding, Live::reach(members, true).await?, restoring) {
        (Some(seeding), ..) => Ok(Origin::Backup(seeding)),
        (None, Some(live), _) => {
            let nodes = members.iter().filter(|member| member.has_joined).cloned().collect();
            Ok(Origin::Running(Box::new(Running { fleet, cluster, nodes, live })))
        }
        (None, None, Some(machine)) => {
            Err(Problem::new(format!("a restore was begun on {}, and has not been finished", machine.host.name))
                .hint("run `kubewright restore` again; or `reset`, to start from nothing"))
        }
        (None, None, None) => Ok(Origin::Nothing),
    }
}

/// The one that new nodes will ask, or that creates the cluster: the same as at the last try.
fn first_control_plane<'m, 'a>(
    cluster: &Cluster,
    members: &'m [Member<'a>],
    origin: &Origin,
) -> Result<&'m Member<'a>> {
    let is_first = |member: &&Member| match origin {
        Origin::Running(running) => running.live.api.host() == member.name(),
        _ => member.facts.record.unfinished == Some(Operation::Init),
    };
    let control_planes = || members.iter().filter(|member| member.host.is_control_plane());
    control_planes().find(is_first).or(control_planes().next()).ok_or_else(|| {
        Problem::input(format!(
            "the cluster {} does not exist yet, and --limit leaves out every control plane",
            cluster.name
        ))
    })
}

fn running_version(running: &Running) -> Result<Version> {
    let (version, wanted) = (running.live.version, running.cluster.kubernetes);
    let is_halfway = |member: &Member| member.facts.record.is_upgrading || member.facts.api_server != Some(version);
    if running.control_planes().any(is_halfway) {
        return Err(
            Problem::new("an upgrade of the control planes has not been finished").hint("run `kubewright upgrade`")
        );
    }
    if wanted.admits(version) {
        return Ok(version);
    }
    let is_newer = wanted.exact().map_or(wanted.minor > version.minor(), |wanted| wanted > version);
    let way_on = if is_newer { "run `kubewright upgrade`, or " } else { "" };
    Err(Problem::new(format!("the cluster runs Kubernetes {version}, and the inventory asks for {wanted}"))
        .hint(format!("`apply` never upgrades a cluster: {way_on}set `kubernetes: {version}`")))
}

async fn resolve(wanted: WantedVersion, member: &Member<'_>, fleet: &Fleet<'_>) -> Result<Version> {
    match wanted.exact() {
        Some(exact) => Ok(exact),
        None => offer::newest(fleet, member.connection, wanted).await,
    }
}

async fn node_version(
    member: &Member<'_>,
    cluster: Version,
    snapshot: &Snapshot,
    fleet: &Fleet<'_>,
) -> Result<Version> {
    let running = snapshot.node(member.name()).and_then(Node::version).filter(|_| member.has_joined);
    match (running, member.host.kubernetes) {
        (Some(running), wanted) => {
            if is_lagging(member, running, cluster) || wanted.is_some_and(|wanted| !wanted.admits(running)) {
                let wanted = wanted.unwrap_or(cluster.into());
                let warning = format!(
                    "{} runs Kubernetes {running}, not {wanted}; `apply` never upgrades a node, but `upgrade` does",
                    member.name()
                );
                member.connection.reporter().warn(warning);
            }
            Ok(running)
        }
        (None, Some(wanted)) if !wanted.admits(cluster) => resolve(wanted, member, fleet).await,
        (None, _) => Ok(cluster),
    }
}

/// Whether an upgrade to a newer minor has yet to reach it.
fn is_lagging(member: &Member, own: Version, cluster: Version) -> bool {
    own.minor() < member.host.kubernetes.map_or(cluster.minor(), |wanted| wanted.minor)
}

struct Planner<'p, 'a> {
    kit: Kit<'p, 'a>,
    snapshot: &'p Snapshot,
    founder: Option<&'a Name>,
    may_change: &'p dyn Fn(&Host) -> bool,
}

impl<'a> Planner<'_, 'a> {
    async fn plan(&self, member: Member<'a>, version: Version) -> Result<NodePlan<'a>> {
        let (may_change, is_node) = ((self.may_change)(member.host), member.host.is_node());
        let setup = self.kit.setup(&member, version, if may_change { Extent::Whole } else { Extent::Peers })?;
        let mut changes = Vec::from_iter(adoption::is_due(&member).then(adoption::change));
        changes.extend(setup.plan(&member).await?);
        let wanted = || self.kit.layout.wanted_node(&member);
        let node_changes = match self.snapshot.node(member.name()) {
            _ if !may_change || !is_node => Vec::new(),
            _ if !member.has_joined => wanted().described(),
            Some(node) => wanted().edit(node).changes,
            None => vec!["create its Node again".to_owned()],
        };
        let action = match member.has_joined || !is_node {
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
}

fn cluster_changes(nodes: &[NodePlan], layout: &Layout, running: &Running) -> Vec<String> {
    let is_joining = |node: &NodePlan| node.member.host.is_control_plane() && !node.member.has_joined;
    [
        (running.live.snapshot.shared.as_ref() != Some(&layout.shared), "publish the list of nodes"),
        (
            nodes.iter().any(|node| node.member.has_stale_tickets()),
            "revoke the join tokens that an interrupted run left",
        ),
        (
            running.cluster.etcd == EtcdPlace::Stacked
                && running.control_planes().count() == 1
                && nodes.iter().any(is_joining),
            "grow etcd from one member; the API may pause while the second starts",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, change)| change.to_owned())
    .collect()
}
