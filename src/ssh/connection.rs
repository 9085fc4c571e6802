//! Running scripts on a host, across dropped links, and holding its lock.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use openssh::Session;
use tokio::sync::Mutex;

use super::frame::LARGEST_REPLY;
use super::login::Login;
use super::master::{Master, Refusal};
use super::shell::Shell;
use super::{Frame, Reply, Script, template};
use crate::model::{Name, random_word};
use crate::report::{Problem, Reporter, Result};

const RECONNECT_DEADLINE: Duration = Duration::from_secs(60);
/// How long we wait for the last command of a run that has died.
const LAST_COMMAND: Duration = Duration::from_secs(900);
const MOST_RECONNECTS: usize = 5;

/// Who a run is, for whoever finds a host locked.
#[derive(Debug, Clone)]
pub struct Holder(String);

impl Holder {
    pub fn new(command: &str) -> Self {
        let user = std::env::var("USER").unwrap_or_else(|_| "someone".to_owned());
        let machine = gethostname::gethostname();
        let since = jiff::Timestamp::now().strftime("%F %T UTC");
        let process = std::process::id();
        Self(format!(
            "`{command}` by {user} on {}, process {process}, since {since}\n{}",
            machine.display(),
            random_word(12)
        ))
    }
}

pub struct Connection {
    pub(super) login: Login,
    master: Mutex<Option<Master>>,
    /// Holds the lock, and makes every change.
    main: Mutex<Lane>,
    /// Answers questions while the main lane is busy.
    side: Mutex<Lane>,
}

#[derive(Default)]
struct Lane {
    shell: Option<Shell>,
    lock: Option<Lock>,
    has_connected: bool,
}

struct Lock {
    holder: Holder,
    /// The process on the host that holds it for us.
    shell_pid: String,
    /// How many changes were sent, which numbers their kept answers.
    changes: u32,
}

/// What to do about a script when the link drops under it.
#[derive(Clone, Copy, PartialEq)]
enum OnDrop {
    RunAgain,
    PickUpAnswer,
    GiveUp,
}

/// The frames of one reply. After a reconnection they come again, and the listener gets only the new ones.
struct Collector<'a> {
    script: &'a Script,
    listener: &'a mut dyn FnMut(&Frame),
    frames: Vec<Frame>,
    size: usize,
    heard: usize,
}

impl Connection {
    pub(super) fn new(login: Login) -> Self {
        Self { login, master: Mutex::default(), main: Mutex::default(), side: Mutex::default() }
    }

    pub fn name(&self) -> &Name {
        &self.login.name
    }

    pub fn reporter(&self) -> &Reporter {
        &self.login.reporter
    }

    /// Runs a script that is safe to run twice.
    pub async fn ask(&self, script: &Script) -> Result<Reply> {
        self.ask_listening(script, &mut |_| {}).await
    }

    pub async fn ask_listening(&self, script: &Script, listener: &mut dyn FnMut(&Frame)) -> Result<Reply> {
        let mut lane = match self.main.try_lock() {
            Ok(main) => main,
            Err(_) => self.side.lock().await,
        };
        self.run(&mut lane, script, OnDrop::RunAgain, listener).await
    }

    /// Runs a script exactly once, under the lock. It outlives a dropped link.
    pub async fn change(&self, script: &Script) -> Result<Reply> {
        self.change_listening(script, &mut |_| {}).await
    }

    pub async fn change_listening(&self, script: &Script, listener: &mut dyn FnMut(&Frame)) -> Result<Reply> {
        self.run(&mut *self.main.lock().await, script, OnDrop::PickUpAnswer, listener).await
    }

    /// Runs a script at most once, without the lock.
    pub async fn attempt(&self, script: &Script) -> Result<Reply> {
        self.run(&mut *self.main.lock().await, script, OnDrop::GiveUp, &mut |_| {}).await
    }

    /// Logs in, if that has not happened yet.
    pub async fn open(&self) -> Result<()> {
        self.shell(&mut *self.main.lock().await).await.map(drop)
    }

