//! Questions for the person at the terminal.

use std::io::{IsTerminal, stderr, stdin};

use crate::model::{Secret, SecretSource};
use crate::report::{Problem, Result};

/// The answer, or `None` if there is nobody to ask.
pub async fn line(question: &str) -> Option<String> {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return None;
    }
    eprint!("{question} ");
    // On a thread, so that the hosts still get their heartbeats.
    let answer = tokio::task::spawn_blocking(|| stdin().lines().next()?.ok()).await;
    Some(answer.ok().flatten().unwrap_or_default().trim().to_owned())
}

pub fn password(what: &str) -> Result<SecretSource> {
    let typed = rpassword::prompt_password(format!("{what} password: ")).map_err(|error| {
        Problem::input(format!("cannot ask for the {what} password"))
            .cause(error)
            .hint("without a terminal, name it in the inventory: {env: NAME}")
    })?;
    Ok(SecretSource::Typed(Secret::new(typed)))
}
