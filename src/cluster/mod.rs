//! The operations. Each reads top to bottom as its list of stages.

pub mod apply;
pub mod discover;
pub mod exec;
pub mod kubeconfig;
pub mod reset;
pub mod status;

mod agenda;
mod build;
mod catalog;
mod context;
mod fleet;
mod layout;
mod ledger;
mod live;
mod member;
mod membership;
mod offer;
mod plan;
mod preflight;
mod preview;
mod proof;
mod roles;
mod setup;

pub use agenda::Selection;
pub use catalog::Catalog;
pub use fleet::Fleet;
pub use ledger::{Fate, Proof, Summary};
pub use plan::Action;
pub use preview::{HostPreview, Preview};

use crate::inventory::{Cluster, Inventory};
use crate::report::{Problem, Result};

pub fn described_by(inventory: &Inventory) -> Result<&Cluster> {
    inventory.cluster.as_ref().ok_or_else(|| {
        Problem::input(format!("{} describes no cluster", inventory.path.display()))
            .hint("add `name`, `kubernetes` and `control_planes`")
    })
}
