//! What is already on the host, and would get in Kubernetes' way.

use super::{Fault, Subject, Verdict, fault};
use crate::host::containerd::OLDEST;
use crate::network::{self, PodNetwork};

pub fn leftovers(subject: &Subject) -> Verdict {
    let (facts, pod_network) = (subject.facts, PodNetwork::of(subject.cluster.network.plugin));
    // containerd loads only the first configuration by name.
    let sorts_first = |path: &&String| path.as_str() < "/etc/cni/net.d/10-kubewright";
    let rivals = facts
        .cni_configs
        .iter()
        .filter(|path| pod_network.is_installed() && !pod_network.owns(path))
        .filter(sorts_first);
    let found: Vec<_> = rivals.map(String::as_str).collect();
    let links = facts.interfaces.iter().filter(|link| network::is_a_pod_networks_link(&link.name));
    let links: Vec<_> = links.map(|link| format!("{} ({})", link.name, link.address)).collect();
    let with_links =
        if links.is_empty() { String::new() } else { format!("; it also left the link {}", links.join(", ")) };
    match (found.is_empty(), links.is_empty()) {
        _ if facts.is_reclaimed => Ok(()),
        (true, true) => Ok(()),
        (true, false) => Err(Fault::Warning(format!(
            "an earlier pod network left the link {}, which is not in our way",
            links.join(", ")
        ))),
        (false, _) => fault(
            format!("an earlier pod network would win over ours: {}{with_links}", found.join(", ")),
            format!("move that away, or have it cleared with `apply --reclaim {}`", subject.host.name),
        ),
    }
}

pub fn containerd(subject: &Subject) -> Verdict {
    let os = &subject.facts.os;
    let has_only_an_old_one =
        os.major.parse().is_ok_and(|major: u32| (os.id == "debian" && major < 12) || (os.id == "ubuntu" && major < 20));
    match subject.facts.containerd {
        None if has_only_an_old_one && !subject.facts.has("containerd") => fault(
            format!("{} has no containerd as new as {OLDEST}", os.name),
            "install Docker's containerd.io first, by hand or in a `prepare` role",
        ),
        Some(installed) if installed < OLDEST && subject.host.containerd.version.is_none() => fault(
            format!("containerd {installed} cannot run pods reliably; {OLDEST} is the first that can"),
            "update containerd, or set `containerd.version` to have it replaced",
        ),
        _ => Ok(()),
    }
}
