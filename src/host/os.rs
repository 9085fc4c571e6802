//! Which distribution a host runs, from its `os-release`.

use serde::Serialize;

use crate::ssh::template;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Debian,
    RedHat,
}

impl Family {
    pub fn word(self) -> &'static str {
        if self == Self::Debian { "debian" } else { "redhat" }
    }

    /// The shell that drives its package manager.
    pub fn packager(self) -> &'static str {
        if self == Self::Debian { template!("steps/apt.sh") } else { template!("steps/dnf.sh") }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Os {
    pub id: String,
    pub name: String,
    pub version: String,
    /// The version's first number.
    pub major: String,
    /// Absent for a distribution that we cannot install on.
    pub family: Option<Family>,
}

impl Os {
    /// As a bundle names it.
    pub fn system(&self) -> String {
        format!("{}-{}", self.id, if self.id == "ubuntu" { &self.version } else { &self.major })
    }

    pub fn parse(os_release: &str) -> Self {
        let field = |key: &str| {
            let value = os_release.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches(['"', '\'']).to_owned()
        };
        let (id, like, version) = (field("ID").to_lowercase(), field("ID_LIKE"), field("VERSION_ID"));
        let is_like = |name: &str| id == name || like.split(' ').any(|relative| relative == name);
        let family = if is_like("debian") || is_like("ubuntu") {
            Some(Family::Debian)
        } else if is_like("rhel") || is_like("centos") || matches!(&*id, "ol" | "fedora") {
            Some(Family::RedHat)
        } else {
            None
        };
        let name = [field("PRETTY_NAME"), id.clone()].into_iter().find(|name| !name.is_empty());
        let major = version.split('.').next().unwrap_or_default().to_owned();
        Self { name: name.unwrap_or("an unknown system".to_owned()), id, version, major, family }
    }
}
