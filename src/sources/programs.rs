//! The programs that come as plain releases: which release, and where it is.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Download, Sources, Voucher, or};
use crate::inventory::Program;
use crate::model::{Minor, Version};

/// The release that we install of each of containerd's minors.
const CONTAINERD: [Version; 5] =
    [Version(1, 6, 39), Version(1, 7, 29), Version(2, 0, 7), Version(2, 1, 5), Version(2, 2, 0)];

/// The tags of the images that are not numbered as Kubernetes is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ImageTags {
    pub coredns: String,
    pub etcd: String,
    pub pause: String,
}

impl Sources {
    pub fn program(&self, program: Program, version: Version, arch: &str) -> Download {
        let with_own_digest = |repository, file: String, ending| {
            self.release(repository, version, &file, Some(&format!("{file}.{ending}")))
        };
        match program {
            Program::Kubeadm | Program::Kubectl | Program::Kubelet => {
                let name = format!("release/v{version}/bin/linux/{arch}/{program}");
                let url = format!("{}/{name}", self.binaries());
                Download { voucher: Voucher::List(format!("{url}.sha256")), name, url }
            }
            // The other build needs a newer C library than most servers have.
            Program::Containerd => with_own_digest(
                "containerd/containerd",
                format!("containerd-static-{version}-linux-{arch}.tar.gz"),
                "sha256sum",
            ),
            Program::CniPlugins => with_own_digest(
                "containernetworking/plugins",
                format!("cni-plugins-linux-{arch}-v{version}.tgz"),
                "sha256",
            ),
            Program::Crictl => {
                with_own_digest("kubernetes-sigs/cri-tools", format!("crictl-v{version}-linux-{arch}.tar.gz"), "sha256")
            }
            Program::Runc => {
                self.release("opencontainers/runc", version, &format!("runc.{arch}"), Some("runc.sha256sum"))
            }
            Program::Etcd => self.release(
                "etcd-io/etcd",
                version,
                &format!("etcd-v{version}-linux-{arch}.tar.gz"),
                Some("SHA256SUMS"),
            ),
        }
    }

    /// The releases of `program` that go with a Kubernetes, best first: the inventory's, or ours.
    pub fn releases(&self, program: Program, kubernetes: Version) -> Vec<Version> {
        let usual = match (program, kubernetes.minor()) {
            (Program::Kubeadm | Program::Kubectl | Program::Kubelet, _) => kubernetes,
            (Program::Containerd, Minor(..=31)) => CONTAINERD[1],
            (Program::Containerd, Minor(..=35)) => CONTAINERD[3],
            (Program::Containerd, _) => CONTAINERD[4],
            (Program::Runc, _) => Version(1, 3, 4),
            (Program::CniPlugins, _) => Version(1, 8, 0),
            (Program::Crictl, Minor(minor)) => Version(1, minor, 0),
            // The one that its kubeadm would run.
            (Program::Etcd, Minor(..=33)) => Version(3, 5, 24),
            (Program::Etcd, Minor(34)) => Version(3, 6, 5),
            (Program::Etcd, Minor(35)) => Version(3, 6, 6),
            (Program::Etcd, _) => Version(3, 6, 8),
        };
        let others = CONTAINERD.into_iter().rev().filter(|_| program == Program::Containerd);
        [self.settings.versions.get(&program).copied().unwrap_or(usual)].into_iter().chain(others).collect()
    }

    pub fn etcd_version(&self, kubernetes: Version) -> Version {
        self.releases(Program::Etcd, kubernetes)[0]
    }

    /// The file that names a minor's newest patch.
    pub(super) fn newest_patch(&self, minor: Minor) -> String {
        format!("{}/release/stable-{minor}.txt", self.binaries())
    }

    /// kubeadm runs only on Linux, so a release's tags are read from its source.
    pub(super) fn image_tags(&self, kubernetes: Version) -> String {
        self.tagged_file("kubernetes/kubernetes", kubernetes, "cmd/kubeadm/app/constants/constants.go").url
    }

    fn binaries(&self) -> &str {
        or(&self.settings.binaries, self.preset.binaries)
    }
}

impl ImageTags {
    pub(super) fn find_in(source: &str) -> Option<Self> {
        let constant = |name: &str| {
            let pattern =
                Regex::new(&format!(r#"(?m)^\s*{name}\s*=\s*"([\w.-]+)""#)).expect("this is a regular expression");
            Some(pattern.captures(source)?[1].to_owned())
        };
        Some(Self {
            coredns: constant("CoreDNSVersion")?,
            etcd: constant("DefaultEtcdVersion")?,
            pause: constant("PauseVersion")?,
        })
    }
}

#[test]
fn tags_are_read_from_definitions_and_not_from_comments() {
    let source = "\t// PauseVersion = \"0\"\n\tPauseVersion = \"3.10.1\"\n\tMinExternalEtcdVersion = \"3.5.24-0\"\n\
        \tDefaultEtcdVersion = \"3.6.5-0\"\n\tCoreDNSVersion   = \"v1.12.1\"\n";
    let tags = ImageTags::find_in(source).unwrap();
    assert_eq!([tags.pause, tags.etcd, tags.coredns], ["3.10.1", "3.6.5-0", "v1.12.1"]);
    assert_eq!(ImageTags::find_in("<html>"), None);
}
