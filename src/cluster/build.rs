//! Carrying out the plan for a cluster. New hosts go at their own pace, and meet only where one needs another.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures::future::{FutureExt, join, join_all};
use tokio::sync::{Mutex, OnceCell};

use super::adoption;
use super::layout::Layout;
use super::ledger::{Blocker, Fate, Ledger, Proof};
use super::plan::{Action, NodePlan, Origin, Plan};
use super::proof;
use super::running::{self, Running};
use super::seeding::Seeding;
use crate::host::record::{self, Flag};
use crate::inventory::EtcdPlace;
use crate::kube::kubeadm::{self, Founding};
use crate::kube::{Api, Etcd, Node, SharedFile, WantedNode};
use crate::model::Name;
use crate::network;
use crate::report::{Problem, Reporter, Result, names};

const READY_DEADLINE: Duration = Duration::from_secs(60);
const JOIN_TRIES: usize = 3;

struct Build<'p, 'a> {
    plan: &'p Plan<'a>,
    layout: &'p Layout<'a>,
    nodes: &'p [NodePlan<'a>],
    reporter: &'p Reporter,
    ledger: &'p Ledger,
    /// A host is set up once, whether its node or its etcd member asks first.
    set_ups: HashMap<&'p Name, OnceCell<Result<(), Blocker>>>,
    /// Control planes join one at a time, and none follows one that failed.
    etcd_door: Mutex<Option<Blocker>>,
}

pub async fn build(plan: &Plan<'_>, ledger: &Ledger, reporter: &Reporter) {
    plan.hosts().for_each(|host| ledger.mark(&host.name, Fate::Unchanged));
    let set_ups = plan.hosts().map(|host| (&host.name, OnceCell::new())).collect();
    let build = Build {
        plan,
        layout: &plan.layout,
        nodes: &plan.nodes,
        reporter,
        ledger,
        set_ups,
        etcd_door: Mutex::default(),
    };
    match &plan.origin {
        Origin::Running(_) if !plan.has_changes() => build.require_ready(&plan.snapshot.nodes),
        Origin::Running(running) => build.change(running).await,
        Origin::Backup(seeding) => build.create(Some(seeding)).await,
        Origin::Nothing => build.create(None).await,
    }
}

