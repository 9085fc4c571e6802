//! Hosts, with their ranges written out and their groups' settings laid under their own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::Value;

use super::schema::{Entry, File};
use super::yaml::{At, Mistake, OrText};
use super::{Access, Containerd, Host, Kind, Settings, Variable, range};
use crate::model::{self, Address, GroupName, Minor, Name};

const MOST_HOSTS: usize = 10_000;
/// Each host has its own copy of what it inherits.
const MOST_VALUES: usize = 1_000_000;

type Result<T> = std::result::Result<T, Mistake>;

/// One host's line in the file.
struct Listing<'a> {
    name: Name,
    kind: Kind,
    runs_etcd: bool,
    address: Address,
    entry: Option<&'a Entry>,
    line: usize,
}

pub fn resolve(file: &File, folder: &Path) -> Result<Vec<Host>> {
    let listings = listings(file)?;
    let groups = groups(file, &listings)?;
    let everyone = Entry {
        ssh: file.ssh.clone(),
        kubelet: file.kubelet.clone(),
        containerd: file.containerd.clone(),
        waive: file.waive.clone(),
        vars: file.vars.clone(),
        ..Entry::default()
    };
    let (mut hosts, mut values) = (Vec::new(), 0);
    let mut seen: HashMap<String, &Listing> = HashMap::new();
    for listing in &listings {
        let own_groups = listing.entry.map_or(&[][..], |entry| &entry.groups.0);
        let mut host = bare_host(listing, own_groups);
        let names = host.sections().map(|section| section as &str).chain(own_groups.iter().map(GroupName::as_str));
        let shared = names.filter_map(|name| Some((format!("the group {name}"), *groups.get(name)?)));
        let own = listing.entry.map(|entry| ("the host".to_owned(), entry));
        for (origin, layer) in [("the top of the file".to_owned(), &everyone)].into_iter().chain(shared).chain(own) {
            lay(&mut host, layer, folder)?;
            let variable = |line, value| Variable { value, origin: origin.clone(), line };
            host.vars.extend(
                layer.vars.iter().map(|(name, value)| (name.value.clone(), variable(name.line, value.clone()))),
            );
            check_versions(&host, layer, file)?;
        }
        values += weight(&host);
        if values > MOST_VALUES {
            let message =
                format!("the settings and variables come to more than {MOST_VALUES} values for all hosts together");
            return Err(
                Mistake::at(listing.line, message).hint("give large values to the roles that take them, under `with`")
            );
        }
        for identity in identities(&host) {
            if let Some(first) = seen.insert(identity.clone(), listing) {
                let message = format!("{} has {identity}, and so has {} on line {}", host.name, first.name, first.line);
                return Err(Mistake::at(listing.line, message).hint("list each machine once, under a name of its own"));
            }
        }
        hosts.push(host);
    }
    Ok(hosts)
}

/// How many values a host holds, with long text counted as several.
fn weight(host: &Host) -> usize {
    fn of(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(of).sum::<usize>(),
            Value::Object(entries) => {
                1 + entries.iter().map(|(key, value)| 1 + key.len() / 64 + of(value)).sum::<usize>()
            }
            other => 1 + other.as_str().map_or(0, |text| text.len() / 64),
        }
    }
    let settings = host.kubelet.values().chain(host.containerd.config.values()).map(of);
    let variables = host.vars.values().map(|variable| 1 + of(&variable.value.json()));
    settings.chain(variables).sum::<usize>() + host.labels.len() + host.taints.len() + host.groups.len()
}

/// What no two hosts may share.
fn identities(host: &Host) -> Vec<String> {
    let mut identities = vec![format!("the name {}", host.name)];
    if host.serves_the_cluster() {
        identities.push(format!("the address {}", host.address));
    }
    if host.ssh.local {
        identities.push("`ssh: local`".to_owned());
    } else if let Some(door) = &host.ssh.host {
        let through = host.ssh.jump.as_ref().map(|jump| format!(" behind {jump}")).unwrap_or_default();
        identities.push(format!("the SSH address {door}:{}{through}", host.ssh.port.unwrap_or(22)));
    }
    identities
}

