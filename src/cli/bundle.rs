use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::Exit;
use super::session::Session;
use crate::cluster::bundle::{self, Order};
use crate::cluster::{self, Catalog};
use crate::inventory::Inventory;
use crate::model::{Image, WantedVersion};
use crate::report::{Result, names};
use crate::sources::repository::System;

#[derive(Args)]
pub struct Bundle {
    /// The file to write [default: NAME-VERSION.bundle.tar]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The hosts' architectures
    #[arg(long, value_delimiter = ',', default_value = "amd64", value_parser = ["amd64", "arm64"])]
    arch: Vec<String>,
    /// The hosts' distributions, such as ubuntu-22.04, debian-13, rocky-9 or almalinux-10
    #[arg(long, value_delimiter = ',', default_value = System::USUAL)]
    system: Vec<System>,
    /// Another image, which every node gets
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    image: Vec<Image>,
    /// Another Kubernetes, for an upgrade that passes through it
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    also: Vec<WantedVersion>,
}

pub async fn run(session: &Session, arguments: Bundle) -> Result<Exit> {
    let inventory = Inventory::load(&session.options.file)?;
    Catalog::check(&inventory, &session.reporter)?;
    let cluster = cluster::described_by(&inventory)?;
    let path = arguments.output.unwrap_or_else(|| format!("{}-{}.bundle.tar", cluster.name, cluster.kubernetes).into());
    super::require_absent(&path, "name another file with --output")?;
    session.start_log("bundle");
    let order = Order {
        architectures: arguments.arch.into_iter().collect(),
        systems: arguments.system.into_iter().collect(),
        images: arguments.image,
        also: arguments.also,
    };
    let (index, size) = bundle::write(&inventory, &order, &path, &session.reporter).await?;
    let (versions, systems): (Vec<_>, Vec<_>) =
        (index.kubernetes.keys().collect(), order.systems.iter().map(System::to_string).collect());
    let result = json!({"bundle": path, "bytes": size, "kubernetes": versions, "architectures": order.architectures, "systems": systems});
    session.print(&result, || {
        let made_for = [names(&versions), names(&order.architectures), names(&systems)].join("; ");
        format!(
            "Wrote {}, {} MiB, for Kubernetes {made_for}.\nName it in `sources.bundle` to use it.\n",
            path.display(),
            size >> 20
        )
    });
    Ok(Exit::Done)
}
