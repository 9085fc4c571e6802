//! Telling likely secrets from other values, and naming the environment variables that take their place.

use std::collections::HashMap;
use std::fmt::Display;

use super::ansible::VAULT;
use super::names::Taken;
use super::notes::Notes;
use crate::inventory::yaml::emit::{mapping, text};
use crate::inventory::yaml::{Loose, boolean};

/// Anywhere in a name.
const SECRET_PARTS: [&str; 7] = ["password", "passwd", "passphrase", "token", "secret", "credential", "apikey"];
/// As one of a name's words.
const SECRET_WORDS: [&str; 8] = ["pass", "pwd", "pw", "psk", "authkey", "creds", "webhook", "authorization"];
/// As its last word, these make a name one that is only about a secret.
const HARMLESS_ENDS: [&str; 11] =
    ["len", "days", "file", "path", "dir", "name", "namespace", "ttl", "length", "version", "enabled"];

#[derive(Default)]
pub struct Secrets {
    /// By name and value: hosts that share a secret share its variable.
    variables: HashMap<(String, String), String>,
    taken: Taken,
}

impl Secrets {
    /// `{env: NAME}`, to be written in the place of `secret`.
    pub fn stand_in(&mut self, name: &str, secret: &Loose, place: &impl Display, notes: &mut Notes) -> Loose {
        let variable = self.variables.entry((name.to_owned(), secret.json().to_string())).or_insert_with(|| {
            let wanted = name.to_ascii_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_");
            let variable = self.taken.claim(&wanted, '_');
            notes.add("secrets are now read from the environment", format!("{name} ({place}) as ${variable}"));
            variable
        });
        mapping([("env", text(variable))])
    }
}

/// Calls `found` with the path and the value of each likely secret in the variable `name`.
pub fn each(name: &str, value: &mut Loose, found: &mut impl FnMut(&str, &mut Loose)) {
    visit(name, Suspicion::of(name, Suspicion::None), value, found);
}

fn visit(path: &str, suspicion: Suspicion, value: &mut Loose, found: &mut impl FnMut(&str, &mut Loose)) {
    match value {
        Loose::Scalar { text, .. } if suspicion.falls_on(text) => found(path, value),
        Loose::List(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(&format!("{path}.{index}"), suspicion, item, found);
            }
        }
        Loose::Mapping(entries) => {
            // As in Kubernetes' `env`, a `name` may say what its `value` is.
            let name =
                entries.iter().find(|(key, _)| key.value == "name").and_then(|(_, name)| name.text()).map(String::from);
            for (key, inner) in entries {
                let called = name.as_deref().filter(|_| key.value == "value").unwrap_or(key);
                visit(&format!("{path}.{}", key.value), Suspicion::of(called, suspicion), inner, found);
            }
        }
        _ => {}
    }
}

/// What a name says of the values under it.
#[derive(Clone, Copy)]
enum Suspicion {
    None,
    /// `_key` is as often a file or a public key.
    Key,
    Secret,
}

impl Suspicion {
    fn of(name: &str, outer: Self) -> Self {
        let words = words(name);
        let is_secret =
            |word: &String| SECRET_WORDS.contains(&&**word) || SECRET_PARTS.iter().any(|part| word.contains(part));
        match &words[..] {
            [.., last] if HARMLESS_ENDS.contains(&&**last) => Self::None,
            _ if words.iter().any(is_secret) => Self::Secret,
            [.., before, last] if matches!(&**last, "key" | "keys") && !before.starts_with("pub") => Self::Key,
            _ => outer,
        }
    }

    fn falls_on(self, value: &str) -> bool {
        // Base64 may start with a slash, but holds no dot.
        let is_location = ["/", "~/", "./", "http://", "https://"].iter().any(|start| value.starts_with(start))
            && value.contains('.');
        match self {
            _ if shows_secret(value) => true,
            _ if value.is_empty() || boolean(value).is_some() => false,
            Self::None => false,
            Self::Key => !is_location && !value.starts_with("ssh-"),
            Self::Secret => true,
        }
    }
}

/// Whether `value` is or holds a secret, whatever it is called.
fn shows_secret(value: &str) -> bool {
    let has_login = |url: &str| {
        let authority = url.split(['/', ' ', '\n']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'))
    };
    // As in `--token=abc`, or a line of an embedded file.
    let lower = value.to_lowercase();
    let assigns =
        |part: &&str| lower.split(part).skip(1).any(|rest| rest.trim_start_matches('"').starts_with(['=', ':']));
    value.trim_start().starts_with(VAULT)
        || value.contains("PRIVATE KEY-----")
        || lower.contains("bearer ")
        || value.split("://").skip(1).any(has_login)
        || (value.contains([' ', '=', '\n']) && SECRET_PARTS.iter().any(assigns))
}

/// `api_key`, `api-key` and `apiKey` have the same words.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push('_');
        }
        spaced.push(character);
    }
    spaced.split(['_', '-', '.']).map(str::to_lowercase).collect()
}

#[test]
fn secrets_are_told_from_what_is_only_about_them() {
    let is_secret = |(name, value): (&str, &str)| Suspicion::of(name, Suspicion::None).falls_on(value);
    let secrets = [
        ("db_pass", "1234"),
        ("accessKey", "/k3Jd+x"),
        ("JOIN_TOKEN", "a"),
        ("proxy", "http://ops:a@proxy:3128"),
        ("arguments", "--token=a"),
        ("header", "Bearer abc"),
        ("slack_webhook_url", "https://example.com/a"),
    ];
    let others = [
        ("ca_key", "/etc/ca.key"),
        ("key", "dedicated"),
        ("ssh_public_key", "AAAA"),
        ("token_ttl", "24h"),
        ("encrypt_secrets", "yes"),
        ("bypass", "a"),
        ("password_min_len", "12"),
    ];
    assert_eq!(secrets.map(is_secret), [true; 7]);
    assert_eq!(others.map(is_secret), [false; 7]);
}

#[test]
fn a_name_beside_a_value_speaks_for_it() {
    let yaml = "[{name: DB_PASSWORD, value: hunter2}, {name: DB_HOST, value: db}]";
    let (mut variable, mut paths) = (crate::inventory::yaml::Document::new("", yaml).read().unwrap(), Vec::new());
    each("env", &mut variable, &mut |path, _| paths.push(path.to_owned()));
    assert_eq!(paths, ["env.0.value"]);
}
