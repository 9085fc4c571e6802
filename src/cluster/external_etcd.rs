//! The etcd on the hosts under `etcd`: starting it, adding members, and bringing it to a newer release.

use futures::future::join_all;

use super::fleet::{Fleet, Survey};
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use crate::host::etcd::MemberState::{self, Absent, Established, Starting};
use crate::inventory::{Cluster, Host, Program};
use crate::kube::etcd_host::Company;
use crate::kube::restore::Restoration;
use crate::kube::{ETCD_PORTS, Etcd, SharedFile};
use crate::model::Version;
use crate::report::{Problem, Result, names};
use crate::sources::Download;

pub struct ExternalEtcd<'a> {
    fleet: &'a Fleet<'a>,
    cluster: &'a Cluster,
    /// Those that answer. There are none if the cluster's etcd is of another kind.
    pub hosts: Vec<Member<'a>>,
    /// What new members run: the same as the others.
    version: Version,
}

impl<'a> ExternalEtcd<'a> {
    /// Fails if it cannot be made what the inventory asks for.
    pub async fn plan(
        fleet: &'a Fleet<'a>,
        cluster: &'a Cluster,
        survey: &Survey<'a>,
        kubernetes: Version,
        is_live: bool,
    ) -> Result<Self> {
        let machines = survey.machines.iter().filter(|machine| machine.host.runs_etcd);
        let hosts = Problem::gather(machines.map(|machine| Member::new(machine, false)))?;
        let installed = hosts
            .iter()
            .filter(|host| host.facts.etcd.state == Established)
            .filter_map(|host| host.facts.etcd.version)
            .min();
        let version = match installed {
            None if !hosts.is_empty() => fleet.depot.release(Program::Etcd, kubernetes, None).await?,
            installed => installed.unwrap_or(fleet.sources().etcd_version(kubernetes)),
        };
        let etcd = Self { fleet, cluster, hosts, version };
        Problem::any(etcd.hosts.iter().filter_map(|host| etcd.objection_to(host)))?;
        if etcd.has_changes() || etcd.hosts.is_empty() {
            survey.require(|host| host.runs_etcd)?;
        }
        match etcd.those(Established).next() {
            Some(member) if etcd.those(Absent).next().is_some() && etcd.those(Starting).next().is_none() => {
                let lost: Vec<_> = etcd.those(Absent).map(Member::address).collect();
                let verdict = Etcd(member.connection).roster().await?.may_grow(&lost);
                verdict.map_err(|problem| problem.under(format!("{} cannot join etcd now", etcd.names_of(Absent))))?;
            }
            None if is_live && etcd.has_changes() => {
                return Err(Problem::new("none of the hosts under `etcd` is a member of the cluster's etcd")
                    .hint("list the new hosts beside the old ones and apply that, then `remove` the old ones"));
            }
            _ => {}
        }
        for host in etcd.those(Absent) {
            fleet.depot.get(&release(fleet, host, version)).await?;
        }
        Ok(etcd)
    }

    fn objection_to(&self, host: &Member) -> Option<Problem> {
        let (facts, refusal) = (&host.facts, Problem::new(format!("{} cannot run this cluster's etcd", host.name())));
        let other_ca = self.those(Established).next().is_some_and(|first| first.facts.etcd.ca != facts.etcd.ca);
        match &facts.etcd.cluster {
            Some(name) if name != self.cluster.name.as_str() || (facts.etcd.state == Established && other_ca) => Some(
                refusal
                    .cause(format!("it runs the etcd of another cluster, named {name}"))
                    .hint("take it out of the inventory"),
            ),
            Some(_) => None,
            None => facts.listeners.iter().find(|listener| ETCD_PORTS.contains(&listener.port)).map(|listener| {
                refusal
                    .cause(format!("{} listens on port {}", listener.program, listener.port))
                    .hint("stop that program, or choose another host")
            }),
        }
    }

    pub fn has_changes(&self) -> bool {
        self.newcomers().next().is_some()
    }

