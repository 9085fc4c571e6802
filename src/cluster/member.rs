//! A host that can be a node: of a known family, with systemd, and with its address.

use std::net::IpAddr;

use super::fleet::{Machine, Survey};
use super::membership;
use crate::host::etcd::MemberState;
use crate::host::record::CaDigest;
use crate::host::{Facts, Family, Interface};
use crate::inventory::{Cluster, Host};
use crate::kube::etcd_host::EtcdHost;
use crate::model::Name;
use crate::report::{Problem, Result};
use crate::ssh::Connection;

#[derive(Clone)]
pub struct Member<'a> {
    pub host: &'a Host,
    pub connection: &'a Connection,
    pub facts: Facts,
    pub family: Family,
    pub interface: Interface,
    pub has_joined: bool,
}

impl<'a> Member<'a> {
    /// Each reachable node of the survey, or why it cannot be one.
    pub fn all(cluster: &Cluster, survey: &Survey<'a>) -> Result<Vec<(&'a Host, Result<Self>)>> {
        let ca = membership::find(&cluster.name, survey.machines.iter().map(|machine| (machine.host, &machine.facts)))?;
        if ca.is_none() {
            // The cluster may be on one that did not answer, so none can be created or called absent.
            survey.require(Host::is_control_plane)?;
        }
        Ok(Self::under(cluster, ca, survey))
    }

    /// The same, for the cluster that has this CA.
    pub fn under(cluster: &Cluster, ca: Option<&CaDigest>, survey: &Survey<'a>) -> Vec<(&'a Host, Result<Self>)> {
        let member = |machine: &Machine<'a>| {
            Self::new(machine, membership::has_joined(&cluster.name, ca, machine.host, &machine.facts)?)
        };
        let nodes = survey.machines.iter().filter(|machine| machine.host.is_node());
        nodes.map(|machine| (machine.host, member(machine))).collect()
    }

    /// The nodes that have joined, and answer.
    pub fn joined(cluster: &Cluster, survey: &Survey<'a>) -> Result<Vec<Self>> {
        Ok(Self::all(cluster, survey)?
            .into_iter()
            .flat_map(|(_, member)| member)
            .filter(|member| member.has_joined)
            .collect())
    }

    /// The established members of the cluster's external etcd that answer.
    pub fn of_etcd(cluster: &Cluster, survey: &Survey<'a>) -> Vec<Self> {
        let is_ours = |machine: &&Machine| {
            let etcd = &machine.facts.etcd;
            machine.host.runs_etcd
                && etcd.state == MemberState::Established
                && etcd.cluster.as_deref() == Some(cluster.name.as_str())
        };
        survey.machines.iter().filter(is_ours).flat_map(|machine| Self::new(machine, false)).collect()
    }

    pub fn new(machine: &Machine<'a>, has_joined: bool) -> Result<Self> {
        let Machine { host, connection, facts } = machine.clone();
        let unfit = |why: String| {
            Problem::new(format!("{} cannot {}", host.name, if host.is_node() { "be a node" } else { "run etcd" }))
                .cause(why)
        };
        let family = facts.os.family.ok_or_else(|| {
            unfit(format!("it runs {}", facts.os.name))
                .hint("use a host of the Ubuntu and Debian family, or of the CentOS and Red Hat one")
        })?;
        if !facts.has_systemd {
            return Err(unfit("it does not run systemd".to_owned()));
        }
        let interface = facts.interface.clone().ok_or_else(|| {
            let own: Vec<_> =
                facts.interfaces.iter().map(|link| format!("{} on {}", link.address, link.name)).collect();
            unfit(format!("{} is not among its addresses: {}", host.address, own.join(", "))).hint(
                "give the address by which other nodes reach it, and put the one that you log in to under `ssh.host`",
            )
        })?;
        Ok(Self { host, connection, facts, family, interface, has_joined })
    }

    pub fn name(&self) -> &'a Name {
        &self.host.name
    }

    pub fn address(&self) -> IpAddr {
        self.interface.address
    }

    pub fn etcd_host(&self) -> EtcdHost<'a> {
        EtcdHost { connection: self.connection, address: self.address(), door: &self.host.address }
    }

    /// Whether an interrupted run may have left join tokens that this control plane made.
    pub fn has_stale_tickets(&self) -> bool {
        self.has_joined && !self.facts.record.tickets.is_empty()
    }

    /// Whether its containerd is known not to be the version that the inventory asks for.
    pub fn has_another_containerd(&self) -> bool {
        let (wanted, recorded) = (&self.host.containerd, &self.facts.record.programs);
        wanted.version.as_ref().zip(self.facts.containerd).is_some_and(|(pin, installed)| !pin.admits(installed))
            || wanted.releases.iter().any(|(program, version)| recorded.get(program).is_some_and(|own| own != version))
    }

    pub fn is_running_control_plane(&self) -> bool {
        self.has_joined && self.host.is_control_plane()
    }
}
