//! Taking a backup, and bringing it here.

use std::path::Path;

use anyhow::Context;

use super::fleet::Fleet;
use super::running::Running;
use crate::kube::backup::Backup;
use crate::report::{Problem, Result};
use crate::ssh::{Holder, Script};

/// The file is private, appears only once it has been read back whole, and replaces none.
pub async fn take(fleet: &Fleet<'_>, to: &Path, holder: &Holder) -> Result<Backup> {
    let unwritable = || format!("cannot write {}", to.display());
    let folder = std::path::absolute(to).with_context(unwritable)?.with_file_name("");
    let staged = tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?;
    let running = Running::reach(fleet, &fleet.survey(Some(holder)).await?).await?;
    if running.is_migrating() {
        return Err(Problem::new("the cluster is between two pod ranges, and a backup of that could not be restored")
            .hint("finish with `kubewright migrate` first. The backup from before it is in /var/lib/kubewright/backups on a control plane"));
    }

    fleet.reporter.stage("Taking the backup");
    let api = running.live.api;
    let there = api.back_up(fleet.inventory, &running.cluster.name, running.live.version, "outgoing.tar").await?;
    let fetched = api.connection().download(&there, &mut staged.reopen().with_context(unwritable)?.into()).await;
    api.connection().change(&Script::to("clear up").call("rm -f", [&there])).await?.ok()?;
    fetched?;

    let backup = Backup::open(staged.path())?;
    staged.as_file().sync_all().with_context(unwritable)?;
    staged.persist_noclobber(to).with_context(unwritable)?;
    Ok(backup)
}
