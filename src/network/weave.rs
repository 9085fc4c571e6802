//! Weave Net, in the fork that is kept up. It hands out addresses by itself, and has only IPv4.

use super::manifest::set_env;
use super::{Backend, Manifest, PodNetwork, Release, Upstream, Wishes};
use crate::model::Version;
use crate::report::Result;

pub static NETWORK: PodNetwork = PodNetwork {
    config: Some("10-weave.conflist"),
    backends: &[Backend {
        name: "vxlan",
        overhead: 124,
        vxlan_port: Some(6784),
        openings: &["tcp:6783", "udp:6783"],
        carries_ipv6: false,
    }],
    links: &["weave", "datapath", "vxlan-6784", "vethwe*"],
    chains: "WEAVE|weave-",
    leases: &["/var/lib/weave"],
    files: &["/opt/cni/bin/weave-*"],
    upstream: Some(Upstream {
        releases: &[Release { version: Version(2, 9, 0), minors: 11..=u32::MAX, kernel: Version(3, 10, 0) }],
        download: |sources, version| sources.release("rajch/weave", version, "weave-daemonset-k8s-1.11.yaml", None),
        patch,
    }),
    migration: None,
};

fn patch(manifest: &mut Manifest, wishes: &Wishes) -> Result<()> {
    // Its source tree says `latest`.
    manifest.edit_images(|image| image.replace(":latest", &format!(":{}", wishes.release)));
    manifest.edit_container("weave-net", "weave", "env", |container| {
        set_env(container, "IPALLOC_RANGE", wishes.pods);
        wishes.mtu.into_iter().for_each(|mtu| set_env(container, "WEAVE_MTU", mtu));
        Some(())
    })
}
