//! Everything that a user is told while a run goes on: events, their renderers, and errors.

mod event;
mod log;
mod problem;
mod progress;
mod text;
mod timings;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use event::Event;
pub use problem::{Problem, Result};
pub use text::{closest, count, diff, hide, json, names, printable, scrubbed, table};

use log::Log;
use progress::Progress;
use timings::Stopwatch;

/// How events reach stderr.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// A live line for each busy host.
    Live,
    /// One line an event, for pipes and CI.
    Plain,
    /// One JSON object an event.
    Json,
}

/// The one way for a stage to say anything. Clones share their renderer and log.
#[derive(Clone)]
pub struct Reporter(Arc<Mutex<Outputs>>);

struct Outputs {
    started: Instant,
    renderer: Renderer,
    log: Option<Log>,
    warned: HashSet<String>,
    stopwatch: Option<Stopwatch>,
}

enum Renderer {
    Live(Progress),
    Plain,
    Json,
}

impl Reporter {
    pub fn new(style: Style) -> Self {
        let renderer = match style {
            Style::Live => Renderer::Live(Progress::default()),
            Style::Plain => Renderer::Plain,
            Style::Json => Renderer::Json,
        };
        Self(Arc::new(Mutex::new(Outputs {
            started: Instant::now(),
            renderer,
            log: None,
            warned: HashSet::new(),
            stopwatch: None,
        })))
    }

    /// Writes every later event, command output included, to a new file in `folder`.
    pub fn log_to(&self, folder: &Path, command: &str) -> std::io::Result<()> {
        self.outputs().log = Some(Log::create(folder, command)?);
        Ok(())
    }

    pub fn start_timing(&self) {
        self.outputs().stopwatch = Some(Stopwatch::default());
    }

    /// Says where the time went, if that was kept.
    pub fn tell_timings(&self) {
        let mut outputs = self.outputs();
        let timings = outputs.stopwatch.take().map(|stopwatch| stopwatch.stop(outputs.started.elapsed().as_secs_f32()));
        drop(outputs);
        timings.into_iter().for_each(|timings| self.emit(Event::Timings(timings)));
    }

    pub fn log_path(&self) -> Option<PathBuf> {
        self.outputs().log.as_ref().map(|log| log.path.clone())
    }

    pub fn emit(&self, event: Event) {
        let mut outputs = self.outputs();
        let seconds = outputs.started.elapsed().as_secs_f32();
        let line = || format!("[{seconds:6.1}s] {}", printable(&event.to_string()));
        if let Some(log) = &mut outputs.log {
            log.write(&line());
        }
        outputs.stopwatch.iter_mut().for_each(|stopwatch| stopwatch.hear(&event, seconds));
        match &mut outputs.renderer {
            _ if event.is_detail() => {}
            Renderer::Live(progress) => progress.show(&event),
            Renderer::Plain if matches!(event, Event::Working { .. } | Event::Held { .. } | Event::Idle { .. }) => {}
            Renderer::Plain => eprintln!("{}", line()),
            Renderer::Json => eprintln!("{}", json(&event)),
        }
    }

    pub fn stage(&self, title: impl ToString) {
        self.emit(Event::Stage { title: title.to_string() });
    }

    pub fn working(&self, host: impl ToString, step: impl ToString) {
        self.emit(Event::Working { host: host.to_string(), step: step.to_string() });
    }

    pub fn changing(&self, host: impl ToString, what: impl ToString) {
        self.emit(Event::Changing { host: host.to_string(), what: what.to_string() });
    }

    pub fn held(&self, host: impl ToString, on: impl ToString) {
        self.emit(Event::Held { host: host.to_string(), on: on.to_string() });
    }

    pub fn idle(&self, host: impl ToString) {
        self.emit(Event::Idle { host: host.to_string() });
    }

    pub fn note(&self, text: impl ToString) {
        self.emit(Event::Note { text: text.to_string() });
    }

    /// Says it once, however often a run comes across it.
    pub fn warn(&self, text: impl ToString) {
        if self.outputs().warned.insert(text.to_string()) {
            self.emit(Event::Warning { text: text.to_string() });
        }
    }

    /// Keeps `text` in the log alone.
    pub fn detail(&self, host: impl ToString, text: impl ToString) {
        let text = text.to_string().trim_end().to_owned();
        if !text.is_empty() {
            self.emit(Event::Detail { host: host.to_string(), text });
        }
    }

    /// Moves the live display's spinners and clocks on.
    pub fn tick(&self) {
        if let Renderer::Live(progress) = &self.outputs().renderer {
            progress.tick();
        }
    }

    /// Takes the live display away, before a question or a result.
    pub fn clear(&self) {
        if let Renderer::Live(progress) = &mut self.outputs().renderer {
            progress.clear();
        }
    }

    fn outputs(&self) -> MutexGuard<'_, Outputs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
