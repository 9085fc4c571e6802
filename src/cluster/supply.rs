//! What this machine brings to a host: plain binaries, and a bundle's packages and images.

use futures::future::join_all;

use super::fleet::Fleet;
use super::member::Member;
use super::setup::Extent;
use crate::host::packages::{self, Shortage, Use};
use crate::host::programs::{self, Release, UNFINISHED};
use crate::host::{cargo, images};
use crate::inventory::{Cluster, Program};
use crate::kube;
use crate::kube::settings::NodeSettings;
use crate::model::{Minor, Version};
use crate::report::{Problem, Result, names};
use crate::role::Change;
use crate::sources::Sources;
use crate::sources::bundle::Bundle;

/// Later ones do without crictl.
const LAST_WITH_CRICTL: Minor = Minor(31);

pub struct Supply<'a> {
    fleet: &'a Fleet<'a>,
    cluster: &'a Cluster,
    /// The cluster's.
    version: Version,
    extent: Extent,
    pub takes_binaries: bool,
    /// Whether its containerd is ours to install, now.
    pub needs_containerd: bool,
    /// The distribution's own.
    pub packages: Vec<&'static str>,
    /// Those that are due, each with the Kubernetes that it goes with.
    pub programs: Vec<(Program, Version)>,
}

/// A host that has once had Kubernetes as plain binaries keeps to them: they would hide a package's.
pub fn takes_binaries(sources: &Sources, member: &Member, kubelet: Version) -> bool {
    sources.has_only_binaries(kubelet.minor())
        || member.facts.record.programs.keys().any(|program| program.is_kubernetes())
}

/// The programs that any node of this version has, but for containerd and runc.
pub fn usual_programs(version: Version) -> impl Iterator<Item = Program> {
    let crictl = (version.minor() <= LAST_WITH_CRICTL).then_some(Program::Crictl);
    [Program::CniPlugins].into_iter().chain(crictl).chain([Program::Kubeadm, Program::Kubectl, Program::Kubelet])
}

impl<'a> Supply<'a> {
    /// `version` is the cluster's, and `kubelet` the node's own.
    pub fn new(
        fleet: &'a Fleet<'a>,
        cluster: &'a Cluster,
        member: &Member,
        version: Version,
        kubelet: Version,
        extent: Extent,
    ) -> Self {
        let (host, facts) = (member.host, &member.facts);
        let is_replaced = |role: &str| fleet.inventory.replace.keys().any(|built_in| built_in.value == role);
        let takes_binaries = takes_binaries(fleet.sources(), member, kubelet);
        let is_unfit = member.has_another_containerd() && !extent.keeps(member, Program::Containerd);
        let is_unfinished = facts.record.programs.get(&Program::Containerd) == Some(&UNFINISHED);
        let needs_containerd = (!facts.has("containerd") || is_unfit || is_unfinished) && !is_replaced("containerd");
        let installs = extent.installs(member) && !is_replaced("packages");

        // Only the minor that made the cluster may join a node to it.
        let goes_with = |program| (program, if program == Program::Kubelet { kubelet } else { kubelet.max(version) });
        let is_due = |(program, kubernetes): &(Program, Version)| match facts.record.programs.get(program) {
            _ if *program == Program::Kubectl && !host.is_control_plane() => false,
            _ if program.is_kubernetes() && !facts.has(&program.to_string()) => true,
            Some(&UNFINISHED) => true,
            _ if extent.keeps(member, *program) => false,
            Some(installed) => *installed != fleet.sources().releases(*program, *kubernetes)[0],
            // It has joined with packages, which stay until Kubernetes itself changes.
            None if member.has_joined => program.is_kubernetes() && facts.kubelet != Some(*kubernetes),
            None => true,
        };
        let runtime = [Program::Runc, Program::Containerd].into_iter().filter(|_| needs_containerd).map(goes_with);
        let programs = runtime.chain(usual_programs(kubelet.max(version)).map(goes_with).filter(is_due));
        let packages = Use { host, facts, cluster, minor: version.minor(), takes_binaries }.packages(member.family);
        Self {
            programs: programs.filter(|_| installs && takes_binaries && host.is_node()).collect(),
            packages: if installs { packages } else { Vec::new() },
            fleet,
            cluster,
            version,
            extent,
            takes_binaries,
            needs_containerd,
        }
    }

    /// Has all of it at hand and checked, and returns the changes that it stands for.
    pub async fn check(&self, member: &Member<'_>) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.require_the_same_names(member)?;
        if self.extent.changes_version(member) && self.fleet.sources().is_a_bundle() {
            let images = self.images(member).await?;
            self.shortage(member).await?;
            changes.extend(images.map(|_| change("images", "load those of the bundle that it lacks".to_owned())));
        }
        let releases = self.releases(member).await?;
        Ok((!releases.is_empty())
            .then(|| change("binaries", format!("install {}", listed(&releases))))
            .into_iter()
            .chain(changes)
            .collect())
    }

