//! `roles` and `vars`.

use std::path::Path;

use serde_json::json;

use super::Exit;
use super::arguments::RolesCommand;
use super::session::Session;
use crate::cluster::Catalog;
use crate::inventory::Inventory;
use crate::inventory::yaml::Loose;
use crate::model::Name;
use crate::report::{self, Problem, Result, table};
use crate::role::{Library, Role};

pub fn run(session: &Session, command: RolesCommand) -> Result<Exit> {
    // Roles can be written and read before there is an inventory.
    let file = &session.options.file;
    let inventory = file.exists().then(|| Inventory::load(file)).transpose()?;
    let library = Library::beside(
        inventory.as_ref().map_or(file.parent().unwrap_or(Path::new(".")), |inventory| &inventory.folder),
    );
    let own = |name: &str| {
        let replaces =
            inventory.iter().flat_map(|inventory| inventory.replace.values()).any(|role| role.as_str() == name);
        library.own(name, replaces)
    };
    match command {
        RolesCommand::List => {
            let theirs = library.own_names().into_iter().map(|name| Ok(("yours", own(&name)?)));
            let ours = Library::built_in_names().into_iter().map(|name| Ok(("built in", Library::built_in(name)?)));
            let roles = Problem::gather(theirs.chain(ours))?;
            let listed: Vec<_> = roles
                .iter()
                .map(|(origin, role)| json!({"name": role.name, "origin": origin, "description": role.description}))
                .collect();
            let rows: Vec<_> = roles
                .iter()
                .map(|(origin, role)| [role.name.clone(), origin.to_string(), role.description.clone()])
                .collect();
            session.print(&json!({"roles": listed}), || table(&rows));
        }
        RolesCommand::Show { name, source } => {
            let role = match name.as_str() {
                name if library.has(name) => own(name)?,
                name if Library::built_in_names().contains(&name) => Library::built_in(name)?,
                name => {
                    return Err(
                        Problem::input(format!("there is no role {name}")).hint("`kubewright roles list` has them all")
                    );
                }
            };
            let (interface, steps) = (&role.interface, role.step_titles());
            let value = json!({"name": role.name, "description": role.description, "takes": interface.takes, "needs": interface.needs, "gives": interface.gives, "steps": steps});
            session.print(&value, || if source { role.source().text().to_owned() } else { describe(&role) });
        }
        RolesCommand::New { name } => {
            let folder = library.create(&name)?;
            let text = || {
                format!(
                    "Wrote {}. To run it, add this to the inventory:\n  roles:\n    - {{role: {name}, on: all}}\n",
                    folder.display()
                )
            };
            session.print(&json!({"folder": folder}), text);
        }
    }
    Ok(Exit::Done)
}

fn describe(role: &Role) -> String {
    let interface = &role.interface;
    let row = |name: &str, kind: String, note: String, description: &str| {
        [format!("  {name}"), kind, note, description.to_owned()]
    };
    let takes = interface.takes.iter().map(|(name, taken)| {
        let unset = if taken.optional { "optional" } else { "required" };
        row(
            name,
            taken.kind().to_string(),
            taken.default.as_ref().map_or(unset.to_owned(), |value| format!("default {}", value.json())),
            &taken.description,
        )
    });
    let needs = interface.needs.iter().map(|(name, need)| {
        row(
            name,
            need.kind().to_string(),
            format!("{}from {}", if need.gather { "gathered " } else { "" }, need.from),
            &need.description,
        )
    });
    let gives = interface
        .gives
        .iter()
        .map(|(name, given)| row(name, given.kind().to_string(), String::new(), &given.description));
    let steps: String = role.step_titles().iter().map(|title| format!("  {title}\n")).collect();
    let sections = [
        ("Takes", table(&takes.collect::<Vec<_>>())),
        ("Needs", table(&needs.collect::<Vec<_>>())),
        ("Gives", table(&gives.collect::<Vec<_>>())),
        ("Steps", steps),
    ];
    let sections: String = sections
        .iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(title, body)| format!("\n{title}\n{body}"))
        .collect();
    format!("{} ({})\n{}\n{sections}", role.name, role.source().name, role.description)
}

pub fn vars(session: &Session, name: &Name) -> Result<Exit> {
    let inventory = Inventory::load(&session.options.file)?;
    let catalog = Catalog::check(&inventory, &session.reporter)?;
    let host = inventory.hosts.iter().find(|host| host.name == *name).ok_or_else(|| {
        let similar = report::closest(name.as_str(), inventory.hosts.iter().map(|host| host.name.as_str()));
        similar.into_iter().fold(Problem::input(format!("the inventory has no host {name}")), |problem, meant| {
            problem.hint(format!("did you mean `{meant}`?"))
        })
    })?;

    let mut values: Vec<(Option<&str>, &str, &Loose, String)> = Vec::new();
    values.extend(
        host.vars
            .iter()
            .map(|(name, set)| (None, name.as_str(), &set.value, format!("{}, line {}", set.origin, set.line))),
    );
    for each in &catalog.playbook.uses {
        let arguments = each
            .assignments
            .iter()
            .filter(|assignment| assignment.host.name == *name)
            .flat_map(|assignment| &assignment.arguments);
        values.extend(
            arguments
                .map(|taken| (Some(each.role.name.as_str()), taken.name.as_str(), &taken.value, taken.origin.clone())),
        );
    }
    let listed: Vec<_> = values
        .iter()
        .map(|(role, name, value, origin)| json!({"role": role, "name": name, "value": value, "origin": origin}))
        .collect();
    let rows = values.iter().map(|(role, name, value, origin)| {
        [
            role.unwrap_or("-").to_owned(),
            name.to_string(),
            value.text().map_or(value.json().to_string(), |text| text.replace('\n', "\\n")),
            origin.clone(),
        ]
    });
    let rows: Vec<_> = [["ROLE", "NAME", "VALUE", "FROM"].map(String::from)].into_iter().chain(rows).collect();
    session.print(&json!({"host": name, "values": listed}), || table(&rows));
    Ok(Exit::Done)
}
