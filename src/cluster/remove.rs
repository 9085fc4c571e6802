//! Taking hosts out of a cluster, alive or dead.

use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;

use super::fleet::{Fleet, Machine, Survey};
use super::ledger::{Blocker, Fate, HostSummary, Ledger};
use super::member::Member;
use super::running::{self, Running};
use super::{Operation, Outline, Summary, rolling};
use crate::inventory::Kind;
use crate::kube::{Api, Etcd, Node, Roster, kubeadm};
use crate::model::Name;
use crate::report::{self, Problem, Result, names};
use crate::ssh::Holder;

pub struct Removal<'a> {
    /// Without those that leave.
    running: Running<'a>,
    /// The hosts of an external etcd that stay, and are not nodes.
    others: Vec<Member<'a>>,
    leavers: Vec<Leaver<'a>>,
    roster: Roster,
    drain: Duration,
    outline: Outline,
}

struct Leaver<'a> {
    name: Name,
    node: Option<Node>,
    /// Of its member of etcd.
    member: Option<IpAddr>,
    /// If it answers, and has something of this cluster's.
    machine: Option<Machine<'a>>,
}

pub async fn prepare<'a>(
    fleet: &'a Fleet<'a>,
    hosts: &[Name],
    drain: Duration,
    holder: &Holder,
) -> Result<Removal<'a>> {
    let survey = fleet.survey(Some(holder)).await?;
    let mut running = Running::reach(fleet, &survey).await?;
    running.live.api = running.api_besides(&hosts.iter().collect::<Vec<_>>()).await;
    if hosts.contains(running.live.api.host()) {
        return Err(Problem::new("no control plane that answers would be left")
            .hint("add another first; `reset` takes a whole cluster down"));
    }
    let roster = running.roster().await?;
    let unique = hosts.iter().collect::<indexmap::IndexSet<_>>();
    let mut leavers = Problem::gather(unique.into_iter().map(|name| Leaver::find(name, &running, &survey, &roster)))?;
    // The dead go first, which never costs the quorum a vote.
    leavers.sort_by_key(|leaver| leaver.member.and_then(|address| roster.at(address)).map(|member| member.is_healthy));
    roster.may_lose(&leavers.iter().filter_map(|leaver| leaver.member).collect::<Vec<_>>())?;
    running.nodes.retain(|member| !hosts.contains(member.name()));
    let mut others = Member::of_etcd(running.cluster, &survey);
    others.retain(|member| !member.host.is_node() && !hosts.contains(member.name()));

    let mut outline = Outline::default();
    let ready: Vec<_> = leavers
        .iter()
        .filter_map(|leaver| leaver.node.as_ref())
        .filter(|node| node.is_ready())
        .map(Node::name)
        .collect();
    rolling::foresee_drains(running.live.api, &ready, &mut outline).await?;
    leavers.iter().for_each(|leaver| leaver.describe(fleet, &mut outline));
    let members_left = roster.0.len() - leavers.iter().filter(|leaver| leaver.member.is_some()).count();
    if members_left == 2 && members_left < roster.0.len() {
        outline.cautions.push("etcd is left with two members, and stops if either does".to_owned());
    }
    Ok(Removal { running, others, leavers, roster, drain, outline })
}

impl<'a> Leaver<'a> {
    fn find(name: &Name, running: &Running<'a>, survey: &Survey<'a>, roster: &Roster) -> Result<Self> {
        let (cluster, snapshot) = (running.cluster, &running.live.snapshot);
        let (node, machine) = (snapshot.node(name).cloned(), survey.machine(name));
        let host = running.fleet.inventory.cluster_hosts().find(|host| host.name == *name);
        let address = node
            .as_ref()
            .and_then(Node::address)
            .or(machine.and_then(|machine| Some(machine.facts.interface.as_ref()?.address)));
        let address = address.or(host.and_then(|host| host.address.ip()));
        let member = address
            .and_then(|address| roster.at(address))
            .or(roster.0.iter().find(|member| member.name == name.as_str()));
        let is_published = snapshot.shared.as_ref().is_some_and(|shared| shared.peer(name).is_some());
        if host.is_none() && node.is_none() && member.is_none() && !is_published {
            let problem = Problem::input(format!("{name} is neither in the cluster nor in the inventory"));
            let similar = report::closest(name.as_str(), snapshot.nodes.iter().map(Node::name));
            return Err(similar
                .into_iter()
                .fold(problem, |problem, meant| problem.hint(format!("did you mean `{meant}`?"))));
        }
        let endpoint = cluster.endpoint.authority().host;
        if host.is_some_and(|host| host.address == endpoint)
            || address.is_some_and(|address| endpoint.ip() == Some(address))
        {
            return Err(Problem::new(format!("{name} is the cluster's endpoint, which every node depends on"))
                .hint("to move the cluster to another endpoint, take a `backup`, change `endpoint`, and `restore`"));
        }
        let control_plane = &running.member(running.live.api.host()).expect("the API is a member's").facts;
        let is_ours = |machine: &&Machine| {
            let (facts, is_named_so) =
                (&machine.facts, |found: &Option<String>| found.as_deref() == Some(cluster.name.as_str()));
            let has_our_ca = facts.ca.is_none() || facts.ca == control_plane.ca || facts.record.unfinished.is_some();
            let is_our_node = is_named_so(&facts.record.cluster) && has_our_ca;
            let is_our_member = is_named_so(&facts.etcd.cluster) && facts.etcd.ca == control_plane.etcd.ca;
            (is_our_node || (is_our_member && facts.ca.is_none())) && (is_our_member || facts.etcd.cluster.is_none())
        };
        Ok(Self {
            name: name.clone(),
            node,
            member: member.and_then(|member| member.address()),
            machine: machine.filter(is_ours).cloned(),
        })
    }

