//! Every role that an inventory uses, loaded and checked. No host is needed for this.

use super::context::Context;
use super::setup;
use crate::host::{Facts, Family, Interface, containerd};
use crate::inventory::yaml::Document;
use crate::inventory::{Host, Inventory, Location, Program};
use crate::model::Minor;
use crate::report::{Problem, Reporter, Result};
use crate::role::{Assignment, Library, Playbook, Role};
use crate::sources;

pub struct Catalog<'a> {
    pub inventory: &'a Inventory,
    /// What sets a node up, in order, each under the name of the built-in role that it is or replaces.
    pub(super) setup: Vec<(&'static str, Role)>,
    pub playbook: Playbook<'a>,
}

impl<'a> Catalog<'a> {
    pub fn check(inventory: &'a Inventory, reporter: &Reporter) -> Result<Self> {
        for content in inventory.cluster.iter().flat_map(|cluster| cluster.control_plane_files.values()) {
            content.read(&inventory.folder, None)?;
        }
        if inventory.sources.versions.get(&Program::Containerd).is_some_and(|version| *version < containerd::OLDEST) {
            return Err(Problem::input(format!(
                "`sources.versions.containerd` must be {} or newer",
                containerd::OLDEST
            )));
        }
        let authorities = inventory.sources.registries.values().map(|registry| &registry.ca);
        for path in authorities.chain([&inventory.sources.ca]).flatten() {
            sources::read_authority(path)?;
        }
        if let Some(Location::File(path)) =
            inventory.cluster.as_ref().and_then(|cluster| cluster.network_options.manifest.as_ref())
        {
            Document::open(path)?;
        }
        Self::for_restoring(inventory, reporter)
    }

    /// Without a look at `control_plane_files`, which may have been lost with the cluster. A backup has them.
    pub fn for_restoring(inventory: &'a Inventory, reporter: &Reporter) -> Result<Self> {
        if let Some(minor) = inventory
            .cluster
            .as_ref()
            .map(|cluster| cluster.kubernetes.minor)
            .filter(|minor| *minor > Minor::NEWEST_KNOWN)
        {
            let known = Minor::NEWEST_KNOWN;
            reporter.warn(format!("Kubernetes {minor} is newer than {known}, the newest that this kubewright knows; it is tried all the same"));
        }
        inventory.cluster.iter().try_for_each(crate::network::check).map_err(|mistake| inventory.explain(mistake))?;
        let (library, built_in) = (Library::beside(&inventory.folder), Library::built_in_names());
        if let Some(name) = inventory.replace.keys().find(|name| !built_in.contains(&name.as_str())) {
            return Err(inventory
                .explain(name.mistake(format!("no built-in role is named {}", name.value)).suggest(name, &built_in)));
        }
        let names = inventory.cluster.iter().flat_map(setup::role_names);
        let setup = names.map(|name| Ok((name, library.in_place_of(name, inventory)?))).collect::<Result<_>>()?;
        let catalog = Self { inventory, setup, playbook: Playbook::new(inventory, &library)? };
        catalog.try_templates()?;
        Ok(catalog)
    }

    /// What a role that sets nodes up takes on `host`. Only a replacement takes anything.
    pub(super) fn assign(&self, role: &Role, host: &'a Host) -> Result<Assignment<'a>> {
        let line = self.inventory.replace.values().find(|name| name.as_str() == role.name).map_or(1, |name| name.line);
        Assignment::new(role, host, &Default::default(), line).map_err(|mistake| self.inventory.explain(mistake))
    }

    /// Tries each of the user's roles on its first host, as each family.
    fn try_templates(&self) -> Result<()> {
        let mut first_hosts: Vec<_> =
            self.playbook.uses.iter().filter_map(|each| Some((&*each.role, each.assignments.first()?))).collect();
        let replacements = self.setup.iter().filter(|(built_in, role)| role.name != *built_in);
        let on_every_node = |(_, role)| {
            self.inventory
                .nodes()
                .map(|host| self.assign(role, host))
                .collect::<Result<Vec<_>>>()
                .map(|all| (role, all))
        };
        let replacements = replacements.map(|(name, role)| on_every_node((name, role))).collect::<Result<Vec<_>>>()?;
        first_hosts.extend(replacements.iter().filter_map(|(role, all)| Some((*role, all.first()?))));
        if first_hosts.is_empty() {
            return Ok(());
        }
        let context = Context::new(self.inventory, &[], None);
        for (role, assignment) in first_hosts {
            for family in [Family::Debian, Family::RedHat] {
                let interface = Interface { name: "eth0".to_owned(), address: [192, 0, 2, 1].into(), mtu: 1500 };
                let mut facts = Facts { interface: Some(interface), ..Facts::default() };
                facts.os.family = Some(family);
                role.try_out(&context.on(assignment.host, &facts), &assignment.values(None)?)?;
            }
        }
        Ok(())
    }
}
