//! The inventory's roles, checked against each other and put in order.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::filters::from_data;
use super::library::{HELM, Library};
use super::types::secret_source;
use super::{Need, Role, Type, Values};
use crate::inventory::yaml::{At, Loose, Mistake};
use crate::inventory::{Host, Inventory, Phase, RoleUse};
use crate::model::Secrets;
use crate::report::{self, Problem, Result};

pub struct Playbook<'a> {
    /// Each after those that it needs, and otherwise in the inventory's order.
    pub uses: Vec<Use<'a>>,
}

/// One role on some hosts.
pub struct Use<'a> {
    pub role: Rc<Role>,
    pub phase: Phase,
    pub manual: bool,
    pub once: bool,
    installs_helm: bool,
    pub batch: Option<usize>,
    pub assignments: Vec<Assignment<'a>>,
    pub links: Vec<Link<'a>>,
    line: usize,
}

/// What a role takes on one host.
pub struct Assignment<'a> {
    pub host: &'a Host,
    pub arguments: Vec<Argument>,
}

#[derive(Debug, Serialize)]
pub struct Argument {
    pub name: String,
    /// For a secret, where it comes from.
    pub value: Loose,
    pub origin: String,
    #[serde(skip)]
    kind: Type,
}

/// Where a needed value comes from.
pub struct Link<'a> {
    pub name: String,
    pub given_as: String,
    /// An index into the playbook.
    pub giver: usize,
    pub hosts: Vec<&'a Host>,
    pub gather: bool,
}

impl<'a> Playbook<'a> {
    pub fn new(inventory: &'a Inventory, library: &Library) -> Result<Self> {
        let mut loaded = BTreeMap::new();
        let mut uses = Vec::new();
        for entry in &inventory.roles {
            if !loaded.contains_key(entry.role.as_str()) {
                loaded.insert(entry.role.as_str(), Rc::new(load(inventory, library, entry)?));
            }
            let role = loaded[entry.role.as_str()].clone();
            if role.has_step(HELM)
                && !inventory.roles.iter().any(|entry| entry.role.as_str() == HELM)
                && !uses.iter().any(|known: &Use| known.installs_helm)
            {
                uses.push(implied_helm(inventory, library, entry)?);
            }
            uses.push(Use::new(inventory, role, entry).map_err(|mistake| inventory.explain(mistake))?);
        }
        for index in 0..uses.len() {
            let needer = &uses[index];
            let links =
                needer.role.interface.needs.iter().map(|(name, need)| link(inventory, &uses, needer, name, need));
            uses[index].links =
                links.collect::<Result<_, _>>().map_err(|mistake| needer.role.document.explain(mistake))?;
        }
        order(uses).map(|uses| Self { uses })
    }
}

fn load(inventory: &Inventory, library: &Library, entry: &RoleUse) -> Result<Role> {
    let name = entry.role.as_str();
    let refuse = |mistake: Mistake| Err(inventory.explain(mistake));
    match (Library::built_in_names().contains(&name), library.has(name)) {
        (false, true) => library.own(name, false),
        (true, false) if name == HELM => library.in_place_of(HELM, inventory),
        (true, false) => refuse(
            entry
                .role
                .mistake(format!("the built-in role {name} runs on every node already"))
                .hint("remove this entry"),
        ),
        (true, true) => {
            let hint = format!(
                "rename yours; to run it in the built-in one's place, also write `replace: {{{name}: NEW-NAME}}`"
            );
            refuse(entry.role.mistake(format!("your role {name} has the name of a built-in one")).hint(hint))
        }
        (false, false) => refuse(library.missing(&entry.role)),
    }
}

fn implied_helm<'a>(inventory: &'a Inventory, library: &Library, user: &RoleUse) -> Result<Use<'a>> {
    let on = Some(At { line: user.role.line, value: "control_planes".parse().expect("any text is a pattern") });
    let entry = RoleUse {
        on,
        phase: Phase::After,
        once: false,
        batch: None,
        with: Default::default(),
        manual: true,
        ..user.clone()
    };
    let role = Rc::new(library.in_place_of(HELM, inventory)?);
    Ok(Use { installs_helm: true, ..Use::new(inventory, role, &entry).map_err(|mistake| inventory.explain(mistake))? })
}

