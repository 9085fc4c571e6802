//! Names that kubewright takes, for Ansible's hosts and groups.

use std::collections::HashMap;

use super::ansible::Fleet;
use super::kinds::Kinds;
use super::notes::Notes;
use crate::inventory::Kind;
use crate::model::{GroupName, Name};

/// Leaves room for a number after a name that had to be cut.
const LONGEST_REPAIRED: usize = 57;

/// In the order of the fleet's hosts and groups.
pub struct Names {
    pub hosts: Vec<String>,
    pub groups: Vec<String>,
}

pub fn choose(fleet: &Fleet, kinds: &Kinds, notes: &mut Notes) -> Names {
    let hosts: Vec<_> = fleet.hosts.iter().map(|host| host.name).collect();
    let groups: Vec<_> = fleet.groups.iter().map(|group| group.name).collect();
    // A group may keep a section's name if it has just that section's hosts.
    let clashing = Kind::ALL.into_iter().filter(|kind| {
        fleet.members(kind.section()).is_none_or(|members| !kinds.hosts(*kind).eq(members.iter().copied()))
    });
    let names = Names {
        hosts: rename(&hosts, Kind::ALL, "host", |name| name.parse::<Name>().is_ok()),
        groups: rename(&groups, clashing, "group", |name| name.parse::<GroupName>().is_ok()),
    };
    for (why, old, new) in [("hosts are renamed", hosts, &names.hosts), ("groups are renamed", groups, &names.groups)] {
        let changed = old.iter().zip(new).filter(|(old, new)| *old != new);
        changed.for_each(|(old, new)| notes.add(why, format!("{old} to {new}")));
    }
    names
}

fn rename(
    names: &[&str],
    reserved: impl IntoIterator<Item = Kind>,
    noun: &str,
    is_valid: fn(&str) -> bool,
) -> Vec<String> {
    let reserved: Vec<_> = reserved.into_iter().map(Kind::section).chain(["all"]).collect();
    let can_stay = |name: &str| is_valid(name) && name == name.to_lowercase() && !reserved.contains(&name);
    // A name that needs no change is never the one to give way.
    let mut taken = Taken(names.iter().filter(|name| can_stay(name)).map(|name| (name.to_string(), 1)).collect());
    let new_name = |name: &&str| {
        if can_stay(name) {
            return name.to_string();
        }
        let lower = name.to_lowercase();
        let repaired =
            [lower.clone(), lower.replace('_', "-"), hyphenated(&lower)].into_iter().find(|name| is_valid(name));
        let wanted = match repaired {
            Some(name) if reserved.contains(&&*name) => format!("{name}-{noun}"),
            Some(name) => name,
            None => noun.to_owned(),
        };
        taken.claim(&wanted, '-')
    };
    names.iter().map(new_name).collect()
}

fn hyphenated(name: &str) -> String {
    let words = name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    format!("{:.LONGEST_REPAIRED$}", words.collect::<Vec<_>>().join("-")).trim_end_matches('-').to_owned()
}

/// Names in use, each with the last number that was put after it.
#[derive(Default)]
pub struct Taken(HashMap<String, usize>);

impl Taken {
    /// `wanted`, with a number after it if it is in use.
    pub fn claim(&mut self, wanted: &str, separator: char) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&name) {
            let number = self.0.entry(wanted.to_owned()).or_default();
            *number += 1;
            name = format!("{wanted}{separator}{number}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}
