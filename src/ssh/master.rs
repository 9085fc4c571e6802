//! The `ssh` process that carries all of a host's traffic.
//!
//! We start it ourselves, because the `openssh` builder rules out passwords and would loosen a
//! strict host key policy, and then attach to its socket.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use openssh::Session;
use tempfile::TempDir;
use tokio::process::Command;

use super::askpass;
use super::login::Login;
use crate::report::{Problem, Result};

const LOGIN_DEADLINE: Duration = Duration::from_secs(45);

const OPTIONS: [&str; 11] = [
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    // Should we be killed, the master goes by itself.
    "ControlPersist=10",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "RequestTTY=no",
    "NumberOfPasswordPrompts=1",
    // The level at which ssh names the host key.
    "LogLevel=DEBUG1",
];

pub(super) struct Master {
    pub session: Arc<Session>,
    _socket_folder: TempDir,
}

/// A login that did not work, and whether trying again might help.
pub(super) struct Refusal {
    pub problem: Problem,
    pub may_pass: bool,
    pub was_crowded_out: bool,
}

impl<E: Into<Problem>> From<E> for Refusal {
    fn from(problem: E) -> Self {
        Self { problem: problem.into(), may_pass: false, was_crowded_out: false }
    }
}

impl Master {
    /// A busy sshd drops some new connections before they log in, so that alone is tried again.
    pub async fn start(login: &Login) -> Result<Self, Refusal> {
        let settings = Settings::of(login).await?;
        let mut pauses = [200, 600, 1500, 3000].map(Duration::from_millis).into_iter();
        loop {
            match (Self::try_once(login, &settings).await, pauses.next()) {
                (Err(refusal), Some(pause)) if refusal.was_crowded_out => {
                    tokio::time::sleep(
                        pause.mul_f64(0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX)),
                    )
                    .await;
                }
                (outcome, _) => return outcome,
            }
        }
    }

    async fn try_once(login: &Login, settings: &Settings) -> Result<Self, Refusal> {
        // Socket paths are limited to about 100 bytes, which rules out macOS's temporary folder.
        let folder = tempfile::Builder::new()
            .prefix("kubewright-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp");
        let folder = folder.context("cannot make a folder for the SSH socket")?;
        let (socket, log) = (folder.path().join("socket"), folder.path().join("log"));
        let log_file = File::options().create(true).append(true).open(&log).context("cannot make the SSH log")?;
        let _turn = if settings.is_indirect { &login.shared.jumped } else { &login.shared.direct }.acquire().await;

        let typed = || login.shared.keyring.passphrase(&settings.keys, login.access.key.is_some(), &login.reporter);
        let passphrase = login.passphrase.clone().or_else(|| login.password.is_none().then(typed)?);
        let mut command = ssh(login);
        let batch = if askpass::arrange(&mut command, login.password.as_ref(), passphrase.as_ref())? {
            "BatchMode no"
        } else {
            "BatchMode yes"
        };
        command.args(["-o", batch]);
        if settings.jump.is_some() {
            let config = folder.path().join("config");
            std::fs::write(&config, config_for_jump(login, settings, batch))
                .context("cannot write an SSH configuration")?;
            // The last -F counts.
            command.arg("-F").arg(config);
        }
        command.args(["-M", "-N", "-f", "-S"]).arg(&socket).arg("-E").arg(&log).stdout(Stdio::null()).stderr(log_file);
        command.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        command.args(["-o", &format!("StrictHostKeyChecking={}", settings.host_key_policy)]);
        let status = tokio::time::timeout(LOGIN_DEADLINE, command.args(["--", &login.destination]).status()).await;

        let log = String::from_utf8_lossy(&std::fs::read(&log).context("cannot read the SSH log")?).into_owned();
        match status {
            Ok(Ok(status)) if status.success() => {}
            Ok(_) => return Err(refusal(login, settings, &log)),
            Err(_) => return Err(refusal(login, settings, &format!("{log}\nThe login timed out."))),
        }
        if log.contains("Permanently added") {
            let key = log.lines().rev().find_map(|line| line.strip_prefix("debug1: Server host key: "));
            login.reporter.note(format!("{}: remembered its new host key, {}", login.name, key.unwrap_or_default()));
        }
        Ok(Self { session: Arc::new(Session::resume_mux(socket.into(), None)), _socket_folder: folder })
    }

    pub async fn stop(self) {
        if let Some(session) = Arc::into_inner(self.session) {
            // A master that cannot be told to stop has stopped, or will when it falls idle.
            let _ = session.close().await;
        }
    }
}

