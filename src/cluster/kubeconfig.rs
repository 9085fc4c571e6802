//! An administrator's kubeconfig whose server answers from this machine.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpStream;

use super::fleet::Fleet;
use super::member::Member;
use super::{described_by, is_absent};
use crate::inventory::Endpoint;
use crate::kube::{API_PORT, Kubeconfig};
use crate::model::Authority;
use crate::report::Result;

const KNOCK: Duration = Duration::from_secs(3);

/// Where `tunnel` listens unless told otherwise.
pub const TUNNEL_PORT: u16 = 16443;

/// The running control planes that answer over SSH: at least one.
async fn control_planes<'a>(fleet: &'a Fleet<'a>) -> Result<Vec<Member<'a>>> {
    let cluster = described_by(fleet.inventory)?;
    let mut control_planes = Member::joined(cluster, &fleet.survey(None).await?)?;
    control_planes.retain(|member| member.host.is_control_plane());
    if control_planes.is_empty() {
        return Err(is_absent(cluster));
    }
    Ok(control_planes)
}

/// Forwards `port` to a control plane: to our balancer there, if it has one.
pub async fn tunnel<'a>(fleet: &'a Fleet<'a>, port: u16, on_open: impl Fn()) -> Result<Infallible> {
    let (endpoint, first) = (&described_by(fleet.inventory)?.endpoint, control_planes(fleet).await?.swap_remove(0));
    first.connection.forward(port, endpoint.port_on(first.host).unwrap_or(API_PORT), on_open).await
}

pub async fn fetch<'a>(fleet: &'a Fleet<'a>, server: Option<&str>) -> Result<Kubeconfig> {
    let (cluster, control_planes) = (described_by(fleet.inventory)?, control_planes(fleet).await?);
    let server = match server {
        Some(server) if server.contains("://") => server.to_owned(),
        Some(server) if server.contains(':') => format!("https://{server}"),
        Some(server) => format!("https://{server}:{API_PORT}"),
        None => match answering_door(&control_planes, &cluster.endpoint).await {
            Some(door) => format!("https://{door}"),
            None => {
                fleet.reporter.note(format!("no control plane answers on port {API_PORT} from here, so this kubeconfig works while `kubewright tunnel` runs"));
                format!("https://127.0.0.1:{TUNNEL_PORT}")
            }
        },
    };
    Kubeconfig::fetch(control_planes[0].connection, &cluster.name, &server).await
}

/// Only the address that we log in to is tried, and the endpoint if we are on the nodes' own network.
/// From elsewhere, a private address may be another machine.
async fn answering_door(control_planes: &[Member<'_>], endpoint: &Endpoint) -> Option<Authority> {
    let knock = async |door: Authority| {
        let answer = tokio::time::timeout(KNOCK, TcpStream::connect((door.host.as_str(), door.port))).await;
        matches!(answer, Ok(Ok(_))).then_some(door)
    };
    let addresses = join_all(control_planes.iter().map(|member| member.connection.direct_address())).await;
    let is_near = addresses
        .iter()
        .zip(control_planes)
        .any(|(address, member)| address.as_deref() == Some(member.host.address.as_str()));
    let shared = (is_near && *endpoint != Endpoint::OnEveryNode).then(|| endpoint.authority());
    let own = addresses.into_iter().flatten().flat_map(|address| address.parse::<Authority>());
    join_all(shared.into_iter().chain(own).map(knock)).await.into_iter().flatten().next()
}
