//! Kubernetes itself: kubeadm's configuration, the API, etcd, and the credentials for joining.

mod api;
pub mod backup;
pub mod certificates;
mod config;
mod dialect;
mod drain;
pub mod encryption;
mod etcd;
pub mod etcd_host;
pub mod examination;
mod images;
pub mod kubeadm;
mod kubeconfig;
pub mod migration;
mod node;
pub mod restore;
mod scripts;
pub mod settings;
mod shared;
mod shared_file;
pub mod stored;
mod ticket;
pub mod upgrade;

pub use api::{Api, Snapshot};
pub use config::{ClusterConfig, NodeConfig};
pub use dialect::take;
pub use drain::{Budget, Pod};
pub use etcd::{Etcd, EtcdMember, Roster};
pub use images::images;
pub use kubeconfig::Kubeconfig;
pub use node::{Node, NodeEdit, WantedNode};
pub use shared::{Foundations, Installed, Peer, Shared};
pub use shared_file::SharedFile;
pub use ticket::{ControlPlaneTicket, JoinTicket};

pub const API_PORT: u16 = crate::model::Authority::USUAL_PORT;
pub const KUBELET_PORT: u16 = 10250;
/// For clients, and for other members.
pub const ETCD_PORTS: [u16; 2] = [2379, 2380];

fn https(address: std::net::IpAddr, port: u16) -> String {
    format!("https://{}", std::net::SocketAddr::new(address, port))
}
