//! What the cluster is to be: a pure function of the inventory, the facts and the API's state.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::member::Member;
use crate::checks::CONTROL_PLANE_MEMORY_MIB;
use crate::inventory::{Cluster, Inventory};
use crate::kube::{ClusterConfig, Foundations, Node, NodeConfig, Peer, Shared, Snapshot, WantedNode};
use crate::model::{CheckName, Minor, Version};
use crate::network::{self, PodNetwork};
use crate::report::{Problem, Result};
use crate::sources::Sources;

pub struct Layout<'a> {
    pub config: ClusterConfig<'a>,
    pub shared: Shared,
}

impl<'a> Layout<'a> {
    /// `members` are the nodes that have joined, and those that are about to. `snapshot` is empty for a new cluster.
    pub fn new(
        inventory: &Inventory,
        cluster: &'a Cluster,
        version: Version,
        members: &[Member],
        snapshot: &Snapshot,
    ) -> Result<Self> {
        let control_planes = inventory.hosts.iter().filter(|host| host.is_control_plane());
        let doors = control_planes
            .flat_map(|host| [Some(host.address.as_str()), host.ssh.host.as_ref().map(|door| door.as_str())]);
        let is_valid = |name: &&str| name.parse::<crate::model::Address>().is_ok();
        let config = ClusterConfig {
            cluster,
            version,
            sources: Sources::new(&inventory.sources),
            certificate_names: doors.flatten().filter(is_valid).chain(["localhost"]).map(str::to_lowercase).collect(),
            allows_cgroup_v1: version.minor() >= Minor(35)
                && inventory.nodes().any(|host| host.waives(CheckName::Cgroups)),
        };
        let link_mtu = members.iter().map(|member| member.interface.mtu).min().unwrap_or(1500);
        let wanted = Foundations { network: cluster.network, link_mtu, digests: config.digests() };
        let foundations = match &snapshot.shared {
            Some(shared) => keep_foundations(&shared.foundations, &wanted, members)?,
            None => wanted,
        };
        let peers = peers(cluster, members, snapshot)?;
        Ok(Self { config, shared: Shared { foundations, peers } })
    }

    pub fn pod_network(&self) -> &'static PodNetwork {
        PodNetwork::of(self.config.cluster.network.plugin)
    }

    pub fn wanted_node(&self, member: &Member) -> WantedNode {
        let peer = self.shared.peer(member.name()).expect("every member is a peer").clone();
        let (mut taints, reserved) = (member.host.taints.clone(), WantedNode::control_plane_taint());
        let is_reserved = peer.is_control_plane && !self.config.cluster.schedule_on_control_planes;
        if is_reserved && !taints.iter().any(|taint| taint.same_slot(&reserved)) {
            taints.push(reserved);
        }
        WantedNode { peer, labels: member.host.labels.clone(), taints }
    }

    pub fn node_config(&self, member: &Member) -> NodeConfig {
        NodeConfig {
            name: member.name().clone(),
            address: member.address(),
            resolver: member.facts.resolver.clone().unwrap_or("/etc/resolv.conf".to_owned()),
            taints: self.wanted_node(member).taints,
            kubelet: member.host.kubelet.clone(),
            // A shortfall that got past our own check is one that we only warn of.
            waived: member
                .host
                .waive
                .iter()
                .copied()
                .chain((member.facts.memory_mib < CONTROL_PLANE_MEMORY_MIB).then_some(CheckName::Memory))
                .collect(),
        }
    }
}

/// The host's own kubelet settings, as the patch that kubeadm applies.
pub fn kubelet_patch(member: &Member) -> Option<String> {
    let mut patch = Value::Object(member.host.kubelet.clone());
    patch.sort_all_objects();
    (!member.host.kubelet.is_empty()).then(|| format!("{patch:#}\n"))
}