fn listings(file: &File) -> Result<Vec<Listing<'_>>> {
    let mut listings = Vec::new();
    for (kind, section) in Kind::ALL.into_iter().zip([&file.control_planes, &file.workers, &file.hosts]) {
        for (key, value) in section {
            listings.extend(expand(key, value, kind, listings.len())?);
        }
    }
    for (key, value) in &file.etcd {
        let written = value.as_ref().map(|value| expand(key, value, Kind::Other, listings.len())).transpose()?;
        let mut written = written.into_iter().flatten();
        for name in range::expand::<Name>(key)? {
            match (listings.iter_mut().find(|listing| listing.name == name), written.next()) {
                (Some(listed), Some(again)) if again.address != listed.address || again.entry.is_some() => {
                    let mistake = key.mistake(format!("{name} is described on line {} already", listed.line));
                    return Err(mistake.hint(format!("under `etcd`, write only `{name}:`")));
                }
                (Some(listed), _) => listed.runs_etcd = true,
                (None, Some(new)) => listings.push(Listing { runs_etcd: true, ..new }),
                (None, None) => return Err(has_no_address(key)),
            }
        }
    }
    Ok(listings)
}

/// The hosts of one line, which follow `earlier` others.
fn expand<'a>(key: &At<String>, value: &'a At<OrText<Entry>>, kind: Kind, earlier: usize) -> Result<Vec<Listing<'a>>> {
    let (address, entry) = match &value.value {
        OrText::Text(address) => (Some(At { line: value.line, value: address.clone() }), None),
        OrText::Full(entry) => (entry.address.clone(), Some(entry)),
    };
    let names: Vec<Name> = range::expand(key)?;
    let addresses: Vec<Address> = range::expand(&address.ok_or_else(|| has_no_address(key))?)?;
    if names.len() != addresses.len() {
        let message = format!("{} names do not pair up with {} addresses", names.len(), addresses.len());
        return Err(key.mistake(message).hint("give both the same kind of range, as in `w[1:3]: 192.0.2.[21:23]`"));
    }
    if earlier + names.len() > MOST_HOSTS {
        return Err(key.mistake(format!("an inventory holds at most {MOST_HOSTS} hosts")));
    }
    let names_a_group =
        |name: &&Name| name.as_str() == "all" || Kind::ALL.iter().any(|kind| kind.section() == name.as_str());
    if let Some(name) = names.iter().find(names_a_group) {
        return Err(key.mistake(format!("`{name}` already names a group")).hint("give the host another name"));
    }
    let listing = |(name, address)| Listing { name, kind, runs_etcd: false, address, entry, line: key.line };
    Ok(names.into_iter().zip(addresses).map(listing).collect())
}

fn has_no_address(key: &At<String>) -> Mistake {
    key.mistake(format!("{} has no address", key.value)).hint("add `address:` with its IP address or DNS name")
}

/// The groups that have settings. One that nobody belongs to is a typing mistake.
fn groups<'a>(file: &'a File, listings: &[Listing]) -> Result<IndexMap<String, &'a Entry>> {
    let joined = listings.iter().flat_map(|listing| listing.entry).flat_map(|entry| &entry.groups.0);
    let mut known: Vec<&str> =
        joined.map(GroupName::as_str).chain(Kind::ALL.map(Kind::section)).chain(["all", Host::ETCD]).collect();
    known.sort_unstable();
    known.dedup();
    let mut groups = IndexMap::new();
    for (key, entry) in &file.groups {
        let name = key.to_lowercase();
        if known.binary_search(&name.as_str()).is_err() {
            return Err(key.mistake(format!("no host is in the group `{name}`")).suggest(&name, &known));
        }
        if entry.address.is_some() || !entry.groups.0.is_empty() {
            return Err(key.mistake("a group cannot set `address` or `groups`").hint("set them on each host"));
        }
        if groups.insert(name, entry).is_some() {
            return Err(key.mistake(format!("the group `{}` appears twice", key.value)));
        }
    }
    Ok(groups)
}