    /// From a bundle, ahead of the roles, which then find them installed.
    pub async fn install_packages(&self, member: &Member<'_>) -> Result<()> {
        match self.shortage(member).await? {
            Some(shortage) => shortage.mend().await,
            None => Ok(()),
        }
    }

    /// Fetches the programs, and sends them.
    pub async fn deliver_programs(&self, member: &Member<'_>) -> Result<Vec<Release>> {
        let releases = self.releases(member).await?;
        let stocks: Vec<_> = releases.iter().map(|release| &release.stock).collect();
        cargo::deliver(member.connection, &stocks, &names(releases.iter().map(|release| release.program))).await?;
        Ok(releases)
    }

    pub async fn install_programs(&self, member: &Member<'_>, releases: &[Release]) -> Result<Change> {
        let change = change("binaries", format!("install {}", listed(releases)));
        self.fleet.reporter.changing(member.name(), format!("{}: {}", change.role, change.what));
        programs::install(member.connection, releases).await.map(|()| change)
    }

    /// Once containerd runs.
    pub async fn load_images(&self, member: &Member<'_>) -> Result<Option<Change>> {
        if !self.extent.changes_version(member) {
            return Ok(None);
        }
        // An upgrade has made sure of each hop's. Before the first, the cluster's own version need not be in the bundle.
        if member.has_joined
            && self.fleet.depot.bundle().await?.is_some_and(|bundle| bundle.tags(self.version).is_err())
        {
            return Ok(None);
        }
        let Some((bundle, wanted)) = self.images(member).await? else { return Ok(None) };
        let has_loaded = images::load(member.connection, bundle, &wanted).await?;
        if self.extent == Extent::Upgrade {
            images::release_others(member.connection, &wanted).await?;
        }
        Ok(has_loaded.then(|| change("images", "load the bundle's".to_owned())))
    }

    /// With no registry, a running cluster would not find its images under other names.
    fn require_the_same_names(&self, member: &Member) -> Result<()> {
        let (sources, settings) = (self.fleet.sources(), NodeSettings::of(&member.facts.record));
        match settings.cluster["imageRepository"].as_str().filter(|_| sources.is_a_bundle() && member.has_joined) {
            Some(own) if own != sources.images.prefix() => {
                Err(Problem::new("the names of a running cluster's images cannot be changed with a bundle")
                    .hint(format!("set `sources.images: {own}`; nothing is fetched from there")))
            }
            _ => Ok(()),
        }
    }

    async fn releases(&self, member: &Member<'_>) -> Result<Vec<Release>> {
        let (depot, arch) = (&self.fleet.depot, &member.facts.arch);
        let release = async |&(program, kubernetes): &(Program, Version)| {
            let pin = member.host.containerd.version.as_ref().filter(|_| program == Program::Containerd);
            let version = depot.release(program, kubernetes, pin).await?;
            Ok(Release { program, version, stock: depot.get(&depot.sources.program(program, version, arch)).await? })
        };
        if !self.programs.is_empty() {
            self.fleet.reporter.working(member.name(), "waiting for its binaries");
        }
        // They mostly fail for one reason, so the first will do.
        join_all(self.programs.iter().map(release)).await.into_iter().collect::<Result<_, Problem>>()
    }

    async fn shortage<'m>(&'m self, member: &Member<'m>) -> Result<Option<Shortage<'m>>> {
        if !self.fleet.sources().is_a_bundle() || self.packages.is_empty() {
            return Ok(None);
        }
        let missing = packages::missing(member.connection, member.family, &self.packages).await?;
        if missing.is_empty() {
            return Ok(None);
        }
        let shortage = |bundle| Shortage::new(member.connection, &member.facts, member.family, missing, bundle);
        self.fleet.depot.bundle().await?.map(shortage).transpose()
    }

    async fn images(&self, member: &Member<'_>) -> Result<Option<(&'a Bundle, images::Wanted<'a>)>> {
        let Some(bundle) = self.fleet.depot.bundle().await? else { return Ok(None) };
        let (arch, tags) = (&member.facts.arch, bundle.tags(self.version)?);
        bundle.require(arch)?;
        if !member.host.is_node() {
            return Ok(None);
        }
        let mut wanted = other_images(bundle, member);
        for image in
            kube::images(self.cluster, self.fleet.sources(), self.version, tags, member.host.is_control_plane())?
        {
            wanted.insert(image.clone(), bundle.image(&image, arch)?);
        }
        Ok(Some((bundle, wanted)))
    }
}

/// The pod network's, and the user's.
pub fn other_images<'b>(bundle: &'b Bundle, member: &Member) -> images::Wanted<'b> {
    bundle.other_images(&member.facts.arch).map(|image| (image.name.clone(), image)).collect()
}

fn listed(releases: &[Release]) -> String {
    names(releases.iter().map(|release| format!("{} {}", release.program, release.version)))
}

fn change(role: &str, what: String) -> Change {
    Change { role: role.to_owned(), what, diff: None, certain: true, disruptive: false }
}
