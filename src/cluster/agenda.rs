//! Which of the user's roles run on which hosts in this run.

use std::collections::{BTreeMap, HashSet};

use crate::inventory::{Host, Inventory, Pattern, Phase};
use crate::model::{Name, RoleName};
use crate::report::{self, Problem, Result};
use crate::role::{Assignment, Playbook, Use};

/// What the command line narrows a run to.
#[derive(Default)]
pub struct Selection {
    pub limit: Option<Pattern>,
    /// Run this role alone, and leave the cluster as it is.
    pub role: Option<RoleName>,
    /// Hosts to take from whatever cluster they are in.
    pub reclaim: Vec<Name>,
}

/// One role on one host.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub assignment: &'a Assignment<'a>,
    /// Otherwise it only gives its values to tasks that do act.
    pub acts: bool,
}

pub struct Agenda<'a> {
    pub playbook: &'a Playbook<'a>,
    /// By index into the playbook.
    pub tasks: BTreeMap<usize, Vec<Task<'a>>>,
    /// The hosts that may be changed.
    limit: HashSet<&'a Name>,
}

impl<'a> Agenda<'a> {
    pub fn new(inventory: &'a Inventory, playbook: &'a Playbook<'a>, selection: &Selection) -> Result<Self> {
        let limit = selection
            .limit
            .as_ref()
            .map_or_else(|| Ok(inventory.hosts.iter().collect()), |pattern| pattern.select(&inventory.hosts))?;
        let limit: HashSet<_> = limit.into_iter().map(|host| &host.name).collect();
        let is_asked_for =
            |each: &Use| selection.role.as_ref().map_or(!each.manual, |name| each.role.name == name.as_str());
        if let Some(name) = selection.role.as_ref().filter(|_| !playbook.uses.iter().any(is_asked_for)) {
            let similar = report::closest(name.as_str(), playbook.uses.iter().map(|each| each.role.name.as_str()));
            let hint = similar
                .map_or(format!("add `{{role: {name}, on: PATTERN, manual: true}}` to `roles`"), |meant| {
                    format!("did you mean `{meant}`?")
                });
            return Err(Problem::input(format!("the inventory lists no role {name}")).hint(hint));
        }

        // Backwards, so that every needer has been seen before its giver.
        let (mut tasks, mut wanted) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
        for (index, each) in playbook.uses.iter().enumerate().rev() {
            let is_a_tool = tasks.keys().any(|user: &usize| each.serves(&playbook.uses[*user]));
            let is_pinned = each.once && !each.role.interface.gives.is_empty();
            let own = each.assignments.iter().take(if is_pinned { 1 } else { usize::MAX }).filter_map(|assignment| {
                let name = &assignment.host.name;
                let acts = (is_asked_for(each) || is_a_tool) && limit.contains(name);
                (acts || wanted.contains(&(index, name))).then_some(Task { assignment, acts })
            });
            let own: Vec<_> = own.collect();
            if !own.is_empty() {
                wanted
                    .extend(each.links.iter().flat_map(|link| link.hosts.iter().map(|host| (link.giver, &host.name))));
                tasks.insert(index, own);
            }
        }
        Ok(Self { playbook, tasks, limit })
    }

    pub fn has_work_in(&self, phase: Phase) -> bool {
        self.tasks.keys().any(|index| self.playbook.uses[*index].phase == phase)
    }

    pub fn may_change(&self, host: &Host) -> bool {
        self.limit.contains(&host.name)
    }

    pub fn acts_on(&self, host: &Host) -> bool {
        self.tasks.values().flatten().any(|task| task.acts && task.assignment.host.name == host.name)
    }

    pub fn looks_at_every_host(&self) -> bool {
        self.tasks.keys().any(|index| self.playbook.uses[*index].role.looks_at_other_hosts())
    }

    pub fn hosts(&self) -> HashSet<&'a Name> {
        self.tasks.values().flatten().map(|task| &task.assignment.host.name).collect()
    }
}
