//! Passwords and passphrases for `ssh`, which runs this program again to be told them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::Context;

use crate::model::Secret;
use crate::report::{Reporter, Result};

const PASSWORD: &str = "KUBEWRIGHT_SSH_PASSWORD";
const PASSPHRASE: &str = "KUBEWRIGHT_SSH_PASSPHRASE";
/// Set when `ssh` is to run us with a question.
const ASKED: &str = "KUBEWRIGHT_ASKPASS";

/// If this process was started by `ssh` with a question: the answer, if we have one.
pub fn answer() -> Option<Option<String>> {
    std::env::var_os(ASKED)?;
    let question = std::env::args().nth(1).unwrap_or_default();
    Some(match question {
        _ if question.contains("(yes/no") => None,
        _ if question.starts_with("Enter passphrase for") => std::env::var(PASSPHRASE).ok(),
        _ => std::env::var(PASSWORD).ok(),
    })
}

/// Lets `ssh` ask us, and nobody else. Says whether it has anything to ask for.
pub(super) fn arrange(
    ssh: &mut tokio::process::Command,
    password: Option<&Secret>,
    passphrase: Option<&Secret>,
) -> Result<bool> {
    if password.is_none() && passphrase.is_none() {
        return Ok(false);
    }
    ssh.env("SSH_ASKPASS", std::env::current_exe().context("cannot find this program")?)
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env(ASKED, "1");
    ssh.envs(password.map(|secret| (PASSWORD, secret.expose())))
        .envs(passphrase.map(|secret| (PASSPHRASE, secret.expose())));
    if password.is_none() {
        // A failed guess could get this machine banned.
        ssh.args(["-o", "PasswordAuthentication=no", "-o", "KbdInteractiveAuthentication=no"]);
    }
    Ok(true)
}

/// The passphrases that were typed, by the keys that `ssh` would try.
#[derive(Default)]
pub(super) struct Keyring(Mutex<HashMap<Vec<PathBuf>, Option<Secret>>>);

impl Keyring {
    /// Asks once, and only if no other key, on disk or in the agent, can be tried. This blocks, so
    /// that the live display does not write over the question.
    pub fn passphrase(&self, keys: &[PathBuf], is_the_only_key: bool, reporter: &Reporter) -> Option<Secret> {
        let ask = || {
            let first = keys.first()?;

            let in_agent = || match is_the_only_key {
                true => succeeds("ssh-add", &["-T"], Some(&first.with_added_extension("pub"))),
                false => succeeds("ssh-add", &["-l"], None),
            };
            if !keys.iter().all(|key| is_locked(key)) || in_agent() {
                return None;
            }
            reporter.clear();
            rpassword::prompt_password(format!("Passphrase for {}: ", first.display())).ok().map(Secret::new)
        };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(keys.to_vec()).or_insert_with(ask).clone()
    }
}

fn is_locked(key: &Path) -> bool {
    let tried = Command::new("ssh-keygen").args(["-y", "-P", "", "-f"]).arg(key).output();
    tried.is_ok_and(|output| String::from_utf8_lossy(&output.stderr).contains("incorrect passphrase"))
}

fn succeeds(program: &str, options: &[&str], file: Option<&Path>) -> bool {
    let mut command = Command::new(program);
    command.args(options).args(file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}
