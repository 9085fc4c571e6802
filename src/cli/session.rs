//! What every command shares: the options, the reporter, printing, and being interrupted.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use console::style;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::arguments::{Format, Options};
use super::{Exit, ask};
use crate::cluster::{Fleet, doctor};
use crate::inventory::Inventory;
use crate::model::folders;
use crate::report::{self, Problem, Reporter, Result, Style};

pub struct Session {
    pub options: Options,
    pub reporter: Reporter,
}

impl Session {
    pub fn new(options: Options) -> Self {
        let has_screen = std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let style = match options.format {
            Format::Json => Style::Json,
            Format::Text if has_screen => Style::Live,
            Format::Text => Style::Plain,
        };
        let reporter = Reporter::new(style);
        if options.timings {
            reporter.start_timing();
        }
        Self { options, reporter }
    }

    /// The inventory, ready for contacting hosts: with the passwords asked for, and a log begun.
    pub fn begin(&self, command: &str, path: &Path) -> Result<Inventory> {
        let mut inventory = Inventory::load(path)?;
        self.ask_passwords(&mut inventory)?;
        self.start_log(command);
        Ok(inventory)
    }

    pub fn start_log(&self, command: &str) {
        let started =
            folders::state().and_then(|state| self.reporter.log_to(&state.join("logs"), command).map_err(Problem::new));
        if let Err(problem) = started {
            self.reporter.warn(format!("this run keeps no log: {}", problem.message()));
        }
    }

    /// A typed password serves the hosts that the inventory gives none.
    pub fn ask_passwords(&self, inventory: &mut Inventory) -> Result<()> {
        let password = self.options.ask_password.then(|| ask::password("SSH")).transpose()?;
        let sudo_password = self.options.ask_sudo_password.then(|| ask::password("sudo")).transpose()?;
        for access in inventory.hosts.iter_mut().map(|host| &mut host.ssh) {
            access.password = access.password.take().or(password.clone());
            access.sudo_password = access.sudo_password.take().or(sudo_password.clone());
        }
        Ok(())
    }

    /// Keeps the live display moving while `work` runs.
    pub async fn animated<T>(&self, work: impl Future<Output = T>) -> T {
        let ticks = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                self.reporter.tick();
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = ticks => never,
        }
    }

    /// Runs `work`, and leaves no connection, lock or token behind, even after Ctrl-C.
    pub async fn with<T>(&self, fleet: &Fleet<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let hint = "the same command carries on from here; what `exec` has started runs on, up to its --timeout";
        let work = async {
            let mut problems = match work.await {
                Ok(outcome) => return Ok(outcome),
                Err(problem) => problem.into_each(),
            };
            doctor::explain(fleet, &mut problems).await;
            Err(Problem::any(problems).expect_err("there was at least one"))
        };
        self.until_interrupted(fleet, work).await.unwrap_or_else(|| Err(Problem::new("interrupted").hint(hint)))
    }

    /// The same, with `None` for an interruption.
    pub async fn until_interrupted<T>(&self, fleet: &Fleet<'_>, work: impl Future<Output = T>) -> Option<T> {
        let finished = tokio::select! {
            outcome = work => Some(outcome),
            () = interruption() => None,
        };
        let leave = async {
            if finished.is_none() && fleet.holds_a_lock() {
                self.reporter
                    .stage("Interrupted. Waiting for the hosts' running commands; Ctrl-C again leaves at once");
                fleet.wind_down().await;
            }
            fleet.close().await;
        };
        tokio::select! {
            () = leave => {}
            () = interruption() => {}
        }
        finished
    }

    /// Prints a command's result: `value` for programs, or `text` for people.
    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        self.print_raw(&match self.options.format {
            Format::Json => format!("{}\n", report::json(value)),
            Format::Text => report::printable(&text()),
        });
    }

    /// Says among the progress what a question would have shown.
    pub fn tell(&self, text: &str) {
        self.reporter.note(text.trim_end());
        self.reporter.clear();
    }

    pub fn print_raw(&self, text: &str) {
        self.reporter.clear();
        // A reader that has seen enough, such as `head`, is no failure of ours.
        let _ = std::io::stdout().write_all(text.as_bytes());
    }

    /// Tells people of problems that a printed result already holds for programs.
    pub fn complain<'p>(&self, problems: impl IntoIterator<Item = &'p Problem>) -> Exit {
        self.reporter.clear();
        let problems: Vec<_> = problems.into_iter().cloned().flat_map(Problem::into_each).collect();
        let is_for_people = self.options.format == Format::Text;
        for problem in &problems {
            self.reporter.detail("error", problem);
            if is_for_people {
                eprintln!(
                    "{} {}\n",
                    style("error:").red().bold().for_stderr(),
                    report::printable(&problem.to_string())
                );
            }
        }
        if problems.is_empty() {
            Exit::Done
        } else if problems.iter().all(|problem| problem.is_bad_input()) {
            Exit::BadInput
        } else {
            self.reporter
                .log_path()
                .filter(|_| is_for_people)
                .inspect(|log| eprintln!("The full log is in {}", log.display()));
            Exit::Failed
        }
    }

    /// Ends a command that has no other result.
    pub fn fail(&self, problem: &Problem) -> Exit {
        self.print(&serde_json::json!({"problems": problem.clone().into_each()}), String::new);
        self.complain([problem])
    }
}

async fn interruption() {
    let listen = async |kind| match signal(kind) {
        Ok(mut stream) => drop(stream.recv().await),
        Err(_) => std::future::pending().await,
    };
    tokio::select! {
        () = listen(SignalKind::interrupt()) => {}
        () = listen(SignalKind::terminate()) => {}
    }
}
