//! Consecutive steps as one script, and what the host says about them.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexSet;

use super::step::{Rendered, Step};
use super::{Change, Mode, Role, Target};
use crate::host::{Family, record};
use crate::report::{Problem, Result, diff};
use crate::ssh::{Frame, Script, template};

/// Longer than any step takes by default, so that it catches only a host that hangs.
const SILENCE: Duration = Duration::from_secs(3600);

pub struct Job<'a> {
    pub role: &'a Role,
    pub step: Option<(&'a Step, Rendered)>,
    /// Without a step, the job pays those of these that are owed.
    pub debts: BTreeSet<&'a str>,
}

/// What became of one job.
#[derive(Default)]
pub struct Report {
    pub changes: Vec<Change>,
    pub value: Option<String>,
    /// What the step wants from our side. It ends the batch.
    pub request: Option<String>,
    pub failure: Option<Problem>,
}

/// Runs `jobs`, which all belong on one host, and returns a report for each that was reached.
pub async fn run(jobs: &[Job<'_>], target: &Target<'_>, mode: Mode, nonce: &str) -> Result<Vec<Report>> {
    let connection = match target.control_plane {
        Some(control_plane) if jobs[0].is_for_control_plane() => control_plane,
        _ => target.connection,
    };
    let script = script(jobs, target.family, mode, nonce);
    let mut listener = Listener { jobs, target, mode, reports: Vec::new(), said: Said::default() };
    let listen = &mut |frame: &Frame| listener.hear(frame);
    match mode {
        Mode::Apply => connection.change_listening(&script, listen).await?.ok()?,
        Mode::Plan | Mode::Give => connection.ask_listening(&script, listen).await?.ok()?,
    };
    Ok(listener.reports)
}

fn script(jobs: &[Job], family: Option<Family>, mode: Mode, nonce: &str) -> Script {
    let (family, packager) = family.map_or(("other", ""), |family| (family.word(), family.packager()));
    let steps = || jobs.iter().flat_map(|job| &job.step);
    let allowed = |(_, rendered): &(&Step, Rendered)| {
        let number = |field: &str| rendered.get(field).parse::<u64>().unwrap_or(0);
        Duration::from_secs(
            (number("timeout") + number("delay")).saturating_mul(number("retries") + 1).min(u32::MAX.into()),
        )
    };
    let patience = SILENCE + steps().map(allowed).max().unwrap_or_default();
    let shared = [template!("steps/engine.sh"), template!("steps/files.sh"), template!("host/download.sh"), packager];
    let shell: IndexSet<_> =
        shared.into_iter().chain(steps().flat_map(|(step, _)| step.kind.shell.iter().copied())).collect();
    let script = record::script("run the steps")
        .within(patience)
        .set("acting", mode == Mode::Apply)
        .set("family", family)
        .set("nonce", nonce);
    let script = shell.into_iter().fold(script, Script::code);
    jobs.iter()
        .enumerate()
        .fold(script, |script, (number, job)| job.write(script).call("run_step", [number]))
        .code("exit 0")
}

impl<'a> Job<'a> {
    pub fn settling(role: &'a Role, debts: BTreeSet<&'a str>) -> Self {
        Self { role, step: None, debts }
    }

    pub fn is_for_control_plane(&self) -> bool {
        self.step.as_ref().is_some_and(|(step, _)| step.kind.on_control_plane)
    }

    pub fn title(&self) -> String {
        self.step.as_ref().map_or("restarts".to_owned(), |(step, rendered)| step.title(Some(rendered)))
    }

    pub fn change(&self, what: String) -> Change {
        Change { role: self.role.name.clone(), what, diff: None, certain: true, disruptive: false }
    }

    pub fn failure(&self) -> Problem {
        let place = self.step.as_ref().map(|(step, _)| format!(" ({}:{})", self.role.document.name, step.line));
        Problem::new(format!(
            "the step `{}` of the role {} failed{}",
            self.title(),
            self.role.name,
            place.unwrap_or_default()
        ))
    }

    /// Defines the function `step`.
    pub fn write(&self, script: Script) -> Script {
        let Some((step, rendered)) = &self.step else {
            return script.code("secret=false debts=; step() {").call("settle", &self.debts).code("}");
        };
        let script = script.set("secret", step.is_secret).code("step() {").set("debts", step.debts.join(" "));
        let script = script
            .set("role", &self.role.name)
            .set("title", step.topic(rendered))
            .set("given", format!(" {} ", rendered.given.join(" ")));
        let script = script.set("digest", step.upload.as_ref().map_or("", |upload| &upload.digest));
        let script = rendered.variables.iter().fold(script, |script, (name, value)| script.set(name, value));
        let exports = rendered.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let script = exports.fold(script.code("environment() { :"), |script, export| script.call("export", [export]));
        script.code("}").call(step.kind.function, &rendered.arguments).code("}")
    }
}

/// What the host has said that belongs with what it says next.
#[derive(Default)]
struct Said {
    old: Option<String>,
    diff: Option<String>,
    disruptive: bool,
    why: Option<String>,
}

struct Listener<'a> {
    jobs: &'a [Job<'a>],
    target: &'a Target<'a>,
    mode: Mode,
    reports: Vec<Report>,
    said: Said,
}

impl Listener<'_> {
    fn hear(&mut self, frame: &Frame) {
        if frame.label == "step" {
            self.reports.push(Report::default());
            self.said = Said::default();
        }
        let current = self.reports.len().checked_sub(1).and_then(|number| self.jobs.get(number));
        let (Some(job), Some(report)) = (current, self.reports.last_mut()) else { return };
        let (host, reporter, text) =
            (self.target.connection.name(), self.target.connection.reporter(), frame.text().into_owned());
        match frame.label.as_str() {
            "step" => reporter.working(host, format!("{}: {}", job.role.name, job.title())),
            "old" => self.said.old = Some(text),
            "new" => self.said.diff = Some(diff(&self.said.old.take().unwrap_or_default(), &text)),
            "diff" => self.said.diff = Some(text),
            "disruptive" => self.said.disruptive = true,
            "why" => self.said.why = Some(text),
            "value" => report.value = Some(text),
            "ask" => report.request = Some(text),
            "warning" => reporter.warn(format!("{host}: {text}")),
            "waiting" => reporter.note(format!("{host} is waiting: {text}")),
            "unsure" => report.changes.push(Change { certain: false, ..job.change(text) }),
            "change" => {
                if self.mode == Mode::Apply {
                    reporter.changing(host, format!("{}: {text}", job.role.name));
                }
                let Said { diff, disruptive, .. } = std::mem::take(&mut self.said);
                report.changes.push(Change { diff, disruptive, ..job.change(text) });
            }
            "done" => {
                reporter.detail(host, &text);
                if frame.detail != "0" && report.request.is_none() {
                    let is_secret = job.step.as_ref().is_some_and(|(step, _)| step.is_secret);
                    let withheld = if is_secret { "; its output is withheld, since a secret went into it" } else { "" };
                    let why = self.said.why.take().unwrap_or(format!("exit status {}{withheld}", frame.detail));
                    report.failure = Some(job.failure().cause(why).output(&text));
                }
            }
            _ => {}
        }
    }
}
