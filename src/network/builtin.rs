//! The standard bridge, host-local and portmap plugins over kernel VXLAN. It needs no image,
//! and enforces no NetworkPolicy.

use super::PodNetwork;

pub static NETWORK: PodNetwork =
    PodNetwork { role: Some("pod-network"), vxlan_port: Some(8472), overhead: 50, mark: Some("kubewright") };
