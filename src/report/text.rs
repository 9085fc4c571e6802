//! Turning what hosts and files say into text that is safe and pleasant to print.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::{LazyLock, PoisonError, RwLock};
use std::time::Duration;

use regex::Regex;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

/// Masking a shorter secret would blot out ordinary words, and so give it away.
const SHORTEST_MASKED: usize = 4;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Masks `secret` in all later output. Secrets are never printed on purpose: this catches a
/// program on a host that repeats one.
pub fn hide(secret: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if secret.len() >= SHORTEST_MASKED && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.to_owned());
    }
}

fn masked(text: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
}

/// `text` without secrets, and with nothing that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in masked(text).replace("\r\n", "\n").chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (character.is_control() && !matches!(character, '\n' | '\t')) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// `text` without what looks like a secret that we were never told of: a key, a token, a login in a URL.
pub fn scrubbed(text: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]*-----|\z)",
            r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b",
            r"\beyJ[\w-]+\.[\w-]+\.[\w-]+",
            r"LS0tLS1CRUdJTi[A-Za-z0-9+/=]+",
            r"(?<scheme>://)[^/\s@]+(?<at>@)",
            r"(?i)(?<proxy>_proxy=)[^/\s@]+(?<to>@)",
            r#"(?i)(?<name>(?:password|passwd|secret|token|[_-]key|apikey|key-?data)\\?["']?\s?[=:] ?|bearer |basic )\S+"#,
        ];
        Regex::new(&forms.join("|")).expect("this is a regular expression")
    });
    SECRET.replace_all(text, "${scheme}${proxy}${name}[secret]${at}${to}")
}

/// `value` as one line of JSON, without secrets.
pub fn json(value: &impl Serialize) -> String {
    fn mask(value: &mut Value) {
        match value {
            Value::String(text) => *text = masked(text),
            Value::Array(items) => items.iter_mut().for_each(mask),
            Value::Object(entries) => entries.values_mut().for_each(mask),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value).expect("our types have string keys");
    mask(&mut value);
    value.to_string()
}

/// The name that was probably meant by `typed`.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let typed = plain(typed);
    let scored = names.into_iter().map(|name| (strsim::jaro_winkler(&typed, &plain(name)), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// "1 node", "3 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c".
pub fn names(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}

/// Only the lines that change: their neighbours may hold someone else's password.
pub fn diff(old: &str, new: &str) -> String {
    let difference = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    difference.unified_diff().context_radius(0).missing_newline_hint(false).to_string()
}

/// Rows as aligned columns.
pub fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; COLUMNS] = std::array::from_fn(width);
    let line = |row: &[String; COLUMNS]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_become_text() {
        assert_eq!(printable("a\x1b[2J\u{9b}b\r\n\t密码\r"), "a\\u{1b}[2J\\u{9b}b\n\t密码\\r");
    }

    #[test]
    fn a_hidden_secret_is_masked_in_text_and_in_json() {
        hide("hunter\"2");
        assert_eq!(printable("it is hunter\"2."), "it is [secret].");
        assert_eq!(json(&["hunter\"2"]), r#"["[secret]"]"#);
    }

    #[test]
    fn suggestions_ignore_case_and_separators() {
        let keys = ["control_planes", "workers", "containerd"];
        assert_eq!(closest("controlPlanes", keys), Some("control_planes"));
        assert_eq!(closest("Worker", keys), Some("workers"));
        assert_eq!(closest("zebra", keys), None);
    }
}

#[test]
fn what_looks_like_a_secret_is_scrubbed() {
    let text = "join abcdef.0123456789abcdef via http://ops:pw@proxy:3128 --client-secret=a Bearer b eyJa.b.c";
    assert_eq!(
        scrubbed(text),
        "join [secret] via http://[secret]@proxy:3128 --client-secret=[secret] Bearer [secret] [secret]"
    );
    assert_eq!(scrubbed("a\n-----BEGIN RSA PRIVATE KEY-----\nb"), "a\n[secret]");
    assert_eq!(
        scrubbed("HTTPS_PROXY=bob:pw@proxy keyData: a x: LS0tLS1CRUdJTiBS"),
        "HTTPS_PROXY=[secret]@proxy keyData: [secret] x: [secret]"
    );
    let harmless = "--token-auth-file=/etc/tokens resources: [secrets] authorization-mode=Node,RBAC";
    assert_eq!(scrubbed(harmless), harmless);
}
