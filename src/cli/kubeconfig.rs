//! `kubeconfig`, and writing files that hold a key.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use serde_json::json;

use super::arguments::Format;
use super::session::Session;
use super::{Exit, show};
use crate::cluster::{self, Fleet};
use crate::inventory::Inventory;
use crate::inventory::yaml::{self, Document};
use crate::kube::Kubeconfig;
use crate::model::folders;
use crate::report::Result;

pub async fn run(session: &Session, inventory: &Inventory, server: Option<&str>, merge: bool) -> Result<Exit> {
    let (kubeconfig, name) = (fetch(session, inventory, server).await?, &cluster::described_by(inventory)?.name);
    if !merge {
        session.print_raw(&match session.options.format {
            Format::Text => yaml::write(&kubeconfig.alone())?,
            Format::Json => format!("{}\n", kubeconfig.alone()),
        });
        return Ok(Exit::Done);
    }
    let path = folders::kubeconfig()?;
    let existing =
        path.exists().then(|| Document::open(&path)).transpose()?.filter(|document| !document.text().trim().is_empty());
    let merged = match existing {
        Some(document) => document.read().and_then(|theirs| kubeconfig.merged_into(theirs)),
        None => Ok(kubeconfig.alone()),
    };
    let merged =
        merged.map_err(|problem| problem.under(format!("cannot add {name} to {}", path.display())).at_run_time())?;
    write_private(&path, &yaml::write(&merged)?)?;
    let text = || format!("Added {name} to {}. Use it with:\n  kubectl --context {name} get nodes\n", path.display());
    session.print(&json!({"context": name, "file": path}), text);
    Ok(Exit::Done)
}

pub async fn tunnel(session: &Session, inventory: &Inventory, port: u16) -> Result<Exit> {
    let fleet = Fleet::new(inventory, inventory.control_planes(), &session.reporter)?;
    let (server, file) = (format!("https://127.0.0.1:{port}"), show::file_option(&inventory.path));
    let text = || {
        format!(
            "The API is at {server} until you press Ctrl-C. For a kubeconfig that uses it:\n  kubewright kubeconfig{file} --server {server} --merge\n"
        )
    };
    let forward = cluster::kubeconfig::tunnel(&fleet, port, || session.print(&json!({"server": server}), text));
    session.until_interrupted(&fleet, forward).await.transpose().map(|_| Exit::Done)
}

pub async fn fetch(session: &Session, inventory: &Inventory, server: Option<&str>) -> Result<Kubeconfig> {
    let fleet = Fleet::new(inventory, inventory.control_planes(), &session.reporter)?;
    session.with(&fleet, cluster::kubeconfig::fetch(&fleet, server)).await
}

/// Replaces the file in one move, readable by its owner alone. A link to it stays a link.
pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || -> anyhow::Result<()> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().context("it is not a file")?;
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    Ok(write().with_context(|| format!("cannot write {}", path.display()))?)
}
