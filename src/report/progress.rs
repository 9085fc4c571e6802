//! The live display: the stage, and under it a line for each busy host.

use console::style;
use indexmap::IndexMap;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{Event, printable};

/// More lines than this would not fit a small terminal; the other busy hosts are counted.
const HOSTS_SHOWN: usize = 16;

#[derive(Default)]
pub(super) struct Progress {
    screen: MultiProgress,
    stage: Option<ProgressBar>,
    busy: IndexMap<String, Line>,
}

struct Line {
    text: String,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Stage { title } => {
                self.clear();
                let bar = self.bar("{spinner:.cyan} {prefix:.bold} {elapsed:.dim} {msg:.dim}");
                self.stage = Some(bar.with_prefix(printable(title)));
            }
            Event::Working { host, step: text } | Event::Changing { host, what: text } => {
                let line = self.busy.entry(host.clone()).or_insert(Line { text: String::new(), bar: None });
                line.text = printable(text).replace('\n', " ");
            }
            Event::Held { host, on } => {
                self.show(&Event::Working { host: host.clone(), step: format!("waiting for {on}") })
            }
            Event::Timings(timings) => {
                self.clear();
                eprintln!("{}", printable(&timings.to_string()));
            }
            Event::Idle { host } => {
                if let Some(bar) = self.busy.shift_remove(host).and_then(|line| line.bar) {
                    self.remove(&bar);
                }
            }
            Event::Note { text } => self.print(style("note:").cyan().for_stderr(), text),
            Event::Warning { text } => self.print(style("warning:").yellow().for_stderr(), text),
            Event::Detail { .. } => {}
        }
        self.lay_out();
    }

    pub fn tick(&self) {
        self.bars().for_each(ProgressBar::tick);
    }

    pub fn clear(&mut self) {
        self.bars().for_each(|bar| self.remove(bar));
        self.stage = None;
        self.busy.clear();
    }

    fn lay_out(&mut self) {
        for index in 0..self.busy.len().min(HOSTS_SHOWN) {
            let bar = self.busy[index].bar.clone().unwrap_or_else(|| {
                let host = printable(&self.busy.keys()[index]);
                self.bar("  {spinner:.green} {prefix:12} {wide_msg}").with_prefix(host)
            });
            bar.set_message(self.busy[index].text.clone());
            self.busy[index].bar = Some(bar);
        }
        if let Some(stage) = &self.stage {
            let hidden = self.busy.len().saturating_sub(HOSTS_SHOWN);
            stage.set_message(if hidden == 0 { String::new() } else { format!("({hidden} more hosts are busy)") });
        }
    }

    fn bars(&self) -> impl Iterator<Item = &ProgressBar> {
        self.stage.iter().chain(self.busy.values().filter_map(|line| line.bar.as_ref()))
    }

    fn bar(&self, template: &str) -> ProgressBar {
        let style = ProgressStyle::with_template(template).expect("the templates above are valid");
        self.screen.add(ProgressBar::new_spinner().with_style(style))
    }

    fn remove(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        self.screen.remove(bar);
    }

    fn print(&self, label: impl std::fmt::Display, text: &str) {
        self.screen.suspend(|| eprintln!("{label} {}", printable(text)));
    }
}
