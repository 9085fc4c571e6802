//! How a cluster is doing, and how it differs from its inventory.

use futures::future::{join_all, join3};
use serde::Serialize;

use super::described_by;
use super::fleet::Fleet;
use super::layout::Layout;
use super::live::Live;
use super::member::Member;
use crate::inventory::{Cluster, EtcdPlace, Host, Kind};
use crate::kube::certificates::Health;
use crate::kube::{Etcd, Node};
use crate::model::{Name, Version};
use crate::report::{Problem, Result};

#[derive(Debug, Serialize)]
pub struct Status {
    pub cluster: Name,
    /// Absent if the cluster does not exist, or its API does not answer.
    pub kubernetes: Option<Version>,
    pub nodes: Vec<NodeStatus>,
    pub control_planes: Vec<ControlPlaneStatus>,
    /// The hosts of an external etcd that are not control planes.
    pub etcd_hosts: Vec<ControlPlaneStatus>,
    pub differences: Vec<String>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct NodeStatus {
    pub name: String,
    pub kind: Kind,
    pub address: Option<String>,
    pub state: State,
    pub cordoned: bool,
    pub kubernetes: Option<Version>,
    pub os: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ready,
    NotReady,
    NotJoined,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct ControlPlaneStatus {
    pub name: Name,
    #[serde(flatten)]
    pub health: Health,
}

pub async fn read(fleet: &Fleet<'_>) -> Result<Status> {
    let cluster = described_by(fleet.inventory)?;
    let survey = fleet.survey(None).await?;
    let mut problems: Vec<_> = survey.unreachable.iter().map(|(_, problem)| problem.clone()).collect();
    let members = Member::all(cluster, &survey)?.into_iter();
    let members: Vec<_> =
        members.filter_map(|(_, member)| member.map_err(|problem| problems.push(problem)).ok()).collect();

    let health = async |members: Vec<&Member>| {
        let status = async |member: &Member| {
            Ok(ControlPlaneStatus {
                name: member.name().clone(),
                health: Health::of(member.connection, member.address()).await?,
            })
        };
        Problem::gather(join_all(members.into_iter().map(status)).await)
    };
    let in_etcd = Member::of_etcd(cluster, &survey);
    let (live, control_planes, etcd_hosts) = join3(
        Live::reach(&members, false),
        health(members.iter().filter(|member| member.is_running_control_plane()).collect()),
        health(in_etcd.iter().filter(|member| !member.host.is_control_plane()).collect()),
    )
    .await;
    let live = live.map_err(|problem| problems.push(problem)).ok().flatten();
    let known = live.as_ref().map_or(&[][..], |live| &live.snapshot.nodes);

    let listed = fleet.inventory.nodes().map(|host| {
        let member = members.iter().find(|member| *member.name() == host.name);
        listed_node(host, member, known.iter().find(|node| node.name() == host.name.as_str()))
    });
    let strays = known.iter().filter(|node| !fleet.inventory.nodes().any(|host| host.name.as_str() == node.name()));
    let mut differences: Vec<_> =
        strays.clone().map(|node| format!("{} is in the cluster but not in the inventory", node.name())).collect();
    let nodes = listed.chain(strays.map(NodeStatus::from)).collect();
    let (joined, waiting): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| member.has_joined);
    differences.extend(waiting.iter().map(|member| format!("{} has not joined", member.name())));
    if let Some(live) = &live {
        differences.extend(drift(fleet, cluster, live, &joined));
        // With one control plane and nothing else, there is one member, and it answers.
        if cluster.etcd == EtcdPlace::External
            || (cluster.etcd == EtcdPlace::Stacked && fleet.inventory.control_planes().count() > 1)
        {
            let roster = Etcd(live.api.connection())
                .roster()
                .await
                .map_err(|problem| problems.push(problem))
                .unwrap_or_default();
            let sick = roster.0.iter().filter(|member| !member.is_healthy);
            differences.extend(sick.map(|member| format!("etcd counts on {}, which does not answer", member.title())));
        }
    }
    let (kubernetes, control_planes, etcd_hosts) = (live.map(|live| live.version), control_planes?, etcd_hosts?);
    Ok(Status { cluster: cluster.name.clone(), kubernetes, nodes, control_planes, etcd_hosts, differences, problems })
}

fn listed_node(host: &Host, member: Option<&Member>, node: Option<&Node>) -> NodeStatus {
    let reported = node.map(NodeStatus::from);
    NodeStatus {
        name: host.name.to_string(),
        kind: host.kind,
        address: Some(host.address.to_string()),
        state: match (member, &reported) {
            (Some(member), _) if !member.has_joined => State::NotJoined,
            (_, Some(reported)) => reported.state,
            _ => State::Unknown,
        },
        cordoned: node.is_some_and(Node::is_cordoned),
        kubernetes: node.and_then(Node::version),
        os: member.map(|member| member.facts.os.name.clone()),
    }
}

impl From<&Node> for NodeStatus {
    fn from(node: &Node) -> Self {
        Self {
            name: node.name().to_owned(),
            kind: if node.is_control_plane() { Kind::ControlPlane } else { Kind::Worker },
            address: node.address().map(|address| address.to_string()),
            state: if node.is_ready() { State::Ready } else { State::NotReady },
            cordoned: node.is_cordoned(),
            kubernetes: node.version(),
            os: None,
        }
    }
}

/// Differences in what the API holds. Those on the hosts are for `plan` to find.
fn drift(fleet: &Fleet, cluster: &Cluster, live: &Live, joined: &[Member]) -> Vec<String> {
    let mut found = Vec::new();
    if !cluster.kubernetes.admits(live.version) {
        found.push(format!(
            "the cluster runs Kubernetes {}, and the inventory asks for {}",
            live.version, cluster.kubernetes
        ));
    }
    let layout = match Layout::new(fleet.inventory, cluster, live.version, joined, &live.snapshot) {
        Ok(layout) => layout,
        Err(problem) => {
            return found.into_iter().chain(problem.into_each().iter().map(|each| each.message().to_owned())).collect();
        }
    };
    for member in joined {
        let Some(node) = live.snapshot.node(member.name()) else {
            found.push(format!("{} has joined, but its Node is gone", member.name()));
            continue;
        };
        found.extend(node.is_cordoned_by_us().then(|| {
            format!("{} was left cordoned by a run that did not finish: run that command again", member.name())
        }));
        found.extend(node.lacks_a_pod_network().then(|| format!("{} has no pod network", member.name())));
        let wanted = member.host.kubernetes.unwrap_or(cluster.kubernetes);
        let version = node.version().filter(|running| !wanted.admits(*running));
        found.extend(version.map(|running| format!("{} runs Kubernetes {running}, not {wanted}", member.name())));
        found.extend(
            layout
                .wanted_node(member)
                .edit(node)
                .changes
                .iter()
                .map(|change| format!("{}: `apply` would {change}", member.name())),
        );
    }
    found
}
