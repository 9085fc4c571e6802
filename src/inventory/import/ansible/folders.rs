//! `group_vars` and `host_vars`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;

use super::source::{Declared, Place, Source, Variable};
use super::{VAULT, yaml};
use crate::inventory::import::notes::Notes;
use crate::inventory::yaml::Document;
use crate::report::{Problem, Result};

/// In the order in which Ansible looks. It takes only the first that it finds.
const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];
/// Also ends a loop of links.
const DEEPEST: usize = 8;

const UNREAD: &str = "Ansible does not read these files for any group or host";

pub fn read(beside: &Path, source: &mut Source, notes: &mut Notes) -> Result<()> {
    let groups = source.groups.iter_mut().map(|(name, group)| (name, &mut group.variables));
    read_folder(&beside.join("group_vars"), groups, notes)?;
    let hosts = source.hosts.iter_mut().map(|(name, host)| (name, &mut host.variables));
    read_folder(&beside.join("host_vars"), hosts, notes)
}

pub fn has_yaml_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ENDINGS.contains(&format!(".{}", extension.display()).as_str()))
}

fn read_folder<'a>(
    folder: &Path,
    owners: impl Iterator<Item = (&'a String, &'a mut Declared)>,
    notes: &mut Notes,
) -> Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    // Names are matched against the listing, so that none can lead out of the folder.
    let mut unread = listing(folder)?;
    for (name, declared) in owners {
        let path = ENDINGS.iter().find_map(|ending| unread.swap_take(&folder.join(format!("{name}{ending}"))));
        path.iter().try_for_each(|path| read_path(path, 0, declared, notes))?;
    }
    unread.sort();
    unread.iter().for_each(|path| notes.add(UNREAD, path.display()));
    Ok(())
}

fn read_path(path: &Path, depth: usize, declared: &mut Declared, notes: &mut Notes) -> Result<()> {
    if path.is_file() {
        return read_file(path, declared, notes);
    }
    if depth > DEEPEST {
        return Err(Problem::input(format!("{} is more than {DEEPEST} folders deep", path.display())));
    }
    for inner in listing(path)? {
        if inner.extension().is_none() || (inner.is_file() && has_yaml_extension(&inner)) {
            read_path(&inner, depth + 1, declared, notes)?;
        } else {
            notes.add(UNREAD, inner.display());
        }
    }
    Ok(())
}

fn read_file(path: &Path, declared: &mut Declared, notes: &mut Notes) -> Result<()> {
    let document = Document::open(path)?;
    if document.text().starts_with(VAULT) {
        notes.add("encrypted files are not read", path.display());
        return Ok(());
    }
    let root = document.read_foreign()?;
    let file: Rc<str> = document.name.as_str().into();
    for (name, value) in yaml::mapping(&root, 1, "variables").map_err(|mistake| document.explain(mistake))?.iter() {
        let variable = Variable { value: Some(value.clone()), place: Place { file: file.clone(), line: name.line } };
        declared.in_folders.insert(name.value.clone(), variable);
    }
    Ok(())
}

/// What is in `folder`, in order, without hidden files and editors' backups.
fn listing(folder: &Path) -> Result<IndexSet<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| Problem::input(format!("cannot read {}", folder.display())).cause(error))?;
    let counts = |name: &str| !name.starts_with('.') && !name.ends_with('~');
    let mut paths: IndexSet<_> =
        entries.iter().filter(|entry| counts(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
