//! Writing a setting once for many hosts, without changing what any host ends up with.

use indexmap::IndexMap;

use crate::inventory::yaml::Loose;

pub type Values<'a> = IndexMap<&'a str, &'a Loose>;

/// Levels are added from the weakest to the strongest. What they get wrong is left for each host to set.
pub struct Sharing<'a> {
    wanted: Vec<Values<'a>>,
    inherited: Vec<Values<'a>>,
}

impl<'a> Sharing<'a> {
    pub fn new(wanted: Vec<Values<'a>>) -> Self {
        Self { inherited: vec![Values::new(); wanted.len()], wanted }
    }

    /// Adds a level with those of `values` that all its `hosts` want some value for: a host cannot unset one.
    pub fn declare(&mut self, hosts: &[usize], mut values: Values<'a>) -> Values<'a> {
        values.retain(|key, _| hosts.iter().all(|host| self.wanted[*host].contains_key(key)));
        hosts.iter().for_each(|host| self.inherited[*host].extend(&values));
        values
    }

    /// Adds a level with the values that make the file shorter.
    pub fn gather(&mut self, hosts: &[usize]) -> Values<'a> {
        let keys = hosts.first().into_iter().flat_map(|first| self.wanted[*first].keys());
        let values = keys.filter_map(|key| Some((*key, self.worth_sharing(hosts, key)?))).collect();
        self.declare(hosts, values)
    }

    pub fn left_for(&self, host: usize) -> Values<'a> {
        let mut values = self.wanted[host].clone();
        values.retain(|key, value| self.inherited[host].get(key) != Some(value));
        values
    }

    fn worth_sharing(&self, hosts: &[usize], key: &str) -> Option<&'a Loose> {
        let mut votes = IndexMap::new();
        for value in hosts.iter().filter_map(|host| self.wanted[*host].get(key)) {
            votes.entry(value.json().to_string()).or_insert((0, *value)).0 += 1;
        }
        let (count, value) = votes.into_values().rev().max_by_key(|(count, _)| *count)?;
        let served =
            hosts.iter().filter(|host| self.inherited[**host].get(key) == self.wanted[**host].get(key)).count();
        (count > served + 1).then_some(value)
    }
}
