//! The new inventory: what stands at the top, on groups and on hosts.

use super::ansible::{self, Fleet};
use super::cluster::Cluster;
use super::connection::{self, Connection};
use super::kinds::Kinds;
use super::names::Names;
use super::ranges::{self, Listing};
use super::share::{Sharing, Values};
use crate::inventory::Kind;
use crate::inventory::yaml::Loose;
use crate::inventory::yaml::emit::{mapping, plain, text};

type Entry<'a> = Vec<(&'a str, Loose)>;

pub fn inventory(fleet: &Fleet, cluster: &Cluster, kinds: &Kinds, names: &Names, connections: &[Connection]) -> Loose {
    let mut vars = Sharing::new(fleet.hosts.iter().map(|host| carried(&host.variables)).collect());
    let mut ssh = Sharing::new(
        connections
            .iter()
            .map(|connection| connection.ssh.iter().map(|(key, value)| (*key, value)).collect())
            .collect(),
    );
    let mut level = |hosts: &[usize], variables| {
        let remote: Vec<_> = hosts.iter().copied().filter(|host| !connections[*host].is_local).collect();
        [("ssh", nested(ssh.gather(&remote))), ("vars", nested(vars.declare(hosts, carried(variables))))]
    };
    let [top_ssh, top_vars] = level(&Vec::from_iter(0..fleet.hosts.len()), &fleet.variables);
    let groups = fleet.groups.iter().zip(&names.groups).filter(|(group, _)| !group.hosts.is_empty());
    let groups = filled(groups.map(|(group, name)| (&**name, mapping(filled(level(&group.hosts, &group.variables))))));

    let listing = |host: usize| Listing {
        name: names.hosts[host].clone(),
        address: connections[host].address.clone(),
        settings: filled([
            ("groups", Loose::List(fleet.hosts[host].groups.iter().map(|group| text(&names.groups[*group])).collect())),
            ("ssh", if connections[host].is_local { text("local") } else { nested(ssh.left_for(host)) }),
            ("vars", nested(vars.left_for(host))),
        ]),
    };
    let sections = Kind::ALL.map(|kind| (kind.section(), section(kinds.hosts(kind).map(listing).collect())));
    let rest = [top_ssh].into_iter().chain(sections).chain([("groups", mapping(groups)), top_vars]);
    mapping(filled(cluster_settings(cluster, kinds).into_iter().chain(rest)))
}

fn cluster_settings(cluster: &Cluster, kinds: &Kinds) -> Entry<'static> {
    let network = [("pods", cluster.pods), ("services", cluster.services)];
    let mut settings = vec![
        ("name", text(&cluster.name)),
        ("kubernetes", cluster.kubernetes.as_ref().map_or(Loose::Nothing, text)),
        ("network", mapping(network.into_iter().filter_map(|(key, range)| Some((key, text(range?)))))),
    ];
    settings.extend(kinds.overlap.then(|| ("schedule_on_control_planes", plain(true))));
    settings
}

fn section(listings: Vec<Listing>) -> Loose {
    mapping(ranges::fold(&listings).into_iter().map(|Listing { name, address, settings }| {
        let address = text(address);
        (name, if settings.is_empty() { address } else { mapping([("address", address)].into_iter().chain(settings)) })
    }))
}

/// Those that go under `vars`.
fn carried<'a>(variables: &ansible::Values<'a>) -> Values<'a> {
    let own = variables.iter().filter(|(name, _)| !connection::reads(name));
    own.filter_map(|(name, variable)| Some((*name, variable.value.as_ref()?))).collect()
}

fn nested(values: Values) -> Loose {
    mapping(values.into_iter().map(|(key, value)| (key, value.clone())))
}

/// Without empty lists and mappings.
fn filled<'a>(entries: impl IntoIterator<Item = (&'a str, Loose)>) -> Entry<'a> {
    let empty = [Loose::List(Vec::new()), Loose::Mapping(Default::default())];
    entries.into_iter().filter(|(_, value)| !empty.contains(value)).collect()
}
