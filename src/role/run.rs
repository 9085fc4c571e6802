//! Running roles on one host, in as few round trips as their values allow.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use minijinja::Value;
use minijinja::value::merge_maps;

use super::batch::{self, Job, Report};
use super::filters::from_data;
use super::requests::{self, Answer};
use super::step::Step;
use super::{Change, Outcome, Role, Values};
use crate::host::Family;
use crate::model::random_word;
use crate::report::Result;
use crate::ssh::Connection;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Apply,
    /// The same script, with the acting off.
    Plan,
    /// Only the captures, for a role that is not to run but whose values others need.
    Give,
}

/// Where roles run.
pub struct Target<'a> {
    pub connection: &'a Connection,
    pub family: Option<Family>,
    /// For the steps that act on the cluster. In a plan there may be none yet.
    pub control_plane: Option<&'a Connection>,
    /// Where fetched files go.
    pub folder: &'a Path,
    /// What every template sees.
    pub context: Value,
    /// In a plan: what is in doubt before these roles run.
    pub doubt: Doubt,
}

/// What the changes that a plan has found, and not made, may do to later steps on the same host.
#[derive(Debug, Clone, Default)]
pub struct Doubt {
    /// A step that fails may only be waiting for them.
    pub excuses_failure: bool,
    /// What a capture prints may change.
    pub about_captures: bool,
    /// Any step may have more to do.
    pub about_everything: bool,
    paths: BTreeSet<String>,
}

/// A role, with what it takes and needs.
pub struct Call<'a> {
    pub role: &'a Role,
    pub values: Values,
}

/// Runs `calls` in order.
pub async fn run(target: &Target<'_>, calls: &[Call<'_>], mode: Mode) -> Result<Outcome> {
    let mut run = Run {
        target,
        mode,
        nonce: random_word(12),
        queue: VecDeque::new(),
        role: None,
        outcome: Outcome { doubt: target.doubt.clone(), ..Outcome::default() },
        doubter: calls.first().map_or("", |call| &call.role.name),
    };
    for Call { role, values } in calls {
        // The queue may hold earlier roles' steps, but none whose value is still wanted.
        run.outcome.values = values.clone();
        run.role = Some(role);
        for step in role.steps.iter().filter(|step| mode != Mode::Give || step.capture.is_some()) {
            run.add(role, step).await?;
        }
        if mode != Mode::Give {
            run.queue.push_back(Job::settling(role, role.debts()));
        }
    }
    run.flush().await?;
    Ok(run.outcome)
}

struct Run<'a> {
    target: &'a Target<'a>,
    mode: Mode,
    nonce: String,
    /// The batch that has yet to be sent.
    queue: VecDeque<Job<'a>>,
    /// The role that `outcome.values` belong to.
    role: Option<&'a Role>,
    outcome: Outcome,
    /// The role that `outcome.doubt` has last heard from.
    doubter: &'a str,
}

impl<'a> Run<'a> {
    async fn add(&mut self, role: &'a Role, step: &'a Step) -> Result<()> {
        let feeds = |job: &Job| {
            job.step
                .as_ref()
                .is_some_and(|(earlier, _)| outputs(earlier).any(|output| step.inputs().any(|input| input == output)))
        };
        if self.queue.iter().filter(|job| job.role.name == role.name).any(feeds) {
            self.flush().await?;
        }
        let is_unknown = step.inputs().any(|input| matches!(self.outcome.values.get(input), Some(None)));
        if is_unknown || (step.kind.on_control_plane && self.target.control_plane.is_none()) {
            self.flush().await?;
            self.not_yet_known(role, step, step.title(None));
            return Ok(());
        }
        if let Some(id) = &step.id {
            self.outcome.values.insert(format!("changed.{id}"), Some(false.into()));
        }
        let rounds = step
            .render(&role.templates, &self.context_for(step))
            .map_err(|wrong| role.document.explain(wrong.into()).at_run_time())?;
        for rendered in rounds {
            // What follows a `wait`, or the start of a service, counts on the new configuration.
            let started = (step.kind.name == "service" && rendered.get("state") == "started")
                .then(|| rendered.get("name").to_owned());
            let is_due = |debt: &&str| {
                debt.split_once('.').map(|(_, unit)| unit)
                    == started.as_deref().map(|name| name.trim_end_matches(".service"))
            };
            let due: BTreeSet<_> = role.debts().into_iter().filter(is_due).collect();
            self.queue.extend((step.kind.name == "wait").then(|| Job::settling(role, role.debts())));
            self.queue.push_back(Job { role, step: Some((step, rendered)), debts: BTreeSet::new() });
            self.queue.extend((!due.is_empty()).then(|| Job::settling(role, due)));
        }
        Ok(())
    }

