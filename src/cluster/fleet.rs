//! The connections of one run, and the first look at every host.

use std::cell::OnceCell;
use std::sync::Arc;

use futures::future::join_all;

use super::adoption;
use crate::host::{Depth, Facts, cargo};
use crate::inventory::{Cluster, Host, Inventory};
use crate::kube::Api;
use crate::model::{Name, Secrets};
use crate::report::{Problem, Reporter, Result};
use crate::sources::{Depot, Download, Passage, Registries, Sources};
use crate::ssh::{Connection, Dialer, Holder, Script};

pub struct Fleet<'a> {
    pub inventory: &'a Inventory,
    pub reporter: Reporter,
    pub(super) secrets: Secrets,
    pub(super) depot: Depot,
    pub(super) passage: Arc<Passage>,
    registries: OnceCell<Result<Arc<Registries>>>,
    connections: Vec<(&'a Host, Connection)>,
}

/// A host that has answered.
#[derive(Clone)]
pub struct Machine<'a> {
    pub host: &'a Host,
    pub connection: &'a Connection,
    pub facts: Facts,
}

pub struct Survey<'a> {
    pub machines: Vec<Machine<'a>>,
    pub unreachable: Vec<(&'a Host, Problem)>,
    depth: Depth,
    pub cluster: Option<&'a Cluster>,
}

impl Machine<'_> {
    /// Whether it is listed as a node, and has joined a cluster.
    pub fn is_a_node(&self) -> bool {
        self.host.is_node() && self.facts.ca.is_some() && self.facts.record.unfinished.is_none()
    }
}

impl<'a> Survey<'a> {
    pub fn machine(&self, name: &Name) -> Option<&Machine<'a>> {
        self.machines.iter().find(|machine| machine.host.name == *name)
    }

    /// A host of the fleet, or why it did not answer.
    pub fn reach(&self, host: &Host) -> Result<&Machine<'a>, &Problem> {
        let why = || {
            &self
                .unreachable
                .iter()
                .find(|(other, _)| other.name == host.name)
                .expect("the fleet has every host of the run")
                .1
        };
        self.machine(&host.name).ok_or_else(why)
    }

    /// Fails with each of those hosts that did not answer.
    pub fn require(&self, is_needed: impl Fn(&Host) -> bool) -> Result<()> {
        Problem::any(self.unreachable.iter().filter(|(host, _)| is_needed(host)).map(|(_, problem)| problem.clone()))
    }

    /// Reads the facts again, after a change.
    pub async fn refresh(&mut self) {
        let machines = std::mem::take(&mut self.machines);
        self.read(machines.into_iter().map(|machine| (machine.host, machine.connection)).collect()).await;
    }

    async fn read(&mut self, hosts: Vec<(&'a Host, &'a Connection)>) {
        let all =
            join_all(hosts.iter().map(|(host, connection)| Facts::gather(connection, host, self.depth, self.cluster)))
                .await;
        for ((host, connection), facts) in hosts.into_iter().zip(all) {
            match facts {
                Ok(facts) => self.machines.push(Machine { host, connection, facts }),
                Err(problem) => self.unreachable.push((host, problem.under(format!("{} cannot be read", host.name)))),
            }
        }
    }
}

impl<'a> Fleet<'a> {
    /// Fetches the secrets that `hosts` need, and contacts none of them yet.
    pub fn new(
        inventory: &'a Inventory,
        hosts: impl IntoIterator<Item = &'a Host>,
        reporter: &Reporter,
    ) -> Result<Self> {
        let secrets = Secrets::new(&inventory.folder);
        let passage = Arc::new(Passage::new(inventory, &secrets)?);
        let dialer = Dialer::new(&secrets, passage.clone(), reporter);
        let connections = hosts.into_iter().map(|host| Ok((host, dialer.prepare(host)?))).collect::<Result<_>>()?;
        let depot = Depot::new(Sources::new(&inventory.sources), &passage.authority);
        Ok(Self {
            inventory,
            reporter: reporter.clone(),
            secrets,
            depot,
            passage,
            registries: OnceCell::new(),
            connections,
        })
    }

