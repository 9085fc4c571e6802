//! A host as Ansible lists it: `w[01:10:2].[a:c].example.com:2222`.

use std::net::Ipv6Addr;

use crate::inventory::yaml::{At, Mistake};

const MOST_NAMES: usize = 5_000;
const LONGEST: usize = 512;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The names that `pattern` stands for, and their port.
pub fn expand(pattern: &At<String>) -> Result<(Vec<String>, Option<&str>), Mistake> {
    let (mut rest, port) = without_port(pattern);
    // The text is not repeated: it might be a password on the wrong line.
    if rest.is_empty() || rest.len() > LONGEST || rest.contains(['=', ' ']) {
        return Err(pattern.mistake("expected a host's name").hint("a group's variables go under its `vars`"));
    }
    let mut names = vec![String::new()];
    while let Some((before, (range, after))) =
        rest.split_once('[').and_then(|(before, rest)| Some((before, rest.split_once(']')?)))
    {
        let items = items(range, MOST_NAMES / names.len()).map_err(|fault| {
            pattern.mistake(format!("the range [{range}] {fault}")).hint("write one such as [01:20], [a:f] or [1:9:2]")
        })?;
        names = names.iter().flat_map(|name| items.iter().map(move |item| format!("{name}{before}{item}"))).collect();
        rest = after;
    }
    if rest.contains(['[', ']']) {
        return Err(pattern.mistake("a `[` or a `]` is missing"));
    }
    Ok((names.into_iter().map(|name| name + rest).collect(), port))
}

fn without_port(pattern: &str) -> (&str, Option<&str>) {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((host, port)) = pattern.rsplit_once(':').filter(|(_, port)| is_number(port)) else {
        return (pattern, None);
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    // Outside a range, a second colon makes it all an IPv6 address.
    let is_ipv6 = host.split(['[', ']']).step_by(2).any(|outside| outside.contains(':'));
    match bracketed {
        Some(inner) if inner.parse::<Ipv6Addr>().is_ok() || !inner.contains(':') => (inner, Some(port)),
        _ if is_ipv6 => (pattern, None),
        _ => (host, Some(port)),
    }
}

fn items(range: &str, most: usize) -> Result<Vec<String>, String> {
    let malformed = || "is malformed".to_owned();
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => return Err(malformed()),
    };
    let step = step.parse().ok().filter(|step| *step > 0).ok_or_else(malformed)?;
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    let number = |text: &str| text.parse::<usize>().ok();
    let letters = letter(first).zip(letter(last));
    let numbers = if first.is_empty() { Some(0) } else { number(first) }.zip(number(last));
    let (from, to) = letters.or(numbers).ok_or_else(malformed)?;
    let width = if first.starts_with('0') { first.len() } else { 0 };
    if from > to {
        Err("runs backwards".to_owned())
    } else if width > 1 && last.len() != width {
        Err("pads its ends to different lengths".to_owned())
    } else if (to - from) / step >= most {
        Err(format!("makes more than {MOST_NAMES} hosts"))
    } else {
        let item = |at: usize| if letters.is_some() { LETTERS[at..=at].to_owned() } else { format!("{at:0width$}") };
        Ok((from..=to).step_by(step).map(item).collect())
    }
}

#[test]
fn patterns_mean_what_they_mean_to_ansible() {
    for (pattern, names, port) in [
        ("w[08:12:2]", "w08 w10 w12", None),
        ("[a:b][:1].lab:2222", "a0.lab a1.lab b0.lab b1.lab", Some("2222")),
        ("db-[y:A]", "db-y db-z db-A", None),
        ("2001:db8::1", "2001:db8::1", None),
        ("[2001:db8::1]:22", "2001:db8::1", Some("22")),
    ] {
        let pattern = At { line: 1, value: pattern.to_owned() };
        let expanded = expand(&pattern).unwrap();
        assert_eq!((expanded.0.join(" ").as_str(), expanded.1), (names, port));
    }
}
