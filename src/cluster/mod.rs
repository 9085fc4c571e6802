//! The operations. Each reads top to bottom as its list of stages.

pub mod apply;
pub mod discover;
pub mod exec;
pub mod kubeconfig;
pub mod plan;
pub mod reset;
pub mod status;

mod fleet;
mod layout;
mod live;
mod member;
mod membership;
mod offer;
mod proof;
mod setup;

pub use fleet::Fleet;
pub use setup::BuiltInRoles;

use crate::inventory::{Cluster, Inventory};
use crate::model::Minor;
use crate::network::PodNetwork;
use crate::report::{Problem, Reporter, Result};

/// Everything that can be found wrong without a host. Returns the roles that the inventory uses.
pub fn check(inventory: &Inventory, reporter: &Reporter) -> Result<BuiltInRoles> {
    if let Some(minor) =
        inventory.cluster.as_ref().map(|cluster| cluster.kubernetes.minor).filter(|minor| *minor > Minor::NEWEST_KNOWN)
    {
        let known = Minor::NEWEST_KNOWN;
        reporter.warn(format!(
            "Kubernetes {minor} is newer than {known}, the newest that this kubewright knows; it is tried all the same"
        ));
    }
    BuiltInRoles::load(PodNetwork::of(
        inventory.cluster.as_ref().map(|cluster| cluster.network.plugin).unwrap_or_default(),
    ))
}

pub fn described_by(inventory: &Inventory) -> Result<&Cluster> {
    inventory.cluster.as_ref().ok_or_else(|| {
        Problem::input(format!("{} describes no cluster", inventory.path.display()))
            .hint("add `name`, `kubernetes` and `control_planes`")
    })
}
