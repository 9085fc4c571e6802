//! A root shell on a host: getting it, keeping it alive, and exchanging requests and frames.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use openssh::Session;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::login::Login;
use super::{Frame, Script, template};
use crate::model::random_word;
use crate::report::{Problem, Result};

const HEARTBEAT: Duration = Duration::from_secs(5);
const GREETING_DEADLINE: Duration = Duration::from_secs(30);
const LONGEST_BANNER: usize = 1 << 20;

type Input = Box<dyn AsyncWrite + Send + Unpin>;
type Output = BufReader<Box<dyn AsyncRead + Send + Unpin>>;

pub(super) struct Shell {
    pub pid: String,
    pub mark: String,
    requests: mpsc::UnboundedSender<String>,
    output: Output,
    _remote: Option<openssh::Child<Arc<Session>>>,
}

/// A root `sh` that has read nothing yet.
pub(super) struct Channel {
    pub mark: String,
    pub input: Input,
    pub output: Output,
    remote: Option<openssh::Child<Arc<Session>>>,
}

impl Channel {
    /// Becomes root through `session`, or on this machine if there is none, and runs `opening` up to its first frame.
    pub async fn open(session: Option<Arc<Session>>, login: &Login, opening: &Script) -> Result<(Self, Frame)> {
        let had_terminal = login.needs_terminal.load(Ordering::Relaxed);
        match Self::try_once(session.clone(), login, opening, had_terminal).await {
            Err(problem) if !had_terminal && problem.to_string().contains("must have a tty") => {
                login.needs_terminal.store(true, Ordering::Relaxed);
                Self::try_once(session, login, opening, true).await
            }
            outcome => outcome,
        }
    }

    async fn try_once(
        session: Option<Arc<Session>>,
        login: &Login,
        opening: &Script,
        with_terminal: bool,
    ) -> Result<(Self, Frame)> {
        // Anyone on the host can read the greeting in a command line, so frames have a mark of their own.
        let (greeting, mark) = (random_word(16), random_word(26));
        let command = become_root(&greeting, login.sudo_password.is_some(), with_terminal);
        let (mut input, output, remote) = spawn(session, &command).await.context("cannot start a shell")?;
        let mut output = BufReader::with_capacity(64 << 10, output);
        let greeted = async {
            greet(&mut input, &mut output, &greeting, login).await?;
            // bash reads no further than it must, so a blank line at the end would pass for data.
            let text = Script::to("start").set("kw_mark", &mark).text + opening.text.trim_end() + "\n";
            input.write_all(text.as_bytes()).await.context("the root shell went away")?;
            Ok::<_, Problem>(
                Frame::read(&mut output, &mark).await.with_context(|| format!("cannot {}", opening.purpose))?,
            )
        };
        let first = timeout(GREETING_DEADLINE, greeted).await.map_err(|_| {
            Problem::new(format!("no root shell after {} s", GREETING_DEADLINE.as_secs()))
                .hint("check that `ssh HOST sudo true` returns without asking anything")
        })??;
        Ok((Self { mark, input, output, remote }, first))
    }
}

impl Shell {
    pub async fn open(session: Option<Arc<Session>>, login: &Login) -> Result<Self> {
        let passage = &login.shared.passage;
        let prelude = Script::to("set the root shell up in /run")
            .set("kw_proxy", &passage.proxy)
            .set("kw_exceptions", passage.exceptions())
            .set("kw_authority", &passage.authority)
            .code(template!("shell/prelude.sh"));
        let (Channel { mark, input, output, remote }, ready) = Channel::open(session, login, &prelude).await?;
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(feed(input, queue));
        Ok(Self { pid: ready.detail, mark, requests, output, _remote: remote })
    }

    /// A shell that has gone shows at the next `receive`.
    pub fn send(&self, text: String) {
        let _ = self.requests.send(text);
    }

    pub async fn receive(&mut self, patience: Duration) -> io::Result<Frame> {
        timeout(patience, Frame::read(&mut self.output, &self.mark)).await?
    }
}

/// The only command that the login shell sees. fish and csh read it as POSIX shells do, because
/// it is one line of single-quoted words without a backslash or `!`.
fn become_root(greeting: &str, has_password: bool, with_terminal: bool) -> String {
    let sudo = if has_password { format!("sudo -S -p {greeting}-password") } else { "sudo -n".to_owned() };
    let root = format!("echo {greeting}-root; exec sh -s");
    if with_terminal {
        // For `requiretty`. `script` gives sudo a terminal to see, while our bytes keep to their pipes.
        let script =
            r#"exec 2>&1 3<&0 4>&1; ROOT="$0" SHELL=/bin/sh LC_ALL=C exec script -qec "$1" /dev/null </dev/null"#;
        return format!(r#"sh -c '{script}' '{root}' 'exec {sudo} sh -c "$ROOT" <&3 >&4 2>&4 3<&- 4>&-'"#);
    }
    let escalate = format!(r#"exec 2>&1; [ "$(id -u)" = 0 ] && exec sh -c "$0"; LC_ALL=C exec {sudo} sh -c "$0""#);
    format!("sh -c '{escalate}' '{root}'")
}

type Spawned = (Input, Box<dyn AsyncRead + Send + Unpin>, Option<openssh::Child<Arc<Session>>>);

async fn spawn(session: Option<Arc<Session>>, command: &str) -> anyhow::Result<Spawned> {
    if let Some(session) = session {
        use openssh::Stdio;
        let mut command = session.arc_raw_command(command);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().await?;
        let (input, output) = child.stdin().take().zip(child.stdout().take()).context("no pipes")?;
        Ok((Box::new(input), Box::new(output), Some(child)))
    } else {
        use std::process::Stdio;
        let mut shell = tokio::process::Command::new("sh");
        // A group of its own keeps Ctrl-C from cutting a change short.
        let mut child =
            shell.args(["-c", command]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok((Box::new(input), Box::new(output), None))
    }
}

/// Reads past whatever start-up files print, and answers sudo, until root says hello.
async fn greet(input: &mut Input, output: &mut Output, mark: &str, login: &Login) -> Result<()> {
    let (hello, prompt) = (format!("{mark}-root\n"), format!("{mark}-password"));
    let mut password = login.sudo_password.as_ref();
    let mut said = Vec::new();
    while !said.ends_with(hello.as_bytes()) {
        match output.read_u8().await {
            Ok(byte) if said.len() < LONGEST_BANNER => said.push(byte),
            _ => {
                let hint = "log in as root, allow this user passwordless sudo, or give the sudo password with -K";
                return Err(Problem::new("cannot become root").output(&String::from_utf8_lossy(&said)).hint(hint));
            }
        }
        if said.ends_with(prompt.as_bytes()) {
            let Some(password) = password.take() else {
                return Err(Problem::new("sudo refused the password")
                    .hint("check `ssh.sudo_password`, or what you typed for -K"));
            };
            said.clear();
            input.write_all(format!("{}\n", password.expose()).as_bytes()).await.context("sudo went away")?;
        }
    }
    Ok(())
}

/// Passes requests on, with a heartbeat between them. Its end closes the shell's input, which ends the shell.
async fn feed(mut input: Input, mut queue: mpsc::UnboundedReceiver<String>) {
    while let Some(text) = timeout(HEARTBEAT, queue.recv()).await.unwrap_or_else(|_| Some("kw_beat\n".to_owned())) {
        if input.write_all(text.as_bytes()).await.is_err() {
            break;
        }
    }
}