impl<'a> Use<'a> {
    fn new(inventory: &'a Inventory, role: Rc<Role>, entry: &RoleUse) -> Result<Self, Mistake> {
        let (name, line) = (&role.name, entry.role.line);
        if role.uses_cluster() && (inventory.cluster.is_none() || entry.phase != Phase::After) {
            return Err(Mistake::at(
                line,
                format!("{name} has steps that act on the cluster, so it runs only after there is one"),
            ));
        }
        let hosts = match &entry.on {
            Some(on) => on.select(&inventory.hosts).map_err(|problem| Mistake::from_problem(on.line, &problem))?,
            None if entry.once && inventory.cluster.is_some() => {
                inventory.hosts.iter().filter(|host| host.is_control_plane()).collect()
            }
            None => {
                return Err(Mistake::at(line, format!("nothing says where {name} runs"))
                    .hint("add `on: PATTERN`, or `once: true` for a control plane"));
            }
        };
        if let Some(batch) = entry.batch.as_ref().filter(|batch| batch.value == 0) {
            return Err(batch.mistake("a batch has at least one host"));
        }
        if let Some(key) = entry.with.keys().find(|key| !role.interface.takes.contains_key(*key)) {
            let taken: Vec<_> = role.interface.takes.keys().map(|name| name.as_str()).collect();
            return Err(key.mistake(format!("{name} does not take `{}`", key.value)).suggest(key, &taken));
        }
        let assignments =
            hosts.into_iter().map(|host| Assignment::new(&role, host, &entry.with, line)).collect::<Result<_, _>>()?;
        let batch = entry.batch.as_ref().map(|batch| batch.value as usize);
        let RoleUse { phase, manual, once, .. } = *entry;
        Ok(Self {
            role,
            phase,
            manual,
            once,
            installs_helm: entry.role.as_str() == HELM,
            batch,
            assignments,
            links: Vec::new(),
            line,
        })
    }

    pub fn hosts(&self) -> impl Iterator<Item = &'a Host> {
        self.assignments.iter().map(|assignment| assignment.host)
    }

    /// Whether this installs a tool that the steps of `other` run.
    pub fn serves(&self, other: &Self) -> bool {
        self.installs_helm && other.role.has_step(HELM)
    }
}

impl<'a> Assignment<'a> {
    /// `with` wins over the host's variables, which win over the role's defaults.
    pub fn new(
        role: &Role,
        host: &'a Host,
        with: &indexmap::IndexMap<At<String>, Loose>,
        line: usize,
    ) -> Result<Self, Mistake> {
        let mut arguments = Vec::new();
        for (name, parameter) in &role.interface.takes {
            let direct = with.get_key_value(name).map(|(key, value)| (value, "`with`", key.line));
            let variable = || {
                host.vars.get(name.as_str()).map(|variable| (&variable.value, variable.origin.as_str(), variable.line))
            };
            let default = || parameter.default.as_ref().map(|value| (value, "the role's default", line));
            match direct.or_else(variable).filter(|(value, ..)| **value != Loose::Nothing).or_else(default) {
                Some((value, origin, line)) => {
                    let (kind, unlock) =
                        (parameter.kind(), &mut |value: &Loose| secret_source(value).map(|_| String::new()));
                    kind.accept(value, unlock).map_err(|why| {
                        Mistake::at(line, format!("`{}` is wrong for {}: {why}", name.value, role.name))
                    })?;
                    arguments.push(Argument {
                        name: name.value.clone(),
                        value: value.clone(),
                        origin: origin.to_owned(),
                        kind,
                    });
                }
                None if parameter.optional => {}
                None => {
                    let mistake = Mistake::at(
                        line,
                        format!("{} takes `{}`, and {} has no value for it", role.name, name.value, host.name),
                    );
                    return Err(mistake.hint(format!("add `with: {{{}: …}}` here, or set it under `vars`", name.value)));
                }
            }
        }
        Ok(Self { host, arguments })
    }

    /// The values for templates. Without `secrets`, none is fetched, and a stand-in takes its place.
    pub fn values(&self, secrets: Option<&Secrets>) -> Result<Values> {
        let mut failure = None;
        let mut unlock = |value: &Loose| match secrets
            .map(|secrets| secret_source(value).map(|source| secrets.get(&source)))
            .transpose()?
        {
            None => Ok("sample".to_owned()),
            Some(Ok(secret)) => Ok(secret.expose().to_owned()),
            Some(Err(problem)) => Err(failure.insert(problem).to_string()),
        };
        let value = |argument: &Argument| {
            Ok((argument.name.clone(), Some(from_data(argument.kind.accept(&argument.value, &mut unlock)?))))
        };
        let values = self.arguments.iter().map(value).collect::<Result<_, String>>();
        values.map_err(|why| failure.unwrap_or_else(|| Problem::input(why)))
    }
}