    pub fn newcomers(&self) -> impl Iterator<Item = &'a Host> {
        self.hosts.iter().filter(|host| host.facts.etcd.state != Established).map(|host| host.host)
    }

    pub fn change(&self) -> Option<String> {
        let hosts = names(self.newcomers().map(|host| &host.name));
        match self.those(Established).next() {
            _ if hosts.is_empty() => None,
            None => Some(format!("start etcd {} on {hosts}", self.version)),
            Some(_) => Some(format!("add {hosts} to etcd, one at a time")),
        }
    }

    /// After its hosts have been set up. Returns the CA that a first control plane needs.
    pub async fn establish(&self, ledger: &Ledger) -> Result<Vec<SharedFile>, Blocker> {
        let Some(elder) = self.those(Established).chain(self.those(Starting)).chain(&self.hosts).next() else {
            return Ok(Vec::new());
        };
        let authority = ledger.settle(elder.name(), Fate::Unchanged, elder.etcd_host().authority().await)?;
        if elder.facts.etcd.state == Established {
            self.each(self.those(Starting), ledger, async |host| self.start(host, Etcd(elder.connection)).await)
                .await?;
            for host in self.those(Absent) {
                self.each([host], ledger, async |host| self.add(host, Etcd(elder.connection), &authority).await)
                    .await?;
            }
        } else {
            // None starts before all know of each other, so that an interruption leaves no host in doubt.
            let company = Company::New(self.entries());
            self.each(&self.hosts, ledger, async |host| self.configure(host, &authority, &company).await).await?;
            self.each(&self.hosts, ledger, async |host| host.etcd_host().start().await).await?;
            self.each(&self.hosts, ledger, async |host| host.etcd_host().await_quorum(self.version).await).await?;
        }
        Ok(authority)
    }

    /// As `--initial-cluster` has them.
    pub fn entries(&self) -> Vec<String> {
        self.hosts.iter().map(|host| host.etcd_host().entry()).collect()
    }

    /// Puts etcd's programs on any host.
    pub async fn install(&self, host: &Member<'_>) -> Result<()> {
        install(self.fleet, host, self.version).await
    }

    async fn configure(&self, host: &Member<'_>, authority: &[SharedFile], company: &Company) -> Result<()> {
        self.install(host).await?;
        self.fleet.reporter.changing(host.name(), format!("start etcd {}", self.version));
        host.etcd_host().configure(&self.cluster.name, authority, company).await
    }

    async fn add(&self, host: &Member<'_>, etcd: Etcd<'_>, authority: &[SharedFile]) -> Result<()> {
        // A member that has lost its data cannot come back as itself.
        let roster = etcd.roster().await?;
        for stale in self
            .those(Absent)
            .filter_map(|host| roster.at(host.address()))
            .filter(|member| !member.is_healthy || member.address() == Some(host.address()))
        {
            etcd.remove(stale).await?;
        }
        Restoration::begin().set_member_aside(host.connection).await?;
        etcd.add_learner(host.address()).await?;
        let others = etcd.roster().await?.0.into_iter().filter(|member| member.address() != Some(host.address()));
        let members = others.map(|member| member.entry()).chain([host.etcd_host().entry()]).collect();
        self.configure(host, authority, &Company::Existing(members)).await?;
        self.start(host, etcd).await
    }

    async fn start(&self, host: &Member<'_>, etcd: Etcd<'_>) -> Result<()> {
        host.etcd_host().start().await?;
        if let Some(learner) = etcd.roster().await?.at(host.address()).filter(|member| member.is_learner) {
            etcd.promote(learner).await?;
        }
        host.etcd_host().await_quorum(self.version).await
    }

    /// One failure is reported, since the members fail together.
    async fn each<'m>(
        &'m self,
        hosts: impl IntoIterator<Item = &'m Member<'a>>,
        ledger: &Ledger,
        step: impl AsyncFn(&Member<'a>) -> Result<()>,
    ) -> Result<(), Blocker> {
        let outcomes = join_all(hosts.into_iter().map(async |host| (host.name(), step(host).await))).await;
        outcomes.into_iter().try_for_each(|(name, outcome)| {
            ledger.settle(
                name,
                Fate::Changed,
                outcome.map_err(|problem| problem.under(format!("etcd could not be started on {name}"))),
            )
        })
    }

    fn those(&self, state: MemberState) -> impl Iterator<Item = &Member<'a>> {
        self.hosts.iter().filter(move |host| host.facts.etcd.state == state)
    }

    fn names_of(&self, state: MemberState) -> String {
        names(self.those(state).map(Member::name))
    }
}

pub fn release(fleet: &Fleet, host: &Member, version: Version) -> Download {
    fleet.sources().program(Program::Etcd, version, &host.facts.arch)
}

async fn install(fleet: &Fleet<'_>, host: &Member<'_>, version: Version) -> Result<()> {
    host.etcd_host().install(&fleet.deliver(host.connection, &release(fleet, host, version)).await?).await
}

/// Restarts one member on a newer release, if the quorum can spare it.
pub async fn upgrade(fleet: &Fleet<'_>, host: &Member<'_>, version: Version) -> Result<()> {
    install(fleet, host, version).await?;
    Etcd(host.connection).roster().await?.may_stop(host.address())?;
    fleet.reporter.changing(host.name(), format!("restart etcd as {version}"));
    host.etcd_host().start().await?;
    host.etcd_host().await_quorum(version).await
}
