//! The built-in roles that make a host fit to be a node, and the values that they are given.

use std::path::Path;

use minijinja::value::{Serde, merge_maps};
use serde_json::{Value, json};

use super::layout::{Layout, kubelet_patch};
use super::member::Member;
use crate::inventory::Plugin;
use crate::model::{self, Version};
use crate::network::PodNetwork;
use crate::report::Result;
use crate::role::{self, Call, Change, Mode, Target};

const BEFORE_THE_NETWORK: [&str; 13] = [
    "swap",
    "kernel",
    "selinux",
    "network-manager",
    "vault",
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

pub fn role_names(plugin: Plugin) -> impl Iterator<Item = &'static str> {
    BEFORE_THE_NETWORK.into_iter().chain(PodNetwork::of(plugin).role).chain([PEERS])
}

/// The roles for one node, ready to be planned and applied.
pub struct Setup<'a> {
    pub calls: Vec<Call<'a>>,
    pub folder: &'a Path,
    pub context: minijinja::Value,
}

impl Setup<'_> {
    pub async fn run(&self, member: &Member<'_>, mode: Mode) -> Result<Vec<Change>> {
        let (connection, context) = (member.connection, self.context.clone());
        let target = Target {
            connection,
            family: Some(member.family),
            control_plane: None,
            folder: self.folder,
            context,
            doubt: Default::default(),
        };
        let outcome = role::run(&target, &self.calls, mode).await;
        connection.reporter().idle(member.name());
        outcome.map(|outcome| outcome.changes).map_err(|problem| {
            problem
                .under(format!("{} could not be set up", member.name()))
                .hint("mend what is named above, then run the command again")
        })
    }
}

/// `shared` with `node`, which only these roles see. `version` is the node's own.
pub fn with_node(
    shared: minijinja::Value,
    layout: &Layout,
    member: &Member,
    version: Version,
    replaces_containerd: bool,
) -> Result<minijinja::Value> {
    Ok(merge_maps([shared, Serde(json!({"node": node(layout, member, version, replaces_containerd)?})).into()]))
}

fn node(layout: &Layout, member: &Member, version: Version, replaces_containerd: bool) -> Result<Value> {
    let (host, facts) = (member.host, &member.facts);
    let (cluster_version, sources, foundations) =
        (layout.config.version, &layout.config.sources, &layout.shared.foundations);
    let has = |program: &str| facts.has(program);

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
        "joined": member.has_joined,
        "packages": sources.packages(version.minor()),
        "key_source": sources.key_source(kubeadm.minor()),
        "kubeadm_packages": sources.packages(kubeadm.minor()),
        "kubernetes_packages": needed.map(pinned).collect::<Vec<_>>(),
        "containerd_packages": sources.containerd,
        "install_containerd": !replaces_containerd && (!has("containerd") || (is_wrong_containerd && !member.has_joined)),
        "containerd_pin": pin.map(|pin| format!("={pin}")).unwrap_or_default(),
        "containerd": host.containerd,
        "plain_http_registry": sources.images.plain_http_host(),
        "kubeadm_configuration": layout.config.for_listing_images(&layout.node_config(member))?,
        "images_key": model::digest(json!([cluster_version, foundations.digests, host.kubelet]).to_string()),
        "kubelet_patch": kubelet_patch(member),
        "peers": layout.shared.peer_list(),
        "pod_range": layout.wanted_node(member).peer.pod_range,
        "pod_mtu": foundations.link_mtu - layout.pod_network().overhead,
        "vxlan_port": layout.pod_network().vxlan_port,
    }))
}
