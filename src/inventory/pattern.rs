//! The one way to pick hosts: a name, a group, a glob, `all`, `a,b`, `!a`.

use std::convert::Infallible;
use std::str::FromStr;

use wildmatch::WildMatch;

use super::yaml::List;
use super::{Host, Kind};
use crate::report::{self, Problem, Result};

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(from = "List<String>", into = "String")]
pub struct Pattern {
    text: String,
}

impl Pattern {
    /// The hosts that match, in inventory order. A term that matches nothing is a mistake.
    pub fn select<'a>(&self, hosts: &'a [Host]) -> Result<Vec<&'a Host>> {
        let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
        for term in self.text.split(',').map(str::trim) {
            let (list, word) = match term.strip_prefix('!') {
                Some(word) => (&mut unwanted, word.trim()),
                None => (&mut wanted, term),
            };
            let glob = WildMatch::new(&word.to_lowercase());
            let is_section = Kind::ALL.iter().any(|kind| kind.section().eq_ignore_ascii_case(word));
            if !is_section && !hosts.iter().any(|host| matches(&glob, host)) {
                let problem = Problem::input(format!("no host or group matches `{word}`"));
                return Err(match report::closest(word, hosts.iter().flat_map(words_for)) {
                    Some(meant) => problem.hint(format!("did you mean `{meant}`?")),
                    None => problem.hint("use a host's name, a group, a glob such as `w*`, or `all`"),
                });
            }
            list.push(glob);
        }
        let any = |globs: &[WildMatch], host| globs.iter().any(|glob| matches(glob, host));
        Ok(hosts.iter().filter(|host| (wanted.is_empty() || any(&wanted, host)) && !any(&unwanted, host)).collect())
    }
}

fn words_for(host: &Host) -> impl Iterator<Item = &str> {
    let groups = host.sections().map(|section| section as &str).chain(host.groups.iter().map(|group| group.as_str()));
    [host.name.as_str()].into_iter().chain(groups)
}

/// A glob is tried on names alone: `w*` must not catch a host for being in `workers`.
fn matches(glob: &WildMatch, host: &Host) -> bool {
    let is_glob = glob.pattern_chars().iter().any(|character| matches!(character, '*' | '?'));
    words_for(host).take(if is_glob { 1 } else { usize::MAX }).any(|word| glob.matches(word))
}

impl FromStr for Pattern {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self { text: text.to_owned() })
    }
}

impl From<List<String>> for Pattern {
    fn from(terms: List<String>) -> Self {
        Self { text: terms.0.join(",") }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}
