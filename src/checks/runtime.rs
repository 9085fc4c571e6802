//! What is already on the host, and would get in Kubernetes' way.

use super::{Subject, Verdict, fault};
use crate::host::containerd::OLDEST;
use crate::network::PodNetwork;

pub fn leftovers(subject: &Subject) -> Verdict {
    let (facts, pod_network) = (subject.facts, PodNetwork::of(subject.network.plugin));
    // containerd loads only the first configuration by name.
    let sorts_first = |path: &&String| path.as_str() < "/etc/cni/net.d/10-kubewright";
    let rivals = facts
        .cni_configs
        .iter()
        .filter(|path| pod_network.is_installed() && !pod_network.owns(path))
        .filter(sorts_first);
    let found: Vec<_> = rivals.map(String::as_str).collect();
    if found.is_empty() {
        return Ok(());
    }
    fault(
        format!("an earlier pod network would win over ours: {}", found.join(", ")),
        "move that configuration away, if nothing needs it",
    )
}

pub fn containerd(subject: &Subject) -> Verdict {
    match subject.facts.containerd {
        Some(installed) if installed < OLDEST && subject.host.containerd.version.is_none() => fault(
            format!("containerd {installed} cannot run pods reliably; {OLDEST} is the first that can"),
            "update containerd, or set `containerd.version` to have it replaced",
        ),
        _ => Ok(()),
    }
}
