//! Carrying out the plan for a cluster. New hosts go at their own pace, and meet only where one needs another.

use std::time::{Duration, Instant};

use futures::future::{FutureExt, join, join_all};
use tokio::sync::Mutex;

use super::layout::Layout;
use super::ledger::{Blocker, Fate, Ledger, Proof};
use super::plan::{Action, NodePlan, Plan};
use super::proof;
use crate::host::record;
use crate::kube::{Api, Node, kubeadm};
use crate::network;
use crate::report::{Problem, Reporter, Result};
use crate::role::Mode;

const READY_DEADLINE: Duration = Duration::from_secs(60);

struct Build<'p, 'a> {
    layout: &'p Layout<'a>,
    nodes: &'p [NodePlan<'a>],
    reporter: &'p Reporter,
    ledger: &'p Ledger,
    /// Control planes join one at a time, and none follows one that failed.
    etcd_door: Mutex<Option<Blocker>>,
}

pub async fn build(plan: &Plan<'_>, ledger: &Ledger, reporter: &Reporter) {
    plan.nodes.iter().for_each(|node| ledger.mark(&node.name, Fate::Unchanged));
    let build = Build { layout: &plan.layout, nodes: &plan.nodes, reporter, ledger, etcd_door: Mutex::default() };
    match &plan.live {
        Some(live) if !plan.has_changes() => build.require_ready(&live.snapshot.nodes),
        Some(live) => build.change(live.api, &live.snapshot.nodes).await,
        None => build.create().await,
    }
}

impl<'a> Build<'_, 'a> {
    async fn create(&self) {
        self.reporter.stage("Building the cluster");
        let founder = self.those(Action::Create).next().expect("a plan for a new cluster has a founder");
        let control_plane =
            self.found(founder).map(|outcome| self.ledger.settle(&founder.name, Fate::Created, outcome)).shared();
        let joins = self.those(Action::Join).map(|node| self.add(node, control_plane.clone(), &[]));
        match join(control_plane.clone(), join_all(joins)).await {
            (Ok(api), _) => self.conclude(api).await,
            (Err(blocker), _) => {
                self.ledger.halt(blocker);
                let _not_a_failure = self.ledger.note_proof(Ok(Proof::NotProved));
            }
        }
    }

    async fn change(&self, api: Api<'a>, known: &[Node]) {
        self.reporter.stage("Changing the cluster");
        let published = self.ledger.settle(api.host(), Fate::Unchanged, api.publish(&self.layout.shared).await);
        if let Err(blocker) = async { published.map(|()| self.roll(api))?.await }.await {
            let is_pending = |node: &&NodePlan| node.has_changes() && self.ledger.fate(&node.name) == Fate::Unchanged;
            let on = self.ledger.halt(blocker);
            return self
                .nodes
                .iter()
                .filter(is_pending)
                .for_each(|node| self.ledger.mark(&node.name, Fate::Waiting { on: on.clone() }));
        }
        // Newcomers are set up meanwhile, and join once the others' firewalls and routes expect them.
        let quiet =
            self.those(Action::Keep).filter(|node| !node.restarts_something()).map(|node| self.update(node, api));
        let control_plane = join_all(quiet).map(|_| Ok(api)).shared();
        let joins = self.those(Action::Join).map(|node| self.add(node, control_plane.clone(), known));
        let _ = join(control_plane.clone(), join_all(joins)).await;
        self.conclude(api).await;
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

    async fn set_up(&self, node: &NodePlan<'a>) -> Result<()> {
        if node.member.facts.is_reclaimed {
            self.reporter.changing(&node.name, "wipe it of its old cluster");
            let reclaimed = kubeadm::reclaim(
                node.member.connection,
                &self.layout.config.cluster.name,
                network::OTHERS_LINKS,
                node.member.host.is_control_plane(),
            )
            .await;
            reclaimed.map_err(|problem| problem.under(format!("{} could not be reclaimed", node.name)))?;
        }
        node.setup.run(&node.member, Mode::Apply).await.map(drop)
    }

    async fn found(&self, node: &NodePlan<'a>) -> Result<Api<'a>> {
        let (member, layout) = (&node.member, self.layout);
        self.set_up(node).await?;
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
        if let Err(problem) = self.set_up(node).await {
            self.ledger.fail(&node.name, problem);
            return;
        }
        self.reporter.working(&node.name, "waiting for the control plane");
        let mut door = if node.member.host.is_control_plane() { Some(self.etcd_door.lock().await) } else { None };
        let api = match (control_plane.await, door.as_deref().cloned().flatten()) {
            (Ok(api), None) => api,
            (Err(on), _) | (_, Some(on)) => return self.ledger.mark(&node.name, Fate::Waiting { on }),
        };
        self.reporter.changing(&node.name, "kubeadm join");
        let joined = self.join(node, api, known).await;
        let joined =
            joined.map_err(|problem| kubeadm_failure(problem, format!("{} could not join the cluster", node.name)));
        if let (Err(blocker), Some(door)) = (self.ledger.settle(&node.name, Fate::Joined, joined), &mut door) {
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
        let clock_ahead =
            self.nodes.iter().find(|node| node.name == *api.host()).map_or(0, |node| node.member.facts.clock_ahead);
        if member.host.is_control_plane() {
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
        self.ledger.settle(&node.name, Fate::Changed, updated.await)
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
    }

    /// Hearing of a newcomer needs no proof of its own: the newcomer's covers it.
    fn needs_proof(&self, node: &NodePlan) -> bool {
        let is_growing = self.those(Action::Join).next().is_some();
        let is_changed = !(node.changes.is_empty() || is_growing && node.only_hears_of_peers);
        node.action != Action::Keep || node.owes_proof || is_changed
    }

    async fn prove(&self, api: Api<'a>, changed: &[&NodePlan<'a>]) -> Result<(), Blocker> {
        let is_in = |node: &&NodePlan| {
            node.action == Action::Keep || matches!(self.ledger.fate(&node.name), Fate::Created | Fate::Joined)
        };
        let partners: Vec<_> = self.sound().filter(is_in).map(|node| &node.member).collect();
        let changed: Vec<_> = changed.iter().map(|node| &node.member).collect();
        let verdict = proof::prove(api, self.layout.pod_network(), &changed, &partners).await;
        let settled =
            changed.iter().filter(|_| verdict.is_ok()).map(|member| record::set_unproved(member.connection, false));
        self.ledger.note_proof(Problem::gather(join_all(settled).await).and(verdict))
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
            let problem = Problem::new(format!("{} is not Ready", node.name)).cause(state.why());
            self.ledger.fail(&node.name, problem.hint("look at `journalctl -u kubelet` there"));
        }
    }

    /// Where nothing can be proved, as without a pod network, no node is expected to be Ready.
    fn unready<'n>(&self, nodes: &'n [Node]) -> Vec<(&NodePlan<'a>, &'n Node)> {
        let expected = self.sound().filter(|node| proof::applies_to(self.layout.pod_network(), &node.member));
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

fn kubeadm_failure(problem: Problem, headline: String) -> Problem {
    problem
        .under(headline)
        .hint("`journalctl -u kubelet` there may say more; the next `apply` clears the attempt and starts it afresh")
}
