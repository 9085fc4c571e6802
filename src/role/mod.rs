//! Host set-up as data: loading roles, checking their types, rendering their steps, and running them in batches.

mod batch;
mod compile;
mod dynamic;
mod field;
mod filters;
mod folder;
mod interface;
mod kinds;
mod library;
mod playbook;
mod requests;
mod run;
mod step;
mod templates;
#[cfg(test)]
mod tests;
mod trial;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use interface::{Given, Interface, Need, Parameter};
pub use library::Library;
pub use playbook::{Argument, Assignment, Link, Playbook, Use};
pub use run::{Call, Doubt, Mode, Target, run};
pub use types::{Type, names_a_secret};

use crate::inventory::yaml::{At, Document};
use crate::report::Result;
use compile::{Scope, WrittenStep};
use folder::Folder;
use step::Step;
use templates::Templates;

/// What every template can name, besides its role's own values.
pub const CONTEXT: [&str; 5] = ["host", "facts", "hosts", "groups", "cluster"];
/// What only the roles that set a node up are given.
const NODE_CONTEXT: &str = "node";
/// Whatever is made from it is secret.
const NODE_SECRETS: &str = "node_secrets";

pub struct Role {
    pub name: String,
    pub description: String,
    pub interface: Interface,
    document: Document,
    steps: Vec<Step>,
    templates: Templates,
}

/// `role.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRole {
    #[serde(default)]
    description: String,
    #[serde(default)]
    takes: interface::Declared<Parameter>,
    #[serde(default)]
    needs: interface::Declared<Need>,
    #[serde(default)]
    gives: interface::Declared<Given>,
    steps: Vec<At<WrittenStep>>,
}

impl Role {
    /// A role that `sets_up_nodes` also sees `node`.
    fn load(name: &str, folder: &Folder, sets_up_nodes: bool) -> Result<Self> {
        let document = folder.document("role.yaml")?;
        let WrittenRole { description, takes, needs, gives, steps } = document.read()?;
        let (interface, mut templates) = (Interface { takes, needs, gives }, Templates::new());
        let compiled = interface.check().and_then(|()| {
            let context = CONTEXT.into_iter().chain([NODE_CONTEXT, NODE_SECRETS].into_iter().filter(|_| sets_up_nodes));
            let mut scope = Scope::new(context, &interface, &mut templates, folder);
            let steps = steps.into_iter().map(|step| scope.compile(step)).collect::<Result<Vec<_>, _>>()?;
            interface.check_givers(&steps).map(|()| steps)
        });
        let steps = compiled.map_err(|mistake| document.explain(mistake))?;
        Ok(Self { name: name.to_owned(), description, interface, document, steps, templates })
    }

    /// Where it was read from, and what that file says.
    pub fn source(&self) -> &Document {
        &self.document
    }

    /// Whether a step of it acts on the cluster, through a control plane.
    pub fn uses_cluster(&self) -> bool {
        self.steps.iter().any(|step| step.kind.on_control_plane)
    }

    /// Whether its templates may want the facts of hosts that it does not run on.
    pub fn looks_at_other_hosts(&self) -> bool {
        self.steps.iter().flat_map(Step::inputs).any(|name| name == "hosts")
    }

    pub fn may_restart(&self) -> bool {
        self.steps.iter().any(Step::restarts)
    }

    fn has_step(&self, kind: &str) -> bool {
        self.steps.iter().any(|step| step.kind.name == kind)
    }

    pub fn step_titles(&self) -> Vec<String> {
        self.steps.iter().map(|step| step.title(None)).collect()
    }

    fn debts(&self) -> BTreeSet<&str> {
        self.steps.iter().flat_map(|step| &step.debts).map(String::as_str).collect()
    }
}

/// A role's values by name. In a plan, `None` is one that waits on a change that has not been made.
pub type Values = BTreeMap<String, Option<minijinja::Value>>;

/// One thing that a role changed on a host, or would.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    pub role: String,
    pub what: String,
    /// The lines that differ, unless they are secret or not for everyone to read.
    pub diff: Option<String>,
    /// False where the step cannot be judged without making a change.
    pub certain: bool,
    /// Whether it restarts something.
    pub disruptive: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    /// What the last of the roles took, needed and captured.
    pub values: Values,
    /// In a plan: what is in doubt for whatever runs next on the host.
    pub doubt: Doubt,
}
