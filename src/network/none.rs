//! No pod network: the user installs one, and opens its ports.

use super::{Backend, PodNetwork};

pub static NETWORK: PodNetwork = PodNetwork {
    config: None,
    backends: &[Backend { name: "none", overhead: 0, vxlan_port: None, openings: &[], carries_ipv6: true }],
    links: &[],
    chains: "",
    leases: &[],
    files: &[],
    upstream: None,
    migration: None,
};
