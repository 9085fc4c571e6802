//! Kubernetes itself: kubeadm's configuration, the API, and the credentials for joining.

mod api;
mod config;
pub mod kubeadm;
mod kubeconfig;
mod node;
mod shared;
mod ticket;

pub use api::{Api, Health, Snapshot};
pub use config::{ClusterConfig, NodeConfig};
pub use kubeconfig::Kubeconfig;
pub use node::{Node, NodeEdit, WantedNode};
pub use shared::{Foundations, Peer, Shared};
pub use ticket::{ControlPlaneTicket, JoinTicket};

pub const API_PORT: u16 = 6443;
pub const KUBELET_PORT: u16 = 10250;
/// Every node balances this port of its own over the control planes.
pub const ENDPOINT_PORT: u16 = 6444;

fn endpoint() -> String {
    format!("127.0.0.1:{ENDPOINT_PORT}")
}
