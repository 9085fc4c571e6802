//! Who is in which group, and which of a variable's values each host ends up with.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::source::{ALL, Declared, Source, UNGROUPED, Variable, Variables};
use crate::inventory::import::notes::Notes;
use crate::inventory::yaml::Mistake;
use crate::report::Result;

pub type Values<'a> = IndexMap<&'a str, &'a Variable>;

/// Hosts and groups refer to each other by their places in these lists.
pub struct Fleet<'a> {
    /// Those of the group `all`.
    pub variables: Values<'a>,
    /// From the weakest to the strongest, without `all` and `ungrouped`.
    pub groups: Vec<Group<'a>>,
    pub hosts: Vec<Host<'a>>,
}

pub struct Group<'a> {
    pub name: &'a str,
    /// Also those of its children.
    pub hosts: Vec<usize>,
    /// Its own.
    pub variables: Values<'a>,
}

pub struct Host<'a> {
    pub name: &'a str,
    /// From the weakest to the strongest.
    pub groups: Vec<usize>,
    /// Its own, and all that it inherits.
    pub variables: Values<'a>,
}

impl<'a> Host<'a> {
    pub fn text(&self, variable: &str) -> Option<&'a str> {
        self.variables.get(variable)?.value.as_ref()?.text()
    }
}

impl Fleet<'_> {
    pub fn members(&self, group: &str) -> Option<&[usize]> {
        self.groups.iter().find(|candidate| candidate.name == group).map(|group| &*group.hosts)
    }
}

impl Source {
    pub fn resolve(&self, notes: &mut Notes) -> Result<Fleet<'_>> {
        let parents = self.parents();
        let depths = self.depths(&parents).map_err(|mistake| self.document.explain(mistake))?;
        let names: Vec<&str> = self.groups.keys().map(String::as_str).collect();
        let mut ranked: Vec<usize> = (UNGROUPED + 1..names.len()).collect();
        ranked.sort_by_key(|&group| (depths[group], self.groups[group].priority.unwrap_or(1), names[group]));

        let declared = |group: usize| &self.groups[group].variables;
        let group = |&index: &usize| {
            let variables = self.own_variables(declared(index));
            Group { name: names[index], hosts: Vec::new(), variables }
        };
        let mut groups: Vec<_> = ranked.iter().map(group).collect();
        let mut hosts = Vec::new();
        for (name, host) in &self.hosts {
            let joined = with_ancestors(host.groups.iter().copied(), &parents);
            let ranks: Vec<usize> = (0..ranked.len()).filter(|rank| joined.contains(&ranked[*rank])).collect();
            ranks.iter().for_each(|rank| groups[*rank].hosts.push(hosts.len()));
            let implied = [ALL].into_iter().chain(ranks.is_empty().then_some(UNGROUPED));
            let levels: Vec<_> = implied.chain(ranks.iter().map(|rank| ranked[*rank])).map(declared).collect();
            // Any file of `group_vars` outranks what the inventory itself says of any group.
            let inherited =
                levels.iter().map(|level| &level.in_inventory).chain(levels.iter().map(|level| &level.in_folders));
            let variables = laid(inherited.chain([&host.variables.in_inventory, &host.variables.in_folders]));
            hosts.push(Host { name, groups: ranks, variables });
        }
        for empty in groups.iter().filter(|group| group.hosts.is_empty()) {
            notes.add("groups without hosts are left out", empty.name);
        }
        Ok(Fleet { variables: laid([&declared(ALL).in_inventory, &declared(ALL).in_folders]), groups, hosts })
    }

    /// Without those that `group_vars/all` overrides for every host.
    fn own_variables<'a>(&self, group: &'a Declared) -> Values<'a> {
        let mut variables = laid([&group.in_inventory]);
        variables.retain(|name, _| !self.groups[ALL].variables.in_folders.contains_key(*name));
        variables.extend(laid([&group.in_folders]));
        variables
    }

    fn parents(&self) -> Vec<Vec<usize>> {
        let mut parents = vec![Vec::new(); self.groups.len()];
        for (parent, group) in self.groups.values().enumerate() {
            group.children.keys().for_each(|child| parents[*child].push(parent));
        }
        parents.iter_mut().skip(ALL + 1).filter(|parents| parents.is_empty()).for_each(|parents| parents.push(ALL));
        parents
    }

    /// Each group's longest way down from `all`.
    fn depths(&self, parents: &[Vec<usize>]) -> Result<Vec<usize>, Mistake> {
        let mut depths: Vec<Option<usize>> = vec![None; parents.len()];
        for start in 0..parents.len() {
            let mut path = IndexSet::from([start]);
            while let Some(&group) = path.last() {
                match parents[group].iter().find(|parent| depths[**parent].is_none()) {
                    Some(&parent) if !path.insert(parent) => return Err(self.cycle(parent, group)),
                    Some(_) => {}
                    None => {
                        let deepest = parents[group].iter().filter_map(|parent| depths[*parent]).max();
                        depths[group] = Some(deepest.map_or(0, |depth| depth + 1));
                        path.pop();
                    }
                }
            }
        }
        Ok(depths.into_iter().flatten().collect())
    }

    fn cycle(&self, parent: usize, child: usize) -> Mistake {
        let line = self.groups[parent].children.get(&child).or(self.groups[child].children.get(&parent));
        let name = self.groups.keys().nth(child).expect("it is one of the groups");
        Mistake::at(line.copied().unwrap_or(1), format!("the group `{name}` is among its own children"))
    }
}

fn with_ancestors(groups: impl Iterator<Item = usize>, parents: &[Vec<usize>]) -> HashSet<usize> {
    let (mut found, mut waiting) = (HashSet::new(), Vec::from_iter(groups));
    while let Some(group) = waiting.pop() {
        if found.insert(group) {
            waiting.extend(&parents[group]);
        }
    }
    found
}

/// Later levels win, and replace a variable whole.
fn laid<'a>(levels: impl IntoIterator<Item = &'a Variables>) -> Values<'a> {
    levels.into_iter().flatten().map(|(name, variable)| (name.as_str(), variable)).collect()
}
