//! Programs from plain releases, on a host.

use std::time::Duration;

use super::{cargo, record};
use crate::inventory::Program;
use crate::model::Version;
use crate::report::Result;
use crate::sources::Stock;
use crate::ssh::{Connection, Script, template};

/// What the record has for a program while it is being installed.
pub const UNFINISHED: Version = Version(0, 0, 0);

pub struct Release {
    pub program: Program,
    pub version: Version,
    pub stock: Stock,
}

/// Once they have been delivered.
pub async fn install(host: &Connection, releases: &[Release]) -> Result<()> {
    let script =
        record::script("install the programs").within(Duration::from_secs(600)).code(template!("host/programs.sh"));
    let each = |script: Script, release: &Release| {
        script.call(
            "install_program",
            [release.program.to_string(), release.version.to_string(), cargo::path(&release.stock)],
        )
    };
    host.change(&releases.iter().fold(script, each)).await?.ok().map(drop)
}