fn ssh(login: &Login) -> Command {
    let access = &login.access;
    let mut command = Command::new("ssh");
    command.stdin(Stdio::null()).kill_on_drop(true);
    let options = [
        ("-F", access.config.as_ref().map(|path| path.to_string_lossy().into_owned())),
        ("-l", access.user.as_ref().map(ToString::to_string)),
        ("-p", access.port.map(|port| port.to_string())),
        ("-J", access.jump.as_ref().map(ToString::to_string)),
        ("-o", access.key.as_ref().map(|path| format!("IdentityFile={}", quoted(path)))),
        ("-o", access.key.as_ref().map(|_| "IdentitiesOnly=yes".to_owned())),
        ("-o", access.known_hosts.as_ref().map(|path| format!("UserKnownHostsFile={}", quoted(path)))),
    ];
    for (flag, value) in options {
        command.args(value.iter().flat_map(|value| [flag, value]));
    }
    command
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

/// What ssh makes of the inventory and the user's configuration together.
pub(super) struct Settings {
    host_key_policy: &'static str,
    jump: Option<String>,
    /// Through a jump host or a proxy command.
    pub is_indirect: bool,
    pub hostname: String,
    /// The private keys that it would try, and that exist.
    keys: Vec<PathBuf>,
}

impl Settings {
    pub async fn of(login: &Login) -> Result<Self> {
        let output = ssh(login).args(["-G", "--", &login.destination]).output().await;
        let output =
            output.map_err(|error| Problem::new("cannot run ssh").cause(error).hint("install the OpenSSH client"))?;
        if !output.status.success() {
            return Err(
                Problem::new("ssh does not accept its configuration").output(&String::from_utf8_lossy(&output.stderr))
            );
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let setting = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        // New keys are remembered and changed ones refused, unless the user's settings are stricter still.
        let host_key_policy = if setting("stricthostkeychecking") == Some("true") { "yes" } else { "accept-new" };
        let locate = |path: &str| {
            path.strip_prefix("~/").zip(std::env::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest))
        };
        let keys = text
            .lines()
            .filter_map(|line| line.strip_prefix("identityfile "))
            .map(locate)
            .filter(|key: &PathBuf| key.is_file())
            .collect();
        let (jump, hostname) =
            (setting("proxyjump").map(String::from), setting("hostname").unwrap_or(&login.destination).to_owned());
        Ok(Self {
            host_key_policy,
            is_indirect: jump.is_some() || setting("proxycommand").is_some(),
            jump,
            hostname,
            keys,
        })
    }
}

/// Options on the command line do not reach a jump host, but a configuration file does.
fn config_for_jump(login: &Login, settings: &Settings, batch: &str) -> String {
    let access = &login.access;
    let mut config = format!("{batch}\nConnectTimeout 10\nNumberOfPasswordPrompts 1\n");
    config.extend(access.key.iter().map(|key| format!("IdentityFile {}\n", quoted(key))));
    config.extend(access.known_hosts.iter().map(|file| format!("UserKnownHostsFile {}\n", quoted(file))));
    config += &match &access.config {
        // ssh would refuse to include a file that others may write to, such as /dev/null.
        Some(path) => std::fs::read_to_string(path).unwrap_or_default(),
        None => "Include ~/.ssh/config /etc/ssh/ssh_config".to_owned(),
    };
    // Last, so that the user's own policy for the jump host wins.
    config + &format!("\nHost *\nStrictHostKeyChecking {}\n", settings.host_key_policy)
}

fn refusal(login: &Login, settings: &Settings, log: &str) -> Refusal {
    let is_chatter = |line: &&str| ["debug1:", "OpenSSH_", "@"].iter().any(|start| line.starts_with(start));
    let said: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty() && !is_chatter(line)).collect();
    let through = settings.jump.as_ref().map(|jump| format!(", through {jump}")).unwrap_or_default();
    let problem = Problem::new(format!("cannot log in to {} over SSH{through}", login.destination));
    let last_words = problem.clone().output(&said[said.len().saturating_sub(3)..].join("\n"));
    let has = |words: &[&str]| said.iter().any(|line| words.iter().any(|word| line.contains(word)));

    if has(&["has changed and you have requested strict checking"]) {
        let forget = said.iter().find(|line| line.starts_with("ssh-keygen")).map(ToString::to_string);
        let forget = forget.unwrap_or(format!("ssh-keygen -R {}", login.destination));
        let problem = problem.cause("its host key has changed: it was reinstalled, or something is posing as it");
        problem.hint(format!("if you know why, forget the old key with: {forget}")).into()
    } else if has(&["Host key verification failed"]) {
        last_words.hint("your SSH settings accept only known host keys: log in once with ssh to add this one").into()
    } else if has(&["Permission denied", "Too many authentication failures"]) {
        last_words.hint("check `ssh.user` and `ssh.key`, and the key's passphrase; or give a password with -k").into()
    } else {
        let is_down = has(&["Connection refused", "timed out", "No route", "unreachable", "open failed"]);
        let was_crowded_out =
            !is_down && has(&["kex_exchange_identification", "Connection reset", "Connection closed"]);
        let problem = last_words.hint("check that the host is up, and that its address and SSH port are right");
        Refusal { problem, may_pass: is_down || was_crowded_out, was_crowded_out }
    }
}
