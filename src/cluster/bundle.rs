//! Packing all that an inventory's cluster needs into one file. No host is contacted.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};

use super::fleet::Fleet;
use super::plugin::Plugin;
use super::{described_by, supply};
use crate::host::packages::Use;
use crate::host::{Facts, Family};
use crate::inventory::{Cluster, EtcdPlace, Inventory, Program};
use crate::kube;
use crate::model::{Image, Version, WantedVersion};
use crate::report::{Reporter, Result, names};
use crate::sources::bundle::{self, Index};
use crate::sources::repository::System;
use crate::sources::{Packed, Stock};

const AT_ONCE: usize = 4;

/// What a bundle is to serve, and to hold beyond what the inventory says.
pub struct Order {
    pub architectures: BTreeSet<String>,
    pub systems: BTreeSet<System>,
    pub images: Vec<Image>,
    /// For an upgrade that passes through them.
    pub also: Vec<WantedVersion>,
}

struct Packer<'a> {
    fleet: &'a Fleet<'a>,
    cluster: &'a Cluster,
    order: &'a Order,
    index: Index,
    stocks: Vec<Stock>,
}

/// Returns what the file holds, and its size.
pub async fn write(inventory: &Inventory, order: &Order, path: &Path, reporter: &Reporter) -> Result<(Index, u64)> {
    // The inventory may name the very file that is being made. Its proxy is its hosts'.
    let mut online = inventory.clone();
    (online.sources.bundle, online.sources.proxy) = (None, None);
    let (cluster, fleet) = (described_by(inventory)?, Fleet::new(&online, [], reporter)?);
    if !inventory.roles.is_empty() {
        reporter.warn("a bundle holds nothing that your roles install or download; --image adds their images");
    }
    let index = Index { architectures: order.architectures.clone(), ..Index::default() };
    let mut packer = Packer { fleet: &fleet, cluster, order, index, stocks: Vec::new() };

    reporter.stage("Fetching programs");
    for wanted in order.also.iter().chain([&cluster.kubernetes]) {
        let version = fleet.depot.resolve(*wanted).await?;
        packer.index.kubernetes.insert(version, fleet.depot.image_tags(version).await?);
    }
    packer.programs().await?;
    reporter.stage("Fetching images");
    packer.images().await?;
    reporter.stage("Fetching the distributions' packages");
    packer.packages().await?;
    reporter.idle("bundle");
    reporter.stage("Writing");
    let size = bundle::write(path, &packer.index, &packer.stocks)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok((packer.index, size))
}

impl Packer<'_> {
    async fn programs(&mut self) -> Result<()> {
        let (depot, nodes) = (&self.fleet.depot, || self.fleet.inventory.nodes());
        let mut versions: BTreeSet<_> = self.index.kubernetes.keys().copied().collect();
        for wanted in nodes()
            .filter_map(|host| host.kubernetes)
            .map(|wanted| (wanted.minor, wanted.patch))
            .collect::<BTreeSet<_>>()
        {
            versions.insert(depot.resolve(WantedVersion { minor: wanted.0, patch: wanted.1 }).await?);
        }
        let pins: BTreeSet<_> = nodes().map(|host| host.containerd.version.as_ref()).collect();
        let etcd = (self.cluster.etcd == EtcdPlace::External).then_some(Program::Etcd);
        for kubernetes in versions {
            let unpinned =
                supply::usual_programs(kubernetes).chain([Program::Runc]).chain(etcd).map(|program| (program, None));
            for (program, pin) in unpinned.chain(pins.iter().map(|pin| (Program::Containerd, *pin))) {
                self.index.programs.entry(program).or_default().insert(depot.release(program, kubernetes, pin).await?);
            }
        }
        let releases = self
            .index
            .programs
            .iter()
            .flat_map(|(program, versions)| versions.iter().map(|version| (*program, *version)));
        let fetched = self.for_each_architecture(releases, async |(program, version): (Program, Version), arch| {
            let download = depot.sources.program(program, version, arch);
            self.fleet.reporter.working("bundle", &download.name);
            depot.get(&download).await.map(|stock| (download.name, stock))
        });
        fetched.await?.into_iter().for_each(|file| self.add_file(file));
        Ok(())
    }

    async fn images(&mut self) -> Result<()> {
        let (mut own, mut others) = (BTreeSet::new(), BTreeSet::from_iter(self.order.images.clone()));
        for (version, tags) in self.index.kubernetes.clone() {
            own.extend(kube::images(self.cluster, self.fleet.sources(), version, &tags, true)?);
            if let Some(mut plugin) = Plugin::pending(self.fleet, self.cluster, version.minor(), &[], None).await? {
                others.extend(plugin.manifest.images()?);
                plugin.file.into_iter().for_each(|file| self.add_file(file));
            }
        }
        self.index.images = self.pull(own).await?;
        self.index.other_images = self.pull(others).await?;
        Ok(())
    }

    async fn pull(&mut self, images: BTreeSet<Image>) -> Result<Vec<Packed>> {
        let registries = self.fleet.registries()?;
        let pulled = self.for_each_architecture(images, async |image: Image, arch| {
            self.fleet.reporter.working("bundle", &image);
            self.fleet.depot.image(&registries, &image, arch).await
        });
        let (images, stocks): (Vec<_>, Vec<_>) = pulled.await?.into_iter().unzip();
        self.stocks.extend(stocks.concat());
        Ok(images)
    }

    async fn packages(&mut self) -> Result<()> {
        let (facts, cluster) = (Facts::default(), self.cluster);
        let oldest = self.index.kubernetes.keys().next().expect("the cluster's version is among them").minor();
        let gathered = self.for_each_architecture(self.order.systems.clone(), async |system: System, arch| {
            let family = if system.uses_apt() { Family::Debian } else { Family::RedHat };
            let uses = self.fleet.inventory.cluster_hosts().map(|host| Use {
                host,
                facts: &facts,
                cluster,
                minor: oldest,
                takes_binaries: true,
            });
            let wanted: BTreeSet<_> = uses.flat_map(|its| its.packages(family)).collect();
            self.fleet.reporter.working("bundle", system);
            let (repository, stocks) =
                self.fleet.depot.repository(system, arch, wanted.iter().copied().collect()).await?;
            let absent = names(wanted.iter().filter(|name| !repository.offers.contains(**name)));
            if !absent.is_empty() {
                self.fleet
                    .reporter
                    .warn(format!("the repository of {system} has no {absent}, so its hosts must have those already"));
            }
            Ok((repository, stocks))
        });
        let (repositories, stocks): (Vec<_>, Vec<_>) = gathered.await?.into_iter().unzip();
        self.index.repositories = repositories;
        self.stocks.extend(stocks.concat());
        Ok(())
    }

    async fn for_each_architecture<T: Clone, U>(
        &self,
        items: impl IntoIterator<Item = T>,
        fetch: impl AsyncFn(T, &str) -> Result<U>,
    ) -> Result<Vec<U>> {
        let pairs =
            items.into_iter().flat_map(|item| self.order.architectures.iter().map(move |arch| (item.clone(), arch)));
        stream::iter(pairs).map(|(item, arch)| fetch(item, arch)).buffered(AT_ONCE).try_collect().await
    }

    fn add_file(&mut self, (name, stock): (String, Stock)) {
        self.index.files.insert(name, stock.digest.clone());
        self.stocks.push(stock);
    }
}
