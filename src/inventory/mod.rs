//! The user's description of a cluster, validated.

mod endpoint;
mod files;
mod hosts;
pub mod import;
mod network;
mod pattern;
mod range;
mod resolve;
mod roles;
mod schema;
mod sources;
#[cfg(test)]
pub mod tests;
pub mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use endpoint::Endpoint;
pub use files::Content;
pub use network::{Location, Network, NetworkOptions, Plugin, ProxyMode};
pub use pattern::Pattern;
pub use roles::{Phase, RoleUse, Variable};
pub use sources::{Distribution, Install, Login, Preset, Program, SourceSettings};

use crate::model::{
    AbsolutePath, Address, CheckName, Checksum, GroupName, LabelKey, LabelValue, Name, RoleName, SecretSource, SshWord,
    Taint, Version, VersionPrefix, WantedVersion,
};
use crate::report::{Problem, Result};
use yaml::{At, Document, Mistake};

/// Free-form settings that are passed on to another program.
pub type Settings = Map<String, Value>;

#[derive(Debug, Clone, Serialize)]
pub struct Inventory {
    /// The file, as the user named it.
    #[serde(skip)]
    pub path: PathBuf,
    /// Where `roles/` is, and where relative paths start.
    pub folder: PathBuf,
    #[serde(skip)]
    document: Document,
    pub name: Option<Name>,
    /// Absent when the inventory lists only `hosts`.
    pub cluster: Option<Cluster>,
    pub sources: SourceSettings,
    /// Control planes, then workers, then the others, each in the order written.
    pub hosts: Vec<Host>,
    pub roles: Vec<RoleUse>,
    /// Built-in roles, each with the user's role that runs in its place.
    pub replace: IndexMap<At<String>, At<RoleName>>,
}

impl Inventory {
    pub fn load(path: &Path) -> Result<Self> {
        let document = Document::open(path)
            .map_err(|problem| problem.hint("name the inventory with -f FILE, or write one with `kubewright init`"))?;
        Self::parse(&document, path)
    }

    pub fn parse(document: &Document, path: &Path) -> Result<Self> {
        resolve::inventory(document.read()?, document, path).map_err(|mistake| document.explain(mistake))
    }

    pub fn text(&self) -> &str {
        self.document.text()
    }

    /// A mistake in this inventory, as the user sees it.
    pub fn explain(&self, mistake: Mistake) -> Problem {
        self.document.explain(mistake)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.is_node())
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.is_control_plane())
    }

    pub fn etcd_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.runs_etcd)
    }

    /// The nodes and etcd's hosts.
    pub fn cluster_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.serves_the_cluster())
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Cluster {
    pub name: Name,
    pub kubernetes: WantedVersion,
    /// The digest of the CA of a cluster that something else built, whose nodes count as ours.
    pub adopt: Option<Checksum>,
    pub network: Network,
    pub network_options: NetworkOptions,
    pub endpoint: Endpoint,
    pub etcd: EtcdPlace,
    pub schedule_on_control_planes: bool,
    /// Whether a timer on each control plane renews certificates before they expire.
    pub renew_certificates: bool,
    /// Laid over the kubeadm documents that we generate.
    pub kubeadm: BTreeMap<KubeadmKind, Settings>,
    pub control_plane_files: BTreeMap<AbsolutePath, Content>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EtcdPlace {
    /// A static pod on each control plane.
    Stacked,
    /// Our own unit on each of the hosts under `etcd`.
    External,
    /// Someone else's, which `kubeadm` names.
    Existing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KubeadmKind {
    InitConfiguration,
    JoinConfiguration,
    ClusterConfiguration,
    KubeletConfiguration,
    KubeProxyConfiguration,
}

#[derive(Debug, Clone, Serialize)]
pub struct Host {
    pub name: Name,
    pub kind: Kind,
    /// Whether it is listed under `etcd`.
    pub runs_etcd: bool,
    pub address: Address,
    pub ssh: Access,
    /// What the lab starts for this host. Real hosts are detected.
    pub os: LabOs,
    /// Set where the host is to differ from the cluster.
    pub kubernetes: Option<WantedVersion>,
    pub groups: Vec<GroupName>,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub taints: Vec<Taint>,
    pub kubelet: Settings,
    pub containerd: Containerd,
    pub waive: BTreeSet<CheckName>,
    pub vars: BTreeMap<String, Variable>,
}

impl Host {
    /// The inventory key that lists etcd's hosts, which is also the name of their group.
    pub const ETCD: &str = "etcd";

    pub fn is_node(&self) -> bool {
        self.kind != Kind::Other
    }

    pub fn serves_the_cluster(&self) -> bool {
        self.is_node() || self.runs_etcd
    }

    /// The groups that it is in by where it is listed, widest first.
    pub fn sections(&self) -> impl Iterator<Item = &'static str> + use<> {
        ["all", self.kind.section()].into_iter().chain(self.runs_etcd.then_some(Self::ETCD))
    }

    pub fn is_control_plane(&self) -> bool {
        self.kind == Kind::ControlPlane
    }

    pub fn waives(&self, check: CheckName) -> bool {
        self.waive.contains(&check)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ControlPlane,
    Worker,
    /// Outside the cluster.
    Other,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::ControlPlane, Self::Worker, Self::Other];

    /// The inventory key that lists such hosts, which is also the name of their group.
    pub fn section(self) -> &'static str {
        match self {
            Self::ControlPlane => "control_planes",
            Self::Worker => "workers",
            Self::Other => "hosts",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ControlPlane => "control plane",
            Self::Worker => "worker",
            Self::Other => "host",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LabOs {
    #[default]
    Ubuntu,
    Centos,
}

impl LabOs {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ubuntu => "ubuntu",
            Self::Centos => "centos",
        }
    }
}

/// How to get a shell on a host. What is unset is left to the user's SSH configuration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// `ssh: local`: the host is the machine that we run on.
    #[serde(skip_deserializing)]
    pub local: bool,
    pub user: Option<SshWord>,
    pub host: Option<SshWord>,
    pub port: Option<u16>,
    pub key: Option<PathBuf>,
    pub jump: Option<SshWord>,
    pub config: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    #[serde(deserialize_with = "schema::secret_source")]
    pub password: Option<SecretSource>,
    #[serde(deserialize_with = "schema::secret_source")]
    pub sudo_password: Option<SecretSource>,
    #[serde(deserialize_with = "schema::secret_source")]
    pub passphrase: Option<SecretSource>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Containerd {
    pub version: Option<VersionPrefix>,
    pub root: Option<AbsolutePath>,
    /// Laid over containerd's `config.toml`.
    #[serde(deserialize_with = "schema::without_credentials")]
    pub config: Settings,
    /// Those of `sources.versions` that apply, where containerd came as plain binaries.
    #[serde(skip)]
    pub releases: Vec<(Program, Version)>,
}
