//! An inventory as Ansible reads it.

mod folders;
mod ini;
mod pattern;
mod precedence;
mod python;
mod source;
mod yaml;

use std::path::Path;

pub use precedence::{Fleet, Host, Values};
pub use python::split;
pub use source::{Source, Variable};

use super::notes::Notes;
use crate::inventory::yaml::{Document, Mistake};
use crate::report::{Problem, Result};

/// How the text that Ansible Vault has encrypted starts.
pub const VAULT: &str = "$ANSIBLE_VAULT;";

/// The file at `path`, and the folders of variables beside it.
pub fn read(path: &Path, notes: &mut Notes) -> Result<Source> {
    if path.is_dir() {
        return Err(Problem::input(format!("{} is a folder", path.display())).hint("name the inventory file in it"));
    }
    let document = Document::open(path)?;
    let mut source = Source::new(document.clone());
    let outcome = if document.text().starts_with("#!") {
        Err(dynamic(1))
    } else if document.text().starts_with(VAULT) {
        Err(Mistake::at(1, "the file is encrypted").hint("import what `ansible-vault view` prints"))
    } else if is_yaml(path, document.text()) {
        yaml::read(&document.read_foreign()?, &mut source, notes)
    } else {
        ini::read(document.text(), &mut source, notes)
    };
    outcome.map_err(|mistake| document.explain(mistake))?;
    folders::read(path.parent().unwrap_or(path), &mut source, notes)?;
    Ok(source)
}

/// Ansible tries YAML and then INI. Choosing first lets a mistake be told in the right format's terms.
fn is_yaml(path: &Path, text: &str) -> bool {
    let first_line = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let first_word = first_line.and_then(|line| line.split_whitespace().next()).unwrap_or_default();
    folders::has_yaml_extension(path) || first_word.starts_with(['{', '%', '-']) || first_word.ends_with(':')
}

fn dynamic(line: usize) -> Mistake {
    Mistake::at(line, "this is a dynamic inventory or its listing, and import runs nothing")
        .hint("import what `ansible-inventory -i FILE --list --yaml` prints")
}
