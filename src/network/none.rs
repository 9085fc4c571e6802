//! No pod network: the user installs one, and opens its ports.

use super::PodNetwork;

pub static NETWORK: PodNetwork = PodNetwork { role: None, vxlan_port: None, overhead: 0, mark: None };
