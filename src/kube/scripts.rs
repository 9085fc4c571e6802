//! The shell that this folder's scripts start with, and running them.

use std::net::IpAddr;
use std::time::Duration;

use super::{API_PORT, https};
use crate::host::record;
use crate::report::Result;
use crate::ssh::{Connection, Reply, Script, template};

/// Above the limits that the scripts set themselves.
pub const LONG: Duration = Duration::from_secs(3600);

/// What kubectl, kubeadm and etcd say about troubles that pass.
const PASSING: [&str; 19] = [
    "EOF",
    "GOAWAY",
    "connection refused",
    "was refused",
    "connection reset",
    "connection lost",
    "no route to host",
    "timeout",
    "timed out",
    "deadline exceeded",
    "leader changed",
    "no leader",
    "unhealthy cluster",
    "in sync with leader",
    "ServiceUnavailable",
    "Too many requests",
    "is shutting down",
    "Failed to connect",
    // An API server that has just started has yet to read its roles.
    "\"kubernetes-admin\" cannot",
];

pub fn may_pass(said: &str) -> bool {
    PASSING.iter().any(|words| said.contains(words))
}

/// With `kube`, for the API server at `address`.
pub fn with_kubectl(purpose: &str, address: IpAddr) -> Script {
    let script = record::script(purpose).set("server", https(address, API_PORT)).set("passing", PASSING.join("|"));
    script.code(template!("cluster/kubectl.sh"))
}

/// `script` with the functions for the control plane's pods, files and etcd on `host`.
pub fn with_control_plane(script: Script, host: &Connection) -> Script {
    script
        .set("node", host.name())
        .code(template!("cluster/static-pods.sh"))
        .code(template!("cluster/pki.sh"))
        .code(template!("cluster/shared-files.sh"))
        .code(template!("cluster/etcd.sh"))
}

pub fn on(host: &Connection, purpose: impl ToString) -> Script {
    with_control_plane(record::script(purpose), host)
}

/// Runs a change, and keeps what it said in the log.
pub async fn attempt(host: &Connection, script: Script) -> Result<Reply> {
    let reply = host.change(&script.within(LONG)).await?;
    host.reporter().detail(host.name(), &reply.stderr);
    Ok(reply)
}

pub async fn run(host: &Connection, script: Script) -> Result<()> {
    attempt(host, script).await?.ok().map(drop)
}
