//! Ansible's INI format. No mistake repeats its line, which might hold a password.

use std::collections::HashSet;

use super::python;
use super::source::{ALL, Source, UNGROUPED};
use crate::inventory::import::notes::Notes;
use crate::inventory::yaml::{At, Loose, Mistake};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Children,
    Vars,
}

pub fn read(text: &str, source: &mut Source, notes: &mut Notes) -> Result<(), Mistake> {
    let (mut group, mut section) = (UNGROUPED, Section::Hosts);
    let mut defined = HashSet::from([ALL, UNGROUPED]);
    let mut mentioned = Vec::new();
    for (line, text) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
        if text.is_empty() || text.starts_with(['#', ';']) {
            continue;
        }
        if let Some(heading) = heading(text, line)? {
            (group, section) = (source.group(heading.0, line)?, heading.1);
            mentioned.push((group, line));
            defined.extend((section != Section::Vars).then_some(group));
            continue;
        }
        match section {
            Section::Hosts => {
                let words = python::split(text, true).ok_or(Mistake::at(line, "a quote is not closed"))?;
                let Some((pattern, assignments)) = words.split_first() else { continue };
                let variables = assignments.iter().map(|word| assignment(word, line)).collect::<Result<_, _>>()?;
                source.add_hosts(group, &At { line, value: pattern.clone() }, &variables, notes)?;
            }
            Section::Children => {
                let name = Some(without_comment(text)).filter(|name| is_group_name(name));
                let child = source.group(name.ok_or(Mistake::at(line, "expected the name of one group"))?, line)?;
                source.groups[group].children.insert(child, line);
                mentioned.push((child, line));
            }
            Section::Vars => {
                let (name, value) = assignment(text, line)?;
                source.set(group, &name, value)?;
            }
        }
    }
    let Some((unknown, line)) = mentioned.into_iter().find(|(group, _)| !defined.contains(group)) else {
        return Ok(());
    };
    let names: Vec<_> = source.groups.keys().collect();
    let name = names[unknown];
    Err(Mistake::at(line, format!("there is no group `{name}`")).hint(format!("correct it, or add a line `[{name}]`")))
}

/// `[group]`, `[group:children]` or `[group:vars]`. A host's line may start with a bracket too.
fn heading(text: &str, line: usize) -> Result<Option<(&str, Section)>, Mistake> {
    let Some(inside) = without_comment(text).strip_prefix('[').and_then(|text| text.strip_suffix(']')) else {
        return Ok(None);
    };
    let (name, kind) = inside.split_once(':').unwrap_or((inside, "hosts"));
    let section = match kind {
        _ if !is_group_name(name) => {
            return Err(Mistake::at(line, "this heading is malformed").hint("write `[name]`, with no spaces"));
        }
        "hosts" => Section::Hosts,
        "children" => Section::Children,
        "vars" => Section::Vars,
        _ => {
            let mistake = Mistake::at(line, format!("`{kind}` is not a kind of section"));
            return Err(mistake.suggest(kind, &["children", "vars"]));
        }
    };
    Ok(Some((name, section)))
}

fn assignment(text: &str, line: usize) -> Result<(At<String>, Loose), Mistake> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
        Mistake::at(line, "expected `name=value`").hint("after a host, put quotes around a value that holds spaces")
    })?;
    Ok((At { line, value: name.trim().to_owned() }, python::value(value.trim())))
}

fn without_comment(text: &str) -> &str {
    text.split_once('#').map_or(text, |(before, _)| before).trim_end()
}

fn is_group_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|character: char| character.is_whitespace() || ":]=".contains(character))
}
