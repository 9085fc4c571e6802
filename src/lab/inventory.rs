//! The inventory of a lab: the original's cluster, with no way to reach the original's hosts.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value, json};

use super::Mode;
use crate::inventory::{Cluster, Content, Endpoint, EtcdPlace, Host, Install, Inventory, Location, RoleUse, yaml};
use crate::model::{AbsolutePath, Name, merge};
use crate::report::{Problem, Result};

const HEADER: &str = "# Written by `kubewright lab up`, which writes it again each time that it runs.\n";

/// conda-forge's etcd is too old, so the closed lab has Debian's, whatever kubeadm would choose.
const ETCD_VERSION: &str = "3.5.16";

/// Stands for the name of the user's own balancer. No such domain can exist.
pub const BALANCER_NAME: &str = "balancer.lab.test";

/// Where a lab has what the inventory names.
pub struct Places {
    /// Those of the inventory's hosts.
    pub hosts: Vec<Ipv4Addr>,
    /// For a virtual IP, or the balancer.
    pub endpoint: Ipv4Addr,
    /// A closed lab has one.
    pub mirror: Option<Ipv4Addr>,
}

pub fn is_ours(path: &Path) -> bool {
    std::fs::read_to_string(path).is_ok_and(|text| text.starts_with(HEADER))
}

pub fn render(original: &Inventory, name: &Name, places: &Places, keys: &Path, with_roles: bool) -> Result<String> {
    let mirror = places.mirror;
    // The user's SSH configuration is left out too: it may send these addresses through a jump host.
    let ssh = json!({"user": "ops", "key": keys.join("key"), "known_hosts": keys.join("known_hosts"), "config": keys.join("ssh_config")});
    let mut file = json!({"name": format!("{:.59}-lab", name)});
    if let Some(cluster) = &original.cluster {
        merge(
            &mut file,
            &json!({
                "kubernetes": cluster.kubernetes,
                "network": network(cluster)?,
                "schedule_on_control_planes": cluster.schedule_on_control_planes,
                "kubeadm": cluster.kubeadm,
            }),
        );
        // The size of the connection table is this machine's, not a host's to set.
        merge(&mut file, &json!({"kubeadm": {"KubeProxyConfiguration": {"conntrack": {"maxPerCore": 0}}}}));
        let lab_only = match (cluster.etcd, mirror) {
            (EtcdPlace::Stacked, None) | (EtcdPlace::External, None) => json!({}),
            // Someone's own etcd is production too.
            (EtcdPlace::Existing, None) => json!({"ClusterConfiguration": {"etcd": null}}),
            (EtcdPlace::External, Some(_)) => {
                let ignored = json!({"nodeRegistration": {"ignorePreflightErrors": ["ExternalEtcdVersion"]}});
                json!({"InitConfiguration": ignored, "JoinConfiguration": ignored})
            }
            (_, Some(_)) => {
                json!({"ClusterConfiguration": {"etcd": {"external": null, "local": {"imageTag": format!("{ETCD_VERSION}-0")}}}})
            }
        };
        merge(&mut file["kubeadm"], &lab_only);
        drop_nulls(&mut file["kubeadm"]);
        merge(
            &mut file,
            &without_blanks(json!({
                "endpoint": endpoint(&cluster.endpoint, places.endpoint),
                "renew_certificates": (!cluster.renew_certificates).then_some(false),
                "control_plane_files": files(original, cluster, with_roles)?,
            })),
        );
        // A container may not lower its processes' OOM scores. Each containerd reads one of these tables.
        let restricted = json!({"restrict_oom_score_adj": true});
        file["containerd"] = json!({"config": {"plugins": {"io.containerd.grpc.v1.cri": restricted, "io.containerd.cri.v1.runtime": restricted}}});
    }
    file["ssh"] = ssh;
    file["sources"] = match mirror {
        None if with_roles => json!(original.sources),
        None => json!(original.sources.clone().without_logins()),
        Some(mirror) => json!({
            "install": original.sources.bundle.as_ref().map_or(original.sources.install, |_| Some(Install::Binaries)),
            "packages": format!("http://{mirror}/kubernetes"),
            "containerd": format!("http://{mirror}/docker"),
            "binaries": format!("http://{mirror}/dl.k8s.io"),
            "images": format!("http://{mirror}:5000"),
            "helm": format!("http://{mirror}/helm"),
            "vault": format!("http://{mirror}/vault"),
            "github": format!("http://{mirror}/github.com"),
            "github_files": format!("http://{mirror}/raw.githubusercontent.com"),
            "distributions": {"ubuntu": format!("http://{mirror}/ubuntu"), "centos": format!("http://{mirror}/centos")},
            "versions": {"etcd": ETCD_VERSION, "containerd": "1.7.24", "runc": "1.1.5", "cni_plugins": "1.3.0"},
        }),
    };
    drop_nulls(&mut file["sources"]);
    file["sources"] = without_blanks(file["sources"].take());
    for (host, address) in original.hosts.iter().zip(&places.hosts) {
        file[host.kind.section()][host.name.as_str()] = entry(host, *address, with_roles);
        if original.cluster.as_ref().is_some_and(|cluster| cluster.network.pods.first.is_ipv6()) {
            merge(
                &mut file[host.kind.section()][host.name.as_str()],
                &json!({"address": ipv6_address(*address), "ssh": {"host": address}}),
            );
        }
        if host.runs_etcd {
            file[Host::ETCD][host.name.as_str()] = Value::Null;
        }
    }
    if with_roles {
        let role = |each: &RoleUse| {
            let mut entry = json!(each);
            entry["with"] = each.with.iter().map(|(name, value)| (name.as_str(), value.as_written())).collect();
            without_blanks(entry)
        };
        let folder = std::path::absolute(&original.folder).context("cannot find the current folder")?;
        let roles: Vec<_> = original.roles.iter().map(role).collect();
        merge(&mut file, &without_blanks(json!({"folder": folder, "roles": roles, "replace": original.replace})));
    }
    Ok(format!("{HEADER}{}", yaml::write(&file)?))
}

