//! `import`: an inventory made from Ansible's.

use std::path::PathBuf;

use clap::Args;

use super::Exit;
use super::arguments::Format;
use super::session::Session;
use crate::inventory::import::{self, Choices};
use crate::model::{Name, WantedVersion};
use crate::report::Result;

#[derive(Args)]
pub struct Import {
    /// Ansible's inventory, in INI, YAML or JSON; group_vars and host_vars are read from beside it
    #[arg(value_name = "FILE")]
    inventory: PathBuf,
    /// The group of the control planes, where its name is not a usual one
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    control_planes: Vec<String>,
    /// The group of the workers, where its name is not a usual one
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    workers: Vec<String>,
    /// The cluster's name
    #[arg(long)]
    name: Option<Name>,
    /// The Kubernetes version, such as 1.34 or 1.34.3
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<WantedVersion>,
}

pub fn run(session: &Session, arguments: Import) -> Result<Exit> {
    let Import { inventory, control_planes, workers, name, kubernetes } = arguments;
    let imported = import::import(&inventory, &Choices { control_planes, workers, name, kubernetes })?;
    match session.options.format {
        Format::Json => session.print_raw(&imported.json()),
        Format::Text => {
            session.print_raw(&imported.yaml());
            imported.not_carried.lines().for_each(|line| session.reporter.warn(line));
        }
    }
    Ok(session.complain(&imported.missing))
}