    pub(super) fn sources(&self) -> &Sources {
        &self.depot.sources
    }

    /// Fetches the registries' passwords, which only a run that sets nodes up needs.
    pub(super) fn registries(&self) -> Result<Arc<Registries>> {
        self.registries.get_or_init(|| self.sources().registries(&self.secrets).map(Arc::new)).clone()
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = (&'a Host, &Connection)> {
        self.connections.iter().map(|(host, connection)| (*host, connection))
    }

    /// Gathers every host's facts. With a `holder`, it locks them first, so that the facts stay true.
    pub(super) async fn survey(&self, holder: Option<&Holder>) -> Result<Survey<'_>> {
        self.survey_to(Depth::Quick, holder).await
    }

    /// Only `apply` may change a cluster that has yet to be taken over.
    pub(super) async fn survey_to(&self, depth: Depth, holder: Option<&Holder>) -> Result<Survey<'_>> {
        let survey = self.survey_as_found(depth, holder).await?;
        holder.map_or(Ok(()), |_| adoption::require_recorded(&survey)).map(|()| survey)
    }

    pub(super) async fn survey_as_found(&self, depth: Depth, holder: Option<&Holder>) -> Result<Survey<'_>> {
        self.reporter.stage("Reading the hosts");
        let mut survey =
            Survey { machines: Vec::new(), unreachable: Vec::new(), depth, cluster: self.inventory.cluster.as_ref() };
        let mut open = Vec::new();
        let logins = join_all(self.connections().map(async |(host, connection)| {
            self.reporter.working(&host.name, "logging in");
            (host, connection, connection.open().await)
        }));
        for (host, connection, login) in logins.await {
            self.reporter.idle(&host.name);
            match login {
                Ok(()) => open.push((host, connection)),
                Err(problem) => {
                    survey.unreachable.push((host, problem.under(format!("{} cannot be reached", host.name))))
                }
            }
        }
        if let Some(holder) = holder {
            lock(&open, holder).await?;
        }
        survey.read(open).await;
        Ok(survey)
    }

    /// Downloads it here, once for all hosts, and returns its path on `host`.
    pub(super) async fn deliver(&self, host: &Connection, download: &Download) -> Result<String> {
        self.reporter.working(host.name(), format!("waiting for {}", download.name));
        let stock = self.depot.get(download).await?;
        cargo::deliver(host, &[&stock], &download.name).await.map(|()| cargo::path(&stock))
    }

    pub fn holds_a_lock(&self) -> bool {
        self.connections().any(|(_, connection)| connection.is_locked())
    }

    /// After an interruption: lets each host's running command end, then revokes the run's tokens.
    pub async fn wind_down(&self) {
        let locked = || self.connections().filter(|(_, connection)| connection.is_locked());
        let nothing = Script::to("wait for the running command").within(std::time::Duration::from_secs(600));
        join_all(locked().map(|(_, connection)| connection.ask(&nothing))).await;
        for (host, connection) in locked().filter(|(host, _)| host.is_control_plane()) {
            let Ok(Facts { interface: Some(interface), record, .. }) =
                Facts::gather(connection, host, Depth::Quick, self.inventory.cluster.as_ref()).await
            else {
                continue;
            };
            if record.unfinished.is_none()
                && let Err(problem) = Api::revoke_tickets(connection, interface.address).await
            {
                self.reporter.warn(format!("{}: {}; the next run will", host.name, problem.message()));
            }
        }
    }

    pub async fn close(&self) {
        join_all(self.connections().map(|(_, connection)| connection.close())).await;
    }
}

/// Control planes go first and in name order, so that of two runs, one gets them all.
async fn lock(hosts: &[(&Host, &Connection)], holder: &Holder) -> Result<()> {
    let (mut control_planes, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|(host, _)| host.is_control_plane());
    control_planes.sort_by_key(|entry: &&(&Host, _)| &entry.0.name);
    for (_, connection) in control_planes {
        connection.lock(holder).await?;
    }
    join_all(others.iter().map(|(_, connection)| connection.lock(holder))).await.into_iter().collect()
}