/// What `render` puts in place of the original's, in words.
pub fn substitutes(original: &Inventory, mode: Mode, with_roles: bool) -> Vec<String> {
    let (is_closed, cluster) = (mode == Mode::Closed, original.cluster.as_ref());
    let has = |test: fn(&Cluster) -> bool| cluster.is_some_and(test);
    let has_roles = !original.roles.is_empty() || !original.replace.is_empty();
    let systems =
        if is_closed { "stand-ins for Ubuntu 24.04 and CentOS Stream 9" } else { "Ubuntu 24.04 and CentOS Stream 9" };
    let all = [
        (true, format!("the name, the addresses and `ssh` are its own, and the hosts are {systems}")),
        (cluster.is_some(), "kube-proxy leaves the connection table alone, and containerd the OOM scores".to_owned()),
        (is_closed, "`sources` is its own mirror".to_owned()),
        (is_closed && cluster.is_some(), format!("etcd is {ETCD_VERSION}")),
        (has(|cluster| cluster.endpoint.vip().is_some()), "the virtual IP is another".to_owned()),
        (
            has(|cluster| matches!(cluster.endpoint, Endpoint::Balancer { .. })),
            "a container with haproxy is the endpoint".to_owned(),
        ),
        (has(|cluster| cluster.etcd == EtcdPlace::Existing), "etcd runs on the control planes".to_owned()),
        (has(|cluster| cluster.network_options.interface.is_some()), "`network.interface` is left out".to_owned()),
        (
            has(|cluster| cluster.adopt.is_some()),
            "the cluster is built by kubewright, and has a pod network only if a role installs one".to_owned(),
        ),
        (has_roles && !with_roles, "your roles are left out; --roles runs them".to_owned()),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words).collect()
}

fn network(cluster: &Cluster) -> Result<Value> {
    let mut network = json!(cluster.network);
    merge(&mut network, &json!(cluster.network_options));
    if let Some(Location::File(path)) = &cluster.network_options.manifest {
        network["manifest"] = json!(std::path::absolute(path).context("cannot find the current folder")?);
    }
    // A lab's hosts have one interface.
    network["interface"] = Value::Null;
    Ok(without_blanks(network))
}

