//! Shell for a host. Code can only be a constant, and this is the one place that quotes values.

use std::fmt::Display;
use std::time::Duration;

/// The text of a file under `templates/`.
macro_rules! template {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/", $path))
    };
}
pub(crate) use template;

/// `text` as one word of POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A script, with what it is for and how long it may stay silent. It may hold secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Script {
    pub(super) purpose: String,
    pub(super) text: String,
    pub(super) patience: Duration,
}

impl Script {
    /// `purpose` completes "cannot …", as in "read the facts".
    pub fn to(purpose: impl ToString) -> Self {
        Self { purpose: purpose.to_string(), text: String::new(), patience: Duration::from_secs(60) }
    }

    pub fn within(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    pub fn code(mut self, code: &'static str) -> Self {
        self.text.extend([code, "\n"]);
        self
    }

    /// Sets a shell variable. It is not exported, so it shows in no command line or environment.
    pub fn set(mut self, name: &'static str, value: impl Display) -> Self {
        self.text += &format!("{name}={}\n", quote(&value.to_string()));
        self
    }

    /// Runs a command or function with each of `arguments` as one word.
    pub fn call(mut self, command: &'static str, arguments: impl IntoIterator<Item = impl Display>) -> Self {
        self.text += command;
        for argument in arguments {
            self.text.extend([" ", &quote(&argument.to_string())]);
        }
        self.text.push('\n');
        self
    }
}

#[cfg(test)]
impl Script {
    /// What this machine's `sh` prints for it.
    pub fn output_here(&self) -> String {
        use std::process::{Command, Stdio};
        let mut shell = Command::new("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(&mut shell.stdin.take().unwrap(), self.text.as_bytes()).unwrap();
        String::from_utf8(shell.wait_with_output().unwrap().stdout).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_survives_a_real_shell(text in r#"([^\x00]|['"\\\n$`;!]|\$\(exit\)){0,40}"#) {
            let script = Script::to("echo").set("value", &text).code(r#"printf %s "$value""#).call("printf %s", [&text]);
            prop_assert_eq!(script.output_here(), text.repeat(2));
        }
    }
}