impl<'a> Build<'_, 'a> {
    async fn create(&self, seeding: Option<&Seeding<'_>>) {
        self.reporter.stage(if seeding.is_some() { "Restoring the cluster" } else { "Building the cluster" });
        let founder = self.those(Action::Create).next().expect("a plan for a new cluster has a founder");
        let control_plane = async {
            let api = self.found(founder, seeding).await?;
            if let Some(plugin) = &self.plan.plugin {
                self.ledger.check("the pod network", plugin.apply(api).await)?;
            }
            let survivors = self.those(Action::Keep).map(async |node| {
                self.update(node, api).await?;
                let Some(seeding) = seeding else { return Ok(()) };
                self.ledger.settle(&node.name, Fate::Changed, seeding.reconnect(&node.member, self.layout).await)
            });
            join_all(survivors).await;
            Ok(api)
        };
        self.finish(control_plane).await;
    }

    async fn change(&self, running: &Running<'a>) {
        self.reporter.stage("Changing the cluster");
        let api = running.live.api;
        let published = self.ledger.settle(api.host(), Fate::Unchanged, api.publish(&self.layout.shared).await);
        if let Err(blocker) = async { published.map(|()| self.roll(api))?.await }.await {
            self.ledger.hold_up(self.plan.hosts().filter(|host| host.has_changes()).map(|host| &host.name), blocker);
            return;
        }
        // Newcomers are set up meanwhile, and join once the others' firewalls and routes expect them.
        let control_plane = async {
            let quiet =
                self.those(Action::Keep).filter(|node| !node.restarts_something()).map(|node| self.update(node, api));
            join(join_all(quiet), join_all(self.plan.others.iter().map(|host| self.set_up(host)))).await;
            if self.plan.etcd.has_changes() {
                self.set_up_etcd().await?;
                running.safeguard(api, "etcd", self.ledger).await?;
                self.plan.etcd.establish(self.ledger).await?;
            }
            self.plan.settings.apply(running, self.layout, self.ledger).await?;
            if let Some(plugin) = &self.plan.plugin {
                plugin.roll_out(running, self.ledger).await?;
            }
            let joining: Vec<_> = self
                .those(Action::Join)
                .filter(|node| self.is_stacked(node))
                .map(|node| node.member.address())
                .collect();
            if !joining.is_empty() {
                running.safeguard(api, "join", self.ledger).await?;
                self.ledger.check("etcd", forget_members(api, &joining).await)?;
            }
            Ok(api)
        };
        self.finish(control_plane).await;
    }

    /// Joins the newcomers as soon as there is a control plane for them, and proves it all.
    async fn finish(&self, control_plane: impl Future<Output = Result<Api<'a>, Blocker>>) {
        let control_plane = control_plane.shared();
        let joins = self.those(Action::Join).map(|node| self.add(node, control_plane.clone()));
        match join(control_plane.clone(), join_all(joins)).await {
            (Ok(api), _) => self.conclude(api).await,
            (Err(on), _) => {
                self.those(Action::Create)
                    .for_each(|founder| self.ledger.mark(&founder.name, Fate::Waiting { on: on.clone() }));
                self.ledger.halt(on);
                let _not_a_failure = self.ledger.note_proof(Ok(Proof::NotProved));
            }
        }
    }

    /// Changes that restart something go in waves, each proved before the next.
    async fn roll(&self, api: Api<'a>) -> Result<(), Blocker> {
        let restarting = self.nodes.iter().filter(|node| node.restarts_something()).collect();
        for wave in proof::waves(restarting, |node| node.member.host.kind, None) {
            join_all(wave.iter().map(|node| self.update(node, api))).await.into_iter().collect::<Result<(), _>>()?;
            self.prove(api, &wave).await?;
        }
        Ok(())
    }

    async fn set_up(&self, node: &NodePlan<'a>) -> Result<(), Blocker> {
        let once = async || match node.action {
            Action::Keep if node.changes.is_empty() => Ok(()),
            _ => self.ledger.settle(&node.name, Fate::Changed, self.run_roles(node).await),
        };
        self.set_ups[&node.name].get_or_init(once).await.clone()
    }

    async fn run_roles(&self, node: &NodePlan<'a>) -> Result<()> {
        let (member, cluster) = (&node.member, self.layout.config.cluster);
        if member.facts.is_reclaimed {
            self.reporter.changing(&node.name, "wipe it of its old cluster");
            let reclaimed = kubeadm::reclaim(
                member.connection,
                &cluster.name,
                network::OTHERS_LINKS,
                member.host.is_control_plane(),
            )
            .await;
            reclaimed.map_err(|problem| problem.under(format!("{} could not be reclaimed", node.name)))?;
        }
        if adoption::is_due(member) {
            record::adopt(member.connection, &member.facts.record).await?;
        }
        if member.has_joined && self.needs_proof(node) {
            record::set(member.connection, Flag::Unproved, true).await?;
        }
        node.setup.apply(member).await.map(drop)
    }

    async fn set_up_etcd(&self) -> Result<(), Blocker> {
        let hosts = self.plan.hosts().filter(|host| host.member.host.runs_etcd);
        join_all(hosts.map(|host| self.set_up(host))).await.into_iter().collect()
    }

    async fn found(&self, node: &NodePlan<'a>, seeding: Option<&Seeding<'_>>) -> Result<Api<'a>, Blocker> {
        let (member, layout) = (&node.member, self.layout);
        let (own, etcds) = join(self.set_up(node), self.set_up_etcd()).await;
        own.and(etcds)?;
        if let Some(seeding) = seeding {
            seeding.take_the_place_of_the_old(self.plan, member, self.ledger).await?;
        }
        let files: Vec<SharedFile> = [self.plan.files.clone(), self.plan.etcd.establish(self.ledger).await?].concat();
        self.reporter.changing(&node.name, "kubeadm init");
        let created = async {
            let founding = Founding { shared: &layout.shared, files: &files, is_restored: seeding.is_some() };
            let api = kubeadm::init(member.connection, &layout.config, &layout.node_config(member), founding).await?;
            for name in seeding.iter().flat_map(|seeding| seeding.stale_nodes(&self.plan.snapshot)) {
                api.delete_node(&name).await?;
            }
            api.reconcile(&layout.wanted_node(member)).await.map(|()| api)
        };
        let headline = format!("{} could not create the cluster", node.name);
        let created = created.await.map_err(|problem| match seeding {
            Some(_) => problem.under(headline).hint("`journalctl -u kubelet` there may say more; run `restore` again"),
            None => kubeadm_failure(problem, headline),
        });
        self.ledger.settle(&node.name, Fate::Created, created)
    }

    async fn add(&self, node: &NodePlan<'a>, control_plane: impl Future<Output = Result<Api<'a>, Blocker>>) {
        if self.set_up(node).await.is_err() {
            return;
        }
        self.reporter.held(&node.name, "the control plane");
        let mut door = if node.member.host.is_control_plane() { Some(self.etcd_door.lock().await) } else { None };
        let api = match (control_plane.await, door.as_deref().cloned().flatten()) {
            (Ok(api), None) => api,
            (Err(on), _) | (_, Some(on)) => return self.ledger.mark(&node.name, Fate::Waiting { on }),
        };
        self.reporter.changing(&node.name, "kubeadm join");
        let mut joined = self.join(node, api, false).await;
        for _ in 1..JOIN_TRIES {
            if joined.as_ref().is_err_and(kubeadm::may_pass) {
                self.reporter.note(format!("{}: the connection to the API was cut; joining again", node.name));
                joined = self.join(node, api, true).await;
            }
        }
        let joined =
            joined.map_err(|problem| kubeadm_failure(problem, format!("{} could not join the cluster", node.name)));
        if let (Err(blocker), Some(door)) = (self.ledger.settle(&node.name, Fate::Joined, joined), &mut door) {
            **door = Some(blocker);
        }
    }

    async fn join(&self, node: &NodePlan<'a>, api: Api<'a>, is_again: bool) -> Result<()> {
        let (member, cluster) = (&node.member, &self.layout.config);
        // The plan has made sure that such a Node is this same host's, from an earlier life.
        let former = self.plan.snapshot.node(&node.name).cloned();
        if former.is_some() || is_again {
            api.delete_node(node.name.as_str()).await?;
        }
        if is_again && self.is_stacked(node) {
            forget_members(api, &[member.address()]).await?;
        }
        let (wanted, config) =
            (WantedNode { former, ..self.layout.wanted_node(member) }, self.layout.node_config(member));
        let clock_ahead =
            self.nodes.iter().find(|node| node.name == *api.host()).map_or(0, |node| node.member.facts.clock_ahead);
        if member.host.is_control_plane() {
            let ticket = api.admit_control_plane(&wanted, clock_ahead).await?;
            // A backup's etcd CA is not the one in use.
            let own: Vec<_> = self
                .plan
                .files
                .iter()
                .filter(|file| cluster.cluster.control_plane_files.keys().any(|path| path.as_str() == file.path))
                .cloned()
                .collect();
            kubeadm::join_control_plane(member.connection, cluster, &config, ticket, &own).await
        } else {
            kubeadm::join(member.connection, cluster, &config, api.admit(&wanted, clock_ahead).await?).await
        }
    }

    fn is_stacked(&self, node: &NodePlan) -> bool {
        node.member.host.is_control_plane() && self.layout.config.cluster.etcd == EtcdPlace::Stacked
    }

    /// Brings a joined node in line.
    async fn update(&self, node: &NodePlan<'a>, api: Api<'a>) -> Result<(), Blocker> {
        self.set_up(node).await?;
        if node.node_changes.is_empty() {
            return Ok(());
        }
        self.reporter.changing(&node.name, node.node_changes.join(", "));
        self.ledger.settle(&node.name, Fate::Changed, api.reconcile(&self.layout.wanted_node(&node.member)).await)
    }

    async fn conclude(&self, api: Api<'a>) {
        let holders = self.nodes.iter().filter(|node| node.member.has_stale_tickets() || node.name == *api.host());
        let revoked = join_all(holders.map(|node| Api::revoke_tickets(node.member.connection, node.member.address())));
        let changed: Vec<_> =
            self.sound().filter(|node| self.needs_proof(node) && !node.restarts_something()).collect();
        let (revoked, proved) = join(revoked, self.prove(api, &changed)).await;
        revoked.into_iter().filter_map(Result::err).for_each(|problem| self.ledger.complain(problem));
        if proved.is_ok() {
            self.await_ready(api, &changed).await;
        }
        let is_a_new_control_plane =
            |node: &NodePlan| node.action == Action::Join && node.member.host.is_control_plane();
        if proved.is_ok()
            && network::can_be_proved(self.layout.config.cluster)
            && self.sound().any(is_a_new_control_plane)
        {
            api.spread_dns().await.unwrap_or_else(|problem| self.ledger.complain(problem));
        }
        let is_without = |node: &&NodePlan| node.action != Action::Keep && node.member.facts.cni_configs.is_empty();
        let bare = names(self.sound().filter(is_without).map(|node| &node.name));
        if !bare.is_empty() && !self.layout.pod_network().is_installed() {
            self.reporter.warn(format!(
                "there is no pod network on {bare}, until a role of yours or the network's own pods bring one"
            ));
        }
    }

    /// Hearing of a newcomer needs no proof of its own: the newcomer's covers it.
    fn needs_proof(&self, node: &NodePlan) -> bool {
        let is_growing = self.those(Action::Join).next().is_some();
        let is_changed = !(node.changes.is_empty() || is_growing && node.only_hears_of_peers);
        let is_made_again = !node.node_changes.is_empty() && self.plan.snapshot.node(&node.name).is_none();
        node.action != Action::Keep
            || node.owes_proof
            || is_changed
            || is_made_again
            || matches!(self.plan.origin, Origin::Backup(_))
    }

    async fn prove(&self, api: Api<'a>, changed: &[&NodePlan<'a>]) -> Result<(), Blocker> {
        let is_in = |node: &&NodePlan| {
            node.action == Action::Keep || matches!(self.ledger.fate(&node.name), Fate::Created | Fate::Joined)
        };
        let partners: Vec<_> = self.sound().filter(is_in).map(|node| &node.member).collect();
        let changed: Vec<_> = changed.iter().map(|node| &node.member).collect();
        running::prove(api, self.layout.config.cluster, &changed, &partners, self.ledger).await
    }

    /// A node can run a pod a moment before Kubernetes calls it Ready.
    async fn await_ready(&self, api: Api<'a>, changed: &[&NodePlan<'a>]) {
        let started = Instant::now();
        loop {
            let nodes = match api.nodes().await {
                Ok(nodes) => nodes,
                Err(problem) => return self.ledger.complain(problem),
            };
            let late: Vec<_> = self
                .unready(&nodes)
                .into_iter()
                .filter(|(node, _)| changed.iter().any(|other| other.name == node.name))
                .collect();
            if late.is_empty() || started.elapsed() > READY_DEADLINE {
                return self.require_ready(&nodes);
            }
            late.iter().for_each(|(node, _)| self.reporter.working(&node.name, "waiting to be Ready"));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    fn require_ready(&self, nodes: &[Node]) {
        for (node, state) in self.unready(nodes) {
            let problem = Problem::new(format!("{} is not Ready", node.name)).cause(state.why()).symptom();
            self.ledger.fail(&node.name, problem.hint("look at `journalctl -u kubelet` there"));
        }
    }

    /// Where nothing can be proved, as without a pod network, no node is expected to be Ready.
    fn unready<'n>(&self, nodes: &'n [Node]) -> Vec<(&NodePlan<'a>, &'n Node)> {
        let expected = self.sound().filter(|node| proof::applies_to(self.layout.config.cluster, &node.member));
        let with_state =
            expected.filter_map(|node| Some((node, nodes.iter().find(|state| state.name() == node.name.as_str())?)));
        with_state.filter(|(_, state)| !state.is_ready()).collect()
    }

    fn those(&self, action: Action) -> impl Iterator<Item = &NodePlan<'a>> {
        self.nodes.iter().filter(move |node| node.action == action)
    }

    /// The nodes that have neither failed nor been held up.
    fn sound(&self) -> impl Iterator<Item = &NodePlan<'a>> {
        self.nodes.iter().filter(|node| self.ledger.blocker(&node.name).is_none())
    }
}

/// A control plane that has no data cannot come back as the member that it was, or began to be.
async fn forget_members(api: Api<'_>, addresses: &[IpAddr]) -> Result<()> {
    let etcd = Etcd(api.connection());
    let roster = etcd.roster().await?;
    roster.may_lose(addresses)?;
    for member in addresses.iter().filter_map(|address| roster.at(*address)) {
        api.connection().reporter().changing(api.host(), format!("remove the old member {} from etcd", member.title()));
        etcd.remove(member).await?;
    }
    Ok(())
}

fn kubeadm_failure(problem: Problem, headline: String) -> Problem {
    problem
        .under(headline)
        .symptom()
        .hint("`journalctl -u kubelet` there may say more; the next `apply` clears the attempt and starts it afresh")
}
