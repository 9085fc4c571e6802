//! The command line: arguments, questions, results and exit codes.

mod apply;
mod arguments;
mod ask;
mod bundle;
mod commands;
mod import;
mod init;
mod kubeconfig;
mod lab;
mod login;
mod maintain;
mod meet;
mod roles;
mod session;
mod show;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use crate::report::{Problem, Result};
use crate::ssh::askpass;
use arguments::Arguments;
use session::Session;

/// The exit codes, which scripts rely on.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    ChangesNotMade = 3,
}

pub fn main() -> ExitCode {
    if let Some(answer) = askpass::answer() {
        return answer.inspect(|answer| println!("{answer}")).map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS);
    }
    let Arguments { options, command } = Arguments::parse();
    let session = Session::new(options);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be started");
    let exit = runtime
        .block_on(session.animated(commands::run(&session, command)))
        .unwrap_or_else(|problem| session.fail(&problem));
    session.reporter.tell_timings();
    // A question that is still waiting for its answer must not keep us here.
    runtime.shutdown_background();
    ExitCode::from(exit as u8)
}

/// A command's output never takes the place of a file, or of a link to none.
fn require_absent(path: &Path, hint: &str) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Problem::new(format!("{} exists already", path.display())).hint(hint)),
        Err(_) => Ok(()),
    }
}
