//! An administrator's kubeconfig whose server answers from this machine.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpStream;

use super::described_by;
use super::fleet::Fleet;
use super::member::Member;
use crate::kube::{API_PORT, ENDPOINT_PORT, Kubeconfig};
use crate::report::{Problem, Result};

const KNOCK: Duration = Duration::from_secs(3);

/// Where `tunnel` listens unless told otherwise.
pub const TUNNEL_PORT: u16 = 16443;

/// The running control planes that answer over SSH: at least one.
async fn control_planes<'a>(fleet: &'a Fleet<'a>) -> Result<Vec<Member<'a>>> {
    let cluster = described_by(fleet.inventory)?;
    let members = Member::all(cluster, &fleet.survey(None).await?)?.into_iter().flat_map(|(_, member)| member);
    let control_planes: Vec<_> = members.filter(Member::is_running_control_plane).collect();
    if control_planes.is_empty() {
        return Err(Problem::new(format!("the cluster {} does not exist on these hosts", cluster.name))
            .hint("create it with `kubewright apply`"));
    }
    Ok(control_planes)
}

/// Forwards `port` to a control plane's own endpoint, which balances over them all.
pub async fn tunnel<'a>(fleet: &'a Fleet<'a>, port: u16, on_open: impl Fn()) -> Result<Infallible> {
    control_planes(fleet).await?[0].connection.forward(port, ENDPOINT_PORT, on_open).await
}

pub async fn fetch<'a>(fleet: &'a Fleet<'a>, server: Option<&str>) -> Result<Kubeconfig> {
    let (cluster, control_planes) = (described_by(fleet.inventory)?, control_planes(fleet).await?);
    let server = match server {
        Some(server) if server.contains("://") => server.to_owned(),
        Some(server) if server.contains(':') => format!("https://{server}"),
        Some(server) => format!("https://{server}:{API_PORT}"),
        None => match answering_address(&control_planes).await {
            Some(address) => format!("https://{address}:{API_PORT}"),
            None => {
                fleet.reporter.note(format!("no control plane answers on port {API_PORT} from here, so this kubeconfig works while `kubewright tunnel` runs"));
                format!("https://127.0.0.1:{TUNNEL_PORT}")
            }
        },
    };
    Kubeconfig::fetch(control_planes[0].connection, &cluster.name, &server).await
}

/// Only the address that we log in to is tried. From here, a private one behind it, or behind a jump host, may be another machine.
async fn answering_address(control_planes: &[Member<'_>]) -> Option<String> {
    let knock = async |member: &Member<'_>| {
        let address = member.connection.direct_address().await?;
        matches!(tokio::time::timeout(KNOCK, TcpStream::connect((address.as_str(), API_PORT))).await, Ok(Ok(_)))
            .then_some(address)
    };
    join_all(control_planes.iter().map(knock)).await.into_iter().flatten().next()
}
