//! The inventory as it is written, before ranges, groups and defaults are worked out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::yaml::{At, List, Loose, OrText};
use super::{Access, Containerd, Content, KubeadmKind, LabOs, RoleUse, Settings, SourceSettings, endpoint, network};
use crate::model::{
    AbsolutePath, CheckName, Checksum, GroupName, LabelKey, LabelValue, Name, RoleName, SecretSource, Taint,
    WantedVersion,
};

/// Names, perhaps with a range, each with an address or a full entry.
pub type Section = IndexMap<At<String>, At<OrText<Entry>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub name: Option<Name>,
    pub kubernetes: Option<At<WantedVersion>>,
    pub adopt: Option<Checksum>,
    pub ssh: Option<At<OrText<Access>>>,
    pub control_planes: Section,
    pub workers: Section,
    pub hosts: Section,
    pub groups: IndexMap<At<String>, Entry>,
    pub network: At<network::Entry>,
    pub schedule_on_control_planes: Option<bool>,
    pub kubelet: At<Settings>,
    pub containerd: Containerd,
    pub sources: At<SourceSettings>,
    pub kubeadm: BTreeMap<KubeadmKind, At<Settings>>,
    pub waive: List<CheckName>,
    /// A host that is listed elsewhere too needs only its name.
    pub etcd: IndexMap<At<String>, Option<At<OrText<Entry>>>>,
    pub endpoint: At<endpoint::Entry>,
    pub control_plane_files: IndexMap<At<AbsolutePath>, Content>,
    pub renew_certificates: Option<bool>,
    pub vars: Variables,
    pub roles: Vec<RoleUse>,
    pub replace: IndexMap<At<String>, At<RoleName>>,
    pub folder: Option<PathBuf>,
}

pub type Variables = IndexMap<At<String>, Loose>;

/// The settings of a host or a group.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub address: Option<At<String>>,
    pub ssh: Option<At<OrText<Access>>>,
    pub os: Option<LabOs>,
    pub kubernetes: Option<At<WantedVersion>>,
    pub groups: List<GroupName>,
    pub labels: IndexMap<LabelKey, LabelValue>,
    pub taints: List<Taint>,
    pub kubelet: At<Settings>,
    pub containerd: Containerd,
    pub waive: List<CheckName>,
    pub vars: Variables,
}

/// Refuses a secret that is written out, without repeating it.
pub fn secret_source<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SecretSource>, D::Error> {
    match Option::deserialize(deserializer)? {
        None => Ok(None),
        Some(OrText::Full(source)) => Ok(Some(source)),
        Some(OrText::Text(_)) => Err(D::Error::custom(
            "a secret cannot be written in the inventory: use {env: NAME}, {file: PATH} or {command: LINE}",
        )),
    }
}

/// Refuses registry credentials, which would be printed in plans and readable by anyone on the host.
pub fn without_credentials<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Settings, D::Error> {
    fn has_credentials(table: &Settings) -> bool {
        let is_secret = |key: &str| {
            ["auth", "auths", "authorization", "password", "identitytoken"].contains(&key.to_lowercase().as_str())
        };
        table.iter().any(|(key, value)| is_secret(key) || value.as_object().is_some_and(has_credentials))
    }
    match Settings::deserialize(deserializer)? {
        table if has_credentials(&table) => Err(D::Error::custom(
            "a registry's credentials cannot be written here: name them under `sources.registries`",
        )),
        table => Ok(table),
    }
}
