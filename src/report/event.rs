use std::fmt;

use serde::Serialize;

use super::timings::Timings;

/// Something that happened. The live display, plain lines, JSON and the log read the same stream.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The run as a whole moved on.
    Stage {
        title: String,
    },
    /// A host began a step, which may turn out to have nothing to do.
    Working {
        host: String,
        step: String,
    },
    /// A host is being changed.
    Changing {
        host: String,
        what: String,
    },
    /// A host can do nothing until another has.
    Held {
        host: String,
        on: String,
    },
    /// A host has nothing to do for now.
    Idle {
        host: String,
    },
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    /// Command output and the like, for the log.
    Detail {
        host: String,
        text: String,
    },
    /// At the end, if it was asked for.
    Timings(Timings),
}

impl Event {
    pub(super) fn is_detail(&self) -> bool {
        matches!(self, Self::Detail { .. })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stage { title } => write!(f, "== {title}"),
            Self::Working { host, step } => write!(f, "{host}: ({step})"),
            Self::Changing { host, what } => write!(f, "{host}: {what}"),
            Self::Held { host, on } => write!(f, "{host}: (waiting for {on})"),
            Self::Timings(timings) => timings.fmt(f),
            Self::Idle { host } => write!(f, "{host}: (idle)"),
            Self::Note { text } => write!(f, "note: {text}"),
            Self::Warning { text } => write!(f, "warning: {text}"),
            Self::Detail { host, text } => write!(f, "{host}:\n    | {}", text.replace('\n', "\n    | ")),
        }
    }
}
