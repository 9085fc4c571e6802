//! Whatever was left out or changed, by name.

use indexmap::{IndexMap, IndexSet};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::inventory::yaml::emit::escaped;

/// Names, gathered under the reason that they share.
#[derive(Default)]
pub struct Notes(IndexMap<&'static str, IndexSet<String>>);

impl Notes {
    pub fn add(&mut self, why: &'static str, name: impl ToString) {
        self.0.entry(why).or_default().insert(name.to_string());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(why, names)| escaped(&format!("{why}: {}", list(names))))
    }
}

impl Serialize for Notes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(why, names)| json!({"why": why, "names": names})))
    }
}

pub fn list(names: impl IntoIterator<Item = impl ToString>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}
