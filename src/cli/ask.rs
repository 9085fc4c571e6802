//! Questions for the person at the terminal.

use std::io::{IsTerminal, stderr, stdin};

use crate::model::{Name, Secret, SecretSource};
use crate::report::{Problem, Result};

pub const NO_TERMINAL: &str = "nothing was changed: there is no terminal to ask on. Add -y to go ahead";

/// Whether to go ahead with `plan`, or `None` if there is nobody to ask.
pub async fn yes(plan: &str) -> Option<bool> {
    let answer = line(&format!("{plan}\nGo ahead? [y/N]")).await?;
    Some(["y", "yes"].contains(&answer.to_lowercase().as_str()))
}

/// The answer, or `None` if there is nobody to ask.
async fn line(question: &str) -> Option<String> {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return None;
    }
    eprint!("{question} ");
    // On a thread, so that the hosts still get their heartbeats.
    let answer = tokio::task::spawn_blocking(|| stdin().lines().next()?.ok()).await;
    Some(answer.ok().flatten().unwrap_or_default().trim().to_owned())
}

/// For what cannot be undone: the cluster's name, typed or given as `--confirm`. `-y` is not enough.
pub async fn cluster_name(name: &Name, given: Option<&str>, warning: &str) -> Result<()> {
    let refuse = |why: String| {
        Problem::new("nothing was changed").cause(why).hint(format!("to go ahead, give --confirm {name}"))
    };
    let typed = match given {
        Some(given) => given.to_owned(),
        None => line(&format!("{warning}\nType the cluster's name, {name}, to go on:"))
            .await
            .ok_or_else(|| refuse("this wants the cluster's name; -y is not enough".to_owned()))?,
    };
    if typed.eq_ignore_ascii_case(name.as_str()) {
        Ok(())
    } else {
        Err(refuse(format!("the cluster is named {name}, not `{typed}`")))
    }
}

pub fn password(what: &str) -> Result<SecretSource> {
    let typed = rpassword::prompt_password(format!("{what} password: ")).map_err(|error| {
        Problem::input(format!("cannot ask for the {what} password"))
            .cause(error)
            .hint("without a terminal, name it in the inventory: {env: NAME}")
    })?;
    Ok(SecretSource::Typed(Secret::new(typed)))
}
