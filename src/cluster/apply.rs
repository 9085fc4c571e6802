//! Carrying a plan out. New hosts go at their own pace, and meet only where one needs another.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures::future::{FutureExt, join, join_all};
use serde::Serialize;
use tokio::sync::Mutex;

use super::layout::Layout;
use super::plan::{Action, NodePlan, Plan};
use super::proof;
use crate::host::record;
use crate::inventory::Kind;
use crate::kube::{Api, Node, kubeadm};
use crate::model::{Name, Version};
use crate::report::{Problem, Reporter, Result};
use crate::role::Mode;

const READY_DEADLINE: Duration = Duration::from_secs(60);
/// After the first, a change that restarts something goes to this share of the workers at a time.
const WORKER_BATCHES: usize = 5;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub cluster: Name,
    pub kubernetes: Version,
    pub nodes: Vec<NodeSummary>,
    pub proof: Proof,
    /// One for each failure. What only waited on one is not repeated here.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct NodeSummary {
    pub name: Name,
    pub kind: Kind,
    #[serde(flatten)]
    pub fate: Fate,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Fate {
    Unchanged,
    Changed,
    Created,
    Joined,
    Failed,
    /// It could not be reached.
    Skipped,
    Waiting {
        on: Name,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// Nothing changed.
    NotNeeded,
    Proved,
    /// There is no pod network, the proof was waived, or the run did not get that far.
    NotProved,
    Failed,
}

/// The node whose failure holds others up.
type Blocker = Name;

struct Run<'p, 'a> {
    layout: &'p Layout<'a>,
    nodes: &'p [NodePlan<'a>],
    reporter: &'p Reporter,
    summary: RefCell<Summary>,
    /// Control planes join one at a time, and none follows one that failed.
    etcd_door: Mutex<Option<Blocker>>,
}

pub async fn apply(plan: Plan<'_>, reporter: &Reporter) -> Summary {
    let unchanged = |node: &NodePlan| NodeSummary { name: node.name.clone(), kind: node.kind, fate: Fate::Unchanged };
    let skipped = plan.skipped_hosts.iter().map(|host| NodeSummary {
        name: host.name.clone(),
        kind: host.kind,
        fate: Fate::Skipped,
    });
    let summary = Summary {
        cluster: plan.cluster.clone(),
        kubernetes: plan.kubernetes,
        nodes: plan.nodes.iter().map(unchanged).chain(skipped).collect(),
        proof: Proof::NotNeeded,
        problems: plan.skipped.clone(),
    };
    let run = Run {
        layout: &plan.layout,
        nodes: &plan.nodes,
        reporter,
        summary: RefCell::new(summary),
        etcd_door: Mutex::default(),
    };
    match &plan.live {
        Some(live) if !plan.has_changes() => run.require_ready(&live.snapshot.nodes),
        Some(live) => run.change(live.api, &live.snapshot.nodes).await,
        None => run.create().await,
    }
    run.summary.into_inner()
}

