//! The cluster's own settings, from the variables that the well-known playbooks keep them in.

use indexmap::IndexSet;

use super::Choices;
use super::ansible::Fleet;
use super::kinds::Kinds;
use super::notes::Notes;
use crate::inventory::Kind;
use crate::model::{Cidr, Name, WantedVersion};
use crate::report::{Problem, Result};

const NAME: &[&str] = &["cluster_name", "kubernetes_cluster_name", "k8s_cluster_name"];
const VERSION: &[&str] =
    &["kube_version", "kubernetes_version", "k8s_version", "kubeadm_version", "k3s_version", "rke2_version"];
const PODS: &[&str] = &["kube_pods_subnet", "kubernetes_pod_network_cidr", "pod_network_cidr", "pod_cidr"];
const SERVICES: &[&str] = &["kube_service_addresses", "kubernetes_cluster_ip_range", "service_cidr"];

/// The same as `init`'s.
const DEFAULT_NAME: &str = "kubernetes";
/// Kubespray's `cluster_name` is the DNS domain, and this is no name that anyone chose.
const DEFAULT_DOMAIN: &str = "cluster.local";

pub struct Cluster {
    pub name: String,
    pub kubernetes: Result<WantedVersion>,
    pub pods: Option<Cidr>,
    pub services: Option<Cidr>,
}

pub fn describe(fleet: &Fleet, kinds: &Kinds, choices: &Choices, notes: &mut Notes) -> Cluster {
    let nodes = || kinds.hosts(Kind::ControlPlane).chain(kinds.hosts(Kind::Worker)).map(|host| &fleet.hosts[host]);
    let mut find = |variables: &[&'static str]| {
        variables.iter().find_map(|variable| {
            let values: IndexSet<_> = nodes().filter_map(|node| node.text(variable)).collect();
            if values.len() > 1 {
                notes.add("these differ between nodes, and the cluster takes the first node's", variable);
            }
            Some((*variable, *values.first()?))
        })
    };
    let name = choices.name.clone().or_else(|| find(NAME).filter(|(_, name)| *name != DEFAULT_DOMAIN)?.1.parse().ok());
    Cluster {
        name: name.as_ref().map_or(DEFAULT_NAME, Name::as_str).to_owned(),
        kubernetes: choices.kubernetes.map_or_else(|| version(find(VERSION)), Ok),
        pods: find(PODS).and_then(|(_, range)| range.parse().ok()),
        services: find(SERVICES).and_then(|(_, range)| range.parse().ok()),
    }
}

fn version(found: Option<(&str, &str)>) -> Result<WantedVersion> {
    let missing = |message: String| Problem::new(message).hint("give one with --kubernetes, such as 1.34");
    let (variable, value) = found.ok_or_else(|| missing("there is no Kubernetes version".to_owned()))?;
    // As in v1.31.2+k3s1, and a package's 1.31.2-1.1 or 1.31.*.
    let release = value.split(['+', '-']).next().unwrap_or(value).trim_end_matches(".*");
    release.parse().map_err(|why| missing(format!("`{variable}` gives no Kubernetes version: {why}")))
}
