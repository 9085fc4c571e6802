use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::report::{self, Problem, Result};

/// Text that cannot be displayed or serialised, and is masked if a host repeats it.
#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(text: String) -> Self {
        report::hide(&text);
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Where a secret comes from. An inventory never holds the secret itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    Command(String),
    /// Asked for with `-k` or `-K`.
    #[serde(skip)]
    Typed(Secret),
}

/// Fetches each secret once, however many hosts and roles use it.
#[derive(Debug)]
pub struct Secrets {
    folder: PathBuf,
    fetched: RefCell<HashMap<String, Secret>>,
}

impl Secrets {
    /// Files and commands start from `folder`.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), fetched: RefCell::default() }
    }

    pub fn get(&self, source: &SecretSource) -> Result<Secret> {
        if let SecretSource::Typed(secret) = source {
            return Ok(secret.clone());
        }
        match self.fetched.borrow_mut().entry(format!("{source:?}")) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => Ok(new.insert(source.resolve(&self.folder)?).clone()),
        }
    }
}

impl SecretSource {
    /// A final line break is dropped.
    fn resolve(&self, folder: &Path) -> Result<Secret> {
        let text = match self {
            Self::Typed(secret) => return Ok(secret.clone()),
            Self::Env(name) => std::env::var(name).map_err(|_| {
                Problem::input(format!("the environment variable {name} should hold a secret, and is not set"))
            })?,
            Self::File(path) => std::fs::read_to_string(folder.join(path)).map_err(|error| {
                Problem::input(format!("cannot read the secret in {}", path.display())).cause(error)
            })?,
            Self::Command(line) => {
                let failed = |cause: String| Problem::new(format!("`{line}` gave no secret")).cause(cause);
                let mut command = Command::new("sh");
                command.args(["-c", line]).current_dir(folder).stdin(Stdio::inherit()).stderr(Stdio::inherit());
                let output = command.output().map_err(|error| failed(error.to_string()))?;
                if !output.status.success() {
                    return Err(failed(output.status.to_string()));
                }
                String::from_utf8(output.stdout).map_err(|error| failed(error.to_string()))?
            }
        };
        Ok(Secret::new(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()))
    }
}

/// `length` unguessable characters from `a-z2-7`: five bits each.
pub fn random_word(length: usize) -> String {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes.iter().map(|byte| char::from(b"abcdefghijklmnopqrstuvwxyz234567"[usize::from(byte % 32)])).collect()
}
