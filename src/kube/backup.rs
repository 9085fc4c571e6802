//! A backup: one tar file, whose format docs/maintenance.md describes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Api, SharedFile, Snapshot, scripts};
use crate::host::record::CaDigest;
use crate::inventory::Inventory;
use crate::model::{AbsolutePath, Name, Version};
use crate::report::{Problem, Result};
use crate::sources::Stock;
use crate::ssh::template;

const FORMAT: u32 = 1;
/// For all but the snapshot together.
const MOST_IN_MEMORY: u64 = 256 << 20;

/// A backup that has been found whole. It holds the cluster's keys, so it has no `Debug`.
pub struct Backup {
    pub about: About,
    pub ca: CaDigest,
    pub files: Vec<SharedFile>,
    pub was_encrypted: bool,
    pub etcd: Stock,
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub cluster: Name,
    pub kubernetes: Version,
    pub taken: String,
    nodes: Vec<Value>,
    config_maps: Vec<Value>,
}

impl Api<'_> {
    /// Writes a backup in the control plane's record, and returns its path there.
    pub async fn back_up(
        &self,
        inventory: &Inventory,
        cluster: &Name,
        kubernetes: Version,
        name: &str,
    ) -> Result<String> {
        let snapshot = self.snapshot().await?;
        let about = About {
            cluster: cluster.clone(),
            kubernetes,
            taken: Timestamp::now().strftime("%F %T UTC").to_string(),
            nodes: snapshot.nodes.into_iter().map(|node| node.summary()).collect(),
            config_maps: snapshot.shared.iter().flat_map(|shared| shared.objects().into_iter().take(1)).collect(),
        };
        let script = scripts::on(self.connection, "back the cluster up")
            .set("format", FORMAT)
            .set("name", name)
            .set("about", json!(about))
            .set("inventory", inventory.text())
            .call("set --", inventory.cluster.iter().flat_map(|cluster| cluster.control_plane_files.keys()));
        let reply = scripts::attempt(self.connection, script.code(template!("cluster/backup.sh"))).await?.ok()?;
        Ok(reply.stdout().trim().to_owned())
    }
}

impl Backup {
    /// Reads it all, and checks every digest.
    pub fn open(path: &Path) -> Result<Self> {
        let file =
            File::open(path).map_err(|error| Problem::input(format!("cannot read {}", path.display())).cause(error))?;
        Self::read(file, path).map_err(|error| {
            Problem::new(format!("{} is damaged, or is no backup that this kubewright reads", path.display()))
                .cause(error)
                .hint("nothing was changed; use another backup")
        })
    }

    /// The cluster's Nodes and our ConfigMap, as they were.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::parse(self.about.nodes.clone(), &self.about.config_maps)
    }

    fn read(file: File, path: &Path) -> anyhow::Result<Self> {
        let (mut digests, mut contents, mut etcd, mut room) = (BTreeMap::new(), BTreeMap::new(), None, MOST_IN_MEMORY);
        let mut archive = tar::Archive::new(file);
        for entry in archive.entries()? {
            let mut entry = entry.context("it is not a whole tar file")?;
            let name = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
            if name == "etcd.db" {
                let stock = etcd.insert(Stock::measure(path, entry.raw_file_position(), &mut entry)?);
                digests.insert(name, stock.digest.clone());
            } else if entry.header().entry_type().is_file() {
                room = room.checked_sub(entry.size()).context("its files are too large")?;
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                digests.insert(name.clone(), crate::model::digest(&content));
                contents.insert(name, content);
            }
        }
        let text = |name: &str| {
            contents.get(name).map(|bytes| String::from_utf8_lossy(bytes)).with_context(|| format!("it lacks {name}"))
        };
        let format = text("format")?;
        ensure!(
            format.trim() == FORMAT.to_string(),
            "it has format {:.20}, and this kubewright reads format {FORMAT}",
            format.trim()
        );
        digests.remove("SHA256SUMS");
        for (digest, name) in text("SHA256SUMS")?.lines().filter_map(|line| line.split_once("  ./")) {
            ensure!(digests.remove(name).is_some_and(|found| found == digest), "{name} is missing, or has changed");
        }
        if let Some(name) = digests.keys().next() {
            bail!("{name} has no digest");
        }
        let files = contents.iter().filter_map(|(name, content)| {
            let path: AbsolutePath = name.strip_prefix("files")?.parse().ok()?;
            Some(SharedFile { path: path.to_string(), content: content.clone() })
        });
        Ok(Self {
            about: serde_json::from_str(&text("about.json")?)?,
            ca: CaDigest::of(&text("files/etc/kubernetes/pki/ca.crt")?),
            was_encrypted: text("kube-apiserver.yaml")?.contains("--encryption-provider-config="),
            files: files.collect(),
            etcd: etcd.context("it lacks etcd.db")?,
        })
    }
}
