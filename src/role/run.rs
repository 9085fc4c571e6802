//! Running roles on one host, in as few round trips as their captured values allow.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use minijinja::Value;
use minijinja::value::{Serde, merge_maps};
use serde::Serialize;

use super::batch::{Batch, Job};
use super::step::Step;
use super::{Change, Outcome, Role};
use crate::host::Family;
use crate::report::Result;
use crate::ssh::Connection;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    /// The same script, with the acting off.
    Plan,
    Apply,
}

/// Runs `roles` in order. Templates see the fields of `context`.
pub async fn run(
    connection: &Connection,
    family: Family,
    roles: &[&Role],
    context: &impl Serialize,
    mode: Mode,
) -> Result<Outcome> {
    let mut run = Run {
        connection,
        family,
        mode,
        context: Serde(context).into(),
        batch: Batch { jobs: Vec::new() },
        captured: BTreeMap::new(),
        outcome: Outcome::default(),
    };
    for role in roles {
        for step in &role.steps {
            run.add(role, step).await?;
        }
        let debts: IndexSet<_> = role.steps.iter().flat_map(|step| &step.debts).map(String::as_str).collect();
        run.batch.jobs.push((role, Job::Settle(debts.into_iter().collect())));
    }
    run.flush().await?;
    Ok(run.outcome)
}

enum Captured {
    /// Its step is in the batch that has yet to be sent.
    Queued,
    Known(String),
    /// In a plan: it depends on a change that has not been made.
    Unknown,
}

struct Run<'a> {
    connection: &'a Connection,
    family: Family,
    mode: Mode,
    context: Value,
    batch: Batch<'a>,
    /// By role and name.
    captured: BTreeMap<(&'a str, &'a str), Captured>,
    outcome: Outcome,
}

impl<'a> Run<'a> {
    async fn add(&mut self, role: &'a Role, step: &'a Step) -> Result<()> {
        if self.inputs(role, step).any(|(_, value)| matches!(value, Captured::Queued)) {
            self.flush().await?;
        }
        let known = self.inputs(role, step).map(|(name, value)| match value {
            Captured::Known(text) => Some((name, text.as_str())),
            _ => None,
        });
        let Some(known) = known.collect::<Option<BTreeMap<_, _>>>() else {
            self.flush().await?;
            self.not_yet_known(role, step, step.title(None));
            return Ok(());
        };
        let context = merge_maps([self.context.clone(), Serde(known).into()]);
        let rounds =
            step.render(&role.templates, &context).map_err(|mistake| role.document.explain(mistake).at_run_time())?;
        if let (Some(name), false) = (step.captures(), rounds.is_empty()) {
            self.captured.insert((&role.name, name), Captured::Queued);
        }
        self.batch.jobs.extend(rounds.into_iter().map(|rendered| (role, Job::Step(step, rendered))));
        Ok(())
    }

    /// The captured values that `step` names.
    fn inputs(&self, role: &'a Role, step: &'a Step) -> impl Iterator<Item = (&'a str, &Captured)> {
        step.variables
            .iter()
            .filter_map(|name| Some((name.as_str(), self.captured.get(&(role.name.as_str(), name.as_str()))?)))
    }

    async fn flush(&mut self) -> Result<()> {
        let batch = Batch { jobs: std::mem::take(&mut self.batch.jobs) };
        if batch.jobs.is_empty() {
            return Ok(());
        }
        for ((role, job), report) in batch.jobs.iter().zip(batch.run(self.connection, self.family, self.mode).await?) {
            let waiting: BTreeSet<_> =
                self.outcome.changes.iter().filter(|_| self.mode == Mode::Plan).map(|change| &change.role).collect();
            let (anything_waits, role_waits) = (!waiting.is_empty(), waiting.contains(&role.name));
            self.outcome.changes.extend(report.changes);
            match (job, report.failure) {
                (Job::Step(step, rendered), Some(_)) if anything_waits => {
                    self.not_yet_known(role, step, step.title(Some(rendered)))
                }
                (_, Some(failure)) => return Err(failure),
                (Job::Step(step, _), None) => {
                    if let Some((name, value)) = step.captures().zip(report.value) {
                        let value = if role_waits {
                            Captured::Unknown
                        } else {
                            Captured::Known(value.trim_end_matches('\n').to_owned())
                        };
                        self.captured.insert((&role.name, name), value);
                    }
                }
                (Job::Settle(_), None) => {}
            }
        }
        Ok(())
    }

    fn not_yet_known(&mut self, role: &'a Role, step: &'a Step, what: String) {
        if let Some(name) = step.captures() {
            self.captured.insert((&role.name, name), Captured::Unknown);
        } else {
            let disruptive = step.debts.iter().any(|debt| debt.starts_with("restart."));
            self.outcome.changes.push(Change { role: role.name.clone(), what, diff: None, certain: false, disruptive });
        }
    }
}
