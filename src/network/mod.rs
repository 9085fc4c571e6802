//! Pod networks: one file for each, which says all that the rest of the program needs to know of it.

mod builtin;
mod calico;
mod flannel;
mod manifest;
mod none;
mod weave;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use wildmatch::WildMatch;

pub use manifest::Manifest;

use crate::inventory::yaml::Mistake;
use crate::inventory::{Cluster, Plugin, ProxyMode};
use crate::model::{Minor, Ranges, Version};
use crate::report::{Result, names};
use crate::sources::{Download, Sources};

pub struct PodNetwork {
    /// Its file in /etc/cni/net.d. Without one, pods cannot start once we are done.
    pub config: Option<&'static str>,
    /// The ways that it can carry packets between nodes. The first is the default.
    pub backends: &'static [Backend],
    /// Globs for the links that it makes on a node.
    pub links: &'static [&'static str],
    /// What the names of its iptables chains and ipsets start with, as a regular expression.
    pub chains: &'static str,
    /// Globs for the files in which a node keeps what it knows of its pod range.
    pub leases: &'static [&'static str],
    /// Globs for the rest of its files on a node.
    pub files: &'static [&'static str],
    /// For one that runs as pods.
    pub upstream: Option<Upstream>,
    pub migration: Option<Migration>,
}

pub struct Backend {
    pub name: &'static str,
    /// The bytes that it takes of each packet between IPv4 nodes.
    pub overhead: u32,
    /// Packets to this UDP port are dropped unless they come from a node, even with no firewall.
    pub vxlan_port: Option<u16>,
    /// What else nodes open to each other: `PROTOCOL:PORTS`, or `NUMBER:any`.
    pub openings: &'static [&'static str],
    pub carries_ipv6: bool,
}

pub struct Upstream {
    /// Oldest first.
    pub releases: &'static [Release],
    pub download: fn(&Sources, Version) -> Download,
    pub patch: fn(&mut Manifest, &Wishes) -> Result<()>,
}

/// A release, the minors that its makers have tested it with, and the kernel that they ask for.
pub struct Release {
    pub version: Version,
    pub minors: std::ops::RangeInclusive<u32>,
    pub kernel: Version,
}

/// What a manifest is patched to say.
pub struct Wishes<'w> {
    pub release: Version,
    pub pods: Ranges,
    pub backend: &'w Backend,
    pub mtu: Option<u32>,
    pub interface: Option<&'w str>,
}

/// What `migrate` does for it, besides making each Node anew.
pub struct Migration {
    /// The namespace and label of its pod on each node, which starts afresh there.
    pub agent: Option<(&'static str, &'static str)>,
    /// Whether its packet rules name the range, and so have to go.
    pub drops_chains: bool,
    /// For one that hands out addresses by itself. Otherwise its manifest is applied before the first node moves.
    pub pools: Option<Pools>,
    pub caution: Option<&'static str>,
}

pub struct Pools {
    pub resource: &'static str,
    /// From the pools that there are, and the old and new ranges: the objects to apply, in order.
    pub switch: fn(&[Value], Ranges, Ranges) -> Result<Vec<Value>>,
    /// The resources whose `spec.cidr` may lie in the old range, in the order in which those are deleted.
    pub holders: &'static [&'static str],
}

impl PodNetwork {
    pub fn of(plugin: Plugin) -> &'static Self {
        match plugin {
            Plugin::Builtin => &builtin::NETWORK,
            Plugin::Flannel => &flannel::NETWORK,
            Plugin::Calico => &calico::NETWORK,
            Plugin::Weave => &weave::NETWORK,
            Plugin::None => &none::NETWORK,
        }
    }

    pub fn is_installed(&self) -> bool {
        self.config.is_some()
    }

    pub fn owns(&self, link: &str) -> bool {
        self.links.iter().any(|glob| WildMatch::new(glob).matches(link))
    }

    /// `links`, as one regular expression.
    pub fn link_pattern(&self) -> String {
        format!("^({})$", self.links.join("|").replace('.', r"\.").replace('*', ".*"))
    }
}

impl Upstream {
    /// The newest that suits both, and whether one does. Otherwise the nearest that the kernel can run.
    pub fn release_for(&self, minor: Minor, kernel: Version) -> (Version, bool) {
        let runnable = || self.releases.iter().rev().filter(|release| release.kernel <= kernel);
        let nearest = runnable().find(|release| *release.minors.start() <= minor.0).unwrap_or(&self.releases[0]);
        runnable()
            .find(|release| release.minors.contains(&minor.0))
            .map_or((nearest.version, false), |release| (release.version, true))
    }
}

/// The one that the inventory chooses, once `check` has passed.
pub fn backend(cluster: &Cluster) -> &'static Backend {
    let backends = PodNetwork::of(cluster.network.plugin).backends;
    backends
        .iter()
        .find(|backend| Some(backend.name) == cluster.network_options.backend.as_deref())
        .unwrap_or(&backends[0])
}

/// Whether pods and Services work once we are done, which the proof needs.
pub fn can_be_proved(cluster: &Cluster) -> bool {
    PodNetwork::of(cluster.network.plugin).is_installed() && cluster.network_options.proxy != Some(ProxyMode::None)
}

/// Refuses options that the plugin does not have.
pub fn check(cluster: &Cluster) -> Result<(), Mistake> {
    let (plugin, options, chosen) = (cluster.network.plugin, &cluster.network_options, backend(cluster));
    let (pod_network, mistake) = (PodNetwork::of(plugin), |message: String| Mistake::at(options.line, message));
    let is_upstreams = pod_network.upstream.is_some();
    let given = [
        ("version", options.version.is_some() && !is_upstreams),
        ("manifest", options.manifest.is_some() && !is_upstreams),
        ("checksum", options.checksum.is_some() && !is_upstreams),
        ("images", options.images.is_some() && !is_upstreams),
        ("interface", options.interface.is_some() && (!is_upstreams || plugin == Plugin::Weave)),
        ("mtu", options.mtu.is_some() && !pod_network.is_installed()),
    ];
    if let Some((key, _)) = given.iter().find(|(_, is_wrong)| *is_wrong) {
        return Err(mistake(format!("`network.{key}` means nothing to the plugin `{plugin}`")).hint("remove it"));
    }
    if let Some(name) = options.backend.as_ref().filter(|name| *name != chosen.name) {
        let known = names(pod_network.backends.iter().map(|backend| backend.name));
        return Err(mistake(format!("the plugin `{plugin}` has no backend `{name}`")).hint(format!("it has: {known}")));
    }
    if cluster.network.pods.ipv6().is_some() && !chosen.carries_ipv6 {
        return Err(mistake(format!("the plugin `{plugin}` cannot carry IPv6 over its backend `{}`", chosen.name)));
    }
    if options.proxy == Some(ProxyMode::Nftables) && cluster.kubernetes.minor < Minor(31) {
        return Err(mistake("kube-proxy has the mode `nftables` only from Kubernetes 1.31".to_owned()));
    }
    Ok(())
}

/// The names of the links that other pod networks, and kube-proxy, make.
pub const OTHERS_LINKS: &str = r"^(cni0|flannel[.-].*|cali.+|tunl0|vxlan(-v6)?\.calico|weave|datapath|vxlan-6784|vethwe.*|cilium_.*|lxc_health|kube-ipvs0|kube-bridge)$";

pub fn is_a_pod_networks_link(name: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(OTHERS_LINKS).expect("this is a regular expression"));
    PATTERN.is_match(name)
}