    /// Takes the host's lock until this connection ends.
    pub async fn lock(&self, holder: &Holder) -> Result<()> {
        let mut lane = self.main.lock().await;
        let script = Script::to("take the lock")
            .within(LAST_COMMAND + Duration::from_secs(10))
            .set("holder", &holder.0)
            .set("patience", LAST_COMMAND.as_secs())
            .code(template!("shell/lock.sh"));
        let shell = self.shell(&mut lane).await?;
        let mut listener = |frame: &Frame| {
            if frame.label == "waiting" {
                self.reporter().note(format!("{}: waiting for the last command of a run that has ended", self.name()));
            }
        };
        if let Some(other) = with_lock_in_reach(shell, &script, &mut listener).await?.get("held") {
            return Err(Problem::new(format!("{} is being changed by another run", self.name()))
                .cause(format!("its lock is held by {}", other.lines().next().unwrap_or("an unknown run")))
                .hint("wait for that run. If its machine has lost its link, the lock goes within a minute of its last command"));
        }
        lane.lock = Some(Lock { holder: holder.clone(), shell_pid: shell.pid.clone(), changes: 0 });
        Ok(())
    }

    /// Who we are to this host's lock, if we hold it.
    pub async fn holder(&self) -> Option<Holder> {
        self.main.lock().await.lock.as_ref().map(|lock| lock.holder.clone())
    }

    pub fn is_locked(&self) -> bool {
        self.main.try_lock().is_ok_and(|lane| lane.lock.is_some())
    }

    /// Ends the shells, and so frees the lock, before it returns.
    pub async fn close(&self) {
        for lane in [&self.main, &self.side] {
            let lane = std::mem::take(&mut *lane.lock().await);
            if let Some(mut shell) = lane.shell {
                shell.send(format!("kw_close {}\n", lane.lock.map_or(0, |lock| lock.changes)));
                let _end = shell.receive(Duration::from_secs(2)).await;
            }
        }
        if let Some(master) = self.master.lock().await.take() {
            master.stop().await;
        }
    }

    async fn run(
        &self,
        lane: &mut Lane,
        script: &Script,
        on_drop: OnDrop,
        listener: &mut dyn FnMut(&Frame),
    ) -> Result<Reply> {
        let failed = || Problem::new(format!("cannot {}", script.purpose));
        if script.text.contains('\0') {
            return Err(failed().cause("a value holds a NUL character, which a shell cannot carry"));
        }
        let entry = match (on_drop, &mut lane.lock) {
            (OnDrop::PickUpAnswer, None) => return Err(failed().cause("the host is not locked")),
            (OnDrop::PickUpAnswer, Some(lock)) => {
                lock.changes += 1;
                format!("kw_guarded {}", lock.changes)
            }
            _ => "kw_plain".to_owned(),
        };
        let mut collector = Collector { script, listener, frames: Vec::new(), size: 0, heard: 0 };
        let mut sent_with_mark: Option<String> = None;
        for _ in 0..=MOST_RECONNECTS {
            self.shell(lane).await?;
            // The shell leaves the lane while it works: if we are cancelled, no one reads half an answer.
            let mut shell = lane.shell.take().expect("the shell was just opened");
            if let Some(lock) = lane.lock.as_mut().filter(|lock| lock.shell_pid != shell.pid) {
                let kept = resume(&mut shell, lock, script.patience).await?;
                if let (Some(kept), Some(mark), OnDrop::PickUpAnswer) = (kept, &sent_with_mark, on_drop) {
                    lane.shell = Some(shell);
                    return collector.replay(&kept, mark).await;
                }
            }
            sent_with_mark = Some(shell.mark.clone());
            match collector.exchange(&mut shell, &entry).await {
                Ok(reply) => {
                    lane.shell = Some(shell);
                    return Ok(reply);
                }
                Err(ErrorKind::TimedOut) => {
                    return Err(failed().cause(format!("the host gave no answer for {} s", script.patience.as_secs())));
                }
                Err(ErrorKind::FileTooLarge) => {
                    return Err(failed().cause(format!("the host sent more than {} MiB", LARGEST_REPLY >> 20)));
                }
                Err(_) if on_drop == OnDrop::GiveUp => break,
                Err(_) => self.reporter().note(format!("{}: the connection dropped; reconnecting", self.name())),
            }
        }
        Err(failed().cause("the connection dropped"))
    }

