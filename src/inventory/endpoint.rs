//! Where nodes and users find the API servers.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use super::yaml::{At, Mistake};
use super::{Host, Network};
use crate::model::{Address, Authority};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Endpoint {
    /// Each node balances over the control planes for itself, on loopback.
    OnEveryNode,
    /// An address that one control plane holds at a time.
    Virtual { vip: Ipv4Addr, port: u16, router_id: u8 },
    /// The user's own.
    Balancer { address: Authority },
}

/// `endpoint` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    vip: Option<Ipv4Addr>,
    port: Option<u16>,
    router_id: Option<u8>,
    address: Option<Authority>,
}

impl Endpoint {
    /// Where our own balancer listens, unless the inventory says otherwise.
    pub const PORT: u16 = 6444;

    pub fn authority(&self) -> Authority {
        let at = |address: Ipv4Addr, port| Address::from(IpAddr::V4(address)).at(port);
        match self {
            Self::OnEveryNode => at(Ipv4Addr::LOCALHOST, Self::PORT),
            Self::Virtual { vip, port, .. } => at(*vip, *port),
            Self::Balancer { address } => address.clone(),
        }
    }

    /// The port of our balancer on `host`, if it runs one.
    pub fn port_on(&self, host: &Host) -> Option<u16> {
        match self {
            Self::OnEveryNode if host.is_node() => Some(Self::PORT),
            Self::Virtual { port, .. } if host.is_control_plane() => Some(*port),
            _ => None,
        }
    }

    pub fn vip(&self) -> Option<IpAddr> {
        match self {
            Self::Virtual { vip, .. } => Some((*vip).into()),
            _ => None,
        }
    }

    pub(super) fn new(entry: &At<Entry>, hosts: &[Host], network: &Network) -> Result<Self, Mistake> {
        let Entry { vip, port, router_id, ref address } = entry.value;
        let endpoint = match (vip, address, port.is_some() || router_id.is_some()) {
            (None, None, false) => return Ok(Self::OnEveryNode),
            (None, Some(address), false) => Self::Balancer { address: address.clone() },
            // Two virtual routers on one network must differ, and their addresses' last bytes nearly always do.
            (Some(vip), None, _) => Self::Virtual {
                vip,
                port: port.unwrap_or(Self::PORT),
                router_id: router_id.unwrap_or(vip.octets()[3].max(1)),
            },
            _ => {
                let mistake =
                    entry.mistake("an endpoint has either a `vip`, with its `port` and `router_id`, or an `address`");
                return Err(mistake.hint("write `{vip: 192.0.2.10}` or `{address: \"lb.example.com:6443\"}`"));
            }
        };
        let Authority { host, port } = endpoint.authority();
        if host.ip().is_some_and(|ip| network.pods.contains(ip) || network.services.contains(ip)) {
            return Err(entry.mistake(format!("the endpoint {host} lies in the range for pods or services")));
        }
        match (hosts.iter().find(|other| other.address == host), vip) {
            (_, None) => Ok(endpoint),
            (Some(owner), _) => Err(entry
                .mistake(format!("the virtual IP {host} is the address of {}", owner.name))
                .hint("give a spare address on the control planes' network")),
            (_, Some(vip)) if vip.is_loopback() || vip.is_unspecified() || vip.is_multicast() || vip.is_broadcast() => {
                Err(entry
                    .mistake(format!("{vip} cannot be a virtual IP"))
                    .hint("give a spare address on the control planes' network"))
            }
            _ if matches!(port, 0 | 22 | 2379..=2381 | Authority::USUAL_PORT | 10248..=10259) => Err(entry
                .mistake(format!("the virtual IP cannot have the port {port}"))
                .hint("it is taken on the same hosts; leave `port` out for 6444")),
            _ if network.pods.first.is_ipv6() => {
                Err(entry.mistake("a virtual IP is IPv4, and these nodes' addresses are IPv6"))
            }
            _ if router_id == Some(0) => Err(entry.mistake("a `router_id` is between 1 and 255")),
            _ => Ok(endpoint),
        }
    }
}
