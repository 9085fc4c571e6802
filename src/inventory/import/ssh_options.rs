//! The options that Ansible hands to `ssh`, of which we can take the jump host and the configuration file.

use super::ansible::split;
use crate::model::SshWord;

/// The letters of `ssh`'s options that take a value.
const WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

#[derive(Default)]
pub struct Options {
    pub jump: Option<SshWord>,
    pub config: Option<String>,
    /// By name alone: a value might hold a password.
    pub others: Vec<String>,
}

impl Options {
    pub fn read(words: &[String]) -> Self {
        let mut options = Self::default();
        let (named, operands) = parse(words);
        for (name, value) in named {
            let jump = match name.to_lowercase().as_str() {
                "proxyjump" => value.parse().ok(),
                "proxycommand" => proxy_command(&value, &mut options.others),
                _ => None,
            };
            if name == "-F" {
                options.config = Some(value);
            } else if jump.is_some() && options.jump.is_none() {
                options.jump = jump;
            } else {
                options.others.push(name);
            }
        }
        options.others.extend((!operands.is_empty()).then(|| "words that are no option".to_owned()));
        options
    }
}

/// The host in `ssh -W %h:%p user@host`, or in the older `ssh user@host nc %h %p`.
fn proxy_command(line: &str, others: &mut Vec<String>) -> Option<SshWord> {
    let words = split(line, false)?;
    let (_, arguments) = words.split_first().filter(|(program, _)| program.rsplit('/').next() == Some("ssh"))?;
    let (named, operands) = parse(arguments);
    let value = |wanted: &str| named.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value);
    let (host, command) = operands.split_first()?;
    let forwards = value("-W").is_some_and(|target| target.replace(['[', ']'], "") == "%h:%p");
    if !(forwards || command.join(" ") == "nc %h %p") || value("ProxyCommand").is_some() {
        return None;
    }
    let before = value("ProxyJump").map(|hops| format!("{hops},")).unwrap_or_default();
    let user = value("User").filter(|_| !host.contains('@')).map(|user| format!("{user}@")).unwrap_or_default();
    let port = value("Port").map(|port| format!(":{port}")).unwrap_or_default();
    let jump = format!("{before}{user}{host}{port}").parse().ok()?;
    let is_used =
        |name: &str| ["-W", "-q", "ProxyJump", "User", "Port"].iter().any(|used| used.eq_ignore_ascii_case(name));
    others.extend(named.iter().filter(|(name, _)| !is_used(name)).map(|(name, _)| format!("{name} in ProxyCommand")));
    Some(jump)
}

/// Options with their values, under their long names where we need them, and then the other words.
fn parse(words: &[String]) -> (Vec<(String, String)>, Vec<String>) {
    let (mut named, mut operands) = (Vec::new(), Vec::new());
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-') else {
            operands.push(word.clone());
            continue;
        };
        let (flags, rest) =
            letters.split_at(letters.find(|letter| WITH_VALUE.contains(letter)).unwrap_or(letters.len()));
        named.extend(flags.chars().map(|flag| (format!("-{flag}"), String::new())));
        let Some((letter, attached)) = rest.split_at_checked(1) else { continue };
        let value = if attached.is_empty() { words.next().map_or("", String::as_str) } else { attached };
        let short = format!("-{letter}");
        let (name, value) = match letter {
            "o" => value.trim().split_once(['=', ' ']).unwrap_or((value, "")),
            "J" => ("ProxyJump", value),
            "l" => ("User", value),
            "p" => ("Port", value),
            _ => (short.as_str(), value),
        };
        named.push((name.to_owned(), value.trim_start_matches(['=', ' ']).to_owned()));
    }
    (named, operands)
}

#[test]
fn jump_hosts_are_found_in_their_usual_spellings() {
    for (line, jump, others) in [
        ("-J a@b:22,c", Some("a@b:22,c"), ""),
        ("-C -oproxyjump=b -o 'ControlMaster auto'", Some("b"), "-C, ControlMaster"),
        (r#"-o ProxyCommand="ssh -qW [%h]:%p -p 2222 -l a -i key b""#, Some("a@b:2222"), "-i in ProxyCommand"),
        ("-o 'ProxyCommand ssh a@b nc %h %p'", Some("a@b"), ""),
        ("-o 'ProxyCommand=sshpass -p hunter2 ssh -W %h:%p b'", None, "ProxyCommand"),
    ] {
        let options = Options::read(&split(line, false).unwrap());
        assert_eq!((options.jump.as_ref().map(SshWord::as_str), &*options.others.join(", ")), (jump, others));
    }
}
