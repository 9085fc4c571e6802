//! What the operations on a running cluster have in common: they look, say what they will do, and then do it.

use serde::Serialize;

use super::Summary;

#[derive(Debug, Default, Serialize)]
pub struct Outline {
    /// In order. With none, there is nothing to do.
    pub steps: Vec<String>,
    /// What will be gone for good.
    pub destroys: Vec<String>,
    /// The disruption to expect, and whatever else the user should know first.
    pub cautions: Vec<String>,
}

/// An operation that has locked its hosts and passed its checks, and has changed nothing yet.
#[allow(async_fn_in_trait, reason = "its futures stay on one thread")]
pub trait Operation {
    fn outline(&self) -> &Outline;

    async fn run(self) -> Summary;
}
