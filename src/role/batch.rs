//! Consecutive steps as one script, and what the host says about them.

use std::time::Duration;

use indexmap::IndexSet;
use similar::TextDiff;

use super::step::{Rendered, Step};
use super::{Change, Mode, Role};
use crate::host::{Family, record};
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Frame, Script, template};

/// Longer than any step's own time limit, so that it catches only a host that hangs.
const SILENCE: Duration = Duration::from_secs(3600);

pub enum Job<'a> {
    Step(&'a Step, Rendered),
    /// Pays the restarts that a role's steps owe.
    Settle(Vec<&'a str>),
}

/// What became of one job.
#[derive(Default)]
pub struct Report {
    pub changes: Vec<Change>,
    pub value: Option<String>,
    pub failure: Option<Problem>,
}

pub struct Batch<'a> {
    pub jobs: Vec<(&'a Role, Job<'a>)>,
}

impl Batch<'_> {
    /// One report for each job that was reached.
    pub async fn run(&self, connection: &Connection, family: Family, mode: Mode) -> Result<Vec<Report>> {
        let script = self.script(family, mode);
        let mut listener =
            Listener { batch: self, connection, mode, reports: Vec::new(), next_change: Detail::default() };
        let listen = &mut |frame: &Frame| listener.hear(frame);
        match mode {
            Mode::Plan => connection.ask_listening(&script, listen).await?.ok()?,
            Mode::Apply => connection.change_listening(&script, listen).await?.ok()?,
        };
        Ok(listener.reports)
    }

    fn script(&self, family: Family, mode: Mode) -> Script {
        let (family, packager) = match family {
            Family::Debian => ("debian", template!("steps/apt.sh")),
            Family::RedHat => ("redhat", template!("steps/dnf.sh")),
        };
        let shells = self.jobs.iter().filter_map(|(_, job)| match job {
            Job::Step(step, _) => Some(step.kind.shell),
            Job::Settle(_) => None,
        });
        let mut script =
            record::script("run the steps").within(SILENCE).set("acting", mode == Mode::Apply).set("family", family);
        for shell in [template!("steps/engine.sh"), packager].into_iter().chain(shells).collect::<IndexSet<_>>() {
            script = script.code(shell);
        }
        for (number, (_, job)) in self.jobs.iter().enumerate() {
            script = job.write(script.code("step() {")).code("}").call("run_step", [number]);
        }
        script.code("exit 0")
    }
}

impl Job<'_> {
    fn write(&self, script: Script) -> Script {
        match self {
            Self::Settle(debts) => script.set("debts", "").call("settle", debts),
            Self::Step(step, rendered) => {
                let script = script.set("debts", step.debts.join(" ")).set("secret", false);
                let script = rendered.variables.iter().fold(script, |script, (name, value)| script.set(name, value));
                let exports = rendered.environment.iter().map(|(name, value)| format!("{name}={value}"));
                let script = script.code("environment() { :");
                exports
                    .fold(script, |script, export| script.call("export", [export]))
                    .code("}")
                    .code(step.kind.function)
            }
        }
    }

    fn title(&self) -> String {
        match self {
            Self::Step(step, rendered) => step.title(Some(rendered)),
            Self::Settle(_) => "restarts".to_owned(),
        }
    }
}

/// What the host says about a change just before it announces it.
#[derive(Default)]
struct Detail {
    old: Option<String>,
    new: Option<String>,
    disruptive: bool,
}

struct Listener<'a> {
    batch: &'a Batch<'a>,
    connection: &'a Connection,
    mode: Mode,
    reports: Vec<Report>,
    next_change: Detail,
}

impl Listener<'_> {
    fn hear(&mut self, frame: &Frame) {
        if frame.label == "step" {
            self.reports.push(Report::default());
        }
        let current = self.reports.len().checked_sub(1).and_then(|number| self.batch.jobs.get(number));
        let (Some((role, job)), Some(report)) = (current, self.reports.last_mut()) else { return };
        let (host, reporter, text) = (self.connection.name(), self.connection.reporter(), frame.text());
        match frame.label.as_str() {
            "step" => reporter.working(host, format!("{}: {}", role.name, job.title())),
            "old" => self.next_change.old = Some(text.into()),
            "new" => self.next_change.new = Some(text.into()),
            "disruptive" => self.next_change.disruptive = true,
            "value" => report.value = Some(text.into()),
            "warning" => reporter.warn(format!("{host}: {text}")),
            "waiting" => reporter.note(format!("{host} is waiting: {text}")),
            "change" => {
                let Detail { old, new, disruptive } = std::mem::take(&mut self.next_change);
                let diff = new.map(|new| diff(&old.unwrap_or_default(), &new));
                if self.mode == Mode::Apply {
                    reporter.changing(host, format!("{}: {text}", role.name));
                }
                report.changes.push(Change {
                    role: role.name.clone(),
                    what: text.into(),
                    diff,
                    certain: true,
                    disruptive,
                });
            }
            "done" => {
                reporter.detail(host, &text);
                if frame.detail != "0" {
                    let failure = format!(
                        "the step `{}` of the role {} failed (exit status {})",
                        job.title(),
                        role.name,
                        frame.detail
                    );
                    report.failure = Some(Problem::new(failure).output(&text));
                }
            }
            _ => {}
        }
    }
}

/// Only the lines that change: their neighbours may hold someone else's password.
fn diff(old: &str, new: &str) -> String {
    let difference = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    difference.unified_diff().context_radius(0).missing_newline_hint(false).to_string()
}