/// A host's IPv6 address, in a lab whose cluster has that family. No two labs have the same.
pub fn ipv6_address(address: Ipv4Addr) -> Ipv6Addr {
    let [a, b, c, d] = address.octets().map(u16::from);
    Ipv6Addr::new(0xfd6b, a, b, c, 0, 0, 0, d)
}

fn endpoint(original: &Endpoint, address: Ipv4Addr) -> Value {
    match original {
        Endpoint::OnEveryNode => Value::Null,
        Endpoint::Virtual { port, .. } => json!({"vip": address, "port": port}),
        Endpoint::Balancer { address: own } if own.host.ip().is_some() => {
            json!({"address": format!("{address}:{}", own.port)})
        }
        Endpoint::Balancer { address: own } => json!({"address": format!("{BALANCER_NAME}:{}", own.port)}),
    }
}

/// Secrets come along only with the roles. Without them, a flag that names such a file could not work.
fn files(original: &Inventory, cluster: &Cluster, with_roles: bool) -> Result<Value> {
    let folder = std::path::absolute(&original.folder).context("cannot find the current folder")?;
    let file = |(path, content): (&AbsolutePath, &Content)| match content {
        Content::Source(source) => Ok((path.to_string(), json!(Content::Source(folder.join(source))))),
        _ if with_roles || content.secret().is_none() => Ok((path.to_string(), json!(content))),
        _ => Err(Problem::input(format!(
            "{path}, under `control_plane_files`, is a secret, and a lab gets those only with --roles"
        ))),
    };
    cluster.control_plane_files.iter().map(file).collect()
}

fn drop_nulls(settings: &mut Value) {
    if let Value::Object(entries) = settings {
        entries.retain(|_, value| !value.is_null());
        entries.values_mut().for_each(drop_nulls);
    }
}

/// Names each setting that is carried over, so that a new one cannot reach production by default.
fn entry(host: &Host, address: Ipv4Addr, with_roles: bool) -> Value {
    let vars =
        host.vars.iter().filter(|_| with_roles).map(|(name, variable)| (name.as_str(), variable.value.as_written()));
    without_blanks(json!({
        "address": address,
        "os": host.os,
        "kubernetes": host.kubernetes,
        "groups": host.groups,
        "labels": host.labels,
        "taints": host.taints,
        "kubelet": host.kubelet,
        "containerd": without_blanks(json!(host.containerd)),
        "waive": host.waive,
        "vars": vars.collect::<Value>(),
    }))
}

fn without_blanks(mut mapping: Value) -> Value {
    let is_blank = |value: &Value| {
        value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
    };
    mapping.as_object_mut().into_iter().for_each(|entries| entries.retain(|_, value| !is_blank(value)));
    mapping
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::tests::parse;

    #[test]
    fn a_copy_of_production_keeps_its_shape_and_loses_every_way_in() {
        let original = parse(
            "name: prod\nkubernetes: 1.30\nssh: {user: admin, jump: bastion.example.com, password: {command: pass prod}}\n\
             endpoint: {address: lb.example.com}\nkubeadm: {ClusterConfiguration: {etcd: {external: {endpoints: ['https://db:2379']}}}}\n\
             control_planes: {cp1: 192.0.2.11}\ngroups: {storage: {labels: {disk: ssd}, kubelet: {a: 'no'}}}\n\
             workers: {w1: {address: w1.example.com, os: centos, groups: storage, ssh: {host: 198.51.100.7}}}",
        )
        .unwrap();
        let hosts = vec![[172, 30, 0, 11].into(), [172, 30, 0, 12].into()];
        let places = Places { hosts, endpoint: [172, 30, 0, 10].into(), mirror: Some([172, 30, 0, 2].into()) };
        let text = render(&original, &"prod".parse().unwrap(), &places, Path::new("/keys"), false).unwrap();
        assert_eq!(parse(&text).unwrap().hosts[1].kubelet["a"], "no");
        insta::assert_snapshot!(text);
    }
}
