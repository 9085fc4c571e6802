//! Groups, hosts and variables as they were declared, in whichever format.

use std::fmt;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::pattern;
use crate::inventory::import::notes::Notes;
use crate::inventory::yaml::{At, Document, Loose, Mistake};

/// The two groups that always exist, by their place in `Source::groups`.
pub const ALL: usize = 0;
pub const UNGROUPED: usize = 1;

const MOST_HOSTS: usize = 10_000;
const MOST_GROUPS: usize = 5_000;
/// The size of the hosts' lines with every range written out.
const LARGEST_EXPANDED: usize = 16 << 20;

/// Two values for one of these mean two machines under one name.
const IDENTITY: [&str; 4] = ["ansible_host", "ansible_ssh_host", "ansible_port", "ansible_ssh_port"];

pub struct Source {
    pub(super) document: Document,
    pub(super) groups: IndexMap<String, Group>,
    pub(super) hosts: IndexMap<String, Host>,
    file: Rc<str>,
    expanded_size: usize,
}

#[derive(Default)]
pub struct Group {
    /// Each with the line that made it one.
    pub children: IndexMap<usize, usize>,
    pub priority: Option<i64>,
    pub variables: Declared,
}

#[derive(Default)]
pub struct Host {
    /// Only those that list it themselves.
    pub groups: IndexSet<usize>,
    pub variables: Declared,
}

/// Kept apart, as Ansible ranks them apart.
#[derive(Default)]
pub struct Declared {
    pub in_inventory: Variables,
    pub in_folders: Variables,
}

pub type Variables = IndexMap<String, Variable>;

pub struct Variable {
    /// Absent once it is found that it cannot be carried over. It still hides the values that it outranks.
    pub value: Option<Loose>,
    pub place: Place,
}

pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Source {
    pub(super) fn new(document: Document) -> Self {
        let groups = ["all", "ungrouped"].map(|name| (name.to_owned(), Group::default())).into();
        Self { file: document.name.as_str().into(), document, groups, hosts: IndexMap::new(), expanded_size: 0 }
    }

    /// Every declaration, also those that others outrank.
    pub fn variables_mut(&mut self) -> impl Iterator<Item = (&String, &mut Variable)> {
        let of_groups = self.groups.values_mut().map(|group| &mut group.variables);
        let declared = of_groups.chain(self.hosts.values_mut().map(|host| &mut host.variables));
        declared.flat_map(|declared| declared.in_inventory.iter_mut().chain(&mut declared.in_folders))
    }

    /// The place of the group, which is made if it is new.
    pub(super) fn group(&mut self, name: &str, line: usize) -> Result<usize, Mistake> {
        let entry = self.groups.entry(name.to_owned());
        let index = entry.index();
        if index >= MOST_GROUPS {
            return Err(Mistake::at(line, format!("there are more than {MOST_GROUPS} groups")));
        }
        entry.or_default();
        Ok(index)
    }

    pub(super) fn set(&mut self, group: usize, name: &At<String>, value: Loose) -> Result<(), Mistake> {
        if name.value == "ansible_group_priority" {
            let priority = value.text().and_then(|text| text.parse().ok());
            self.groups[group].priority = Some(priority.ok_or(name.mistake("a priority is a whole number"))?);
        } else {
            let variable = self.variable(name.line, value);
            self.groups[group].variables.in_inventory.insert(name.value.clone(), variable);
        }
        Ok(())
    }

    /// Puts the hosts that `pattern` stands for in `group`.
    pub(super) fn add_hosts(
        &mut self,
        group: usize,
        pattern: &At<String>,
        variables: &IndexMap<At<String>, Loose>,
        notes: &mut Notes,
    ) -> Result<(), Mistake> {
        let (names, port) = pattern::expand(pattern)?;
        self.expanded_size += names.len() * (16 + pattern.len() + serde_json::json!(variables).to_string().len());
        if self.expanded_size > LARGEST_EXPANDED {
            let limit = LARGEST_EXPANDED >> 20;
            return Err(pattern.mistake(format!("with its ranges written out, this is larger than {limit} MiB")));
        }
        let port_name = At { line: pattern.line, value: "ansible_port".to_owned() };
        let port = port.filter(|_| !variables.contains_key(&port_name));
        let port = port.map(|port| Loose::Scalar { text: port.to_owned(), plain: true });
        for host in names {
            let is_new = !self.hosts.contains_key(&host);
            let listed = self.hosts.entry(host.clone()).or_default();
            listed.groups.insert(group);
            match &port {
                Some(port) if is_new || listed.variables.in_inventory.contains_key(&port_name.value) => {
                    self.set_on_host(&host, &port_name, port, notes)?;
                }
                Some(_) => notes.add("Ansible ignores a port after a name that it has seen before", &pattern.value),
                None => {}
            }
            variables.iter().try_for_each(|(name, value)| self.set_on_host(&host, name, value, notes))?;
        }
        if self.hosts.len() > MOST_HOSTS {
            return Err(pattern.mistake(format!("an inventory holds at most {MOST_HOSTS} hosts")));
        }
        Ok(())
    }

    fn set_on_host(&mut self, host: &str, name: &At<String>, value: &Loose, notes: &mut Notes) -> Result<(), Mistake> {
        let variable = self.variable(name.line, value.clone());
        let earlier = self.hosts[host].variables.in_inventory.insert(name.value.clone(), variable);
        let Some(Variable { value: Some(earlier), place }) = earlier else { return Ok(()) };
        if !IDENTITY.contains(&name.as_str()) {
            if earlier != *value {
                notes.add("set twice, and the last value is kept", format!("{} of {host}", name.value));
            }
        } else if earlier.text() != value.text() {
            let message = format!("{host} has one `{}` here and another on line {}", name.value, place.line);
            return Err(name.mistake(message).hint("Ansible sees only one machine: give each a name of its own"));
        }
        Ok(())
    }

    fn variable(&self, line: usize, value: Loose) -> Variable {
        Variable { value: Some(value), place: Place { file: self.file.clone(), line } }
    }
}
