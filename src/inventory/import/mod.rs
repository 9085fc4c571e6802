//! An inventory made from Ansible's. It only reads files: nothing is run, and no host is contacted.

mod ansible;
mod cluster;
mod connection;
mod kinds;
mod layout;
mod names;
mod notes;
mod ranges;
mod secrets;
mod share;
mod ssh_options;
mod variables;

use std::path::Path;

use serde::Serialize;

use super::Inventory;
use super::yaml::{Document, Loose, emit};
use crate::model::{Minor, Name, WantedVersion};
use crate::report::{self, Problem, Result};
use notes::Notes;

/// What the user says in place of our guesses.
pub struct Choices {
    pub control_planes: Vec<String>,
    pub workers: Vec<String>,
    pub name: Option<Name>,
    pub kubernetes: Option<WantedVersion>,
}

#[derive(Serialize)]
pub struct Imported {
    /// Where it all came from, for the top of the file.
    #[serde(skip)]
    origin: String,
    inventory: Loose,
    pub not_carried: Notes,
    /// What the user has to add before the inventory can be used.
    pub missing: Vec<Problem>,
}

pub fn import(path: &Path, choices: &Choices) -> Result<Imported> {
    let mut notes = Notes::default();
    let mut source = ansible::read(path, &mut notes)?;
    variables::screen(&mut source, &mut notes);
    let fleet = source.resolve(&mut notes)?;
    let kinds = kinds::assign(&fleet, choices, &mut notes)?;
    let names = names::choose(&fleet, &kinds, &mut notes);
    let connections = connection::of_each(&fleet, &names, &mut notes);
    let cluster = cluster::describe(&fleet, &kinds, choices, &mut notes);

    let mut imported = Imported {
        origin: format!("Imported from {}.{}", path.display(), kinds.origin),
        inventory: layout::inventory(&fleet, &cluster, &kinds, &names, &connections),
        not_carried: notes,
        missing: kinds.missing(&fleet).into_iter().chain(connection::missing(&connections, &kinds, &names)).collect(),
    };
    let is_worth_checking = imported.missing.is_empty();
    imported.missing.extend(cluster.kubernetes.err());
    if is_worth_checking {
        imported.check();
    }
    Ok(imported)
}

impl Imported {
    pub fn yaml(&self) -> String {
        self.header() + &emit::document(&self.inventory)
    }

    pub fn json(&self) -> String {
        emit::escaped(&report::json(self)) + "\n"
    }

    fn header(&self) -> String {
        let mut header = emit::comment(&self.origin);
        if !self.missing.is_empty() {
            header += "#\n# Missing:\n";
            let line = |problem: &Problem| emit::escaped(&problem.to_string().replace("\nhint: ", ": "));
            header.extend(self.missing.iter().map(|problem| format!("# - {}\n", line(problem))));
        }
        if !self.not_carried.is_empty() {
            header += "#\n# Not carried over as it was:\n";
            header.extend(self.not_carried.lines().map(|line| emit::comment(&format!("- {line}"))));
        }
        header + "\n"
    }

    /// Adds whatever else `check` would refuse.
    fn check(&mut self) {
        // The finding's own line is counted in, so that the line that it names is right.
        self.missing.push(Problem::default());
        // An absent version is known of already, and must not hide the next mistake.
        let text = self.yaml().replace("\nkubernetes:\n", &format!("\nkubernetes: {}\n", Minor::NEWEST_KNOWN));
        self.missing.pop();
        let refusal = Inventory::parse(&Document::new("output", &text), Path::new("")).err();
        self.missing.extend(refusal.map(Problem::at_run_time));
    }
}
