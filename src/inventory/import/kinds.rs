//! Which hosts are control planes, and which are workers.

use std::collections::BTreeSet;

use super::Choices;
use super::ansible::Fleet;
use super::notes::{Notes, list};
use crate::inventory::Kind;
use crate::report::{self, Problem, Result};

const PREFIXES: [&str; 6] = ["kubernetes", "kubeadm", "kube", "k8s", "k3s", "rke2"];
const ROLE_VARIABLE: &str = "kubernetes_role";

/// What people call one kind of node, in the singular and without separators.
struct Words {
    clear: &'static [&'static str],
    /// These count only where there is no clearer name.
    vague: &'static [&'static str],
}

const CONTROL_PLANE: Words = Words { clear: &["controlplane", "master"], vague: &["server", "controller", "cp"] };
const WORKER: Words = Words { clear: &["worker", "minion"], vague: &["node", "agent"] };

pub struct Kinds {
    pub of_host: Vec<Kind>,
    /// Whether a control plane is among the workers too.
    pub overlap: bool,
    /// Sentences that say where they were found.
    pub origin: String,
}

pub fn assign(fleet: &Fleet, choices: &Choices, notes: &mut Notes) -> Result<Kinds> {
    let (control_planes, first_origin) = find(fleet, &choices.control_planes, &CONTROL_PLANE)?;
    let (workers, second_origin) = find(fleet, &choices.workers, &WORKER)?;
    let kind = |host| match (control_planes.contains(&host), workers.contains(&host)) {
        (true, _) => Kind::ControlPlane,
        (false, true) => Kind::Worker,
        (false, false) => Kind::Other,
    };
    let etcd = BTreeSet::from_iter(fleet.members("etcd").unwrap_or_default().iter().copied());
    if !etcd.is_empty() && etcd != control_planes {
        let why = "etcd will run on the control planes; for an external one, list these hosts under `etcd`";
        etcd.iter().for_each(|host| notes.add(why, fleet.hosts[*host].name));
    }
    let origins = [("Control planes", first_origin), ("Workers", second_origin)];
    let sentence = |(title, origin): &(&str, String)| (!origin.is_empty()).then(|| format!(" {title}: {origin}."));
    Ok(Kinds {
        of_host: (0..fleet.hosts.len()).map(kind).collect(),
        overlap: !control_planes.is_disjoint(&workers),
        origin: origins.iter().filter_map(sentence).collect(),
    })
}

impl Kinds {
    pub fn hosts(&self, kind: Kind) -> impl Iterator<Item = usize> {
        (0..self.of_host.len()).filter(move |host| self.of_host[*host] == kind)
    }

    pub fn missing(&self, fleet: &Fleet) -> Option<Problem> {
        let groups = list(fleet.groups.iter().filter(|group| !group.hosts.is_empty()).map(|group| group.name));
        let hint = match &*groups {
            _ if fleet.hosts.is_empty() => "the inventory lists no host: add some".to_owned(),
            "" => "move one from `hosts` to `control_planes`".to_owned(),
            _ => format!("name their group with --control-planes, out of {groups}"),
        };
        (!self.of_host.contains(&Kind::ControlPlane)).then(|| Problem::new("there is no control plane").hint(hint))
    }
}

/// The hosts of one kind, and where they were found.
fn find(fleet: &Fleet, chosen: &[String], words: &Words) -> Result<(BTreeSet<usize>, String)> {
    let mut origins: Vec<&str> = chosen.iter().map(String::as_str).collect();
    let mut hosts = BTreeSet::new();
    if chosen.is_empty() {
        let filled = fleet.groups.iter().filter(|group| !group.hosts.is_empty());
        let ranked: Vec<_> = filled.filter_map(|group| Some((words.rank(group.name)?, group))).collect();
        let best = ranked.iter().map(|(rank, _)| *rank).min();
        for (_, group) in ranked.iter().filter(|(rank, _)| Some(*rank) == best) {
            origins.push(group.name);
            hosts.extend(&group.hosts);
        }
        let has_role =
            |host: &usize| fleet.hosts[*host].text(ROLE_VARIABLE).and_then(|role| words.rank(role)).is_some();
        let by_role: Vec<_> = (0..fleet.hosts.len()).filter(has_role).collect();
        origins.extend((!by_role.is_empty()).then_some(ROLE_VARIABLE));
        hosts.extend(by_role);
    }
    for name in chosen {
        match fleet.members(name) {
            Some(members) => hosts.extend(members),
            None if name == "all" => hosts.extend(0..fleet.hosts.len()),
            None => return Err(no_such_group(fleet, name)),
        }
    }
    Ok((hosts, list(origins)))
}

fn no_such_group(fleet: &Fleet, name: &str) -> Problem {
    let known = || fleet.groups.iter().map(|group| group.name);
    let hint = match report::closest(name, known()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", list(known().chain(["all"]))),
    };
    Problem::input(format!("there is no group `{name}`")).hint(hint)
}

impl Words {
    /// Lower is surer: `kube_master` wins over a database's `master`, and that over `servers`.
    fn rank(&self, name: &str) -> Option<(bool, bool)> {
        let name = name.to_lowercase().replace(['-', '_'], "");
        let unprefixed = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
        let singular = unprefixed.unwrap_or(&name).trim_end_matches('s');
        let word = singular.strip_suffix("node").filter(|word| !word.is_empty()).unwrap_or(singular);
        let is_vague = self.vague.contains(&word);
        (is_vague || self.clear.contains(&word)).then_some((unprefixed.is_none(), is_vague))
    }
}

#[test]
fn the_usual_names_are_known() {
    for name in ["kube_control_plane", "kube-master", "Masters", "k3s_server", "master_nodes", "controlplane"] {
        assert!(CONTROL_PLANE.rank(name).is_some() && WORKER.rank(name).is_none(), "{name}");
    }
    for name in ["kube_node", "nodes", "minions", "agent", "k8s-workers", "worker_nodes"] {
        assert!(WORKER.rank(name).is_some() && CONTROL_PLANE.rank(name).is_none(), "{name}");
    }
    for name in ["webservers", "control", "k8s", "heketi-node"] {
        assert_eq!(CONTROL_PLANE.rank(name).or(WORKER.rank(name)), None, "{name}");
    }
}
