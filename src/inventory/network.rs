//! `network`: the plugin, and the ranges of pods and Services.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Host;
use super::yaml::{At, List, Mistake};
use crate::model::{Checksum, Cidr, ImageRepository, Ranges, Url, Version};

const DEFAULT_PODS: [&str; 2] = ["10.244.0.0/16", "fd00:10:244::/56"];
const DEFAULT_SERVICES: [&str; 2] = ["10.96.0.0/12", "fd00:10:96::/112"];

/// What is settled when a cluster is made. Only `migrate` changes `pods`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub plugin: Plugin,
    pub pods: Ranges,
    pub services: Ranges,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plugin {
    #[default]
    Builtin,
    Flannel,
    Calico,
    Weave,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProxyMode {
    Iptables,
    Ipvs,
    Nftables,
    /// No kube-proxy: something else serves Services.
    None,
}

/// The rest of `network`. What is unset is left to the plugin.
#[derive(Debug, Clone, Default, Serialize)]
pub struct NetworkOptions {
    #[serde(skip)]
    pub line: usize,
    pub proxy: Option<ProxyMode>,
    pub backend: Option<String>,
    /// The pods' own.
    pub mtu: Option<u32>,
    pub interface: Option<String>,
    pub version: Option<Version>,
    pub manifest: Option<Location>,
    pub checksum: Option<Checksum>,
    pub images: Option<ImageRepository>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Location {
    Url(Url),
    File(PathBuf),
}

/// `network` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    plugin: Plugin,
    pods: Option<At<List<String>>>,
    services: Option<At<List<String>>>,
    proxy: Option<ProxyMode>,
    backend: Option<String>,
    mtu: Option<At<u32>>,
    interface: Option<String>,
    version: Option<Version>,
    manifest: Option<At<String>>,
    checksum: Option<Checksum>,
    images: Option<ImageRepository>,
}

impl Network {
    /// Each node's share of the pod range, lowest first: a /24, a /64, or one of each.
    pub fn shares(self) -> impl Iterator<Item = Ranges> {
        let split = |range: Cidr| range.subnets(if range.is_ipv6() { 64 } else { 24 });
        let mut seconds = self.pods.second.map(split);
        split(self.pods.first).map_while(move |first| {
            Some(Ranges { first, second: if let Some(seconds) = &mut seconds { Some(seconds.next()?) } else { None } })
        })
    }
}

impl std::fmt::Display for Plugin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub(super) fn options(entry: &At<Entry>, folder: &std::path::Path) -> Result<NetworkOptions, Mistake> {
    let locate = |text: &At<String>| match text.contains("://") {
        true => text.parse().map(Location::Url).map_err(|why: String| text.mistake(why)),
        false => Ok(Location::File(folder.join(&text.value))),
    };
    if let Some(mtu) = entry.mtu.as_ref().filter(|mtu| !(1280..=65000).contains(&mtu.value)) {
        return Err(mtu.mistake("an MTU is between 1280 and 65000"));
    }
    Ok(NetworkOptions {
        line: entry.line,
        proxy: entry.proxy,
        backend: entry.backend.as_ref().map(|name| name.trim().to_lowercase()),
        mtu: entry.mtu.as_ref().map(|mtu| mtu.value),
        interface: entry.interface.clone(),
        version: entry.version,
        manifest: entry.manifest.as_ref().map(locate).transpose()?,
        checksum: entry.checksum.clone(),
        images: entry.images.clone(),
    })
}

pub(super) fn resolve(entry: &Entry, hosts: &[Host]) -> Result<Network, Mistake> {
    let nodes: Vec<_> = hosts.iter().filter(|host| host.is_node()).collect();
    let parse = |written: &Option<At<List<String>>>| {
        let parse = |list: &At<List<String>>| {
            let ranges = list.0.join(",").parse::<Ranges>().map_err(|why| list.mistake(why));
            ranges.map(|value| At { line: list.line, value })
        };
        written.as_ref().map(parse).transpose()
    };
    let (pods, services) = (parse(&entry.pods)?, parse(&entry.services)?);
    // What is left out gets the families of what is given.
    let families: Vec<_> = match pods.as_ref().or(services.as_ref()) {
        Some(given) => given.iter().map(Cidr::is_ipv6).collect(),
        None => vec![nodes[0].address.ip().is_some_and(|address| address.is_ipv6())],
    };
    let default = |of: [&str; 2]| {
        let ranges: Vec<_> = families.iter().map(|is_ipv6| of[usize::from(*is_ipv6)]).collect();
        At { line: 1, value: ranges.join(",").parse().expect("the defaults are ranges") }
    };
    let (pods, services) =
        (pods.unwrap_or_else(|| default(DEFAULT_PODS)), services.unwrap_or_else(|| default(DEFAULT_SERVICES)));
    let network = Network { plugin: entry.plugin, pods: *pods, services: *services };

    let between = |message: String| {
        Err(Mistake::at(pods.line.max(services.line), message).hint("change `network.pods` or `network.services`"))
    };
    if !pods.is_like(*services) {
        return between(
            "the ranges for pods and for services must have the same families, in the same order".to_owned(),
        );
    }
    if pods.overlaps(*services) {
        return between(format!("the pod range {} overlaps the service range {}", *pods, *services));
    }
    for range in services.iter() {
        let (widest, narrowest) = if range.is_ipv6() { (108, 124) } else { (12, 28) };
        if !(widest..=narrowest).contains(&range.prefix_len()) {
            return Err(services.mistake(format!("the service range must be between a /{widest} and a /{narrowest}")));
        }
    }
    for (range, widest) in pods.iter().map(|range| (range, if range.is_ipv6() { 48 } else { 8 })) {
        if range.prefix_len() < widest {
            return Err(pods.mistake(format!("the pod range can be a /{widest} at most")));
        }
    }
    if network.shares().nth(nodes.len() - 1).is_none() {
        let share = if pods.ipv6().is_some() { "a /24 of IPv4, and a /64 of IPv6" } else { "a /24" };
        let message = format!("the pod range {} is too small: each of {} nodes takes {share}", *pods, nodes.len());
        return Err(pods.mistake(message).hint("widen `network.pods`"));
    }
    for (host, address) in nodes.iter().filter_map(|host| Some((&host.name, host.address.ip()?))) {
        if address.is_ipv6() != pods.first.is_ipv6() {
            let message =
                format!("{host}'s address {address} is not of the family of {}, the cluster's first", pods.first);
            return Err(pods
                .mistake(message)
                .hint("give every node an address of one family, and list that family's ranges first"));
        }
        if let Some((key, range)) =
            [("pods", &pods), ("services", &services)].into_iter().find(|(_, range)| range.contains(address))
        {
            let message = format!("{host}'s address {address} lies in the range for {key}, {}", **range);
            return Err(range.mistake(message).hint(format!("set `network.{key}` to a range that nothing else uses")));
        }
    }
    Ok(network)
}