    /// The lane's shell. A host that has answered before gets time to come back.
    async fn shell<'a>(&self, lane: &'a mut Lane) -> Result<&'a mut Shell> {
        let started = Instant::now();
        while lane.shell.is_none() {
            match self.open_shell().await {
                Ok(shell) => lane.shell = Some(shell),
                Err(refusal) if refusal.may_pass && lane.has_connected && started.elapsed() < RECONNECT_DEADLINE => {
                    self.reporter().working(self.name(), "waiting for SSH to answer again");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                Err(refusal) => return Err(refusal.problem),
            }
        }
        lane.has_connected = true;
        Ok(lane.shell.as_mut().expect("the loop ends only with a shell"))
    }

    async fn open_shell(&self) -> Result<Shell, Refusal> {
        let session = self.session().await?;
        match (Shell::open(session.clone(), &self.login).await, session) {
            (Ok(shell), _) => Ok(shell),
            (Err(problem), Some(session)) => {
                Err(Refusal { problem, may_pass: session.check().await.is_err(), was_crowded_out: false })
            }
            (Err(problem), None) => Err(problem.into()),
        }
    }

    /// The SSH session, made anew if it has gone. This machine itself needs none.
    pub(super) async fn session(&self) -> Result<Option<Arc<Session>>, Refusal> {
        if self.login.access.local {
            return Ok(None);
        }
        let mut slot = self.master.lock().await;
        let master = match slot.take() {
            Some(master) if master.session.check().await.is_ok() => master,
            _ => Master::start(&self.login).await?,
        };
        Ok(Some(slot.insert(master).session.clone()))
    }
}

/// Runs one of the two scripts that may touch the lock's file descriptor.
async fn with_lock_in_reach(shell: &mut Shell, script: &Script, listener: &mut dyn FnMut(&Frame)) -> Result<Reply> {
    let mut collector = Collector { script, listener, frames: Vec::new(), size: 0, heard: 0 };
    let reply = collector.exchange(shell, "kw_answer").await;
    reply.map_err(|kind| Problem::new(format!("cannot {}", script.purpose)).cause(kind))?.ok()
}

/// Moves the lock to a new shell, and returns the answer to the last change, if that was ever started.
async fn resume(shell: &mut Shell, lock: &mut Lock, patience: Duration) -> Result<Option<Vec<u8>>> {
    let script = Script::to("take the lock back")
        .within(patience + Duration::from_secs(10))
        .set("holder", &lock.holder.0)
        .set("old_shell", &lock.shell_pid)
        .set("number", lock.changes)
        .set("patience", patience.as_secs())
        .code(template!("shell/resume.sh"));
    let reply = with_lock_in_reach(shell, &script, &mut |_| {}).await?;
    if reply.get("lost").is_some() {
        return Err(Problem::new("the lock was lost while the connection was down")
            .cause("the host restarted, or another run took it")
            .hint("run the command again"));
    }
    lock.shell_pid = shell.pid.clone();
    let kept = reply.get("answer").map(|text| BASE64_STANDARD.decode(text.replace('\n', "")));
    Ok(kept.transpose().context("the kept answer is damaged")?)
}

impl Collector<'_> {
    async fn exchange(&mut self, shell: &mut Shell, entry: &str) -> Result<Reply, ErrorKind> {
        (self.frames, self.size) = (Vec::new(), 0);
        shell.send(format!("kw_request() {{\n:\n{}}}\n{entry}\n", self.script.text));
        loop {
            let frame = shell.receive(self.script.patience).await.map_err(|error| error.kind())?;
            self.size += frame.body.len() + size_of::<Frame>();
            if self.size > LARGEST_REPLY {
                return Err(ErrorKind::FileTooLarge);
            }
            if let Some(reply) = self.take(frame) {
                return Ok(reply);
            }
        }
    }

    async fn replay(mut self, mut kept: &[u8], mark: &str) -> Result<Reply> {
        self.frames.clear();
        loop {
            let frame = Frame::read(&mut kept, mark).await;
            let frame = frame.with_context(|| format!("cannot {}: it was killed on the host", self.script.purpose))?;
            if let Some(reply) = self.take(frame) {
                return Ok(reply);
            }
        }
    }

    fn take(&mut self, frame: Frame) -> Option<Reply> {
        if frame.label == "exit" {
            return Some(Reply {
                status: frame.detail.parse().unwrap_or(-1),
                stderr: frame.text().into_owned(),
                purpose: self.script.purpose.clone(),
                frames: std::mem::take(&mut self.frames),
            });
        }
        if self.frames.len() == self.heard {
            (self.listener)(&frame);
            self.heard += 1;
        }
        self.frames.push(frame);
        None
    }
}
