//! Pod networks: one file for each, and the ranges that they share out.

mod builtin;
mod none;

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::inventory::{Network, Plugin};
use crate::model::Cidr;

/// What the rest of the program needs to know about a pod network.
pub struct PodNetwork {
    /// The built-in role that sets a node up for it.
    pub role: Option<&'static str>,
    /// The UDP port that nodes open to each other.
    pub vxlan_port: Option<u16>,
    /// The bytes of each packet that its tunnel takes.
    pub overhead: u32,
    /// What the names of its links, and of its CNI configuration, contain.
    pub mark: Option<&'static str>,
}

impl PodNetwork {
    pub fn of(plugin: Plugin) -> &'static Self {
        match plugin {
            Plugin::Builtin => &builtin::NETWORK,
            Plugin::None => &none::NETWORK,
        }
    }

    /// Whether pods can start once we are done, which the proof needs.
    pub fn is_installed(&self) -> bool {
        self.role.is_some()
    }

    pub fn owns(&self, link_or_file: &str) -> bool {
        self.mark.is_some_and(|mark| link_or_file.contains(mark))
    }
}

/// The nodes' shares of the pod range that are not `taken`, lowest first.
pub fn free_ranges(network: Network, taken: impl IntoIterator<Item = Cidr>) -> impl Iterator<Item = Cidr> {
    let taken: HashSet<_> = taken.into_iter().collect();
    network.pods.subnets(Network::NODE_PREFIX).filter(move |range| !taken.contains(range))
}

/// The names of the links that other pod networks, and kube-proxy, make.
pub const OTHERS_LINKS: &str = r"^(cni0|flannel[.-].*|cali.+|tunl0|vxlan(-v6)?\.calico|weave|datapath|vxlan-6784|vethwe.*|cilium_.*|lxc_health|kube-ipvs0|kube-bridge)$";

pub fn is_a_pod_networks_link(name: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(OTHERS_LINKS).expect("this is a regular expression"));
    PATTERN.is_match(name)
}
