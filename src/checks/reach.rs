//! Whether the host gets through to the other nodes, and to the sources.

use super::{Subject, Verdict, fault};

pub fn connectivity(subject: &Subject) -> Verdict {
    let name_of = |address| {
        subject.others.iter().find(|(_, facts)| facts.interface.as_ref().is_some_and(|link| link.address == address))
    };
    let outwards = subject.reach.blocked.iter().map(|door| {
        let other = name_of(door.ip()).map_or(door.ip().to_string(), |(host, _)| host.name.to_string());
        format!("it cannot reach {other} on TCP port {}", door.port())
    });
    let inwards =
        subject.blocked_inwards.iter().map(|port| format!("the control plane cannot reach it on TCP port {port}"));
    let found: Vec<_> = outwards.chain(inwards).collect();
    if found.is_empty() {
        Ok(())
    } else {
        fault(found.join("; "), "open that between the nodes, in the firewall or security group that drops it")
    }
}

pub fn endpoint(subject: &Subject) -> Verdict {
    let (facts, vip) = (subject.facts, subject.cluster.endpoint.vip());
    let is_near = |vip| {
        let mut routes =
            facts.routes.iter().filter(|route| facts.interface.as_ref().is_some_and(|link| link.name == route.device));
        routes.any(|route| !route.is_default() && route.to.contains(vip))
    };
    match (&subject.reach.endpoint, vip) {
        (Some(found), _) => fault(
            found,
            "nodes join through the endpoint: see that it is this cluster's, and leads to a running control plane",
        ),
        (None, Some(vip)) if subject.host.is_control_plane() && !is_near(vip) => fault(
            format!("the virtual IP {vip} is not on the network of its address"),
            "give a spare address on the control planes' network, or leave `endpoint` out",
        ),
        _ => Ok(()),
    }
}

pub fn sources(subject: &Subject) -> Verdict {
    let (reach, version) = (subject.reach, subject.version);
    if !reach.unreachable.is_empty() {
        let found: Vec<_> =
            reach.unreachable.iter().map(|(url, why)| format!("it cannot fetch {url} ({why})")).collect();
        return fault(found.join("; "), format!("check the version; {}", subject.sources.way_round("sources")));
    }
    if let Some(repository) = &reach.forged {
        return fault(
            format!("the signature of {repository} does not match its key"),
            "use a source that is whole: signatures are always checked",
        );
    }
    if let Some((id, day)) = &reach.expired_key {
        return fault(
            format!("the package source's signing key {id} expired on {day}"),
            "use a source whose key is valid, or `sources.install: binaries`: signatures are always checked",
        );
    }
    match reach.offered.as_ref().filter(|offered| !offered.contains(&version)).map(|offered| offered.iter().max()) {
        None => Ok(()),
        Some(Some(newest)) => fault(
            format!("the package source does not offer Kubernetes {version}"),
            format!("the newest that it has is {newest}"),
        ),
        Some(None) => {
            fault(format!("the package source lists no kubeadm for {}", version.minor()), "check `sources.packages`")
        }
    }
}
