//! Where a run's time went: in each stage, the chain of steps that its end waited for.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;

use super::{Event, table};

/// A step that took a smaller share of the run is left out.
const SMALLEST_SHARE: f32 = 0.01;

#[derive(Default)]
pub(super) struct Stopwatch {
    stages: Vec<(String, f32)>,
    ended: Vec<Span>,
    /// Each host's step, and whether it is one that announces its own changes.
    open: HashMap<String, (Span, bool)>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Span {
    host: String,
    step: String,
    start: f32,
    seconds: f32,
    #[serde(skip)]
    end: f32,
}

#[derive(Debug, Clone, Serialize)]
pub struct Timings {
    seconds: f32,
    stages: Vec<Stage>,
}

#[derive(Debug, Clone, Serialize)]
struct Stage {
    title: String,
    start: f32,
    seconds: f32,
    critical_path: Vec<Span>,
}

impl Stopwatch {
    pub fn hear(&mut self, event: &Event, now: f32) {
        match event {
            Event::Stage { title } => {
                self.close_all(now);
                self.stages.push((title.clone(), now));
            }
            Event::Changing { host, .. } if self.open.get(host).is_some_and(|(_, announces)| *announces) => {}
            Event::Working { host, step } | Event::Changing { host, what: step } => {
                self.close(host, now);
                let span = Span { host: host.clone(), step: step.clone(), start: now, seconds: 0.0, end: now };
                self.open.insert(host.clone(), (span, matches!(event, Event::Working { .. })));
            }
            Event::Idle { host } | Event::Held { host, .. } => self.close(host, now),
            _ => {}
        }
    }

    pub fn stop(mut self, now: f32) -> Timings {
        self.close_all(now);
        let ends = self.stages.iter().skip(1).map(|(_, start)| *start).chain([now]);
        let stage = |((title, start), end): (&(String, f32), f32)| {
            let mut critical_path = self.path(*start, end);
            critical_path.retain(|span| span.seconds >= now * SMALLEST_SHARE);
            Stage { title: title.clone(), start: *start, seconds: end - start, critical_path }
        };
        Timings { seconds: now, stages: self.stages.iter().zip(ends).map(stage).collect() }
    }

    /// Backwards from the end: each step waited for the last one that had ended when it began.
    fn path(&self, start: f32, end: f32) -> Vec<Span> {
        let (mut path, mut until) = (Vec::new(), end);
        for span in self.ended.iter().rev().filter(|span| span.start >= start) {
            if span.end <= until {
                until = span.start;
                path.push(span.clone());
            }
        }
        path.reverse();
        path
    }

    fn close(&mut self, host: &str, now: f32) {
        self.ended.extend(self.open.remove(host).map(|(span, _)| Span { end: now, seconds: now - span.start, ..span }));
    }

    fn close_all(&mut self, now: f32) {
        self.open.keys().cloned().collect::<Vec<_>>().iter().for_each(|host| self.close(host, now));
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let row = |start: f32, seconds: f32, what: String| [format!("{start:6.1}"), format!("{seconds:7.2}"), what];
        let mut rows = vec![["    at", "seconds", "stage, and the steps that its end waited for"].map(String::from)];
        for stage in &self.stages {
            rows.push(row(stage.start, stage.seconds, stage.title.clone()));
            rows.extend(
                stage
                    .critical_path
                    .iter()
                    .map(|span| row(span.start, span.seconds, format!("  {}: {}", span.host, span.step))),
            );
        }
        rows.push(row(0.0, self.seconds, "in all".to_owned()));
        write!(f, "timings:\n{}", table(&rows).trim_end())
    }
}

#[test]
fn the_path_follows_whoever_was_waited_for() {
    let working = |host: &str, step: &str| Event::Working { host: host.into(), step: step.into() };
    let changing = |host: &str, what: &str| Event::Changing { host: host.into(), what: what.into() };
    let mut stopwatch = Stopwatch::default();
    for (now, event) in [
        (0.0, Event::Stage { title: "Building".into() }),
        (0.0, working("cp1", "packages")),
        (0.0, working("w1", "packages")),
        (1.0, changing("cp1", "install haproxy")),
        (4.0, Event::Idle { host: "cp1".into() }),
        (4.0, changing("cp1", "init")),
        (5.0, Event::Held { host: "w1".into(), on: "the control plane".into() }),
        (9.0, Event::Idle { host: "cp1".into() }),
        (9.0, changing("w1", "join")),
    ] {
        stopwatch.hear(&event, now);
    }
    let path = stopwatch.stop(12.0).stages.remove(0).critical_path;
    let path: Vec<_> = path.iter().map(|span| format!("{} {} {}", span.host, span.step, span.seconds)).collect();
    assert_eq!(path, ["cp1 packages 4", "cp1 init 5", "w1 join 3"]);
}
