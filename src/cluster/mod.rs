//! The operations. Each reads top to bottom as its list of stages.

pub mod apply;
pub mod backup;
pub mod bundle;
pub mod census;
pub mod certificates;
pub mod discover;
pub mod doctor;
pub mod exec;
pub mod export;
pub mod kubeconfig;
pub mod migrate;
pub mod remove;
pub mod reset;
pub mod restore;
pub mod roll;
pub mod status;
pub mod upgrade;

mod adoption;
mod agenda;
mod build;
mod catalog;
mod context;
mod external_etcd;
mod fleet;
mod hops;
mod layout;
mod ledger;
mod live;
mod member;
mod membership;
mod offer;
mod outline;
mod plan;
mod plugin;
mod preflight;
mod preview;
mod proof;
mod roles;
mod rolling;
mod running;
mod seeding;
mod settings;
mod setup;
mod supply;

pub use agenda::Selection;
pub use catalog::Catalog;
pub use fleet::Fleet;
pub use ledger::{Fate, Proof, Summary};
pub use outline::{Operation, Outline};
pub use plan::Action;
pub use preview::{HostPreview, Preview};
pub use rolling::Pace;

use crate::inventory::{Cluster, Inventory};
use crate::report::{Problem, Result};

pub fn described_by(inventory: &Inventory) -> Result<&Cluster> {
    inventory.cluster.as_ref().ok_or_else(|| {
        Problem::input(format!("{} describes no cluster", inventory.path.display()))
            .hint("add `name`, `kubernetes` and `control_planes`")
    })
}

fn is_absent(cluster: &Cluster) -> Problem {
    Problem::new(format!("the cluster {} does not exist on these hosts", cluster.name))
        .hint("create it with `kubewright apply`")
}
