//! Running the user's roles across hosts. Each host goes at its own pace, and waits only for the
//! values that it needs and for its turn in a batch.

use std::cell::RefCell;
use std::collections::HashMap;

use futures::future::{FutureExt, LocalBoxFuture, Shared, join_all};
use minijinja::Value;
use tokio::sync::OnceCell;

use super::agenda::{Agenda, Task};
use super::context::Context;
use super::fleet::{Fleet, Machine, Survey};
use super::ledger::{Blocker, Fate, Ledger};
use super::live::Live;
use super::member::Member;
use super::proof;
use crate::inventory::{Host, Kind, Phase};
use crate::model::{Name, Version};
use crate::report::{Problem, Result};
use crate::role::{self, Call, Change, Doubt, Link, Mode, Target, Use, Values};

/// A role on a host: an index into the playbook, and a name.
type Key<'a> = (usize, &'a Name);

/// One pass through the phases, as a plan or for real.
pub struct Pass<'a> {
    fleet: &'a Fleet<'a>,
    agenda: &'a Agenda<'a>,
    mode: Mode,
    proves_restarts: bool,
    taken: HashMap<Key<'a>, Values>,
    /// Kept from phase to phase.
    given: RefCell<HashMap<Key<'a>, Result<Values, Blocker>>>,
    doubts: RefCell<HashMap<Name, Doubt>>,
}

/// What one phase changed, or would, on each host.
pub type Changes<'a> = HashMap<&'a Name, Vec<Change>>;

/// The state of things in one phase.
pub struct Scene<'s, 'a> {
    pub survey: &'s Survey<'a>,
    pub ledger: &'s Ledger,
    pub version: Option<Version>,
    /// In a plan: whether a host has changes waiting from before this phase.
    pub is_waiting: &'s dyn Fn(&Name) -> bool,
}

struct PhaseRun<'s, 'a> {
    pass: &'s Pass<'a>,
    scene: Scene<'s, 'a>,
    context: Context,
    changes: RefCell<Changes<'a>>,
    /// The joined nodes, and their API. Only roles that restart something, or act on the cluster, ask.
    cluster: OnceCell<Result<(Vec<Member<'a>>, Option<Live<'a>>)>>,
}

/// A task that has ended, and whether it restarted something.
type Ended<'s> = Shared<LocalBoxFuture<'s, Result<bool, Blocker>>>;

impl<'a> Pass<'a> {
    /// Fetches every secret that the tasks take.
    pub fn new(fleet: &'a Fleet<'a>, agenda: &'a Agenda<'a>, mode: Mode) -> Result<Self> {
        let tasks =
            agenda.tasks.iter().flat_map(|(index, tasks)| tasks.iter().map(move |task| (*index, task.assignment)));
        let taken = tasks
            .map(|(index, each)| Ok(((index, &each.host.name), each.values(Some(&fleet.secrets))?)))
            .collect::<Result<_>>()?;
        Ok(Self {
            fleet,
            agenda,
            mode,
            proves_restarts: true,
            taken,
            given: RefCell::default(),
            doubts: RefCell::default(),
        })
    }

    /// For nodes that have been drained, and are proved once all the work on them is done.
    pub fn without_proofs(self) -> Self {
        Self { proves_restarts: false, ..self }
    }

    pub async fn run(&self, phase: Phase, scene: Scene<'_, 'a>) -> Changes<'a> {
        if !self.agenda.has_work_in(phase) {
            return Changes::new();
        }
        let verb = if self.mode == Mode::Plan { "Planning" } else { "Running" };
        self.fleet.reporter.stage(if phase == Phase::After {
            format!("{verb} roles")
        } else {
            format!("{verb} the `{phase}` roles")
        });
        let context = Context::new(self.fleet.inventory, &scene.survey.machines, scene.version);
        let run = PhaseRun { pass: self, scene, context, changes: RefCell::default(), cluster: OnceCell::new() };
        join_all(run.schedule(phase)).await;
        run.changes.take()
    }
}

