//! Flannel. It follows each Node's pod range, and enforces no NetworkPolicy.

use serde_json::json;

use super::manifest::set_env_from;
use super::{Backend, Manifest, Migration, PodNetwork, Release, Upstream, Wishes};
use crate::model::Version;
use crate::report::Result;

pub static NETWORK: PodNetwork = PodNetwork {
    config: Some("10-flannel.conflist"),
    backends: &[
        Backend { name: "vxlan", overhead: 50, vxlan_port: Some(8472), openings: &[], carries_ipv6: true },
        Backend { name: "host-gw", overhead: 0, vxlan_port: None, openings: &[], carries_ipv6: true },
        Backend {
            name: "wireguard",
            overhead: 80,
            vxlan_port: None,
            openings: &["udp:51820:51821"],
            carries_ipv6: true,
        },
    ],
    links: &["cni0", "flannel*"],
    chains: "FLANNEL-",
    leases: &["/run/flannel/subnet.env", "/var/lib/cni/networks/cbr0"],
    files: &["/run/flannel", "/var/lib/cni/flannel", "/opt/cni/bin/flannel"],
    upstream: Some(Upstream {
        releases: &[Release { version: Version(0, 28, 9), minors: 17..=u32::MAX, kernel: Version(3, 10, 0) }],
        download: |sources, version| sources.release("flannel-io/flannel", version, "kube-flannel.yml", None),
        patch,
    }),
    migration: Some(Migration {
        agent: Some(("kube-flannel", "app=flannel")),
        drops_chains: true,
        pools: None,
        caution: Some(
            "traffic between the two ranges is masqueraded meanwhile, and a node whose Flannel pod restarts is cut off until its turn",
        ),
    }),
};

fn patch(manifest: &mut Manifest, wishes: &Wishes) -> Result<()> {
    manifest.edit_json("kube-flannel-cfg", "net-conf.json", |config| {
        let settings = config.as_object_mut().filter(|settings| settings.contains_key("Network"))?;
        match wishes.pods.ipv4() {
            Some(range) => settings.insert("Network".to_owned(), json!(range)),
            None => settings.shift_remove("Network").and(settings.insert("EnableIPv4".to_owned(), json!(false))),
        };
        if let Some(range) = wishes.pods.ipv6() {
            (config["EnableIPv6"], config["IPv6Network"]) = (json!(true), json!(range));
        }
        *config.pointer_mut("/Backend/Type")? = json!(wishes.backend.name);
        if let Some(mtu) = wishes.mtu {
            // Flannel takes the MTU before its own overhead.
            config["Backend"]["MTU"] = json!(mtu + wishes.backend.overhead);
        }
        Some(())
    })?;
    manifest.edit_container("kube-flannel-ds", "kube-flannel", "args", |container| {
        // Left alone, it takes the interface of the default route.
        set_env_from(container, "NODE_ADDRESS", "status.hostIP");
        container["args"]
            .as_array_mut()?
            .push(json!(format!("--iface={}", wishes.interface.unwrap_or("$(NODE_ADDRESS)"))));
        Some(())
    })
}