impl<'a> Run<'_, 'a> {
    async fn create(&self) {
        self.reporter.stage("Building the cluster");
        let founder = self.those(Action::Create).next().expect("a plan for a new cluster has a founder");
        let control_plane = self.found(founder).map(|outcome| self.settle(founder, Fate::Created, outcome)).shared();
        let joins = self.those(Action::Join).map(|node| self.add(node, control_plane.clone(), &[]));
        match join(control_plane.clone(), join_all(joins)).await {
            (Ok(api), _) => self.conclude(api).await,
            (Err(_), _) => self.summary.borrow_mut().proof = Proof::NotProved,
        }
    }

    async fn change(&self, api: Api<'a>, known: &[Node]) {
        self.reporter.stage("Changing the cluster");
        let published = api.publish(&self.layout.shared).await;
        let rolled = match published {
            Ok(()) => self.roll(api).await,
            Err(problem) => Err(self.fail(self.host_of(api), problem)),
        };
        if let Err(blocker) = rolled {
            let is_pending = |node: &&NodePlan| node.has_changes() && self.fate(node) == Fate::Unchanged;
            self.nodes
                .iter()
                .filter(is_pending)
                .for_each(|node| self.set_fate(node, Fate::Waiting { on: blocker.clone() }));
            return;
        }
        // Newcomers are set up meanwhile, and join once the others' firewalls and routes expect them.
        let quiet =
            self.those(Action::Keep).filter(|node| !node.restarts_something()).map(|node| self.update(node, api));
        let control_plane = join_all(quiet).map(|_| Ok(api)).shared();
        let joins = self.those(Action::Join).map(|node| self.add(node, control_plane.clone(), known));
        let _ = join(control_plane.clone(), join_all(joins)).await;
        self.conclude(api).await;
    }

    /// Changes that restart something: one node, then control planes singly, then workers in batches, each proved.
    async fn roll(&self, api: Api<'a>) -> Result<(), Blocker> {
        let restarting = self.nodes.iter().filter(|node| node.restarts_something());
        let (control_planes, workers): (Vec<_>, Vec<_>) = restarting.partition(|node| node.kind == Kind::ControlPlane);
        let (first, others) = workers.split_at(workers.len().min(1));
        let batches = others.chunks(others.len().div_ceil(WORKER_BATCHES).max(1));
        for wave in first.chunks(1).chain(control_planes.chunks(1)).chain(batches) {
            join_all(wave.iter().map(|node| self.update(node, api))).await.into_iter().collect::<Result<(), _>>()?;
            self.prove(api, wave).await?;
        }
        Ok(())
    }

    async fn found(&self, node: &NodePlan<'a>) -> Result<Api<'a>> {
        let (member, layout) = (&node.member, self.layout);
        node.setup.run(member, Mode::Apply).await?;
        self.reporter.changing(&node.name, "kubeadm init");
        let created = async {
            let api =
                kubeadm::init(member.connection, &layout.config, &layout.node_config(member), &layout.shared).await?;
            api.reconcile(&layout.wanted_node(member)).await.map(|()| api)
        };
        created.await.map_err(|problem| kubeadm_failure(problem, format!("{} could not create the cluster", node.name)))
    }

    async fn add(
        &self,
        node: &NodePlan<'a>,
        control_plane: impl Future<Output = Result<Api<'a>, Blocker>>,
        known: &[Node],
    ) {
        if let Err(problem) = node.setup.run(&node.member, Mode::Apply).await {
            self.fail(node, problem);
            return;
        }
        self.reporter.working(&node.name, "waiting for the control plane");
        let mut door = if node.kind == Kind::ControlPlane { Some(self.etcd_door.lock().await) } else { None };
        let api = match (control_plane.await, door.as_deref().cloned().flatten()) {
            (Ok(api), None) => api,
            (Err(on), _) | (_, Some(on)) => return self.set_fate(node, Fate::Waiting { on }),
        };
        self.reporter.changing(&node.name, "kubeadm join");
        let joined = self.join(node, api, known).await;
        let joined =
            joined.map_err(|problem| kubeadm_failure(problem, format!("{} could not join the cluster", node.name)));
        if let (Err(blocker), Some(door)) = (self.settle(node, Fate::Joined, joined), &mut door) {
            **door = Some(blocker);
        }
    }

    async fn join(&self, node: &NodePlan<'a>, api: Api<'a>, known: &[Node]) -> Result<()> {
        let (member, cluster) = (&node.member, &self.layout.config);
        // The plan has made sure that such a Node is this same host's, from an earlier life.
        if known.iter().any(|old| old.name() == node.name.as_str()) {
            api.kubectl("delete the old Node", &["delete", "node", node.name.as_str(), "--ignore-not-found"]).await?;
        }
        let (wanted, config) = (self.layout.wanted_node(member), self.layout.node_config(member));
        let clock_ahead = self.host_of(api).member.facts.clock_ahead;
        if node.kind == Kind::ControlPlane {
            kubeadm::join_control_plane(
                member.connection,
                cluster,
                &config,
                api.admit_control_plane(&wanted, clock_ahead).await?,
            )
            .await
        } else {
            kubeadm::join(member.connection, cluster, &config, api.admit(&wanted, clock_ahead).await?).await
        }
    }

    /// Brings a joined node in line.
    async fn update(&self, node: &NodePlan<'a>, api: Api<'a>) -> Result<(), Blocker> {
        if node.changes.is_empty() && node.node_changes.is_empty() {
            return Ok(());
        }
        let updated = async {
            if !node.changes.is_empty() {
                if self.needs_proof(node) {
                    record::set_unproved(node.member.connection, true).await?;
                }
                node.setup.run(&node.member, Mode::Apply).await?;
            }
            if !node.node_changes.is_empty() {
                self.reporter.changing(&node.name, node.node_changes.join(", "));
                api.reconcile(&self.layout.wanted_node(&node.member)).await?;
            }
            Ok(())
        };
        self.settle(node, Fate::Changed, updated.await)
    }

    async fn conclude(&self, api: Api<'a>) {
        let holders = self.nodes.iter().filter(|node| node.member.has_stale_tickets() || node.name == *api.host());
        let revoked = join_all(holders.map(|node| Api::revoke_tickets(node.member.connection, node.member.address())));
        let is_up = |node: &&NodePlan| !matches!(self.fate(node), Fate::Failed | Fate::Waiting { .. });
        let changed: Vec<_> = self
            .nodes
            .iter()
            .filter(is_up)
            .filter(|node| self.needs_proof(node) && !node.restarts_something())
            .collect();
        let (revoked, proved) = join(revoked, self.prove(api, &changed)).await;
        self.summary.borrow_mut().problems.extend(revoked.into_iter().filter_map(Result::err));
        if proved.is_ok() {
            self.await_ready(api, &changed).await;
        }
    }

    /// Hearing of a newcomer needs no proof of its own: the newcomer's covers it.
    fn needs_proof(&self, node: &NodePlan) -> bool {
        let is_growing = self.those(Action::Join).next().is_some();
        let is_changed = !(node.changes.is_empty() || is_growing && node.only_hears_of_peers());
        node.action != Action::Keep || node.owes_proof || is_changed
    }

    async fn prove(&self, api: Api<'a>, changed: &[&NodePlan<'a>]) -> Result<(), Blocker> {
        let Some(first) = changed.first() else { return Ok(()) };
        let can_prove = |node: &&NodePlan| self.layout.pod_network().is_installed() && !node.waives_proof();
        let provable: Vec<_> = changed.iter().copied().filter(can_prove).map(|node| &node.member).collect();
        let is_in =
            |node: &&NodePlan| matches!(self.fate(node), Fate::Created | Fate::Joined) || node.action == Action::Keep;
        let partners: Vec<_> = self.nodes.iter().filter(is_in).filter(can_prove).map(|node| &node.member).collect();

        let verdict = proof::prove(api, &provable, &partners, self.reporter).await;
        let settled =
            changed.iter().filter(|_| verdict.is_ok()).map(|node| record::set_unproved(node.member.connection, false));
        let verdict = Problem::gather(join_all(settled).await).and(verdict);

        let mut summary = self.summary.borrow_mut();
        summary.proof = match (&verdict, summary.proof) {
            (Err(_), _) => Proof::Failed,
            (Ok(()), Proof::NotNeeded | Proof::Proved) if provable.len() == changed.len() => Proof::Proved,
            (Ok(()), _) => Proof::NotProved,
        };
        verdict.map_err(|problem| {
            summary.problems.push(problem);
            first.name.clone()
        })
    }

    /// A node can run a pod a moment before Kubernetes calls it Ready.
    async fn await_ready(&self, api: Api<'a>, changed: &[&NodePlan<'a>]) {
        let started = Instant::now();
        loop {
            let nodes = match api.nodes().await {
                Ok(nodes) => nodes,
                Err(problem) => return self.summary.borrow_mut().problems.push(problem),
            };
            let late: Vec<_> =
                self.unready(&nodes).filter(|(node, _)| changed.iter().any(|other| other.name == node.name)).collect();
            if late.is_empty() || started.elapsed() > READY_DEADLINE {
                return self.require_ready(&nodes);
            }
            late.iter().for_each(|(node, _)| self.reporter.working(&node.name, "waiting to be Ready"));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    fn require_ready(&self, nodes: &[Node]) {
        for (node, state) in self.unready(nodes).collect::<Vec<_>>() {
            let problem = Problem::new(format!("{} is not Ready", node.name)).cause(state.why());
            self.fail(node, problem.hint("look at `journalctl -u kubelet` there"));
        }
    }

    /// Without a pod network no node is Ready, and that is as it should be.
    fn unready<'s, 'n>(&'s self, nodes: &'n [Node]) -> impl Iterator<Item = (&'s NodePlan<'a>, &'n Node)> {
        let expected = |node: &&NodePlan| {
            self.layout.pod_network().is_installed()
                && !node.waives_proof()
                && !matches!(self.fate(node), Fate::Failed | Fate::Waiting { .. })
        };
        let with_state =
            move |node: &'s NodePlan<'a>| Some((node, nodes.iter().find(|state| state.name() == node.name.as_str())?));
        self.nodes.iter().filter(expected).filter_map(with_state).filter(|(_, state)| !state.is_ready())
    }

    fn those(&self, action: Action) -> impl Iterator<Item = &NodePlan<'a>> {
        self.nodes.iter().filter(move |node| node.action == action)
    }

    fn host_of(&self, api: Api) -> &NodePlan<'a> {
        self.nodes.iter().find(|node| node.name == *api.host()).expect("the API is reached through a node of the plan")
    }

    fn settle<T>(&self, node: &NodePlan, success: Fate, outcome: Result<T>) -> Result<T, Blocker> {
        outcome.inspect(|_| self.set_fate(node, success)).map_err(|problem| self.fail(node, problem))
    }

    fn fail(&self, node: &NodePlan, problem: Problem) -> Blocker {
        self.summary.borrow_mut().problems.push(problem);
        self.set_fate(node, Fate::Failed);
        node.name.clone()
    }

    fn set_fate(&self, node: &NodePlan, fate: Fate) {
        self.reporter.idle(&node.name);
        if let Some(entry) = self.summary.borrow_mut().nodes.iter_mut().find(|entry| entry.name == node.name) {
            entry.fate = fate;
        }
    }

    fn fate(&self, node: &NodePlan) -> Fate {
        let summary = self.summary.borrow();
        summary.nodes.iter().find(|entry| entry.name == node.name).map_or(Fate::Unchanged, |entry| entry.fate.clone())
    }
}

fn kubeadm_failure(problem: Problem, headline: String) -> Problem {
    problem
        .under(headline)
        .hint("`journalctl -u kubelet` there may say more; the next `apply` clears the attempt and starts it afresh")
}
