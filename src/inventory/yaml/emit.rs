//! YAML as a person would lay it out: what is short goes on one line, which `yaml::write` never does.

use serde_json::json;

use super::{At, Loose};

const WIDTH: usize = 120;

/// Stays text, whatever it looks like.
pub fn text(text: impl ToString) -> Loose {
    Loose::Scalar { text: text.to_string(), plain: false }
}

/// A number or a boolean.
pub fn plain(value: impl ToString) -> Loose {
    Loose::Scalar { text: value.to_string(), plain: true }
}

pub fn mapping(entries: impl IntoIterator<Item = (impl ToString, Loose)>) -> Loose {
    Loose::Mapping(entries.into_iter().map(|(key, value)| (At { line: 0, value: key.to_string() }, value)).collect())
}

pub fn document(root: &Loose) -> String {
    let Loose::Mapping(entries) = root else { return format!("{}\n", flow(root)) };
    let entry = |(key, value): (&At<String>, &Loose)| match value {
        Loose::Mapping(_) if !matches!(key.as_str(), "ssh" | "network") => {
            format!("\n{}:\n{}", key.value, block(value, 2))
        }
        _ => item(&format!("{}:", key.value), value, 0),
    };
    entries.iter().map(entry).collect()
}

/// `text` as comment lines, broken between words.
pub fn comment(text: &str) -> String {
    let mut lines = vec!["#".to_owned()];
    for word in escaped(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("#   {word}")),
        }
    }
    lines.join("\n") + "\n"
}

/// `text` on one line, with nothing that a terminal would obey. Between double quotes, the escapes
/// mean the same to YAML and to JSON.
pub fn escaped(text: &str) -> String {
    let spelt = |character: char| match character {
        _ if is_hidden(character) => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(spelt).collect()
}

fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// The entries of a list or a mapping, each on a line of its own.
fn block(value: &Loose, indent: usize) -> String {
    match value {
        Loose::Mapping(entries) => {
            entries.iter().map(|(key, value)| item(&format!("{}:", scalar(key, false, "[]")), value, indent)).collect()
        }
        Loose::List(items) => items.iter().map(|value| item("-", value, indent)).collect(),
        _ => String::new(),
    }
}

/// `value` after its `lead`, which is a key or a dash.
fn item(lead: &str, value: &Loose, indent: usize) -> String {
    let lead = format!("{:indent$}{lead}", "");
    match value {
        Loose::Nothing => format!("{lead}\n"),
        Loose::Scalar { text, plain } => {
            format!("{lead} {}\n", lines(text, indent + 2).unwrap_or_else(|| scalar(text, *plain, "[],")))
        }
        _ => match flow(value) {
            line if lead.len() + line.len() < WIDTH || line.len() == "[]".len() => format!("{lead} {line}\n"),
            _ if lead.ends_with('-') => format!("{lead} {}", block(value, indent + 2).trim_start()),
            _ => format!("{lead}\n{}", block(value, indent + 2)),
        },
    }
}

fn flow(value: &Loose) -> String {
    match value {
        Loose::Nothing => "null".to_owned(),
        Loose::Scalar { text, plain } => scalar(text, *plain, ""),
        Loose::List(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Loose::Mapping(entries) => {
            let entry = |(key, value): (&At<String>, _)| format!("{}: {}", scalar(key, false, ""), flow(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
    }
}

/// Bare if it reads back the same. Outside brackets, `also` may be in it too.
fn scalar(text: &str, plain: bool, also: &str) -> String {
    let is_simple = text.chars().all(|c| c.is_alphanumeric() || "-_./:@~+=".contains(c) || also.contains(c))
        && text.contains(char::is_alphanumeric)
        && !text.starts_with(['[', ']', ',', '@', ':'])
        && !text.ends_with(':');
    let stays_text = || super::write(&json!(text)).is_ok_and(|written| written.trim_end() == text);
    if is_simple && (plain || stays_text()) { text.to_owned() } else { escaped(&json!(text).to_string()) }
}

/// Several lines as a literal block, if one can hold them exactly.
fn lines(text: &str, indent: usize) -> Option<String> {
    let (body, mark) = text.strip_suffix('\n').map_or((text, "|-"), |body| (body, "|"));
    let fits = body.contains('\n') && body == body.trim() && !body.contains(|c| c != '\n' && is_hidden(c));
    let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{:indent$}{line}", "") };
    fits.then(|| mark.to_owned() + &body.split('\n').map(indented).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_text_reads_back_the_same(
            sample in "(no|null|1\\.5|---|[-a1 \n\t\r:#,'\"\\\\\\[\\]{}~@=|\u{1b}\u{85}\u{2028}\u{202e}é]){0,6}",
        ) {
            let long = Loose::List(vec![text(&sample), text("x".repeat(WIDTH)), mapping([(&sample, text(&sample))])]);
            let root = mapping([("vars", mapping([("long", long), (&*format!("{sample}k"), text(&sample))]))]);
            let written = document(&root);
            prop_assert!(!written.contains(|c| c != '\n' && is_hidden(c)));
            prop_assert_eq!(crate::inventory::yaml::Document::new("test", &written).read::<Loose>().unwrap().json(), root.json());
        }
    }
}
