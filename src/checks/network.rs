//! Whether the cluster's ports, ranges and name lookups have room on the host.

use super::{Subject, Verdict, fault};
use crate::host::{Facts, Route};
use crate::inventory::{Cluster, EtcdPlace};
use crate::kube::{API_PORT, ETCD_PORTS, KUBELET_PORT};
use crate::model::Ranges;
use crate::network::{self, PodNetwork};

pub const KUBELET_PORTS: [u16; 2] = [10248, KUBELET_PORT];
pub const CONTROL_PLANE_PORTS: [u16; 3] = [API_PORT, 10257, 10259];
const ETCD_METRICS_PORT: u16 = 2381;

pub fn resolver(subject: &Subject) -> Verdict {
    match subject.facts.resolver {
        Some(_) => Ok(()),
        None => fault(
            "it has no name server but on loopback, which pods cannot reach",
            "give the host a name server; where there is none, go ahead with --waive resolver",
        ),
    }
}

pub fn ports(subject: &Subject) -> Verdict {
    // What an unfinished run or an old cluster left is cleared first. An etcd without a manifest is neither's.
    let has_etcd = subject.facts.leftovers.iter().any(|path| path.ends_with("/manifests/etcd.yaml"));
    let is_cleared = |program: &str| {
        subject.facts.record.unfinished.is_some()
            && (program.starts_with("kube") || (program == "etcd" && (has_etcd || !subject.facts.is_reclaimed)))
    };
    let is_needed = |port: u16, program: &str| match port {
        _ if subject.cluster.endpoint.port_on(subject.host) == Some(port) => program != "haproxy",
        _ if is_cleared(program) => false,
        _ if ETCD_PORTS.contains(&port) || port == ETCD_METRICS_PORT => {
            subject.host.is_control_plane() && subject.cluster.etcd == EtcdPlace::Stacked
        }
        _ => KUBELET_PORTS.contains(&port) || (subject.host.is_control_plane() && CONTROL_PLANE_PORTS.contains(&port)),
    };
    let taken = subject.facts.listeners.iter().filter(|listener| is_needed(listener.port, &listener.program));
    let mut taken: Vec<_> =
        taken.map(|listener| format!("{} listens on port {}", listener.program, listener.port)).collect();
    taken.dedup();
    if taken.is_empty() { Ok(()) } else { fault(taken.join("; "), "stop that program, or move it to another port") }
}

pub fn default_route(subject: &Subject) -> Verdict {
    default_route_for(subject.facts, subject.cluster.network.pods.first.is_ipv6())
}

pub fn default_route_for(facts: &Facts, is_ipv6: bool) -> Verdict {
    if facts.routes.iter().any(|route| route.is_default() && route.to.is_ipv6() == is_ipv6) {
        return Ok(());
    }
    fault(
        "it has no default route, which kubeadm and Service addresses need",
        format!(
            "add one, even if it leads nowhere: `ip{} route add default dev INTERFACE`",
            if is_ipv6 { " -6" } else { "" }
        ),
    )
}

pub fn ranges(subject: &Subject) -> Verdict {
    let (facts, network) = (subject.facts, subject.cluster.network);
    if let Some(second) = network.pods.second.filter(|_| facts.interface.is_some() && facts.second_address().is_none())
    {
        let family = if second.is_ipv6() { "IPv6" } else { "IPv4" };
        return fault(
            format!("it has no {family} address beside its own, and the cluster has both families"),
            "give that interface one",
        );
    }
    let had_calico = facts.cni_configs.iter().any(|path| path.contains("calico"));
    let is_cleared = |route: &Route| {
        let is_a_pods = (route.is_from_bird && had_calico) || network::is_a_pod_networks_link(&route.device);
        let was_ours = facts.record.peers.contains(&route.to.to_string()) || (route.is_from_bird && had_calico);
        if facts.is_reclaimed { is_a_pods } else { was_ours && facts.record.cluster.is_some() }
    };
    let routes = foreign_routes(facts, subject.cluster).filter(|route| !is_cleared(route));
    clear_of(routes, &[("pods", network.pods), ("services", network.services)])
}

/// Those that do not go through a link of the cluster's own pod network.
pub fn foreign_routes<'f>(facts: &'f Facts, cluster: &Cluster) -> impl Iterator<Item = &'f Route> + use<'f> {
    let pod_network = PodNetwork::of(cluster.network.plugin);
    facts.routes.iter().filter(move |route| !route.is_default() && !pod_network.owns(&route.device))
}

pub fn clear_of<'r>(routes: impl Iterator<Item = &'r Route>, ranges: &[(&str, Ranges)]) -> Verdict {
    for Route { to, device, .. } in routes {
        if let Some((key, range)) = ranges.iter().find(|(_, range)| range.overlaps(*to)) {
            let found = format!("it routes {to} through {device}, which overlaps the range for {key}, {range}");
            return fault(found, format!("set `network.{key}` to a range that nothing else uses"));
        }
    }
    Ok(())
}
