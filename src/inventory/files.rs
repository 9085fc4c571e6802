//! `control_plane_files`: what the control plane's flags name.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::yaml::{At, Mistake};
use crate::model::{AbsolutePath, SecretSource, Secrets};
use crate::report::{Problem, Result};

const LARGEST_FILE: u64 = 1 << 20;

/// What kubeadm or we write there, a file of the user's would fight over.
const TAKEN: [&str; 6] = [
    "/etc/kubernetes/manifests",
    "/etc/kubewright",
    "/etc/kubewright-etcd",
    "/var/lib/etcd",
    "/var/lib/kubelet",
    "/var/lib/kubewright",
];

/// Where a file's content comes from. The last three are the forms of a secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Source(PathBuf),
    Content(String),
    Env(String),
    File(PathBuf),
    Command(String),
}

impl Content {
    pub fn secret(&self) -> Option<SecretSource> {
        match self.clone() {
            Self::Source(_) | Self::Content(_) => None,
            Self::Env(name) => Some(SecretSource::Env(name)),
            Self::File(path) => Some(SecretSource::File(path)),
            Self::Command(line) => Some(SecretSource::Command(line)),
        }
    }

    /// Without `secrets`, a secret is not fetched, and reads as nothing.
    pub fn read(&self, folder: &Path, secrets: Option<&Secrets>) -> Result<Vec<u8>> {
        match (self, self.secret().zip(secrets)) {
            (Self::Source(path), _) => read_source(&folder.join(path)),
            (Self::Content(text), _) => Ok(text.clone().into_bytes()),
            (_, Some((source, secrets))) => Ok(format!("{}\n", secrets.get(&source)?.expose()).into_bytes()),
            (_, None) => Ok(Vec::new()),
        }
    }
}

fn read_source(path: &Path) -> Result<Vec<u8>> {
    let (refusal, mut bytes) =
        (Problem::input(format!("cannot use {} for the control planes", path.display())), Vec::new());
    match std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Err(error) => Err(refusal.cause(error)),
        Ok(size) if size as u64 > LARGEST_FILE => Err(refusal.cause("it is larger than 1 MiB")),
        Ok(_) => Ok(bytes),
    }
}

pub(super) fn resolve(
    written: &IndexMap<At<AbsolutePath>, Content>,
) -> Result<BTreeMap<AbsolutePath, Content>, Mistake> {
    let is_taken = |path: &Path| {
        let is_kubeadms = path.parent() == Some(Path::new("/etc/kubernetes/pki"))
            && path
                .file_stem()
                .is_some_and(|stem| ["ca", "sa", "apiserver", "front-proxy-ca"].iter().any(|own| stem == *own));
        is_kubeadms || path.parent().is_none() || TAKEN.iter().any(|folder| path.starts_with(folder))
    };
    match written.keys().find(|path| is_taken(Path::new(path.as_str()))) {
        Some(path) => Err(path
            .mistake(format!("{} is for kubeadm or kubewright to write", path.value))
            .hint("put your file elsewhere, such as in /etc/kubernetes/files")),
        None => Ok(written.iter().map(|(path, content)| (path.value.clone(), content.clone())).collect()),
    }
}
