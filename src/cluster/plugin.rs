//! A pod network that runs as pods: choosing its release, fetching and patching its manifest, and applying that.

use std::io::Read;

use anyhow::Context;
use serde_json::json;

use super::fleet::Fleet;
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::proof;
use super::running::Running;
use crate::inventory::yaml::Document;
use crate::inventory::{Cluster, Location};
use crate::kube::{Api, Installed};
use crate::model::{self, Minor, Version};
use crate::network::{self, Manifest, PodNetwork, Upstream, Wishes};
use crate::report::{Problem, Result};
use crate::sources::{Download, Sources, Voucher};

/// A manifest that the cluster has yet to be given.
pub struct Plugin {
    name: String,
    pub installed: Installed,
    pub manifest: Manifest,
}

impl Plugin {
    /// `None` if there is no manifest, or `present` is the one that is wanted.
    pub async fn pending(
        fleet: &Fleet<'_>,
        cluster: &Cluster,
        minor: Minor,
        nodes: &[Member<'_>],
        present: Option<&Installed>,
    ) -> Result<Option<Self>> {
        let (Some(upstream), options) = (&PodNetwork::of(cluster.network.plugin).upstream, &cluster.network_options)
        else {
            return Ok(None);
        };
        let kernel =
            nodes.iter().flat_map(|member| member.facts.kernel.parse()).min().unwrap_or(Version(u32::MAX, 0, 0));
        let release = options.version.unwrap_or_else(|| {
            let (suited, is_tested) = upstream.release_for(minor, kernel);
            if !is_tested && options.manifest.is_none() {
                let plugin = cluster.network.plugin;
                fleet.reporter.warn(format!("no known release of {plugin} is tested with Kubernetes {minor} on Linux {kernel}; {suited} is the nearest"));
            }
            // A node with an older kernel takes no release away from the others.
            present.map_or(suited, |present| suited.max(present.release))
        });
        let local = match &options.manifest {
            Some(Location::File(path)) => Some(Document::open(path)?),
            _ => None,
        };
        let origin = local.as_ref().map_or(json!(options.manifest), |file| json!(file.text()));
        let inputs = json!([
            release,
            cluster.network.pods,
            options.backend,
            options.mtu,
            options.interface,
            options.images,
            options.checksum,
            origin
        ]);
        let installed = Installed { release, digest: model::digest(inputs.to_string()), options: json!(options) };
        if present.is_some_and(|present| present.digest == installed.digest) {
            return Ok(None);
        }

        let document = if let Some(file) = local {
            file
        } else {
            fetch(fleet, &download(upstream, cluster, &Sources::new(&fleet.inventory.sources), release)).await?
        };
        let mut manifest = Manifest::parse(&document)?;
        let (backend, interface) = (network::backend(cluster), options.interface.as_deref());
        (upstream.patch)(
            &mut manifest,
            &Wishes { release, pods: cluster.network.pods, backend, mtu: options.mtu, interface },
        )?;
        options.images.iter().for_each(|images| manifest.move_images(images.prefix()));
        let name = if options.manifest.is_some() {
            format!("{} from {}", cluster.network.plugin, document.name)
        } else {
            format!("{} {release}", cluster.network.plugin)
        };
        Ok(Some(Self { name, installed, manifest }))
    }

    pub fn change(&self) -> String {
        format!("apply the manifest of {}", self.name)
    }

    pub async fn apply(&self, api: Api<'_>) -> Result<()> {
        api.connection().reporter().changing(api.host(), self.change());
        api.apply(&self.change(), self.manifest.objects.clone()).await?;
        api.note_plugin(&self.installed).await
    }

    /// On a cluster that runs, its DaemonSet restarts a node at a time.
    pub async fn roll_out(&self, running: &Running<'_>, ledger: &Ledger) -> Result<(), Blocker> {
        let api = running.live.api;
        let first = running.member(api.host()).expect("the API is a member's");
        let rolled_out = async {
            self.apply(api).await?;
            let daemon_sets = self
                .manifest
                .objects
                .iter()
                .filter(|object| object["kind"] == "DaemonSet" && proof::applies_to(running.cluster, first));
            for metadata in daemon_sets.map(|object| &object["metadata"]) {
                let [namespace, name] = ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or("default"));
                running.fleet.reporter.working(api.host(), format!("waiting for the pods of {name}"));
                api.await_daemon_set(namespace, name).await?;
            }
            Ok(())
        };
        ledger.check("the pod network", rolled_out.await)?;
        ledger.mark(api.host(), Fate::Changed);
        running.prove(api, &[first], ledger).await
    }
}

fn download(upstream: &Upstream, cluster: &Cluster, sources: &Sources, release: Version) -> Download {
    let options = &cluster.network_options;
    let mut download = match &options.manifest {
        Some(Location::Url(url)) => Download { name: url.to_string(), url: url.to_string(), voucher: Voucher::Tls },
        _ => (upstream.download)(sources, release),
    };
    if let Some(checksum) = &options.checksum {
        download.voucher = Voucher::Digest(checksum.to_string());
    }
    download
}

async fn fetch(fleet: &Fleet<'_>, download: &Download) -> Result<Document> {
    let hint =
        |problem: Problem| problem.hint("set `sources.preset: china`, or name another copy in `network.manifest`");
    let (stock, mut text) = (fleet.depot.get(download).await.map_err(hint)?, String::new());
    stock
        .open()
        .and_then(|file| file.take(16 << 20).read_to_string(&mut text))
        .with_context(|| format!("cannot read {}", download.url))?;
    Ok(Document::new(&download.url, &text))
}
