//! Where packages, programs and images come from, and fetching them to this machine.

pub mod bundle;
mod depot;
mod image;
mod passage;
mod presets;
mod programs;
mod registries;
pub mod repository;
mod stock;
mod web;

pub use depot::{Depot, Download, Voucher};
pub use image::{Blob, Packed};
pub use passage::{Passage, read_authority};
pub use presets::{CENTOS_IMAGE, UBUNTU_IMAGE};
pub use programs::ImageTags;
pub use registries::{Door, Registries};
pub use stock::Stock;

use regex::Regex;
use serde_json::{Value, json};

use crate::inventory::{Distribution, Install, Preset, SourceSettings};
use crate::model::{ImageRepository, Minor, Url, Version};
use presets::{Locations, UPSTREAM};

#[derive(Debug, Clone)]
pub struct Sources {
    settings: SourceSettings,
    preset: Locations,
    pub images: ImageRepository,
}

impl Sources {
    pub fn new(settings: &SourceSettings) -> Self {
        let preset = presets::of(settings.preset);
        let images = settings.images.clone().unwrap_or_else(|| preset.images.parse().expect("presets are valid"));
        Self { settings: settings.clone(), preset, images }
    }

    pub fn is_a_bundle(&self) -> bool {
        self.settings.bundle.is_some()
    }

    /// Whether this minor is installed from plain binaries.
    pub fn has_only_binaries(&self, minor: Minor) -> bool {
        let unless_told = self.is_a_bundle() || minor < Minor::OLDEST_WITH_PACKAGES;
        self.settings.install.map_or(unless_told, |install| install == Install::Binaries)
    }

    /// The folder that holds `deb/` and `rpm/` for a minor. Without `{minor}`, the layout is upstream's.
    pub fn packages(&self, minor: Minor) -> String {
        match or(&self.settings.packages, self.preset.packages) {
            pattern if pattern.contains("{minor}") => pattern.replace("{minor}", &minor.to_string()),
            root => format!("{root}/core:/stable:/v{minor}"),
        }
    }

    /// The list of a minor's packages. The deb and rpm repositories carry the same releases.
    pub fn package_index(&self, minor: Minor) -> String {
        format!("{}/deb/Packages", self.packages(minor))
    }

    /// The folder whose signing key verifies a minor. One key signs them all, but upstream leaves
    /// an expired copy of it beside minors that it no longer builds.
    pub fn key_source(&self, minor: Minor) -> String {
        let own = or(&self.settings.packages, self.preset.packages);
        let is_preset = presets::ALL.iter().any(|(_, preset)| preset.packages == own);
        self.packages(if is_preset { minor.max(Minor::NEWEST_KNOWN) } else { minor })
    }

    /// The root of Docker's repositories, which have containerd for the Red Hat family.
    pub fn containerd(&self) -> &str {
        or(&self.settings.containerd, self.preset.containerd)
    }

    /// The folder that holds helm's release archives.
    pub fn helm(&self) -> &str {
        or(&self.settings.helm, self.preset.helm)
    }

    /// Where the releases of CentOS that have ended are kept.
    pub fn vault(&self) -> &str {
        or(&self.settings.vault, self.preset.vault)
    }

    /// The root of a distribution's own repositories.
    pub fn distribution(&self, distribution: Distribution, arch: &str) -> &str {
        let mut usual = self.preset.distributions.iter().filter(|(name, _)| *name == distribution);
        match self.settings.distributions.get(&distribution) {
            Some(own) => own.as_str(),
            None if distribution == Distribution::Ubuntu && arch != "amd64" => self.preset.ubuntu_ports,
            None => usual.next().expect("a preset has every distribution").1,
        }
    }

    /// Where CoreDNS is, if kubeadm would look elsewhere: early releases take upstream's new registry for a flat mirror.
    pub fn dns_images(&self, minor: Minor) -> Option<String> {
        self.nested_dns_images().filter(|_| minor < Minor(25))
    }

    /// Upstream alone keeps CoreDNS in a folder of its own.
    pub fn nested_dns_images(&self) -> Option<String> {
        (self.images.prefix() == UPSTREAM.images).then(|| format!("{}/coredns", UPSTREAM.images))
    }

    /// A file of a release on GitHub, with the name of the file beside it that has its digest.
    pub fn release(&self, repository: &str, version: Version, file: &str, digests: Option<&str>) -> Download {
        let github = or(&self.settings.github, self.preset.github);
        let folder = format!("{github}/{repository}/releases/download/v{version}");
        let voucher = digests.map_or(Voucher::Tls, |name| Voucher::List(format!("{folder}/{name}")));
        Download { name: format!("{repository}/v{version}/{file}"), url: format!("{folder}/{file}"), voucher }
    }

    /// A file of a repository on GitHub, as a release has it.
    pub fn tagged_file(&self, repository: &str, version: Version, path: &str) -> Download {
        let (root, name) =
            (or(&self.settings.github_files, self.preset.github_files), format!("{repository}/v{version}/{path}"));
        Download { url: format!("{root}/{name}"), name, voucher: Voucher::Tls }
    }

