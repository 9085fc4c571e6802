//! What `doctor` reads from a node and from the API. Whatever looks like a secret is scrubbed as it arrives.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;

use super::api::items;
use super::{Node, certificates, scripts};
use crate::report::{self, Result};
use crate::ssh::{Connection, Reply, template};

/// A packet that one node sends to another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Probe {
    Tcp(IpAddr, u16),
    /// With this many bytes of data, and never in fragments.
    Ping(IpAddr, u32),
}

/// The frames of `examine.sh`, each under its whole label.
#[derive(Debug, Clone, Default)]
pub struct Examination {
    pub parts: BTreeMap<String, String>,
    /// The name in the kubelet's certificate.
    pub node: Option<String>,
    /// The first of the control plane's and etcd's certificates to expire.
    pub expiry: Option<Timestamp>,
    pub kubelet_expiry: Option<Timestamp>,
    pub ca_expiry: Option<Timestamp>,
}

#[derive(Debug, Clone, Default)]
pub struct ClusterView {
    pub nodes: Vec<Node>,
    /// The other frames of `view.sh`.
    pub tables: BTreeMap<String, String>,
}

pub struct PodView<'v> {
    pub namespace: &'v str,
    pub name: &'v str,
    pub node: &'v str,
    pub created: Option<Timestamp>,
    /// Absent for one on the host's network.
    pub address: Option<IpAddr>,
    /// Why its containers wait, in a word each, and at length.
    pub reasons: &'v str,
    pub message: &'v str,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address, port) => write!(f, "tcp {address} {port}"),
            Self::Ping(address, bytes) => write!(f, "ping {address} {bytes}"),
        }
    }
}

impl Examination {
    pub async fn of(host: &Connection, probes: &[Probe]) -> Result<Self> {
        let script = scripts::on(host, "examine the node").code(template!("cluster/renew.sh"));
        let reply = host.ask(&script.call("set --", probes).code(template!("cluster/examine.sh"))).await?.ok()?;
        let mut parts = scrubbed_frames(&reply);
        let [leaves, kubelet, ca] = ["certificates", "certificates kubelet", "certificates ca"]
            .map(|label| parts.remove(label).unwrap_or_default());
        let [expiry, kubelet_expiry, ca_expiry] = [&leaves, &kubelet, &ca].map(|pems| certificates::first_expiry(pems));
        Ok(Self { parts, node: certificates::node_name(&kubelet), expiry, kubelet_expiry, ca_expiry })
    }

    pub fn text(&self, label: &str) -> &str {
        self.parts.get(label).map_or("", String::as_str)
    }

    /// Those of a part whose lines are `NAME=VALUE`.
    pub fn values<'e>(&'e self, label: &str, name: &'e str) -> impl Iterator<Item = &'e str> + use<'e> {
        self.text(label).lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix('='))
    }

    /// The last of them.
    pub fn value<'e>(&'e self, label: &str, name: &'e str) -> Option<&'e str> {
        self.values(label, name).last()
    }

    pub fn has_failed(&self, probe: Probe) -> bool {
        self.text(&format!("probe {probe}")).contains("failed")
    }
}

impl ClusterView {
    /// Through the API server on this host.
    pub async fn of(host: &Connection) -> Result<Self> {
        Self::read(host, true).await
    }

    /// None if the API does not answer.
    pub async fn nodes_only(host: &Connection) -> Vec<Node> {
        Self::read(host, false).await.map(|view| view.nodes).unwrap_or_default()
    }

    async fn read(host: &Connection, is_whole: bool) -> Result<Self> {
        let script =
            scripts::on(host, "ask the API server").set("is_whole", is_whole).code(template!("cluster/view.sh"));
        let reply = host.ask(&script).await?.ok()?;
        let nodes = items(&reply.get("nodes").unwrap_or_default())?.into_iter().map(Node).collect();
        Ok(Self { nodes, tables: scrubbed_frames(&reply) })
    }

    pub fn rows<const FIELDS: usize>(&self, table: &str) -> impl Iterator<Item = [&str; FIELDS]> + use<'_, FIELDS> {
        let lines = self.tables.get(table).into_iter().flat_map(|text| text.lines());
        lines.filter_map(|line| line.splitn(FIELDS, '\t').collect::<Vec<_>>().try_into().ok())
    }

    pub fn pods(&self) -> impl Iterator<Item = PodView<'_>> {
        self.rows("pods").map(|[namespace, name, node, created, is_on_the_host, address, reasons, message]| {
            let address = address.parse().ok().filter(|_| is_on_the_host != "true");
            PodView { namespace, name, node, created: created.parse().ok(), address, reasons, message }
        })
    }
}

fn scrubbed_frames(reply: &Reply) -> BTreeMap<String, String> {
    let frames = reply.frames().filter(|frame| !["nodes", "stdout", "exit"].contains(&frame.label.as_str()));
    frames
        .map(|frame| {
            (format!("{} {}", frame.label, frame.detail).trim().to_owned(), report::scrubbed(&frame.text()).into())
        })
        .collect()
}
