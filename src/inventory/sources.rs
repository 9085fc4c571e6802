//! `sources`: where things come from, and the way there.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::schema::secret_source;
use super::yaml::{At, List, Mistake, OrText};
use crate::model::{ImageRepository, ProxyException, RegistryName, SecretSource, Url, Version};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSettings {
    pub preset: Preset,
    pub install: Option<Install>,
    pub packages: Option<Url>,
    pub containerd: Option<Url>,
    pub binaries: Option<Url>,
    pub images: Option<ImageRepository>,
    pub helm: Option<Url>,
    pub vault: Option<Url>,
    pub github: Option<Url>,
    pub github_files: Option<Url>,
    /// Where `bundle` finds each distribution's own packages.
    pub distributions: BTreeMap<Distribution, Url>,
    /// Of the programs that come as plain releases, where ours are not to be used.
    pub versions: BTreeMap<Program, Version>,
    #[serde(deserialize_with = "lists")]
    pub mirrors: BTreeMap<RegistryName, Vec<Url>>,
    pub registries: BTreeMap<RegistryName, Registry>,
    #[serde(deserialize_with = "proxy")]
    pub proxy: Option<Proxy>,
    pub ca: Option<PathBuf>,
    pub bundle: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    #[default]
    Upstream,
    China,
    Tsinghua,
    Ustc,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Install {
    Packages,
    Binaries,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    Ubuntu,
    Debian,
    Centos,
    Rocky,
    Almalinux,
}

/// What can be installed from a plain release, in the order in which it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Runc,
    Containerd,
    CniPlugins,
    Crictl,
    Etcd,
    Kubeadm,
    Kubectl,
    Kubelet,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    pub ca: Option<PathBuf>,
    username: Option<String>,
    #[serde(deserialize_with = "secret_source")]
    password: Option<SecretSource>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proxy {
    pub url: Url,
    #[serde(default, deserialize_with = "list")]
    pub except: Vec<ProxyException>,
    #[serde(default)]
    username: Option<String>,
    #[serde(default, deserialize_with = "secret_source")]
    password: Option<SecretSource>,
}

/// A user name, and where its password is.
pub type Login<'a> = (&'a str, &'a SecretSource);

impl Registry {
    pub fn login(&self) -> Option<Login<'_>> {
        self.username.as_deref().zip(self.password.as_ref())
    }
}

impl Proxy {
    pub fn login(&self) -> Option<Login<'_>> {
        self.username.as_deref().zip(self.password.as_ref())
    }
}

impl SourceSettings {
    /// The same without its secrets, for a lab.
    pub fn without_logins(mut self) -> Self {
        self.registries.values_mut().for_each(|registry| (registry.username, registry.password) = (None, None));
        self.proxy.iter_mut().for_each(|proxy| (proxy.username, proxy.password) = (None, None));
        self
    }

    /// Whether it has anything to tell containerd, beyond a preset.
    pub fn concerns_containerd(&self) -> bool {
        !self.mirrors.is_empty() || !self.registries.is_empty() || self.proxy.is_some() || self.ca.is_some()
    }
}

impl Program {
    pub fn is_kubernetes(self) -> bool {
        self >= Self::Kubeadm
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

pub(super) fn resolve(written: At<SourceSettings>, folder: &Path) -> Result<SourceSettings, Mistake> {
    let registries = written.registries.iter().map(|(name, its)| (name.as_str(), &its.username, &its.password));
    let mut logins = registries.chain(written.proxy.iter().map(|its| ("the proxy", &its.username, &its.password)));
    if let Some((owner, ..)) = logins.find(|(_, username, password)| username.is_some() != password.is_some()) {
        return Err(written.mistake(format!("{owner} needs both `username` and `password`, or neither")));
    }
    if let Some(program) = written.versions.keys().find(|program| program.is_kubernetes()) {
        return Err(written.mistake(format!("`versions` cannot name {program}")).hint("set `kubernetes`"));
    }
    if written.bundle.is_some() && written.install == Some(Install::Packages) {
        return Err(written.mistake("a bundle holds plain binaries").hint("take `install: packages` away"));
    }
    let (mut sources, line) = (written.value, written.line);
    let authorities = sources.registries.values_mut().map(|registry| &mut registry.ca);
    for path in authorities.chain([&mut sources.ca, &mut sources.bundle]).flatten() {
        *path = std::path::absolute(folder.join(&path)).map_err(|error| Mistake::at(line, error))?;
    }
    Ok(sources)
}

fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    List::deserialize(deserializer).map(|list| list.0)
}

fn lists<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<RegistryName, Vec<Url>>, D::Error> {
    let written = BTreeMap::<_, List<Url>>::deserialize(deserializer)?;
    Ok(written.into_iter().map(|(name, list)| (name, list.0)).collect())
}

fn proxy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Proxy>, D::Error> {
    Ok(match Option::deserialize(deserializer)? {
        None => None,
        Some(OrText::Full(proxy)) => Some(proxy),
        Some(OrText::Text(url)) => {
            let url = url.parse().map_err(D::Error::custom)?;
            Some(Proxy { url, except: Vec::new(), username: None, password: None })
        }
    })
}
