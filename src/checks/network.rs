//! Whether the cluster's ports, ranges and name lookups have room on the host.

use super::{Subject, Verdict, fault};
use crate::kube::{API_PORT, ENDPOINT_PORT};
use crate::network::PodNetwork;

const KUBELET_PORTS: [u16; 2] = [10248, 10250];
const CONTROL_PLANE_PORTS: [u16; 6] = [API_PORT, 2379, 2380, 2381, 10257, 10259];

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
    // What an unfinished run left is cleared before the next.
    let is_ours = subject.facts.record.unfinished.is_some();
    let is_needed = |port: u16, program: &str| match port {
        ENDPOINT_PORT => program != "haproxy",
        _ if is_ours => false,
        _ => KUBELET_PORTS.contains(&port) || (subject.host.is_control_plane() && CONTROL_PLANE_PORTS.contains(&port)),
    };
    let taken = subject.facts.listeners.iter().filter(|listener| is_needed(listener.port, &listener.program));
    let mut taken: Vec<_> =
        taken.map(|listener| format!("{} listens on port {}", listener.program, listener.port)).collect();
    taken.dedup();
    if taken.is_empty() { Ok(()) } else { fault(taken.join("; "), "stop that program, or move it to another port") }
}

pub fn ranges(subject: &Subject) -> Verdict {
    let pod_network = PodNetwork::of(subject.network.plugin);
    let routes = subject.facts.routes.iter().filter(|route| !pod_network.owns(&route.device));
    for (to, device) in routes.filter_map(|route| Some((route.to?, &route.device))) {
        for (key, range) in [("pods", subject.network.pods), ("services", subject.network.services)] {
            // A VPN's two halves of the internet are a default route in disguise.
            if to.prefix_len() > 1 && to.overlaps(range) {
                let found = format!("it routes {to} through {device}, which overlaps the range for {key}, {range}");
                return fault(found, format!("set `network.{key}` to a range that nothing else uses"));
            }
        }
    }
    Ok(())
}
