//! Ansible's YAML format, which JSON is a case of.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::source::Source;
use crate::inventory::import::notes::Notes;
use crate::inventory::yaml::{At, Loose, Mistake};

type Entries = IndexMap<At<String>, Loose>;

pub fn read(root: &Loose, source: &mut Source, notes: &mut Notes) -> Result<(), Mistake> {
    for (name, body) in &*mapping(root, 1, "groups")? {
        if name.value == "_meta" || (name.value == "plugin" && body.text().is_some()) {
            return Err(super::dynamic(name.line));
        }
        group(name, body, source, notes)?;
    }
    Ok(())
}

fn group(name: &At<String>, body: &Loose, source: &mut Source, notes: &mut Notes) -> Result<usize, Mistake> {
    let index = source.group(name, name.line)?;
    for (key, value) in &*mapping(body, name.line, "`hosts`, `children` and `vars`")? {
        match key.as_str() {
            "vars" => {
                for (name, value) in &*mapping(value, key.line, "variables")? {
                    source.set(index, name, value.clone())?;
                }
            }
            "children" => {
                for (name, body) in &*members(key, value)? {
                    let child = group(name, body, source, notes)?;
                    source.groups[index].children.insert(child, name.line);
                }
            }
            "hosts" => {
                for (pattern, variables) in &*members(key, value)? {
                    source.add_hosts(index, pattern, &*mapping(variables, pattern.line, "variables")?, notes)?;
                }
            }
            other => notes.add("Ansible ignores these keys of a group", format!("{}.{other}", name.value)),
        }
    }
    Ok(index)
}

/// Hosts or children, of which a single one may be written as text.
fn members<'a>(key: &At<String>, value: &'a Loose) -> Result<Cow<'a, Entries>, Mistake> {
    match value.text() {
        Some(only) => Ok(Cow::Owned([(At { line: key.line, value: only.to_owned() }, Loose::Nothing)].into())),
        None => mapping(value, key.line, key),
    }
}

pub fn mapping<'a>(value: &'a Loose, line: usize, of: &str) -> Result<Cow<'a, Entries>, Mistake> {
    match value {
        Loose::Mapping(entries) => Ok(Cow::Borrowed(entries)),
        Loose::Nothing => Ok(Cow::default()),
        _ => Err(Mistake::at(line, format!("expected a mapping of {of}"))
            .hint("write one a line, each with a colon after its name and no dash before it")),
    }
}
