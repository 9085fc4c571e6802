//! The packets that nodes send each other, and what it means when one is lost.

use std::net::IpAddr;

use super::pod_network::is_a_pod_link;
use super::{Case, Patient, Sign};
use crate::host::{Facts, Interface};
use crate::kube::examination::Probe;
use crate::kube::{API_PORT, ETCD_PORTS, KUBELET_PORT};

/// Each node tries the pod network to this many of those that follow it, so that the work grows with the nodes.
const NEIGHBOURS: usize = 3;
const SMALL: u32 = 56;
/// Of IPv4 and ICMP.
const HEADERS: u32 = 28;

/// The three pings that tell a lost tunnel from a narrow one, and from a host that ignores pings.
struct Pings {
    beside: Probe,
    small: Probe,
    full: Probe,
    mtu: u32,
}

/// What the host at `index` sends.
pub fn of(index: usize, everyone: &[&Facts]) -> Vec<Probe> {
    let from = everyone[index];
    let knocks = everyone.iter().filter(|to| !std::ptr::eq(from, **to)).flat_map(|to| knocks(from, to));
    let neighbours = everyone.iter().cycle().skip(index + 1).take(NEIGHBOURS.min(everyone.len() - 1));
    knocks
        .chain(neighbours.filter_map(|to| pings(from, to)).flat_map(|pings| [pings.beside, pings.small, pings.full]))
        .collect()
}

fn address(facts: &Facts) -> Option<IpAddr> {
    Some(facts.interface.as_ref()?.address)
}

/// Only at a port where something listens.
fn knocks(from: &Facts, to: &Facts) -> Vec<Probe> {
    let runs_etcd = |facts: &Facts| facts.listens("etcd");
    let is_control_plane = from.api_server.is_some();
    let needs = [
        (API_PORT, from.ca.is_some()),
        (KUBELET_PORT, is_control_plane),
        (ETCD_PORTS[0], is_control_plane),
        (ETCD_PORTS[1], runs_etcd(from)),
    ];
    let ports = needs
        .into_iter()
        .filter(|(port, is_needed)| *is_needed && to.listeners.iter().any(|listener| listener.port == *port));
    ports.filter_map(|(port, _)| Some(Probe::Tcp(address(to)?, port))).collect()
}

fn pings(from: &Facts, to: &Facts) -> Option<Pings> {
    let twin = |own: &Interface| {
        to.interfaces.iter().find(|far| far.name == own.name).map(|far| (far.address, own.mtu.min(far.mtu)))
    };
    let (far, mtu) = from.interfaces.iter().filter(|link| is_a_pod_link(&link.name)).find_map(twin)?;
    Some(Pings {
        beside: Probe::Ping(address(to)?, SMALL),
        small: Probe::Ping(far, SMALL),
        full: Probe::Ping(far, mtu - HEADERS),
        mtu,
    })
}

pub(super) fn blocked_ports(case: &Case) -> Vec<Sign> {
    between(case, |from, to| {
        let lost = knocks(from.facts, to.facts).into_iter().filter(|probe| from.seen.has_failed(*probe));
        let ports = crate::report::names(
            lost.filter_map(|probe| if let Probe::Tcp(_, port) = probe { Some(port) } else { None }),
        );
        (!ports.is_empty()).then(|| format!("it cannot reach {} on TCP port {ports}", to.name()))
    })
}

pub(super) fn lost_tunnels(case: &Case) -> Vec<Sign> {
    between(case, |from, to| {
        let pings = pings(from.facts, to.facts)?;
        let is_lost = from.seen.has_failed(pings.small)
            && from.seen.has_failed(pings.full)
            && !from.seen.has_failed(pings.beside);
        is_lost.then(|| format!("it reaches {0}, but not {0}'s end of the pod network", to.name()))
    })
}

pub(super) fn narrow_paths(case: &Case) -> Vec<Sign> {
    between(case, |from, to| {
        let pings = pings(from.facts, to.facts)?;
        let is_narrow = from.seen.has_failed(pings.full) && !from.seen.has_failed(pings.small);
        is_narrow.then(|| {
            format!("small packets cross the pod network to {}, and those of {} bytes do not", to.name(), pings.mtu)
        })
    })
}

fn between(case: &Case, look: impl Fn(&Patient, &Patient) -> Option<String>) -> Vec<Sign> {
    let senders = case
        .patients
        .iter()
        .filter(|from| from.seen.parts.iter().any(|(label, text)| label.starts_with("probe") && !text.is_empty()));
    let pairs =
        senders.flat_map(|from| case.patients.iter().filter(|to| to.name() != from.name()).map(move |to| (from, to)));
    let sign = |(from, to): (&Patient, &Patient)| {
        let mut sign = Sign::on(from.name(), look(from, to)?);
        sign.hosts.push(to.name().to_owned());
        Some(sign)
    };
    pairs.filter_map(sign).collect()
}
