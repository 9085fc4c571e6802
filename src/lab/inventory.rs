//! The inventory of a lab: the original's cluster, with no way to reach the original's hosts.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value, json};

use crate::inventory::{Host, Inventory, RoleUse, yaml};
use crate::model::{Name, merge};
use crate::report::Result;

const HEADER: &str = "# Written by `kubewright lab up`, which writes it again each time that it runs.\n";

/// conda-forge's etcd is too old, so the closed lab has Debian's, whatever kubeadm would choose.
const ETCD_TAG: &str = "3.5.16-0";

pub fn is_ours(path: &Path) -> bool {
    std::fs::read_to_string(path).is_ok_and(|text| text.starts_with(HEADER))
}

/// `addresses` are those of `original.hosts`. A closed lab has a `mirror`.
pub fn render(
    original: &Inventory,
    name: &Name,
    addresses: &[Ipv4Addr],
    keys: &Path,
    mirror: Option<Ipv4Addr>,
    with_roles: bool,
) -> Result<String> {
    // The user's SSH configuration is left out too: it may send these addresses through a jump host.
    let ssh =
        json!({"user": "ops", "key": keys.join("key"), "known_hosts": keys.join("known_hosts"), "config": "/dev/null"});
    let mut file = json!({"name": format!("{:.59}-lab", name)});
    if let Some(cluster) = &original.cluster {
        merge(
            &mut file,
            &json!({
                "kubernetes": cluster.kubernetes,
                "network": cluster.network,
                "schedule_on_control_planes": cluster.schedule_on_control_planes,
                "kubeadm": cluster.kubeadm,
            }),
        );
        // The size of the connection table is this machine's, not a host's to set.
        merge(&mut file, &json!({"kubeadm": {"KubeProxyConfiguration": {"conntrack": {"maxPerCore": 0}}}}));
        if mirror.is_some() {
            merge(
                &mut file,
                &json!({"kubeadm": {"ClusterConfiguration": {"etcd": {"local": {"imageTag": ETCD_TAG}}}}}),
            );
        }
        // A container may not lower its processes' OOM scores. Each containerd reads one of these tables.
        let restricted = json!({"restrict_oom_score_adj": true});
        file["containerd"] = json!({"config": {"plugins": {"io.containerd.grpc.v1.cri": restricted, "io.containerd.cri.v1.runtime": restricted}}});
    }
    file["ssh"] = ssh;
    file["sources"] = match mirror {
        None => without_blanks(json!(original.sources)),
        Some(mirror) => json!({
            "packages": format!("http://{mirror}/kubernetes"),
            "containerd": format!("http://{mirror}/docker"),
            "images": format!("http://{mirror}:5000"),
            "helm": format!("http://{mirror}/helm"),
            "vault": format!("http://{mirror}/vault"),
        }),
    };
    for (host, address) in original.hosts.iter().zip(addresses) {
        file[host.kind.section()][host.name.as_str()] = entry(host, *address, with_roles);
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
             control_planes: {cp1: 192.0.2.11}\ngroups: {storage: {labels: {disk: ssd}, kubelet: {a: 'no'}}}\n\
             workers: {w1: {address: w1.example.com, os: centos, groups: storage, ssh: {host: 198.51.100.7}}}",
        )
        .unwrap();
        let addresses = [[172, 30, 0, 11].into(), [172, 30, 0, 12].into()];
        let text = render(
            &original,
            &"prod".parse().unwrap(),
            &addresses,
            Path::new("/keys"),
            Some([172, 30, 0, 2].into()),
            false,
        )
        .unwrap();
        assert_eq!(parse(&text).unwrap().hosts[1].kubelet["a"], "no");
        insta::assert_snapshot!(text);
    }
}