fn bare_host(listing: &Listing, groups: &[GroupName]) -> Host {
    Host {
        name: listing.name.clone(),
        kind: listing.kind,
        runs_etcd: listing.runs_etcd,
        address: listing.address.clone(),
        ssh: Access::default(),
        os: Default::default(),
        kubernetes: None,
        groups: groups.to_vec(),
        labels: Default::default(),
        taints: Vec::new(),
        kubelet: Settings::new(),
        containerd: Containerd::default(),
        waive: Default::default(),
        vars: Default::default(),
    }
}

/// Lays one level of settings over what the host has so far.
fn lay(host: &mut Host, layer: &Entry, folder: &Path) -> Result<()> {
    if let Some(ssh) = &layer.ssh {
        match &ssh.value {
            OrText::Text(word) if word.eq_ignore_ascii_case("local") => host.ssh.local = true,
            OrText::Text(_) => {
                return Err(ssh.mistake("`ssh` is a mapping, or the word `local`").hint("write `ssh: {user: ubuntu}`"));
            }
            OrText::Full(access) => lay_access(&mut host.ssh, access.clone(), folder),
        }
    }
    host.os = layer.os.unwrap_or(host.os);
    replace(&mut host.kubernetes, layer.kubernetes.as_ref().map(|version| version.value));
    host.labels.extend(layer.labels.clone());
    for taint in &layer.taints.0 {
        host.taints.retain(|earlier| !earlier.same_slot(taint));
        host.taints.push(taint.clone());
    }
    merge(&mut host.kubelet, &layer.kubelet);
    replace(&mut host.containerd.version, layer.containerd.version.clone());
    replace(&mut host.containerd.root, layer.containerd.root.clone());
    merge(&mut host.containerd.config, &layer.containerd.config);
    host.waive.extend(&layer.waive.0);
    Ok(())
}

fn lay_access(access: &mut Access, over: Access, folder: &Path) {
    let locate = |path: PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    };
    access.local = false;
    replace(&mut access.user, over.user);
    replace(&mut access.host, over.host);
    replace(&mut access.port, over.port);
    replace(&mut access.key, over.key.map(locate));
    replace(&mut access.jump, over.jump);
    replace(&mut access.config, over.config.map(locate));
    replace(&mut access.known_hosts, over.known_hosts.map(locate));
    replace(&mut access.password, over.password);
    replace(&mut access.passphrase, over.passphrase);
    replace(&mut access.sudo_password, over.sudo_password);
}

fn replace<T>(setting: &mut Option<T>, over: Option<T>) {
    if over.is_some() {
        *setting = over;
    }
}

fn merge(settings: &mut Settings, over: &Settings) {
    for (key, value) in over {
        model::merge(settings.entry(key).or_insert(Value::Null), value);
    }
}

fn check_versions(host: &Host, layer: &Entry, file: &File) -> Result<()> {
    let Some(cluster) = file.kubernetes.as_ref().map(|version| version.minor) else { return Ok(()) };
    if let Some(own) = &layer.kubernetes {
        if host.is_control_plane() && own.minor != cluster {
            return Err(own.mistake(format!("the control plane {} must run the cluster's minor, {cluster}", host.name)));
        }
        if !own.minor.may_serve(cluster) {
            let message = format!("{} cannot run Kubernetes {} in a {cluster} cluster", host.name, own.minor);
            return Err(own
                .mistake(message)
                .hint("a node may be up to three minors older (two, if it runs 1.24), and never newer"));
        }
    }
    if cluster < Minor(25) && !layer.kubelet.is_empty() {
        let mistake = layer.kubelet.mistake("kubeadm takes `kubelet` settings for single nodes only from 1.25");
        return Err(mistake.hint("set them for every node under `kubeadm.KubeletConfiguration`"));
    }
    Ok(())
}