fn link<'a>(
    inventory: &'a Inventory,
    uses: &[Use<'a>],
    needer: &Use,
    name: &At<String>,
    need: &Need,
) -> Result<Link<'a>, Mistake> {
    let (given_as, from) = (need.name.clone().unwrap_or_else(|| name.value.clone()), need.from.as_str());
    let refuse = |why: String| name.mistake(format!("{} needs `{given_as}` from {from}, {why}", needer.role.name));
    let chosen = need
        .on
        .as_ref()
        .map(|on| on.select(&inventory.hosts))
        .transpose()
        .map_err(|problem| Mistake::from_problem(name.line, &problem))?;
    let hosts_of = |giver: &Use<'a>| -> Vec<_> {
        let hosts = giver.hosts().take(if giver.once { 1 } else { usize::MAX });
        hosts
            .filter(|host| chosen.as_ref().is_none_or(|chosen| chosen.iter().any(|other| other.name == host.name)))
            .collect()
    };
    let listed: Vec<_> = uses.iter().enumerate().filter(|(_, giver)| giver.role.name == from).collect();
    let running: Vec<_> = listed.iter().copied().filter(|(_, giver)| !hosts_of(giver).is_empty()).collect();
    let (index, giver) = match (&running[..], &listed[..]) {
        (_, []) => {
            let similar = report::closest(from, uses.iter().map(|other| other.role.name.as_str()));
            let hint = similar
                .map_or(format!("add {from} to `roles` in the inventory"), |meant| format!("did you mean `{meant}`?"));
            return Err(refuse("which the inventory does not run".to_owned()).hint(hint));
        }
        ([], [first, ..]) if need.gather => *first,
        ([], _) => return Err(refuse("which runs on no such host".to_owned())),
        ([only], _) => *only,
        _ => {
            return Err(
                refuse("which the inventory lists more than once".to_owned()).hint("say which hosts with `on:` here")
            );
        }
    };
    let Some((_, given)) = giver.role.interface.gives.iter().find(|(offered, _)| offered.value == given_as) else {
        let offered: Vec<_> = giver.role.interface.gives.keys().map(|name| name.as_str()).collect();
        let mistake = refuse("which does not give it".to_owned())
            .hint(format!("declare it under `gives` in {}", giver.role.document.name));
        return Err(mistake.suggest(&given_as, &offered));
    };
    let hosts = hosts_of(giver);
    if given.kind() != need.kind() {
        return Err(refuse(format!("as `{}`, and it is given as `{}`", need.kind(), given.kind()))
            .hint("make the two types the same"));
    }
    if hosts.len() > 1 && !need.gather {
        let hint = "pick one with `on: HOST`, take them all with `gather: true`, or run the giver `once`";
        return Err(refuse(format!("which runs on {}, so the value is ambiguous", report::count(hosts.len(), "host")))
            .hint(hint));
    }
    if giver.manual && !needer.manual {
        return Err(
            refuse("which is `manual`, and so might never have run".to_owned()).hint("make both manual, or neither")
        );
    }
    if giver.phase > needer.phase {
        return Err(refuse(format!("which runs later, in the phase `{}`", giver.phase))
            .hint("move one of them to the other's phase"));
    }
    Ok(Link { name: name.value.clone(), given_as, giver: index, hosts, gather: need.gather })
}

fn order(uses: Vec<Use>) -> Result<Vec<Use>> {
    /// Puts `index` in `order` after all that it needs. `path` is how we got here.
    fn visit(uses: &[Use], index: usize, path: &mut Vec<usize>, order: &mut Vec<usize>) -> Result<()> {
        if let Some(start) = path.iter().position(|earlier| *earlier == index) {
            let (role, circle) =
                (&uses[index].role, path[start..].iter().chain([&index]).map(|step| uses[*step].role.name.as_str()));
            let message = format!("these roles need each other: {}", circle.collect::<Vec<_>>().join(" -> "));
            let line = role.interface.needs.keys().next().map_or(uses[index].line, |need| need.line);
            return Err(role.document.explain(Mistake::at(line, message).hint("split one of them in two")));
        }
        if !order.contains(&index) {
            path.push(index);
            let helpers = (0..uses.len()).filter(|other| uses[*other].serves(&uses[index]) && *other != index);
            helpers
                .chain(uses[index].links.iter().map(|link| link.giver))
                .try_for_each(|giver| visit(uses, giver, path, order))?;
            path.pop();
            order.push(index);
        }
        Ok(())
    }
    let mut order = Vec::new();
    (0..uses.len()).try_for_each(|index| visit(&uses, index, &mut Vec::new(), &mut order))?;
    let place = |index: usize| order.iter().position(|placed| *placed == index).expect("every index is in the order");
    let mut placed: Vec<_> = uses.into_iter().enumerate().map(|(index, each)| (place(index), each)).collect();
    placed.iter_mut().flat_map(|(_, each)| &mut each.links).for_each(|link| link.giver = place(link.giver));
    placed.sort_by_key(|(place, _)| *place);
    Ok(placed.into_iter().map(|(_, each)| each).collect())
}
