//! Where packages and images come from. Every URL in the product is in this file.

mod depot;

pub use depot::{Depot, Download, Stock, Voucher};

use regex::Regex;
use serde_json::{Value, json};

use crate::inventory::{Preset, ReleaseVersions, SourceSettings};
use crate::model::{ImageRepository, Minor, Version};

struct Locations {
    packages: &'static str,
    containerd: &'static str,
    images: &'static str,
    helm: &'static str,
    vault: &'static str,
    github: &'static str,
    github_files: &'static str,
}

const UPSTREAM: Locations = Locations {
    packages: "https://pkgs.k8s.io",
    containerd: "https://download.docker.com",
    images: "registry.k8s.io",
    helm: "https://get.helm.sh",
    vault: "https://vault.centos.org",
    github: "https://github.com",
    github_files: "https://raw.githubusercontent.com",
};

const CHINA: Locations = Locations {
    packages: "https://mirrors.aliyun.com/kubernetes-new/core/stable/v{minor}",
    containerd: "https://mirrors.aliyun.com/docker-ce",
    images: "registry.aliyuncs.com/google_containers",
    helm: UPSTREAM.helm,
    vault: "https://mirrors.aliyun.com/centos-vault",
    github: "https://files.m.daocloud.io/github.com",
    github_files: "https://files.m.daocloud.io/raw.githubusercontent.com",
};

/// What the open lab starts from.
pub const UBUNTU_IMAGE: &str = "ubuntu:24.04";
pub const CENTOS_IMAGE: &str = "quay.io/centos/centos:stream9";

#[derive(Debug, Clone)]
pub struct Sources {
    packages: String,
    /// The root of Docker's repositories, which have containerd for the Red Hat family.
    pub containerd: String,
    pub images: ImageRepository,
    /// The folder that holds helm's release archives.
    pub helm: String,
    /// Where the releases of CentOS that have ended are kept.
    pub vault: String,
    github: String,
    github_files: String,
    versions: ReleaseVersions,
}

impl Sources {
    pub fn new(settings: &SourceSettings) -> Self {
        let preset = match settings.preset {
            Preset::Upstream => UPSTREAM,
            Preset::China => CHINA,
        };
        Self {
            packages: settings.packages.as_ref().map_or(preset.packages, |url| url.as_str()).to_owned(),
            containerd: settings.containerd.as_ref().map_or(preset.containerd, |url| url.as_str()).to_owned(),
            vault: settings.vault.as_ref().map_or(preset.vault, |url| url.as_str()).to_owned(),
            github: settings.github.as_ref().map_or(preset.github, |url| url.as_str()).to_owned(),
            github_files: settings.github_files.as_ref().map_or(preset.github_files, |url| url.as_str()).to_owned(),
            versions: settings.versions,
            helm: settings.helm.as_ref().map_or(preset.helm, |url| url.as_str()).to_owned(),
            images: settings.images.clone().unwrap_or_else(|| preset.images.parse().expect("presets are valid")),
        }
    }

    /// The folder that holds `deb/` and `rpm/` for a minor. Without `{minor}`, the layout is upstream's.
    pub fn packages(&self, minor: Minor) -> String {
        if self.packages.contains("{minor}") {
            self.packages.replace("{minor}", &minor.to_string())
        } else {
            format!("{}/core:/stable:/v{minor}", self.packages)
        }
    }

    /// The folder whose signing key verifies a minor. One key signs them all, but upstream leaves
    /// an expired copy of it beside minors that it no longer builds.
    pub fn key_source(&self, minor: Minor) -> String {
        let is_preset = [UPSTREAM.packages, CHINA.packages].contains(&self.packages.as_str());
        self.packages(if is_preset { minor.max(Minor::NEWEST_KNOWN) } else { minor })
    }

    /// Where CoreDNS is, if kubeadm would look elsewhere: early 1.24 takes upstream's new registry for a flat mirror.
    pub fn dns_images(&self, minor: Minor) -> Option<String> {
        (self.images.prefix() == UPSTREAM.images && minor < Minor(25)).then(|| format!("{}/coredns", UPSTREAM.images))
    }

    /// The etcd that we install for a minor: the one that its kubeadm would run.
    pub fn etcd_version(&self, minor: Minor) -> Version {
        self.versions.etcd.unwrap_or(match minor {
            Minor(..=33) => Version(3, 5, 24),
            Minor(34) => Version(3, 6, 5),
            Minor(35) => Version(3, 6, 6),
            _ => Version(3, 6, 8),
        })
    }

    pub fn etcd(&self, version: Version, arch: &str) -> Download {
        self.release("etcd-io/etcd", version, &format!("etcd-v{version}-linux-{arch}.tar.gz"), Some("SHA256SUMS"))
    }

    /// A file of a release on GitHub, with the name of the file beside it that has its digest.
    pub fn release(&self, repository: &str, version: Version, file: &str, digests: Option<&str>) -> Download {
        let folder = format!("{}/{repository}/releases/download/v{version}", self.github);
        let voucher = digests.map_or(Voucher::Tls, |name| Voucher::List(format!("{folder}/{name}")));
        Download { name: format!("{repository}/v{version}/{file}"), url: format!("{folder}/{file}"), voucher }
    }

    /// A file of a repository on GitHub, as a release has it.
    pub fn tagged_file(&self, repository: &str, version: Version, path: &str) -> Download {
        let name = format!("{repository}/v{version}/{path}");
        Download { url: format!("{}/{name}", self.github_files), name, voucher: Voucher::Tls }
    }

    /// The list of a minor's packages. The deb and rpm repositories carry the same releases.
    pub fn package_index(&self, minor: Minor) -> String {
        format!("{}/deb/Packages", self.packages(minor))
    }
}

/// The `sources` of an inventory, from the URLs in its hosts' repository files and the cluster's image repository.
pub fn recognise(urls: &[&str], images: &str) -> Value {
    let first = |pattern: &str| {
        let pattern = Regex::new(pattern).expect("this is a regular expression");
        urls.iter().find_map(|url| Some(pattern.captures(url)?[1].to_owned()))
    };
    let packages =
        first(r"^(.*)/core:/stable:/v1\.\d+/").or_else(|| Some(first(r"^(.*/v)1\.\d+/(?:deb|rpm)\b")? + "{minor}"));
    let is_china = packages.as_deref() == Some(CHINA.packages);
    let preset = if is_china { CHINA } else { UPSTREAM };
    let unusual = |found: Option<String>, usual: &str| found.filter(|found| found != usual);
    json!({
        "preset": is_china.then_some(Preset::China),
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

    #[test]
    fn defaults_point_upstream_and_presets_keep_their_own_layout() {
        let upstream = Sources::new(&SourceSettings::default());
        assert_eq!(upstream.packages(Minor(34)), "https://pkgs.k8s.io/core:/stable:/v1.34");
        assert_eq!(upstream.images.prefix(), "registry.k8s.io");
        assert_eq!(upstream.key_source(Minor(24)), upstream.packages(Minor::NEWEST_KNOWN));
        assert_eq!(upstream.dns_images(Minor(24)).as_deref(), Some("registry.k8s.io/coredns"));
        let china = Sources::new(&SourceSettings { preset: Preset::China, ..SourceSettings::default() });
        assert_eq!(china.packages(Minor(30)), "https://mirrors.aliyun.com/kubernetes-new/core/stable/v1.30");
    }

    #[test]
    fn a_preset_or_a_mirror_is_known_by_its_urls() {
        let china = recognise(&[&format!("{}/rpm/", CHINA.packages.replace("{minor}", "1.30"))], CHINA.images);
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
