//! A pod network that runs as pods: choosing its release, fetching and patching its manifest, and applying that.

use anyhow::Context;
use futures::future::join_all;
use serde_json::json;

use super::fleet::Fleet;
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::proof;
use super::running::Running;
use super::supply;
use crate::host::images;
use crate::inventory::yaml::Document;
use crate::inventory::{Cluster, Location};
use crate::kube::{Api, Installed};
use crate::model::{self, Minor, Version};
use crate::network::{self, Manifest, PodNetwork, Upstream, Wishes};
use crate::report::{Problem, Result};
use crate::sources::{Download, Sources, Stock, Voucher};

/// A manifest that the cluster has yet to be given.
pub struct Plugin {
    name: String,
    pub installed: Installed,
    pub manifest: Manifest,
    /// Its download, by name, unless it is a file of the user's.
    pub file: Option<(String, Stock)>,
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

        let (document, file) = match local {
            Some(document) => (document, None),
            None => {
                let download = download(upstream, cluster, fleet.sources(), release);
                let hint = |problem: Problem| problem.hint(fleet.sources().way_round("network.manifest"));
                let stock = fleet.depot.get(&download).await.map_err(hint)?;
                let text = stock.text().with_context(|| format!("cannot read {}", download.url))?;
                (Document::new(&download.url, &text), Some((download.name, stock)))
            }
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
        if let Some(bundle) = fleet.depot.bundle().await? {
            manifest.images()?.iter().try_for_each(|image| bundle.require_other_image(image))?;
        }
        Ok(Some(Self { name, installed, manifest, file }))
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
            if let Some(bundle) = running.fleet.depot.bundle().await? {
                let load = async |member: &Member| {
                    images::load(member.connection, bundle, &supply::other_images(bundle, member)).await
                };
                Problem::gather(join_all(running.nodes.iter().map(load)).await)?;
            }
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
