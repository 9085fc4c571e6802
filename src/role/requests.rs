//! What steps ask of our side: an upload, a fetch, a reboot.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;

use super::batch::Job;
use super::folder::digest_of;
use super::{Change, Mode, Target};
use crate::host::record;
use crate::report::{Problem, Result};

pub enum Answer {
    /// The step can now do its work.
    RunItAgain,
    Done(Option<Change>),
}

pub async fn answer(request: &str, job: &Job<'_>, target: &Target<'_>, mode: Mode) -> Result<Answer> {
    let Some((step, rendered)) = &job.step else {
        return Err(Problem::new("the host asked for something out of turn"));
    };
    // What is done depends on our own step, never on the host's word alone.
    match (step.kind.name, &step.upload) {
        ("fetch", _) => {
            fetch(job, rendered.get("path"), rendered.get("to"), request.trim_start_matches("fetch "), target, mode)
                .await
        }
        ("reboot", _) if mode == Mode::Apply => {
            let deadline = Duration::from_secs(rendered.get("timeout").parse().unwrap_or_default());
            target.connection.reboot(deadline).await.map(|()| Answer::Done(None))
        }
        (_, Some(upload)) => {
            let receiver = target.control_plane.filter(|_| job.is_for_control_plane()).unwrap_or(target.connection);
            receiver.reporter().working(target.connection.name(), format!("sending {}", upload.path.display()));
            receiver
                .upload(&upload.path, &format!("{}/upload.{}", record::FOLDER, upload.digest))
                .await
                .map(|()| Answer::RunItAgain)
        }
        _ => Err(Problem::new("the host asked for something that the step does not do")),
    }
}

async fn fetch(job: &Job<'_>, path: &str, to: &str, digest: &str, target: &Target<'_>, mode: Mode) -> Result<Answer> {
    let host = target.connection.name();
    let to = if to.is_empty() { format!("fetched/{host}{path}") } else { to.to_owned() };
    let local = target.folder.join(&to);
    if digest_of(&local).is_ok_and(|own| own == digest) {
        return Ok(Answer::Done(None));
    }
    let change = job.change(format!("fetch {path} to {to}"));
    if mode == Mode::Apply {
        target.connection.reporter().changing(host, format!("{}: {}", change.role, change.what));
        let (folder, unwritable) =
            (local.parent().unwrap_or(Path::new(".")), || format!("cannot write {}", local.display()));
        // It is private, and takes the old copy's place only once it is whole.
        let staged = std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::NamedTempFile::new_in(folder))
            .with_context(unwritable)?;
        target.connection.download(path, &mut staged.reopen().with_context(unwritable)?.into()).await?;
        staged.persist(&local).with_context(unwritable)?;
    }
    Ok(Answer::Done(Some(change)))
}
