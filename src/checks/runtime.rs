//! What is already on the host, and would get in Kubernetes' way.

use super::{Fault, Machine, Subject, Verdict, fault};
use crate::host::containerd::OLDEST;
use crate::network::{self, PodNetwork};

pub fn leftovers(subject: &Subject) -> Verdict {
    let (facts, pod_network) = (subject.facts, PodNetwork::of(subject.cluster.network.plugin));
    // containerd loads only the first configuration by name.
    let is_a_rival = |path: &&String| {
        let name = path.trim_start_matches("/etc/cni/net.d/");
        pod_network.config.is_some_and(|own| name < own)
    };
    let mut found: Vec<_> = facts.cni_configs.iter().filter(is_a_rival).cloned().collect();
    let links = facts.interfaces.iter().filter(|link| network::is_a_pod_networks_link(&link.name));
    // Ours would use such a link as it finds it, with its old address.
    let (reused, links): (Vec<_>, Vec<_>) = links.partition(|link| pod_network.owns(&link.name));
    found.extend(
        reused
            .iter()
            .filter(|_| facts.record.cluster.is_none())
            .map(|link| format!("the link {} ({})", link.name, link.address)),
    );
    let links = links.into_iter();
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

pub fn containerd_to_come(subject: &Subject) -> Verdict {
    let os = &subject.facts.os;
    let has_only_an_old_one =
        os.major.parse().is_ok_and(|major: u32| (os.id == "debian" && major < 12) || (os.id == "ubuntu" && major < 20));
    if has_only_an_old_one
        && !subject.facts.has("containerd")
        && !subject.sources.has_only_binaries(subject.version.minor())
    {
        return fault(
            format!("{} has no containerd as new as {OLDEST}", os.name),
            "set `sources.install: binaries`, or install Docker's containerd.io first",
        );
    }
    containerd(subject)
}

pub fn containerd(machine: &Machine) -> Verdict {
    match machine.facts.containerd {
        Some(installed) if installed < OLDEST && machine.host.containerd.version.is_none() => fault(
            format!("containerd {installed} cannot run pods reliably; {OLDEST} is the first that can"),
            "update containerd, or set `containerd.version` to have it replaced",
        ),
        _ => Ok(()),
    }
}
