//! The inventory's side of roles: which run where, and the variables that they are given.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Pattern;
use super::yaml::{At, Loose};
use crate::model::RoleName;

/// One entry of `roles`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleUse {
    pub role: At<RoleName>,
    /// May be left out with `once`, which then means a control plane.
    #[serde(default)]
    pub on: Option<At<Pattern>>,
    #[serde(default)]
    pub phase: Phase,
    /// Runs only with `--role`.
    #[serde(default)]
    pub manual: bool,
    /// Runs on the first of its hosts alone.
    #[serde(default)]
    pub once: bool,
    /// How many hosts at a time. The first failure stops the rest.
    #[serde(default)]
    pub batch: Option<At<u32>>,
    #[serde(default)]
    pub with: IndexMap<At<String>, Loose>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Before the preflight checks.
    Prepare,
    /// After the checks, and before the cluster is changed.
    Before,
    #[default]
    After,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A value from `vars`, and where it was set.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Variable {
    pub value: Loose,
    /// "the host", "the group storage", "the top of the file".
    #[serde(skip)]
    pub origin: String,
    #[serde(skip)]
    pub line: usize,
}