impl<'s, 'a> PhaseRun<'s, 'a> {
    /// A future for each task, which first awaits those that it must follow.
    fn schedule<'r>(&'r self, phase: Phase) -> Vec<Ended<'r>> {
        let (agenda, mut all) = (self.pass.agenda, Vec::new());
        let (mut by_key, mut latest_on) = (HashMap::<Key, Ended>::new(), HashMap::<&Name, Ended>::new());
        for (&index, tasks) in agenda.tasks.iter().filter(|(index, _)| agenda.playbook.uses[**index].phase == phase) {
            let each = &agenda.playbook.uses[index];
            let givers = each
                .links
                .iter()
                .flat_map(|link| link.hosts.iter().filter_map(|host| by_key.get(&(link.giver, &host.name))));
            let tools = by_key
                .iter()
                .filter(|((other, _), _)| agenda.playbook.uses[*other].serves(each))
                .map(|(_, ended)| ended);
            let mut gate = all_of(givers.chain(tools).cloned().collect());
            for wave in self.waves(each, tasks) {
                let mut ends = Vec::new();
                for task in wave {
                    let name = &task.assignment.host.name;
                    let after = latest_on.get(name).into_iter().chain([&gate]).cloned().collect();
                    let ended = self.run_task(index, task, all_of(after)).boxed_local().shared();
                    by_key.insert((index, name), ended.clone());
                    latest_on.insert(name, ended.clone());
                    all.push(ended.clone());
                    ends.extend(self.scene.survey.machine(name).map(|_| (name, ended)));
                }
                gate = self.end_wave(gate, ends).boxed_local().shared();
            }
            all.push(gate);
        }
        all
    }

    /// The tasks of one role, in the groups that go together.
    fn waves(&self, each: &Use, tasks: &[Task<'a>]) -> Vec<Vec<Task<'a>>> {
        let machine = |task: &Task| self.scene.survey.machine(&task.assignment.host.name);
        if each.once {
            return vec![
                tasks.iter().find(|task| machine(task).is_some()).or(tasks.first()).into_iter().copied().collect(),
            ];
        }
        if self.pass.mode == Mode::Plan {
            return vec![tasks.to_vec()];
        }
        let is_delicate =
            |task: &Task| task.acts && each.role.may_restart() && machine(task).is_some_and(Machine::is_a_node);
        let (nodes, others): (Vec<_>, Vec<_>) = tasks.iter().copied().partition(is_delicate);
        let mut waves: Vec<_> = others.chunks(each.batch.unwrap_or(usize::MAX)).map(<[_]>::to_vec).collect();
        waves.extend(proof::waves(nodes, |task| task.assignment.host.kind, each.batch));
        waves
    }

    /// Lets the next wave go, once this one has passed and the nodes that it restarted things on are proved.
    async fn end_wave(&self, gate: Ended<'_>, ends: Vec<(&Name, Ended<'_>)>) -> Result<bool, Blocker> {
        gate.await?;
        let outcomes = join_all(ends.iter().map(|(_, ended)| ended.clone())).await;
        let restarted: Vec<_> = ends
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| **outcome == Ok(true))
            .map(|((name, _), _)| *name)
            .collect();
        if self.pass.mode == Mode::Apply
            && self.pass.proves_restarts
            && restarted.iter().any(|name| self.scene.survey.machine(name).is_some_and(Machine::is_a_node))
        {
            self.scene.ledger.note_proof(self.prove(&restarted).await)?;
        }
        outcomes.into_iter().try_fold(false, |_, outcome| outcome.map(|_| false))
    }

    async fn prove(&self, names: &[&Name]) -> Result<super::Proof> {
        let ((members, Some(live)), Some(cluster)) = (self.cluster().await?, &self.pass.fleet.inventory.cluster) else {
            return Ok(super::Proof::NotProved);
        };
        let all: Vec<_> = members.iter().collect();
        let changed: Vec<_> = members.iter().filter(|member| names.contains(&member.name())).collect();
        proof::prove(live.api, cluster, &changed, &all).await
    }

    async fn cluster(&self) -> Result<&(Vec<Member<'a>>, Option<Live<'a>>)> {
        let reach = async || {
            let Some(cluster) = &self.pass.fleet.inventory.cluster else { return Ok((Vec::new(), None)) };
            let members = Member::joined(cluster, self.scene.survey)?;
            let live = Live::reach(&members, true).await?;
            Ok((members, live))
        };
        self.cluster.get_or_init(reach).await.as_ref().map_err(Problem::clone)
    }

    async fn run_task(&self, index: usize, task: Task<'a>, turn: Ended<'_>) -> Result<bool, Blocker> {
        let (host, ledger) = (task.assignment.host, self.scene.ledger);
        let outcome = async {
            let machine = self.scene.survey.reach(host).map_err(|problem| ledger.skip(host, problem))?;
            turn.await?;
            ledger.blocker(&host.name).or(ledger.halted_by()).map_or(Ok(()), Err)?;
            let each = &self.pass.agenda.playbook.uses[index];
            let mut values = self.pass.taken[&(index, &host.name)].clone();
            for link in &each.links {
                values.insert(link.name.clone(), self.needed(link)?);
            }
            let outcome =
                self.run_role(each, machine, values, if task.acts { self.pass.mode } else { Mode::Give }).await;
            let fate = if outcome.as_ref().is_ok_and(|outcome| outcome.changes.is_empty()) {
                Fate::Unchanged
            } else {
                Fate::Changed
            };
            ledger.settle(&host.name, fate, outcome.map_err(|problem| explain(problem, each, host)))
        };
        let outcome = outcome.await.inspect_err(|on| ledger.mark(&host.name, Fate::Waiting { on: on.clone() }));
        self.pass.given.borrow_mut().insert((index, &host.name), outcome.clone().map(|outcome| outcome.values));
        let changes = outcome?.changes;
        let restarted = changes.iter().any(|change| change.disruptive);
        self.changes.borrow_mut().entry(&host.name).or_default().extend(changes);
        Ok(restarted)
    }

    async fn run_role(
        &self,
        each: &Use<'_>,
        machine: &Machine<'_>,
        values: Values,
        mode: Mode,
    ) -> Result<role::Outcome> {
        let (name, inventory) = (&machine.host.name, self.pass.fleet.inventory);
        let live = if each.role.uses_cluster() && mode != Mode::Give { self.cluster().await?.1.as_ref() } else { None };
        if each.role.uses_cluster() && mode == Mode::Apply && live.is_none() {
            return Err(Problem::new("it acts on the cluster, which does not exist yet")
                .hint("run `apply` without --role or --limit first"));
        }
        let mut doubt = self.pass.doubts.borrow().get(name).cloned().unwrap_or_default();
        if (self.scene.is_waiting)(name) {
            doubt.about_captures = true;
            doubt.about_everything |= machine.host.kind != Kind::Other && !machine.is_a_node();
        }
        let has_changes = |name: &Name| {
            (self.scene.is_waiting)(name) || self.changes.borrow().get(name).is_some_and(|changes| !changes.is_empty())
        };
        let givers = each.links.iter().flat_map(|link| &link.hosts).map(|host| &host.name);
        doubt.excuses_failure |= givers.chain([name]).chain(live.map(|live| live.api.host())).any(has_changes);
        let target = Target {
            connection: machine.connection,
            family: machine.facts.os.family,
            control_plane: live.map(|live| live.api.connection()),
            folder: &inventory.folder,
            context: self.context.on(machine.host, &machine.facts),
            doubt,
        };
        let outcome = role::run(&target, &[Call { role: &each.role, values }], mode).await?;
        self.pass.doubts.borrow_mut().insert(name.clone(), outcome.doubt.clone());
        Ok(outcome)
    }

    /// In a plan, `None` if a giver cannot tell yet.
    fn needed(&self, link: &Link) -> Result<Option<Value>, Blocker> {
        let (given, mut by_host) = (self.pass.given.borrow(), Vec::new());
        for host in &link.hosts {
            let values = given
                .get(&(link.giver, &host.name))
                .ok_or_else(|| host.name.to_string())?
                .as_ref()
                .map_err(Blocker::clone)?;
            let Some(value) = values.get(&link.given_as).cloned().flatten() else { return Ok(None) };
            by_host.push((host.name.as_str(), value));
        }
        Ok(if link.gather { Some(Value::from_pairs(by_host)) } else { by_host.pop().map(|(_, value)| value) })
    }
}

fn all_of(ends: Vec<Ended<'_>>) -> Ended<'_> {
    join_all(ends)
        .map(|outcomes| outcomes.into_iter().try_fold(false, |_, outcome| outcome.map(|_| false)))
        .boxed_local()
        .shared()
}

fn explain(problem: Problem, each: &Use, host: &Host) -> Problem {
    let where_ = if each.once && host.kind == Kind::ControlPlane {
        format!("through {}", host.name)
    } else {
        format!("on {}", host.name)
    };
    problem
        .under(format!("the role {} failed {where_}", each.role.name))
        .hint("mend what is named above, then run the command again")
}
