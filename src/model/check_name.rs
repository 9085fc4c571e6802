use std::fmt;

use serde::{Deserialize, Serialize};

/// A named check: what reports print, and what `waive` takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CheckName {
    Architecture,
    Cpus,
    Memory,
    Disk,
    Identity,
    Kernel,
    Cgroups,
    Clock,
    Resolver,
    Ports,
    Connectivity,
    Endpoint,
    DefaultRoute,
    Ranges,
    Sources,
    Leftovers,
    Containerd,
    Proof,
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
