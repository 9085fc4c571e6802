//! An administrator's kubeconfig whose server answers from this machine.

use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpStream;

use super::described_by;
use super::fleet::Fleet;
use super::member::Member;
use crate::kube::{API_PORT, Kubeconfig};
use crate::report::{Problem, Result};

const KNOCK: Duration = Duration::from_secs(3);

pub async fn fetch(fleet: &Fleet<'_>, server: Option<&str>) -> Result<Kubeconfig> {
    let cluster = described_by(fleet.inventory)?;
    let survey = fleet.survey(None).await?;
    let members = Member::all(cluster, &survey)?.into_iter().flat_map(|(_, member)| member);
    let control_planes: Vec<_> = members.filter(Member::is_running_control_plane).collect();
    let Some(first) = control_planes.first() else {
        return Err(Problem::new(format!("the cluster {} does not exist on these hosts", cluster.name))
            .hint("create it with `kubewright apply`"));
    };
    let server = match server {
        Some(server) if server.contains("://") => server.to_owned(),
        Some(server) if server.contains(':') => format!("https://{server}"),
        Some(server) => format!("https://{server}:{API_PORT}"),
        None => format!("https://{}:{API_PORT}", answering_address(fleet, &control_planes).await),
    };
    Kubeconfig::fetch(first.connection, &cluster.name, &server).await
}

/// The address that we log in to is tried first: a private one may mean another machine from here.
async fn answering_address<'a>(fleet: &Fleet<'_>, control_planes: &[Member<'a>]) -> &'a str {
    let doors = control_planes.iter().filter_map(|member| member.host.ssh.host.as_ref().map(|door| door.as_str()));
    let addresses = control_planes.iter().map(|member| member.host.address.as_str());
    let candidates: Vec<_> = doors.chain(addresses).collect();
    let knock = async |address: &&str| {
        matches!(tokio::time::timeout(KNOCK, TcpStream::connect((*address, API_PORT))).await, Ok(Ok(_)))
    };
    match join_all(candidates.iter().map(knock)).await.into_iter().position(|answers| answers) {
        Some(index) => candidates[index],
        None => {
            fleet
                .reporter
                .warn(format!("no control plane answers on port {API_PORT} from here; name a way in with --server"));
            control_planes[0].host.address.as_str()
        }
    }
}
