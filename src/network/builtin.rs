//! The standard bridge, host-local and portmap plugins over kernel VXLAN. It needs no image,
//! and enforces no NetworkPolicy. The role `pod-network` sets it up.

use super::{Backend, Migration, PodNetwork};

pub static NETWORK: PodNetwork = PodNetwork {
    config: Some("10-kubewright.conflist"),
    backends: &[Backend { name: "vxlan", overhead: 50, vxlan_port: Some(8472), openings: &[], carries_ipv6: true }],
    links: &["kubewright*"],
    chains: "KUBEWRIGHT-",
    leases: &["/run/kubewright-leases"],
    files: &[],
    upstream: None,
    migration: Some(Migration { agent: None, drops_chains: false, pools: None, caution: None }),
};