/// Refuses an inventory that asks for what a running cluster cannot be changed to.
fn keep_foundations(built: &Foundations, wanted: &Foundations, members: &[Member]) -> Result<Foundations> {
    let (is, asked) = (built.network, wanted.network);
    let network = [
        ("network.plugin", format!("{:?}", is.plugin).to_lowercase(), is.plugin != asked.plugin),
        ("network.pods", is.pods.to_string(), is.pods != asked.pods),
        ("network.services", is.services.to_string(), is.services != asked.services),
    ];
    let fixed = |key: &str| Problem::new(format!("`{key}` cannot be changed on a running cluster"));
    let network = network
        .iter()
        .filter(|(.., differs)| *differs)
        .map(|(key, was, _)| fixed(key).hint(format!("set it back to {was}")));
    let settings = wanted.digests.iter().filter(|(key, digest)| built.digests.get(*key) != Some(digest));
    let settings = settings.map(|(key, _)| fixed(key).hint("set it back to what the cluster was made with"));
    let kubelets =
        members.iter().filter(|member| member.has_joined && member.facts.kubelet_patch != kubelet_patch(member));
    let kubelets = kubelets.map(|member| {
        let was =
            member.facts.kubelet_patch.as_deref().unwrap_or("nothing").split_whitespace().collect::<Vec<_>>().join(" ");
        Problem::new(format!("`kubelet` cannot be changed on {}, which has joined", member.name()))
            .hint(format!("set it back to {was}"))
    });
    let has_tunnel = PodNetwork::of(is.plugin).is_installed();
    let narrow =
        members.iter().filter(|member| has_tunnel && !member.has_joined && member.interface.mtu < built.link_mtu);
    let narrow = narrow.map(|member| {
        Problem::new(format!("{} cannot carry the cluster's packets", member.name()))
            .cause(format!(
                "the MTU of {} is {}, and the cluster's is {}",
                member.interface.name, member.interface.mtu, built.link_mtu
            ))
            .hint("raise that interface's MTU")
    });
    Problem::any(network.chain(settings).chain(kubelets).chain(narrow)).map(|()| built.clone())
}

/// Every Node that the cluster has, and every member. A node keeps the pod range that it has had.
fn peers(cluster: &Cluster, members: &[Member], snapshot: &Snapshot) -> Result<Vec<Peer>> {
    let mut peers: BTreeMap<_, _> =
        snapshot.nodes.iter().filter_map(Node::peer).map(|peer| (peer.name.clone(), peer)).collect();
    let mut taken: BTreeSet<_> = snapshot.nodes.iter().filter_map(Node::pod_range).collect();
    let mut ranges = BTreeMap::new();
    for member in members {
        let published =
            snapshot.shared.as_ref().and_then(|shared| shared.peer(member.name())).map(|peer| peer.pod_range);
        let own =
            snapshot.node(member.name()).and_then(Node::pod_range).or(published.filter(|range| !taken.contains(range)));
        taken.extend(own);
        ranges.insert(member.name(), own);
    }
    // The first member of a new cluster gets the first range, as the controller manager would give it.
    let mut free = network::free_ranges(cluster.network, taken);
    for member in members {
        let clash = peers.values().find(|peer| (peer.name == *member.name()) != (peer.address == member.address()));
        if let Some(peer) = clash {
            return Err(Problem::new(format!(
                "{} at {} clashes with the cluster's node {} at {}",
                member.name(),
                member.address(),
                peer.name,
                peer.address
            ))
            .hint(format!(
                "a node keeps its name and address. If that node is gone for good, run `kubectl delete node {}`",
                peer.name
            )));
        }
        let pod_range = ranges[member.name()].or_else(|| free.next()).ok_or_else(|| {
            Problem::new(format!("the pod range {} has no room left for {}", cluster.network.pods, member.name()))
                .hint("delete the Nodes of hosts that are gone")
        })?;
        let peer = Peer {
            name: member.name().clone(),
            address: member.address(),
            pod_range,
            is_control_plane: member.host.is_control_plane(),
        };
        peers.insert(peer.name.clone(), peer);
    }
    Ok(peers.into_values().collect())
}