    fn describe(&self, fleet: &Fleet, outline: &mut Outline) {
        let name = &self.name;
        let steps = [
            (self.node.as_ref().is_some_and(Node::is_ready), "drain it"),
            (self.member.is_some(), "take it out of etcd, after a backup"),
            (self.machine.is_some(), "reset it"),
            (self.node.is_some(), "delete its Node"),
            (true, "take it out of the others' balancers, routes and firewalls"),
        ];
        outline
            .steps
            .push(format!("{name}: {}", names(steps.iter().filter(|(applies, _)| *applies).map(|(_, step)| step))));
        match &self.machine {
            Some(_) => {
                let etcd = if self.member.is_some() { ", its copy of etcd's data" } else { "" };
                let backups = if self.node.as_ref().is_some_and(Node::is_control_plane) {
                    ", the backups in /var/lib/kubewright"
                } else {
                    ""
                };
                outline.destroys.push(format!(
                    "on {name}: its pods{etcd}{backups} and the cluster's keys. Volumes and other files stay"
                ));
            }
            None if self.node.is_some() || self.member.is_some() => {
                outline.cautions.push(format!("{name} is not reset, and keeps the cluster's keys: if it comes back, `remove` it again while it is listed"));
            }
            None => {}
        }
        if fleet.inventory.cluster_hosts().any(|host| host.name == *name) {
            outline.cautions.push(format!("take {name} out of the inventory afterwards, or `apply` adds it again"));
        }
    }
}

impl Operation for Removal<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    async fn run(self) -> Summary {
        let (ledger, inventory) = (Ledger::new(&self.running.fleet.reporter), self.running.fleet.inventory);
        if let Err(blocker) = self.stages(&ledger).await {
            ledger.hold_up(self.leavers.iter().map(|leaver| &leaver.name), blocker);
        }
        let unlisted =
            self.leavers.iter().filter(|leaver| !inventory.hosts.iter().any(|host| host.name == leaver.name)).map(
                |leaver| {
                    let kind = leaver.node.as_ref().map_or(Kind::Other, |node| {
                        if node.is_control_plane() { Kind::ControlPlane } else { Kind::Worker }
                    });
                    HostSummary { name: leaver.name.clone(), kind, fate: ledger.fate(&leaver.name) }
                },
            );
        let unlisted: Vec<_> = unlisted.collect();
        let mut summary = ledger.into_summary(inventory, Some(self.running.live.version));
        summary.hosts.extend(unlisted);
        summary
    }
}

impl Removal<'_> {
    async fn stages(&self, ledger: &Ledger) -> Result<(), Blocker> {
        let (running, api) = (&self.running, self.running.live.api);
        running.fleet.reporter.stage("Removing");
        if self.leavers.iter().any(|leaver| leaver.member.is_some()) {
            running.safeguard(api, "remove", ledger).await?;
        }
        rolling::drain(api, &self.leavers.iter().map(|leaver| &leaver.name).collect::<Vec<_>>(), self.drain, ledger)
            .await?;
        // Before its host stops, since with two members the quorum needs both until then.
        for leaver in &self.leavers {
            let Some(member) = leaver.member.and_then(|address| self.roster.at(address)) else { continue };
            running.fleet.reporter.changing(&leaver.name, "leave etcd");
            ledger.settle(&leaver.name, Fate::Changed, Etcd(api.connection()).remove(member).await)?;
        }
        let wipes = self.leavers.iter().map(async |leaver| {
            let explain = |problem: Problem| {
                problem.under(format!("{} could not be removed", leaver.name)).hint("run `remove` again")
            };
            ledger.settle(&leaver.name, Fate::Removed, leaver.wipe(api).await.map_err(explain))
        });
        join_all(wipes).await.into_iter().collect::<Result<(), _>>()?;
        self.tell_the_others(ledger).await?;
        running.prove(api, &[running.member(api.host()).expect("the API is a member's")], ledger).await
    }

    /// A node that does not answer catches up by itself.
    async fn tell_the_others(&self, ledger: &Ledger) -> Result<(), Blocker> {
        let Some(mut shared) = self.running.live.snapshot.shared.clone() else { return Ok(()) };
        shared.peers.retain(|peer| !self.leavers.iter().any(|leaver| leaver.name == peer.name));
        running::tell(self.running.live.api, &shared, self.running.nodes.iter().chain(&self.others), ledger).await
    }
}

impl Leaver<'_> {
    async fn wipe(&self, api: Api<'_>) -> Result<()> {
        if let Some(machine) = &self.machine {
            machine.connection.reporter().changing(&self.name, "reset");
            kubeadm::reset(machine.connection).await?;
        }
        api.delete_node(self.name.as_str()).await
    }
}
