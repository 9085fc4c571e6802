//! Running programs on this machine.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::process::Command;

use crate::report::{Problem, Result};

const DEADLINE: Duration = Duration::from_secs(180);

/// Names everything that is missing before anything starts. We install nothing.
pub fn require(programs: &[&str]) -> Result<()> {
    let missing: Vec<_> = programs.iter().copied().filter(|program| which::which(program).is_err()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Problem::new(format!("the lab needs {}, which this machine lacks", missing.join(" and ")))
        .hint("install what is named; in kubewright's source folder, `make tools` does that for all but Docker and micromamba"))
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What a short command printed.
pub async fn run(command: &mut Command) -> Result<String> {
    let words = [command.as_std().get_program()].into_iter().chain(command.as_std().get_args().take(1));
    let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = tokio::time::timeout(DEADLINE, command.output()).await;
    let output =
        output.with_context(|| format!("`{name}` did not finish"))?.with_context(|| format!("cannot run `{name}`"))?;
    if !output.status.success() {
        return Err(Problem::new(format!("`{name}` failed")).output(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub async fn docker(arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Result<String> {
    run(command("docker").args(arguments)).await
}