    /// What to do about a source that is out of reach, or that `key` could replace.
    pub fn way_round(&self, key: &str) -> String {
        let preset =
            if self.settings.preset == Preset::Upstream { "in China, set `sources.preset: china`; " } else { "" };
        format!(
            "{preset}name a mirror in `{key}`, a `sources.proxy` or a `sources.ca`; with no internet, use a `bundle`"
        )
    }
}

fn or<'a>(own: &'a Option<Url>, usual: &'a str) -> &'a str {
    own.as_ref().map_or(usual, Url::as_str)
}

/// The `sources` of an inventory, from the URLs in its hosts' repository files and the cluster's image repository.
pub fn recognise(urls: &[&str], images: &str) -> Value {
    let first = |pattern: &str| {
        let pattern = Regex::new(pattern).expect("this is a regular expression");
        urls.iter().find_map(|url| Some(pattern.captures(url)?[1].to_owned()))
    };
    let packages =
        first(r"^(.*)/core:/stable:/v1\.\d+/").or_else(|| Some(first(r"^(.*/v)1\.\d+/(?:deb|rpm)\b")? + "{minor}"));
    let known = presets::ALL.into_iter().find(|(_, preset)| packages.as_deref() == Some(preset.packages));
    let (name, preset) = known.unwrap_or((Preset::Upstream, UPSTREAM));
    let unusual = |found: Option<String>, usual: &str| found.filter(|found| found != usual);
    json!({
        "preset": (name != Preset::Upstream).then_some(name),
        "packages": unusual(packages, preset.packages),
        "containerd": unusual(first(r"^(.*)/linux/(?:centos|fedora)/.*/stable"), preset.containerd),
        "images": unusual(Some(images.to_owned()).filter(|images| !images.is_empty()), preset.images),
    })
}

/// The kubeadm releases in a package index.
pub fn versions_in(index: &str) -> Vec<Version> {
    let kubeadm = index.split("\n\n").filter(|entry| entry.lines().any(|line| line == "Package: kubeadm"));
    let versions = kubeadm.filter_map(|entry| entry.lines().find_map(|line| line.strip_prefix("Version: ")));
    // A tilde marks an alpha, beta or release candidate.
    versions.filter(|text| !text.contains('~')).flat_map(str::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::Program::*;

    #[test]
    fn every_presets_urls_are_pinned() {
        let listing = presets::ALL.map(|(preset, _)| {
            let sources = Sources::new(&SourceSettings { preset, ..SourceSettings::default() });
            let releases = [(Kubelet, Version(1, 34, 3)), (Containerd, Version(2, 1, 5)), (Runc, Version(1, 3, 4))];
            let more = [(CniPlugins, Version(1, 8, 0)), (Crictl, Version(1, 30, 0)), (Etcd, Version(3, 6, 5))];
            let downloads =
                releases.iter().chain(&more).map(|(program, version)| sources.program(*program, *version, "arm64"));
            let mut lines = vec![format!("# {preset:?}"), sources.packages(Minor(30)), sources.key_source(Minor(24))];
            lines.extend(
                [sources.containerd(), sources.images.prefix(), sources.helm(), sources.vault()].map(String::from),
            );
            lines.extend(sources.dns_images(Minor(24)));
            lines.extend(downloads.map(|download| format!("{}\n  {:?}", download.url, download.voucher)));
            lines.push(sources.tagged_file("projectcalico/calico", Version(3, 31, 0), "manifests/calico.yaml").url);
            lines.extend(sources.mirrors().iter().map(|(name, mirrors)| format!("{name}: {}", mirrors.join(" "))));
            lines.extend(sources.preset.distributions.map(|(name, _)| sources.distribution(name, "arm64").to_owned()));
            lines.join("\n")
        });
        insta::assert_snapshot!(listing.join("\n\n"));
    }

    #[test]
    fn a_preset_or_a_mirror_is_known_by_its_urls() {
        let Locations { packages, images, .. } = presets::of(Preset::China);
        let china = recognise(&[&format!("{}/rpm/", packages.replace("{minor}", "1.30"))], images);
        assert_eq!(china, json!({"preset": "china", "packages": null, "containerd": null, "images": null}));
        let own = recognise(
            &["http://m/k8s/core:/stable:/v1.34/deb/", "http://m/d/linux/centos/9/$basearch/stable"],
            UPSTREAM.images,
        );
        assert_eq!(
            own,
            json!({"preset": null, "packages": "http://m/k8s", "containerd": "http://m/d", "images": null})
        );
    }

    #[test]
    fn only_kubeadms_full_releases_count() {
        let entry = |name: &str, version: &str| format!("Package: {name}\nVersion: {version}\n\n");
        let index = [
            ("kubeadm", "1.34.9-1.1"),
            ("kubeadm", "1.34.10-1.1"),
            ("kubeadm", "1.34.11~rc.0-1.1"),
            ("cri-tools", "1.34.20-1.1"),
        ];
        let index: String = index.iter().map(|(name, version)| entry(name, version)).collect();
        assert_eq!(versions_in(&index), [Version(1, 34, 9), Version(1, 34, 10)]);
    }
}
