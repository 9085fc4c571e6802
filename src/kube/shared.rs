//! Our one ConfigMap, `kube-system/kubewright`, which nodes may read. Format 1.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::Part;
use crate::inventory::Network;
use crate::model::{Name, Ranges, Version};
use crate::report::{Problem, Result};

const FORMAT: &str = "1";

#[derive(Debug, Clone, PartialEq)]
pub struct Shared {
    pub foundations: Foundations,
    /// Of what the cluster has been given. A part that is missing is in the middle of a change.
    pub digests: BTreeMap<Part, String>,
    /// In name order.
    pub peers: Vec<Peer>,
}

/// What was settled when the cluster was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Foundations {
    pub network: Network,
    /// The pod range that `migrate` has begun to take the cluster out of.
    pub leaving: Option<Ranges>,
    /// The smallest MTU between nodes.
    pub link_mtu: u32,
    /// From `ClusterConfig::fixed`.
    pub fixed: BTreeMap<String, String>,
}

/// The pod network's manifest that was last applied. It has a key of its own, which `Shared` leaves alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub release: Version,
    /// Of all that went into it.
    pub digest: String,
    /// The inventory's, for `export`.
    pub options: Value,
}

/// What every node must know about every other.
#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    pub name: Name,
    pub address: IpAddr,
    /// Its address of the other family, in a cluster that has both.
    pub second_address: Option<IpAddr>,
    pub pod_range: Ranges,
    pub is_control_plane: bool,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_control_plane { "control-plane" } else { "worker" };
        write!(f, "{} {} {} {kind}", self.name, self.address, self.pod_range)?;
        self.second_address.iter().try_for_each(|address| write!(f, " {address}"))
    }
}

impl Peer {
    pub fn parse(line: &str) -> Option<Self> {
        let [name, address, pod_range, kind, ref rest @ ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            name: name.parse().ok()?,
            address: address.parse().ok()?,
            second_address: rest.first().and_then(|address| address.parse().ok()),
            pod_range: pod_range.parse().ok()?,
            is_control_plane: kind == "control-plane",
        })
    }
}

impl Shared {
    /// The list as nodes keep it: a line for each.
    pub fn peer_list(&self) -> String {
        self.peers.iter().map(|peer| format!("{peer}\n")).collect()
    }

    pub fn peer(&self, name: &Name) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.name == *name)
    }

    pub(super) fn parse(config_map: &Value) -> Result<Self> {
        let entry = |key: &str| config_map["data"][key].as_str().unwrap_or_default();
        if entry("format") != FORMAT {
            return Err(Problem::new(format!(
                "the ConfigMap kube-system/kubewright has format `{}`, not {FORMAT}",
                entry("format")
            ))
            .hint("use the newer kubewright that last changed this cluster"));
        }
        let damaged = "the ConfigMap kube-system/kubewright is damaged";
        Ok(Self {
            foundations: serde_json::from_str(entry("foundations")).context(damaged)?,
            digests: serde_json::from_str(entry("digests")).context(damaged)?,
            peers: entry("peers").lines().filter_map(Peer::parse).collect(),
        })
    }

    /// The ConfigMap, the right of nodes to read it, and the account that the proof's pods run under.
    pub(super) fn objects(&self) -> Vec<Value> {
        let metadata = json!({"name": "kubewright", "namespace": "kube-system"});
        let rbac = "rbac.authorization.k8s.io";
        let data = json!({"format": FORMAT, "foundations": json!(self.foundations).to_string(), "digests": json!(self.digests).to_string(), "peers": self.peer_list()});
        vec![
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "automountServiceAccountToken": false}),
            json!({
                "apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": metadata,
                "rules": [{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["kubewright"], "verbs": ["get"]}],
            }),
            json!({
                "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "kubewright"},
                "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:nodes"}],
            }),
        ]
    }
}
