//! The hosts of a cluster, as one of them knows them, with or without its API.

use std::net::IpAddr;

use super::fleet::Fleet;
use crate::host::Depth;
use crate::host::etcd::EtcdFacts;
use crate::kube::examination::{ClusterView, Examination};
use crate::kube::{Etcd, Peer};
use crate::model::{Address, Authority, Name};
use crate::report::{Problem, Result};

pub struct Census {
    pub hosts: Vec<Resident>,
    /// Whether the address that we logged in to is one of the host's own, so that we are on the nodes' network.
    pub is_near: bool,
    /// Where a host that knows of no others finds its API.
    pub lead: Option<Address>,
}

pub struct Resident {
    pub name: Name,
    pub address: IpAddr,
    pub is_the_one_asked: bool,
}

/// `fleet` has the one host.
pub async fn take(fleet: &Fleet<'_>) -> Result<Census> {
    let survey = fleet.survey_to(Depth::Thorough, None).await?;
    survey.require(|_| true)?;
    let (machine, mut known) = (&survey.machines[0], Vec::<(Name, IpAddr)>::new());
    let (facts, connection) = (&machine.facts, machine.connection);
    if facts.ca.is_none() && !facts.has("kubelet") {
        return Err(Problem::new(format!("{} is no node of a kubeadm cluster", machine.host.address))
            .hint("name a control plane"));
    }
    if facts.api_server.is_some() {
        let nodes = ClusterView::nodes_only(connection).await;
        known.extend(nodes.iter().filter_map(|node| Some((node.name().parse().ok()?, node.address()?))));
    }
    if known.is_empty() {
        known.extend(facts.record.peers.lines().filter_map(Peer::parse).map(|peer| (peer.name, peer.address)));
    }
    // Only an etcd on the control planes, or one of ours, has hosts that are the cluster's.
    let has_hosts =
        |etcd: &EtcdFacts| etcd.ca.is_some() || (known.is_empty() && facts.has_kubernetes_file("manifests/etcd.yaml"));
    if facts.api_server.is_some() && has_hosts(&facts.etcd) {
        let members = Etcd(connection).glance().await.unwrap_or_default().0;
        let members = members.iter().filter_map(|member| Some((member.name.parse().ok()?, member.address()?)));
        let others: Vec<(Name, _)> = members.filter(|(name, _)| known.iter().all(|(known, _)| known != name)).collect();
        known.extend(others);
    }

    let links = || facts.interfaces.iter().chain(&facts.ipv6_interfaces);
    let (mut lead, mut own_name) = (
        None,
        known.iter().find(|(_, address)| links().any(|link| link.address == *address)).map(|(name, _)| name.clone()),
    );
    if own_name.is_none() {
        // Its address has changed, or it knows of no node at all.
        let examination = Examination::of(connection, &[]).await?;
        let name: Name = examination.node.as_deref().unwrap_or(&facts.hostname).parse().map_err(Problem::new)?;
        let address = facts.interface.as_ref().or(links().next()).map_or([127, 0, 0, 1].into(), |link| link.address);
        let server = examination.text("server").trim().parse::<Authority>().ok().map(|server| server.host);
        lead = server.filter(|host| {
            known.is_empty() && facts.api_server.is_none() && !host.ip().is_some_and(|ip| ip.is_loopback())
        });
        known.retain(|(other, _)| *other != name);
        known.push((name.clone(), address));
        own_name = Some(name);
    }
    let resident = |(name, address): (Name, IpAddr)| Resident {
        is_the_one_asked: Some(&name) == own_name.as_ref(),
        name,
        address,
    };
    let hosts: Vec<_> = known.into_iter().map(resident).collect();
    let is_near = facts.interface.as_ref().is_some_and(|link| hosts.iter().any(|host| host.address == link.address));
    Ok(Census { hosts, is_near, lead })
}
