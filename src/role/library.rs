//! The roles that there are: the built-in ones, and the user's in `roles/` beside the inventory.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Role;
use super::folder::{BUILT_IN, Folder};
use crate::inventory::Inventory;
use crate::inventory::yaml::{At, Mistake};
use crate::model::RoleName;
use crate::report::{Problem, Result};
use crate::ssh::template;

/// The one built-in role that is no part of setting a node up, and can be listed in `roles`.
pub const HELM: &str = "helm";

pub struct Library {
    folder: PathBuf,
}

impl Library {
    pub fn beside(inventory_folder: &Path) -> Self {
        let folder = inventory_folder.join("roles");
        Self { folder: folder.strip_prefix(".").map_or(folder.clone(), Path::to_owned) }
    }

    pub fn built_in_names() -> Vec<&'static str> {
        BUILT_IN.dirs().filter_map(|role| role.path().to_str()).collect()
    }

    pub fn own_names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| self.has(name)).collect();
        names.sort();
        names
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).join("role.yaml").is_file()
    }

    pub fn built_in(name: &str) -> Result<Role> {
        Role::load(name, &Folder::BuiltIn(name.to_owned()), name != HELM)
    }

    /// One of the user's. If it `replaces` a role that sets nodes up, it sees what that one would.
    pub fn own(&self, name: &str, replaces: bool) -> Result<Role> {
        Role::load(name, &Folder::OnDisk(self.folder.join(name)), replaces)
    }

    /// The built-in role of this name, or the one that the inventory puts in its place.
    pub fn in_place_of(&self, built_in: &str, inventory: &Inventory) -> Result<Role> {
        let Some((_, name)) = inventory.replace.iter().find(|(replaced, _)| replaced.value == built_in) else {
            return Self::built_in(built_in);
        };
        if !self.has(name.as_str()) {
            return Err(inventory.explain(self.missing(name)));
        }
        let role = self.own(name.as_str(), built_in != HELM)?;
        if !role.interface.needs.is_empty() || role.uses_cluster() {
            let message =
                format!("{} replaces a built-in role, so it cannot need other roles, or act on the cluster", role.name);
            return Err(inventory.explain(name.mistake(message)));
        }
        Ok(role)
    }

    pub(super) fn missing(&self, name: &At<RoleName>) -> Mistake {
        let mistake =
            name.mistake(format!("there is no {}", self.folder.join(name.as_str()).join("role.yaml").display()));
        match crate::report::closest(name.as_str(), self.own_names().iter().map(String::as_str)) {
            _ if self.folder.join(name.as_str()).join("role.yml").exists() => mistake.hint("rename its role.yml"),
            Some(meant) => mistake.hint(format!("did you mean `{meant}`?")),
            None => mistake.hint(format!("start one with `kubewright roles new {}`", name.value)),
        }
    }

    /// Writes a small working role to start from, and returns its folder.
    pub fn create(&self, name: &RoleName) -> Result<PathBuf> {
        let folder = self.folder.join(name.as_str());
        if Self::built_in_names().contains(&name.as_str()) {
            return Err(Problem::input(format!("a built-in role is named {name}")).hint("choose another name"));
        }
        if folder.exists() {
            return Err(Problem::new(format!("{} exists already", folder.display())));
        }
        let write = |path: &str, text: &str| fs::write(folder.join(path), text.replace("NAME", name.as_str()));
        fs::create_dir_all(folder.join("templates"))
            .and_then(|()| write("role.yaml", template!("new-role/role.yaml")))
            .and_then(|()| write("templates/greeting.j2", template!("new-role/greeting.j2")))
            .with_context(|| format!("cannot write {}", folder.display()))?;
        Ok(folder)
    }
}
