//! The built-in roles that make a host fit to be a node, and the values that they are given.

use serde_json::{Value, json};

use super::layout::{Layout, kubelet_patch};
use super::member::Member;
use crate::model::{self, Version};
use crate::network::PodNetwork;
use crate::report::{Problem, Result};
use crate::role::{self, Mode, Outcome, Role};

const BEFORE_THE_NETWORK: [&str; 12] = [
    "swap",
    "kernel",
    "selinux",
    "network-manager",
    "packages",
    "time-sync",
    "containerd",
    "images",
    "kubelet",
    "kubectl",
    "endpoint",
    "firewall",
];

/// The last role, and the only one that a node needs when another joins.
pub const PEERS: &str = "peers";

pub struct BuiltInRoles(Vec<Role>);

impl BuiltInRoles {
    pub fn load(pod_network: &PodNetwork) -> Result<Self> {
        let names = BEFORE_THE_NETWORK.into_iter().chain(pod_network.role).chain([PEERS]);
        names.map(Role::built_in).collect::<Result<_>>().map(Self)
    }
}

/// The roles for one node, ready to be planned and applied.
pub struct Setup<'a> {
    roles: Vec<&'a Role>,
    context: Value,
}

impl<'a> Setup<'a> {
    /// `version` is the node's own. A node outside `--limit` only hears of its peers.
    pub fn new(
        roles: &'a BuiltInRoles,
        layout: &Layout,
        member: &Member,
        version: Version,
        in_limit: bool,
    ) -> Result<Self> {
        let roles = roles.0.iter().filter(|role| in_limit || role.name == PEERS).collect();
        Ok(Self { roles, context: context(layout, member, version)? })
    }

    pub async fn run(&self, member: &Member<'_>, mode: Mode) -> Result<Outcome> {
        let outcome = role::run(member.connection, member.family, &self.roles, &self.context, mode).await;
        member.connection.reporter().idle(member.name());
        outcome.map_err(|problem: Problem| {
            problem
                .under(format!("{} could not be set up", member.name()))
                .hint("mend what the output names, then run the command again")
        })
    }
}

fn context(layout: &Layout, member: &Member, version: Version) -> Result<Value> {
    let (host, facts, cluster) = (member.host, &member.facts, layout.config.cluster);
    let (cluster_version, sources, foundations) = (layout.config.version, &layout.sources, &layout.shared.foundations);
    let has = |program: &str| facts.programs.iter().any(|installed| installed == program);

    // Only the minor that made the cluster may join a node to it.
    let kubeadm = if version.minor() == cluster_version.minor() { version } else { cluster_version };
    let programs = [("kubelet", version), ("kubeadm", kubeadm), ("kubectl", kubeadm)];
    let needed = programs.into_iter().filter(|(program, _)| host.is_control_plane() || *program != "kubectl");
    // What a joined node has installed is never changed.
    let pinned = |(program, version)| {
        if member.has_joined && has(program) { String::from(program) } else { format!("{program}={version}") }
    };
    let pin = host.containerd.version.as_ref();
    let is_wrong_containerd = pin.zip(facts.containerd).is_some_and(|(pin, installed)| !pin.admits(installed));

    Ok(json!({
        "host": {
            "name": host.name,
            "address": member.address(),
            "family": member.family,
            "control_plane": host.is_control_plane(),
        },
        "facts": facts,
        "cluster": {"name": cluster.name, "version": cluster_version, "minor": cluster_version.minor().0, "pods": cluster.network.pods},
        "node": {
            "joined": member.has_joined,
            "packages": sources.packages(version.minor()),
            "kubeadm_packages": sources.packages(kubeadm.minor()),
            "kubernetes_packages": needed.map(pinned).collect::<Vec<_>>(),
            "containerd_packages": sources.containerd,
            "install_containerd": !has("containerd") || (is_wrong_containerd && !member.has_joined),
            "containerd_pin": pin.map(|pin| format!("={pin}")).unwrap_or_default(),
            "containerd": host.containerd,
            "plain_http_registry": sources.images.plain_http_host(),
            "kubeadm_configuration": layout.config.for_listing_images(&layout.node_config(member))?,
            "images_key": model::digest(json!([cluster_version, foundations.digests]).to_string()),
            "kubelet_patch": kubelet_patch(member),
            "peers": layout.shared.peer_list(),
            "pod_range": layout.wanted_node(member).peer.pod_range,
            "pod_mtu": foundations.link_mtu - layout.pod_network().overhead,
            "vxlan_port": layout.pod_network().vxlan_port,
        },
    }))
}
