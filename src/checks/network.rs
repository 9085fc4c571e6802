//! Whether the cluster's ports, ranges and name lookups have room on the host.

use super::{Subject, Verdict, fault};
use crate::inventory::EtcdPlace;
use crate::kube::{API_PORT, ETCD_PORTS, KUBELET_PORT};
use crate::network::{self, PodNetwork};

const KUBELET_PORTS: [u16; 2] = [10248, KUBELET_PORT];
const CONTROL_PLANE_PORTS: [u16; 3] = [API_PORT, 10257, 10259];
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
    if subject.facts.routes.iter().any(|route| route.to.is_none_or(|to| to.prefix_len() <= 1)) {
        return Ok(());
    }
    fault(
        "it has no default route, which kubeadm and Service addresses need",
        "add one, even if it leads nowhere: `ip route add default dev INTERFACE`",
    )
}

pub fn ranges(subject: &Subject) -> Verdict {
    let pod_network = PodNetwork::of(subject.cluster.network.plugin);
    let routes = subject.facts.routes.iter().filter(|route| !pod_network.owns(&route.device));
    let had_calico = subject.facts.cni_configs.iter().any(|path| path.contains("calico"));
    let routes = routes.filter(|route| {
        !(subject.facts.is_reclaimed
            && ((route.is_from_bird && had_calico) || network::is_a_pod_networks_link(&route.device)))
    });
    for (to, device) in routes.filter_map(|route| Some((route.to?, &route.device))) {
        for (key, range) in [("pods", subject.cluster.network.pods), ("services", subject.cluster.network.services)] {
            // A VPN's two halves of the internet are a default route in disguise.
            if to.prefix_len() > 1 && to.overlaps(range) {
                let found = format!("it routes {to} through {device}, which overlaps the range for {key}, {range}");
                return fault(found, format!("set `network.{key}` to a range that nothing else uses"));
            }
        }
    }
    Ok(())
}
