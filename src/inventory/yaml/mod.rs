//! YAML as people write it, read into our types with a line for every mistake.
//!
//! A scalar keeps its text until a type asks for it, so that an unquoted `1.30` stays 1.30.

mod de;
pub mod emit;
mod loose;
mod shapes;
mod tree;

use std::fmt;
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use de::boolean;
pub use loose::Loose;
pub use shapes::{At, List, OrText};

use crate::report::{self, Problem, Result};

/// Before a word, tells `write` to leave it unquoted.
const BARE: &str = "\0bare ";

const LARGEST_FILE: u64 = 4 << 20;

/// The text of a file, under the name by which the user knows it.
#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    text: String,
}

impl Document {
    pub fn new(name: impl ToString, text: &str) -> Self {
        Self { name: name.to_string(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = || Problem::input(format!("cannot read {}", path.display()));
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable().cause(error))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(unreadable().cause(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
        }
        let text = String::from_utf8(bytes).map_err(|error| unreadable().cause(error).hint("save it as UTF-8"))?;
        Ok(Self::new(path.display(), &text))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        tree::parse(&self.text).and_then(|root| de::read(&root)).map_err(|mistake| self.explain(mistake))
    }

    /// For other programs' files, which may be empty. `!tag value` reads as `{"!tag": value}`.
    pub fn read_foreign(&self) -> Result<Loose> {
        let root = tree::parse_any(&self.text, true);
        root.and_then(|root| root.as_ref().map_or(Ok(Loose::Nothing), de::read))
            .map_err(|mistake| self.explain(mistake))
    }

    /// The mistake as the user sees it. The line itself is not shown: it might hold a password.
    pub fn explain(&self, mistake: Mistake) -> Problem {
        let problem = Problem::input(format!("{}:{}: {}", self.name, mistake.line.unwrap_or(1), mistake.message));
        mistake.hint.into_iter().fold(problem, Problem::hint)
    }
}

/// `value` as YAML that means the same to us, to Ansible and to Kubernetes.
pub fn write(value: &Value) -> Result<String> {
    // serde_yaml leaves `no` and `on` bare, which those readers take for booleans. It does quote
    // text with a control character, so such words get one, which is then taken out.
    fn guard(value: &Value, guarded: &dyn Fn(&str) -> String) -> Value {
        match value {
            Value::String(text) => guarded(text).into(),
            Value::Array(items) => items.iter().map(|item| guard(item, guarded)).collect(),
            Value::Object(entries) => {
                Value::Object(entries.iter().map(|(key, value)| (guarded(key), guard(value, guarded))).collect())
            }
            other => other.clone(),
        }
    }
    let mark = crate::model::random_word(16);
    let is_ambiguous = |text: &str| boolean(text).is_some() || matches!(text, "y" | "Y" | "n" | "N");
    let guarded = |text: &str| match text.strip_prefix(BARE) {
        Some(word) => word.to_owned(),
        None if is_ambiguous(text) => format!("\u{7}{mark}{text}"),
        None => text.to_owned(),
    };
    let text = serde_yaml::to_string(&guard(value, &guarded)).context("cannot write YAML")?;
    Ok(text.replace(&format!("\\a{mark}"), ""))
}

/// Something wrong at one line of a document.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    line: Option<usize>,
    message: String,
    hint: Option<String>,
}

impl Mistake {
    pub fn at(line: usize, message: impl ToString) -> Self {
        Self { line: Some(line), message: message.to_string(), hint: None }
    }

    /// A problem that was found without knowing its line.
    pub fn from_problem(line: usize, problem: &Problem) -> Self {
        Self { hint: problem.advice().map(String::from), ..Self::at(line, problem.message()) }
    }

    pub fn hint(self, hint: impl ToString) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Points from what was `typed` to the nearest of `choices`, or else lists them.
    pub fn suggest(self, typed: &str, choices: &[&str]) -> Self {
        match report::closest(typed, choices.iter().copied()) {
            Some(meant) => self.hint(format!("did you mean `{meant}`?")),
            None if choices.is_empty() => self,
            None => self.hint(format!("use one of: {}", choices.join(", "))),
        }
    }

    fn or_at(self, line: usize) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }
}

impl serde::de::Error for Mistake {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { line: None, message: message.to_string(), hint: None }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown key `{key}`")).suggest(key, known)
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("`{word}` is not a choice here")).suggest(word, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing")).hint(format!("add `{key}:` with its value"))
    }
}
