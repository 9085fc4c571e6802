//! What the cluster is to be: a pure function of the inventory, the facts and the API's state.

use std::collections::{BTreeMap, BTreeSet};

use super::member::Member;
use crate::checks::CONTROL_PLANE_MEMORY_MIB;
use crate::inventory::{Cluster, Host, Inventory, Network};
use crate::kube::{ClusterConfig, Foundations, Node, NodeConfig, Peer, Shared, Snapshot, WantedNode};
use crate::model::{Address, CheckName, Minor, Ranges, Version};
use crate::network::{self, PodNetwork};
use crate::report::{Problem, Result};
use crate::sources::Sources;

#[derive(Clone)]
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
        let mut certificate_names: BTreeSet<_> = inventory.control_planes().flat_map(certificate_names).collect();
        certificate_names.insert("localhost".to_owned());
        let config = ClusterConfig {
            cluster,
            version,
            sources: Sources::new(&inventory.sources),
            certificate_names,
            etcd_hosts: inventory.etcd_hosts().map(|host| host.address.clone()).collect(),
            allocates_ranges: true,
            allows_cgroup_v1: version.minor() >= Minor(31)
                && inventory.nodes().any(|host| host.waives(CheckName::Cgroups)),
        };
        let link_mtu = members.iter().map(|member| member.interface.mtu).min().unwrap_or(1500);
        let mut fixed = config.fixed();
        let mtu = cluster.network_options.mtu.map_or("none".to_owned(), |mtu| mtu.to_string());
        fixed.extend([
            ("network.backend".to_owned(), network::backend(cluster).name.to_owned()),
            ("network.mtu".to_owned(), mtu),
        ]);
        let wanted = Foundations { network: cluster.network, leaving: None, link_mtu, fixed };
        let (foundations, digests) = match &snapshot.shared {
            Some(shared) => (keep_foundations(&shared.foundations, wanted, members)?, shared.digests.clone()),
            None => (wanted, config.digests()),
        };
        let peers = peers(cluster, members, snapshot)?;
        Ok(Self { config, shared: Shared { foundations, digests, peers } })
    }

    pub fn pod_network(&self) -> &'static PodNetwork {
        PodNetwork::of(self.config.cluster.network.plugin)
    }

    pub fn pod_mtu(&self) -> u32 {
        let cluster = self.config.cluster;
        let longer_header = if cluster.network.pods.first.is_ipv6() { 20 } else { 0 };
        cluster
            .network_options
            .mtu
            .unwrap_or(self.shared.foundations.link_mtu - network::backend(cluster).overhead - longer_header)
    }

    pub fn wanted_node(&self, member: &Member) -> WantedNode {
        let peer = self.shared.peer(member.name()).expect("every member is a peer").clone();
        let (mut taints, reserved) = (member.host.taints.clone(), WantedNode::control_plane_taint());
        let is_reserved = peer.is_control_plane && !self.config.cluster.schedule_on_control_planes;
        if is_reserved && !taints.iter().any(|taint| taint.same_slot(&reserved)) {
            taints.push(reserved);
        }
        WantedNode { peer, labels: member.host.labels.clone(), taints, former: None }
    }

    pub fn node_config(&self, member: &Member) -> NodeConfig {
        NodeConfig {
            name: member.name().clone(),
            address: member.address(),
            second_address: second_address(self.config.cluster, member),
            is_control_plane: member.host.is_control_plane(),
            certificate_names: certificate_names(member.host).collect(),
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

fn second_address(cluster: &Cluster, member: &Member) -> Option<std::net::IpAddr> {
    cluster.network.pods.second.and(member.facts.second_address())
}

/// The names and addresses by which a control plane may be reached.
pub fn certificate_names(host: &Host) -> impl Iterator<Item = String> {
    let door = host.ssh.host.as_ref().and_then(|door| door.as_str().parse::<Address>().ok());
    [host.address.clone()].into_iter().chain(door).map(|address| address.to_string())
}

/// Refuses an inventory that asks for what a running cluster cannot be changed to.
fn keep_foundations(built: &Foundations, wanted: Foundations, members: &[Member]) -> Result<Foundations> {
    let (is, asked) = (built.network, wanted.network);
    if let Some(old) = built.leaving {
        return Err(Problem::new(format!("the move from the pod range {old} to {} has not been finished", is.pods))
            .hint(format!("run `kubewright migrate`; to undo it, set `network.pods` to {old} first")));
    }
    if is.pods != asked.pods {
        return Err(Problem::new(format!(
            "the cluster's pod range is {}, and `network.pods` is {}",
            is.pods, asked.pods
        ))
        .hint("`apply` never moves a cluster to another range: run `kubewright migrate`, or set it back"));
    }
    let network = [
        ("network.plugin", is.plugin.to_string(), is.plugin != asked.plugin),
        ("network.services", is.services.to_string(), is.services != asked.services),
    ];
    let fixed = |key: &str| Problem::new(format!("`{key}` cannot be changed on a running cluster"));
    let network = network
        .iter()
        .filter(|(.., differs)| *differs)
        .map(|(key, was, _)| fixed(key).hint(format!("set it back to {was}")));
    let settings = built.fixed.iter().filter(|(key, was)| wanted.fixed.get(*key) != Some(was));
    let settings = settings.map(|(key, was)| fixed(key).hint(format!("set it back: the cluster has {was}")));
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
    Problem::any(network.chain(settings).chain(narrow))?;
    Ok(Foundations { link_mtu: built.link_mtu, ..wanted })
}

/// Every Node that the cluster has, and every member. A node keeps the pod range that it has had.
fn peers(cluster: &Cluster, members: &[Member], snapshot: &Snapshot) -> Result<Vec<Peer>> {
    let mut peers: BTreeMap<_, _> =
        snapshot.nodes.iter().filter_map(Node::peer).map(|peer| (peer.name.clone(), peer)).collect();
    let mut taken: BTreeSet<_> = snapshot.nodes.iter().filter_map(Node::pod_range).collect();
    let mut ranges = BTreeMap::new();
    for member in members {
        let heard = member
            .facts
            .record
            .peers
            .lines()
            .filter(|_| member.has_joined)
            .filter(|line| line.split(' ').next() == Some(member.name().as_str()));
        let published = snapshot.shared.as_ref().and_then(|shared| shared.peer(member.name())).cloned();
        let published = published.or_else(|| heard.filter_map(Peer::parse).next()).map(|peer| peer.pod_range);
        let own =
            snapshot.node(member.name()).and_then(Node::pod_range).or(published.filter(|range| !taken.contains(range)));
        taken.extend(own);
        ranges.insert(member.name(), own);
    }
    // The first member of a new cluster gets the first range, as the controller manager would give it.
    let mut free = free_shares(cluster.network, taken);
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
                "a node keeps its name and address. If that node is gone for good, run `kubewright remove {}`",
                peer.name
            )));
        }
        let pod_range = ranges[member.name()].or_else(|| free.next()).ok_or_else(|| {
            Problem::new(format!("the pod range {} has no room left for {}", cluster.network.pods, member.name()))
                .hint("`remove` the nodes that are gone")
        })?;
        let peer = Peer {
            name: member.name().clone(),
            address: member.address(),
            second_address: second_address(cluster, member),
            pod_range,
            is_control_plane: member.host.is_control_plane(),
        };
        peers.insert(peer.name.clone(), peer);
    }
    Ok(peers.into_values().collect())
}

/// The nodes' shares of the pod range that no part of is `taken`, lowest first.
pub fn free_shares(network: Network, taken: impl IntoIterator<Item = Ranges>) -> impl Iterator<Item = Ranges> {
    let taken: BTreeSet<_> = taken.into_iter().flat_map(Ranges::iter).collect();
    // Only a cluster that we did not build has ranges of another size.
    let odd: Vec<_> = taken.iter().copied().filter(|range| ![24, 64].contains(&range.prefix_len())).collect();
    network.shares().filter(move |share| {
        !share.iter().any(|range| taken.contains(&range)) && !odd.iter().any(|range| share.overlaps(*range))
    })
}