    fn context_for(&self, step: &Step) -> Value {
        // In `Mode::Give` the other steps do not run, and so change nothing.
        let value = |input: &str| self.outcome.values.get(input).cloned().flatten();
        let own = Value::from_pairs(step.inputs().filter_map(|input| Some((input, value(input)?))));
        let changed = step
            .inputs()
            .filter_map(|input| Some((input.strip_prefix("changed.")?, value(input).unwrap_or(false.into()))));
        merge_maps([self.target.context.clone(), own, minijinja::context! { changed => Value::from_pairs(changed) }])
    }

    async fn flush(&mut self) -> Result<()> {
        let mut has_uploaded = false;
        while let Some(first) = self.queue.front() {
            let is_here = self.target.control_plane.is_none_or(|other| other.name() == self.target.connection.name());
            let together = self
                .queue
                .iter()
                .take_while(|job| is_here || job.is_for_control_plane() == first.is_for_control_plane())
                .count();
            let reports =
                batch::run(&self.queue.make_contiguous()[..together], self.target, self.mode, &self.nonce).await?;
            if reports.is_empty() {
                return Err(self.queue[0].failure().cause("the host said nothing about it"));
            }
            for mut report in reports.into_iter().take(together) {
                let job = &self.queue[0];
                if let Some(request) = report.request.take() {
                    match requests::answer(&request, job, self.target, self.mode)
                        .await
                        .map_err(|problem| problem.under(job.failure().message()))?
                    {
                        Answer::RunItAgain if has_uploaded => {
                            return Err(job.failure().cause("the file that was sent did not arrive"));
                        }
                        Answer::RunItAgain => {
                            has_uploaded = true;
                            break;
                        }
                        Answer::Done(change) => report.changes.extend(change),
                    }
                }
                has_uploaded = false;
                let job = self.queue.pop_front().expect("each report has its job");
                self.record(&job, report)?;
            }
        }
        Ok(())
    }

    fn record(&mut self, job: &Job<'a>, report: Report) -> Result<()> {
        let (role, is_plan) = (job.role, self.mode == Mode::Plan);
        self.turn_to(role);
        let anything_waits = is_plan && self.outcome.doubt.excuses_failure;
        let has_changed = !report.changes.is_empty();
        self.outcome.changes.extend(report.changes);
        let Some((step, rendered)) = &job.step else { return report.failure.map_or(Ok(()), Err) };

        let path = rendered.get("path");
        let may_differ = self.outcome.doubt.about_everything
            || self.outcome.doubt.paths.iter().any(|changed| Path::new(path).starts_with(changed));
        let is_stale = is_plan
            && if step.capture.is_some() { self.outcome.doubt.about_captures } else { may_differ && !has_changed };
        match report.failure {
            Some(failure) if !anything_waits => return Err(failure),
            Some(_) => self.not_yet_known(role, step, job.title()),
            None if is_stale => self.not_yet_known(role, step, job.title()),
            None => {
                if let Some(((name, kind), output)) = step.capture.as_ref().zip(report.value) {
                    let value = kind
                        .parse(&output)
                        .map_err(|why| job.failure().cause(format!("it printed something else: {why}")))?;
                    self.set(role, name.clone(), Some(from_data(value)));
                }
                if let Some(id) = step.id.as_ref().filter(|_| has_changed) {
                    self.set(role, format!("changed.{id}"), Some(true.into()));
                }
            }
        }
        if has_changed {
            self.doubt_after(step);
            // Making a directory, or setting its mode, leaves what is in it as it is.
            if !path.is_empty() && (step.kind.name != "directory" || rendered.get("state") == "absent") {
                self.outcome.doubt.paths.insert(path.to_owned());
            }
        }
        Ok(())
    }

    fn not_yet_known(&mut self, role: &'a Role, step: &'a Step, what: String) {
        outputs(step).for_each(|output| self.set(role, output, None));
        if step.capture.is_none() {
            self.outcome.changes.push(Change {
                role: role.name.clone(),
                what,
                diff: None,
                certain: false,
                disruptive: step.restarts(),
            });
            self.turn_to(role);
            self.doubt_after(step);
        }
    }

    fn doubt_after(&mut self, step: &Step) {
        let doubt = &mut self.outcome.doubt;
        (doubt.excuses_failure, doubt.about_captures) = (true, true);
        doubt.about_everything |= step.kind.is_opaque;
    }

    /// Roles that are run in one go, as those that set a node up are, keep out of each other's way.
    fn turn_to(&mut self, role: &'a Role) {
        if std::mem::replace(&mut self.doubter, &role.name) != role.name {
            self.outcome.doubt = Doubt { excuses_failure: self.outcome.doubt.excuses_failure, ..Doubt::default() };
        }
    }

    /// A value of an earlier role, whose steps were still in the queue, is of no more use.
    fn set(&mut self, role: &Role, name: String, value: Option<Value>) {
        if self.role.is_some_and(|current| current.name == role.name) {
            self.outcome.values.insert(name, value);
        }
    }
}

/// The values that a step gives to later ones.
fn outputs(step: &Step) -> impl Iterator<Item = String> {
    step.captures().map(String::from).into_iter().chain(step.id.iter().map(|id| format!("changed.{id}")))
}
