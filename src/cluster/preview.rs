//! What a run would change, as the user is shown it.

use serde::Serialize;

use super::plan::Action;
use crate::inventory::Kind;
use crate::model::{Name, Version};
use crate::report::Problem;
use crate::role::Change;

#[derive(Serialize)]
pub struct Preview {
    pub cluster: Option<Name>,
    pub kubernetes: Option<Version>,
    pub hosts: Vec<HostPreview>,
    /// Changes to the cluster as a whole.
    pub changes: Vec<String>,
    /// Hosts that are left out, and roles that would fail.
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct HostPreview {
    pub name: Name,
    pub kind: Kind,
    pub os: String,
    /// Whether it is first wiped of another cluster.
    pub reclaim: bool,
    /// By the `prepare` and `before` roles, and by those that set a node up.
    pub changes: Vec<Change>,
    pub action: Action,
    pub kubernetes: Option<Version>,
    /// Changes to the Node object.
    pub node_changes: Vec<String>,
    /// An earlier run changed this node, and ended before its proof passed.
    pub owes_proof: bool,
    /// By the roles that run after the cluster is built.
    pub later_changes: Vec<Change>,
}

impl Preview {
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty() || self.hosts.iter().any(HostPreview::has_changes)
    }
}

impl HostPreview {
    pub fn has_changes(&self) -> bool {
        let is_in_line = self.changes.is_empty() && self.node_changes.is_empty() && self.later_changes.is_empty();
        self.action != Action::Keep || self.owes_proof || !is_in_line
    }
}
