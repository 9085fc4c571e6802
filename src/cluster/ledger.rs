//! What has become of each host in a run, kept as it goes on.

use std::cell::RefCell;

use indexmap::IndexMap;
use serde::Serialize;

use crate::inventory::{Host, Inventory, Kind};
use crate::model::{Name, Version};
use crate::report::{Problem, Reporter, Result};

#[derive(Debug, Serialize)]
pub struct Summary {
    pub cluster: Option<Name>,
    pub kubernetes: Option<Version>,
    pub hosts: Vec<HostSummary>,
    pub proof: Proof,
    /// One for each failure. What only waited on one is not repeated here.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct HostSummary {
    pub name: Name,
    pub kind: Kind,
    #[serde(flatten)]
    pub fate: Fate,
}

/// In order of weight: a host's fate only moves down this list.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Fate {
    Unchanged,
    Changed,
    Joined,
    Created,
    Removed,
    Waiting {
        on: Blocker,
    },
    Failed,
    /// It could not be reached.
    Skipped,
}

/// In order of weight, as `Fate` is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// Nothing changed that needs one.
    #[default]
    NotNeeded,
    Proved,
    /// There is no pod network, the proof was waived, or the run did not get that far.
    NotProved,
    Failed,
}

/// The failure that holds others up: a host's name, or "the proof".
pub type Blocker = String;

pub struct Ledger {
    reporter: Reporter,
    entries: RefCell<Entries>,
}

#[derive(Default)]
struct Entries {
    fates: IndexMap<Name, Fate>,
    problems: Vec<Problem>,
    proof: Proof,
    /// Set when the cluster as a whole is in no state for more work.
    halted_by: Option<Blocker>,
    has_backup: bool,
}

impl Ledger {
    pub fn new(reporter: &Reporter) -> Self {
        Self { reporter: reporter.clone(), entries: RefCell::default() }
    }

    pub fn mark(&self, host: &Name, fate: Fate) {
        self.reporter.idle(host);
        let mut entries = self.entries.borrow_mut();
        let known = entries.fates.entry(host.clone()).or_insert(Fate::Unchanged);
        if fate > *known && !matches!((&known, &fate), (Fate::Waiting { .. }, Fate::Waiting { .. })) {
            *known = fate;
        }
    }

    pub fn fate(&self, host: &Name) -> Fate {
        self.entries.borrow().fates.get(host).cloned().unwrap_or(Fate::Unchanged)
    }

    /// What keeps `host` from doing anything more, if something does.
    pub fn blocker(&self, host: &Name) -> Option<Blocker> {
        match self.fate(host) {
            Fate::Waiting { on } => Some(on),
            Fate::Failed | Fate::Skipped => Some(host.to_string()),
            _ => None,
        }
    }

    pub fn fail(&self, host: &Name, problem: Problem) -> Blocker {
        self.complain(problem);
        self.mark(host, Fate::Failed);
        host.to_string()
    }

    pub fn skip(&self, host: &Host, problem: &Problem) -> Blocker {
        if self.fate(&host.name) != Fate::Skipped {
            self.complain(problem.clone());
            self.mark(&host.name, Fate::Skipped);
        }
        host.name.to_string()
    }

    /// Marks `host` with `success`, or with the failure.
    pub fn settle<T>(&self, host: &Name, success: Fate, outcome: Result<T>) -> Result<T, Blocker> {
        outcome.inspect(|_| self.mark(host, success)).map_err(|problem| self.fail(host, problem))
    }

    /// Marks those that have yet to change as held up, and lets nothing more be done.
    pub fn hold_up<'n>(&self, hosts: impl IntoIterator<Item = &'n Name>, blocker: Blocker) -> Blocker {
        let on = self.halt(blocker);
        for host in hosts.into_iter().filter(|host| self.fate(host) == Fate::Unchanged) {
            self.mark(host, Fate::Waiting { on: on.clone() });
        }
        on
    }

    /// For a step that is the cluster's, and no one host's.
    pub fn check<T>(&self, step: &str, outcome: Result<T>) -> Result<T, Blocker> {
        outcome.map_err(|problem| {
            self.complain(problem);
            self.halt(step.to_owned())
        })
    }

    /// A failure that is no one host's.
    pub fn complain(&self, problem: Problem) {
        self.entries.borrow_mut().problems.extend(problem.into_each());
    }

    pub fn note_proof(&self, verdict: Result<Proof>) -> Result<(), Blocker> {
        let proof = verdict.map_err(|problem| self.complain(problem)).unwrap_or(Proof::Failed);
        let worst = self.entries.borrow().proof.max(proof);
        self.entries.borrow_mut().proof = worst;
        if proof == Proof::Failed { Err(self.halt("the proof".to_owned())) } else { Ok(()) }
    }

    pub fn halt(&self, blocker: Blocker) -> Blocker {
        self.entries.borrow_mut().halted_by.get_or_insert(blocker).clone()
    }

    pub fn halted_by(&self) -> Option<Blocker> {
        self.entries.borrow().halted_by.clone()
    }

    /// True the first time: a run's one backup is of the cluster as the run found it.
    pub fn wants_backup(&self) -> bool {
        !std::mem::replace(&mut self.entries.borrow_mut().has_backup, true)
    }

    pub fn is_untouched(&self) -> bool {
        self.entries.borrow().fates.values().all(|fate| matches!(fate, Fate::Unchanged | Fate::Skipped))
    }

    pub fn into_summary(self, inventory: &Inventory, kubernetes: Option<Version>) -> Summary {
        let Entries { mut fates, problems, proof, .. } = self.entries.into_inner();
        let summarise = |host: &Host| {
            Some(HostSummary { name: host.name.clone(), kind: host.kind, fate: fates.swap_remove(&host.name)? })
        };
        let cluster = inventory.cluster.as_ref().map(|cluster| cluster.name.clone());
        Summary { cluster, kubernetes, hosts: inventory.hosts.iter().filter_map(summarise).collect(), proof, problems }
    }
}
