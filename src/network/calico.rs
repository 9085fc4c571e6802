//! Calico, from its plain manifest. It hands out addresses from its own pools, and enforces NetworkPolicy.

use serde_json::{Value, json};

use super::manifest::set_env;
use super::{Backend, Manifest, Migration, PodNetwork, Pools, Release, Upstream, Wishes};
use crate::model::{Cidr, Ranges, Version};
use crate::report::{Problem, Result};

const POOLS: &str = "ippools.crd.projectcalico.org";

pub static NETWORK: PodNetwork = PodNetwork {
    config: Some("10-calico.conflist"),
    backends: &[
        Backend { name: "vxlan", overhead: 50, vxlan_port: Some(4789), openings: &[], carries_ipv6: true },
        Backend { name: "ipip", overhead: 20, vxlan_port: None, openings: &["tcp:179", "4:any"], carries_ipv6: false },
        Backend { name: "bgp", overhead: 0, vxlan_port: None, openings: &["tcp:179"], carries_ipv6: true },
    ],
    links: &["cali*", "tunl0", "vxlan.calico", "vxlan-v6.calico"],
    chains: "cali",
    leases: &[],
    files: &[
        "/etc/cni/net.d/calico-kubeconfig",
        "/var/lib/calico",
        "/var/log/calico",
        "/run/calico/*.ctl",
        "/opt/cni/bin/calico*",
    ],
    upstream: Some(Upstream {
        releases: &[
            Release { version: Version(3, 25, 2), minors: 23..=28, kernel: Version(3, 10, 0) },
            Release { version: Version(3, 28, 2), minors: 27..=30, kernel: Version(3, 10, 0) },
            Release { version: Version(3, 29, 3), minors: 29..=32, kernel: Version(5, 10, 0) },
            Release { version: Version(3, 30, 3), minors: 31..=35, kernel: Version(5, 10, 0) },
            Release { version: Version(3, 31, 7), minors: 32..=35, kernel: Version(5, 10, 0) },
            Release { version: Version(3, 32, 1), minors: 34..=36, kernel: Version(5, 10, 0) },
        ],
        download: |sources, version| sources.tagged_file("projectcalico/calico", version, "manifests/calico.yaml"),
        patch,
    }),
    migration: Some(Migration {
        agent: Some(("kube-system", "k8s-app=calico-node")),
        drops_chains: false,
        // Left behind, a block's affinity keeps a route to the old range on its node.
        pools: Some(Pools {
            resource: POOLS,
            switch,
            holders: &["blockaffinities.crd.projectcalico.org", "ipamblocks.crd.projectcalico.org", POOLS],
        }),
        caution: None,
    }),
};

fn patch(manifest: &mut Manifest, wishes: &Wishes) -> Result<()> {
    let (ipv4, ipv6, backend) = (wishes.pods.ipv4(), wishes.pods.ipv6(), wishes.backend.name);
    manifest.set_data("calico-config", "calico_backend", if backend == "vxlan" { "vxlan" } else { "bird" })?;
    manifest.set_data("calico-config", "veth_mtu", wishes.mtu.unwrap_or(0))?;
    if ipv6.is_some() {
        manifest.edit_json("calico-config", "cni_network_config", |config| {
            let ipam = config.pointer_mut("/plugins/0/ipam")?;
            (ipam["assign_ipv4"], ipam["assign_ipv6"]) = (json!(ipv4.is_some().to_string()), json!("true"));
            Some(())
        })?;
    }
    manifest.edit_container("calico-node", "calico-node", "env", |container| {
        let when = |mode: &str| if backend == mode { "Always" } else { "Never" };
        // Left alone, it takes the first interface that it finds.
        let detection =
            wishes.interface.map_or("kubernetes-internal-ip".to_owned(), |name| format!("interface={name}"));
        set_env(container, "CALICO_IPV4POOL_IPIP", when("ipip"));
        for (range, version, address) in [(ipv4, 4, "IP"), (ipv6, 6, "IP6")] {
            set_env(container, address, if range.is_some() { "autodetect" } else { "none" });
            let Some(range) = range else { continue };
            set_env(container, &format!("{address}_AUTODETECTION_METHOD"), &detection);
            set_env(container, &format!("CALICO_IPV{version}POOL_CIDR"), range);
            set_env(container, &format!("CALICO_IPV{version}POOL_VXLAN"), when("vxlan"));
            set_env(container, &format!("CALICO_IPV{version}POOL_NAT_OUTGOING"), true);
        }
        set_env(container, "FELIX_IPV6SUPPORT", ipv6.is_some());
        if ipv4.is_none() {
            set_env(container, "CALICO_ROUTER_ID", "hash");
        }
        for probe in
            ["/livenessProbe/exec/command", "/readinessProbe/exec/command"].into_iter().filter(|_| backend == "vxlan")
        {
            container
                .pointer_mut(probe)?
                .as_array_mut()?
                .retain(|word| !word.as_str().is_some_and(|word| word.starts_with("-bird")));
        }
        Some(())
    })
}

/// The new pool comes first, so that there is always one to take addresses from. It has every setting of the old one.
fn switch(pools: &[Value], old: Ranges, new: Ranges) -> Result<Vec<Value>> {
    let range_of = |pool: &Value| pool["spec"]["cidr"].as_str()?.parse::<Cidr>().ok();
    let pool = |name: &Value, like: &Value, range: Option<Cidr>, is_disabled: bool| {
        let mut spec = like["spec"].clone();
        (spec["cidr"], spec["disabled"]) = (json!(range), json!(is_disabled));
        json!({"apiVersion": like["apiVersion"], "kind": like["kind"], "metadata": {"name": name}, "spec": spec})
    };
    let mut objects = Vec::new();
    for (old, new) in old.iter().zip(new.iter()).filter(|(old, new)| old != new) {
        if old.overlaps(new) {
            return Err(Problem::new(format!("Calico's pools cannot overlap, and {new} overlaps {old}"))
                .hint("choose a range that is apart from the old one"));
        }
        let leaving: Vec<_> =
            pools.iter().filter(|pool| range_of(pool).is_some_and(|range| old.holds(range))).collect();
        let made = pools.iter().find(|pool| range_of(pool) == Some(new));
        let like = made.or(leaving.first().copied()).ok_or_else(|| {
            Problem::new(format!("Calico has no pool in {old}"))
                .hint("see that its pods run, with `kubectl -n kube-system get pods`")
        })?;
        let name = json!(format!("pods-{}", new.to_string().replace(['.', ':', '/'], "-")));
        objects.push(pool(made.map_or(&name, |made| &made["metadata"]["name"]), like, Some(new), false));
        objects.extend(leaving.iter().map(|own| pool(&own["metadata"]["name"], own, range_of(own), true)));
    }
    Ok(objects)
}

#[test]
fn the_release_suits_the_minor_and_the_oldest_kernel() {
    let release = |minor, kernel| NETWORK.upstream.as_ref().unwrap().release_for(crate::model::Minor(minor), kernel);
    assert_eq!(release(34, Version(5, 14, 0)), (Version(3, 32, 1), true));
    assert_eq!(release(30, Version(6, 1, 0)), (Version(3, 29, 3), true));
    assert_eq!(release(30, Version(4, 18, 0)), (Version(3, 28, 2), true));
    assert_eq!(release(34, Version(4, 18, 0)), (Version(3, 28, 2), false));
    assert_eq!(release(99, Version(6, 1, 0)), (Version(3, 32, 1), false));
}
