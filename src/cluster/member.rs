//! A host that can be a node: of a known family, with systemd, and with its address.

use std::net::Ipv4Addr;

use super::fleet::{Machine, Survey};
use super::membership;
use crate::host::{Facts, Family, Interface};
use crate::inventory::{Cluster, Host, Kind};
use crate::model::Name;
use crate::report::{Problem, Result};
use crate::ssh::Connection;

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
            let silent = survey.unreachable.iter().filter(|(host, _)| host.is_control_plane());
            Problem::any(silent.map(|(_, problem)| problem.clone()))?;
        }
        let member = |machine: &Machine<'a>| {
            Self::new(machine, membership::has_joined(&cluster.name, ca, machine.host, &machine.facts)?)
        };
        let nodes = survey.machines.iter().filter(|machine| machine.host.kind != Kind::Other);
        Ok(nodes.map(|machine| (machine.host, member(machine))).collect())
    }

    fn new(machine: &Machine<'a>, has_joined: bool) -> Result<Self> {
        let Machine { host, connection, facts } = machine.clone();
        let unfit = |why: String| Problem::new(format!("{} cannot be a node", host.name)).cause(why);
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

    pub fn address(&self) -> Ipv4Addr {
        self.interface.address
    }

    /// Whether an interrupted run may have left join tokens that this control plane made.
    pub fn has_stale_tickets(&self) -> bool {
        self.has_joined && !self.facts.record.tickets.is_empty()
    }

    pub fn is_running_control_plane(&self) -> bool {
        self.has_joined && self.host.is_control_plane()
    }
}
