//! What every template sees: `host`, `facts`, `hosts`, `groups` and `cluster`.

use std::collections::{BTreeMap, HashMap};

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde_json::json;

use super::fleet::Machine;
use crate::host::Facts;
use crate::inventory::{Host, Inventory, Kind};
use crate::model::{Version, merge};
use crate::role::names_a_secret;
use crate::sources::Sources;

/// Built once for all hosts, since each sees all the others.
pub struct Context {
    hosts: Value,
    groups: Value,
    cluster: Value,
}

impl Context {
    /// `version` is the cluster's, where the inventory may name only its minor.
    pub fn new(inventory: &Inventory, machines: &[Machine], version: Option<Version>) -> Self {
        let facts: HashMap<_, _> = machines.iter().map(|machine| (&machine.host.name, &machine.facts)).collect();
        let hosts =
            inventory.hosts.iter().map(|host| (host.name.as_str(), describe(host, facts.get(&host.name).copied())));

        let mut groups: BTreeMap<_, Vec<_>> = Kind::ALL.map(|kind| (kind.section(), Vec::new())).into();
        for host in &inventory.hosts {
            let mut own: Vec<_> = host
                .groups
                .iter()
                .map(|group| group.as_str())
                .chain(host.sections().map(|section| section as &str))
                .collect();
            own.sort_unstable();
            own.dedup();
            own.into_iter().for_each(|group| groups.entry(group).or_default().push(&host.name));
        }
        let cluster = inventory.cluster.as_ref().map(|cluster| {
            let sources = Sources::new(&inventory.sources);
            json!({
                "name": cluster.name,
                "version": version.map_or(cluster.kubernetes.to_string(), |version| version.to_string()),
                "minor": cluster.kubernetes.minor.0,
                "pods": cluster.network.pods,
                "services": cluster.network.services,
                "plugin": cluster.network.plugin,
                "sources": {"images": sources.images.prefix(), "helm": sources.helm(), "vault": sources.vault()},
            })
        });
        Self { hosts: Value::from_pairs(hosts), groups: Serde(groups).into(), cluster: Serde(cluster).into() }
    }

    pub fn on(&self, host: &Host, facts: &Facts) -> Value {
        let own = describe(host, Some(facts));
        let facts = own.get_attr("facts").unwrap_or_default();
        context! { facts, host => own, hosts => self.hosts.clone(), groups => self.groups.clone(), cluster => self.cluster.clone() }
    }
}

/// A host that did not answer has no facts, so that a template that wants them fails, and does not leave it out.
fn describe(host: &Host, facts: Option<&Facts>) -> Value {
    let address = facts
        .and_then(|facts| facts.interface.as_ref())
        .map_or(host.address.to_string(), |link| link.address.to_string());
    let mut described = json!({
        "name": host.name,
        "address": address,
        "kind": host.kind,
        "control_plane": host.is_control_plane(),
        "groups": host.groups,
        "labels": host.labels,
        "vars": host.vars.iter().filter(|(_, set)| !names_a_secret(&set.value)).collect::<BTreeMap<_, _>>(),
    });
    if let Some(facts) = facts {
        merge(&mut described, &json!({"family": facts.os.family, "facts": facts}));
    }
    Serde(described).into()
}
