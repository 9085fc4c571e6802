//! Every URL in the product.

use crate::inventory::{Distribution, Preset};

#[derive(Debug, Clone, Copy)]
pub(super) struct Locations {
    pub packages: &'static str,
    pub containerd: &'static str,
    pub binaries: &'static str,
    pub images: &'static str,
    pub helm: &'static str,
    pub vault: &'static str,
    pub github: &'static str,
    pub github_files: &'static str,
    /// For the registries that workloads pull from.
    pub mirrors: &'static [(&'static str, &'static str)],
    /// For bundles.
    pub distributions: [(Distribution, &'static str); 5],
    /// Ubuntu keeps every architecture but amd64 apart.
    pub ubuntu_ports: &'static str,
}

pub(super) const UPSTREAM: Locations = Locations {
    packages: "https://pkgs.k8s.io",
    containerd: "https://download.docker.com",
    binaries: "https://dl.k8s.io",
    images: "registry.k8s.io",
    helm: "https://get.helm.sh",
    vault: "https://vault.centos.org",
    github: "https://github.com",
    github_files: "https://raw.githubusercontent.com",
    mirrors: &[],
    distributions: [
        (Distribution::Ubuntu, "https://archive.ubuntu.com/ubuntu"),
        (Distribution::Debian, "https://deb.debian.org/debian"),
        (Distribution::Centos, "https://mirror.stream.centos.org"),
        (Distribution::Rocky, "https://dl.rockylinux.org/pub/rocky"),
        (Distribution::Almalinux, "https://repo.almalinux.org/almalinux"),
    ],
    ubuntu_ports: "https://ports.ubuntu.com/ubuntu-ports",
};

const CHINA: Locations = Locations {
    packages: "https://mirrors.aliyun.com/kubernetes-new/core/stable/v{minor}",
    containerd: "https://mirrors.aliyun.com/docker-ce",
    binaries: "https://files.m.daocloud.io/dl.k8s.io",
    images: "registry.aliyuncs.com/google_containers",
    helm: "https://files.m.daocloud.io/get.helm.sh",
    vault: "https://mirrors.aliyun.com/centos-vault",
    github: "https://files.m.daocloud.io/github.com",
    github_files: "https://files.m.daocloud.io/raw.githubusercontent.com",
    mirrors: &[
        ("docker.io", "https://docker.m.daocloud.io"),
        ("ghcr.io", "https://ghcr.m.daocloud.io"),
        ("quay.io", "https://quay.m.daocloud.io"),
        ("registry.k8s.io", "https://k8s.m.daocloud.io"),
    ],
    distributions: [
        (Distribution::Ubuntu, "https://mirrors.aliyun.com/ubuntu"),
        (Distribution::Debian, "https://mirrors.aliyun.com/debian"),
        (Distribution::Centos, "https://mirrors.aliyun.com/centos-stream"),
        (Distribution::Rocky, "https://mirrors.aliyun.com/rockylinux"),
        (Distribution::Almalinux, "https://mirrors.aliyun.com/almalinux"),
    ],
    ubuntu_ports: "https://mirrors.aliyun.com/ubuntu-ports",
};

/// The universities mirror packages, and no images or releases.
const TSINGHUA: Locations = Locations {
    packages: "https://mirrors.tuna.tsinghua.edu.cn/kubernetes",
    containerd: "https://mirrors.tuna.tsinghua.edu.cn/docker-ce",
    ..CHINA
};

const USTC: Locations = Locations {
    packages: "https://mirrors.ustc.edu.cn/kubernetes",
    containerd: "https://mirrors.ustc.edu.cn/docker-ce",
    ..CHINA
};

pub(super) const ALL: [(Preset, Locations); 4] =
    [(Preset::Upstream, UPSTREAM), (Preset::China, CHINA), (Preset::Tsinghua, TSINGHUA), (Preset::Ustc, USTC)];

/// Docker Hub's name in images, and the host that answers for it.
pub(super) const DOCKER_HUB: (&str, &str) = ("docker.io", "registry-1.docker.io");

/// What the open lab starts from.
pub const UBUNTU_IMAGE: &str = "ubuntu:24.04";
pub const CENTOS_IMAGE: &str = "quay.io/centos/centos:stream9";

pub(super) fn of(preset: Preset) -> Locations {
    ALL.into_iter().find(|(name, _)| *name == preset).expect("every preset is in the table").1
}
