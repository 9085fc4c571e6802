//! Running kubeadm on a host, under the journal.
//!
//! A join takes a ticket:
//!
//! ```
//! # use kubewright::{kube::*, report::Result, ssh::Connection};
//! async fn add(api: Api<'_>, host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, wanted: &WantedNode) -> Result<()> {
//!     kubeadm::join(host, cluster, node, api.admit(wanted, 0).await?).await
//! }
//! ```
//!
//! It cannot be written without one:
//!
//! ```compile_fail,E0061
//! # use kubewright::{kube::*, report::Result, ssh::Connection};
//! async fn add(api: Api<'_>, host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, wanted: &WantedNode) -> Result<()> {
//!     kubeadm::join(host, cluster, node).await
//! }
//! ```
//!
//! A ticket cannot be made up:
//!
//! ```compile_fail,E0451
//! # use kubewright::{kube::*, report::Result, ssh::Connection};
//! async fn add(api: Api<'_>, host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, wanted: &WantedNode) -> Result<()> {
//!     kubeadm::join(host, cluster, node, JoinTicket { token: todo!(), discovery: todo!() }).await
//! }
//! ```
//!
//! A worker's ticket does not admit a control plane:
//!
//! ```compile_fail,E0308
//! # use kubewright::{kube::*, report::Result, ssh::Connection};
//! async fn add(api: Api<'_>, host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, wanted: &WantedNode) -> Result<()> {
//!     kubeadm::join_control_plane(host, cluster, node, api.admit(wanted, 0).await?).await
//! }
//! ```
//!
//! And no ticket can be printed:
//!
//! ```compile_fail,E0277
//! fn show(ticket: kubewright::kube::JoinTicket) {
//!     println!("{ticket:?}");
//! }
//! ```

use std::time::Duration;

use serde_json::json;

use super::api::{kubectl_script, list};
use super::ticket::Token;
use super::{Api, ClusterConfig, ControlPlaneTicket, JoinTicket, NodeConfig, Shared};
use crate::host::record::{self, Operation};
use crate::model::{Name, Secret};
use crate::report::Result;
use crate::ssh::{Connection, Script, template};

/// Above the limits that the scripts set themselves.
const PATIENCE: Duration = Duration::from_secs(1000);
const DISCOVERY_FILE: &str = "/run/kubewright/discovery.conf";

/// Creates the cluster, with our ConfigMap in it and no token left behind.
pub async fn init<'a>(
    host: &'a Connection,
    cluster: &ClusterConfig<'_>,
    node: &NodeConfig,
    shared: &Shared,
) -> Result<Api<'a>> {
    // kubeadm makes a token whatever we say, so we choose it, and can revoke it.
    let token = Token::new();
    // Without this, CoreDNS sits out a ten-second readiness period each time that it starts.
    let probe = json!({"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "failureThreshold": 300});
    let dns_patch =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "coredns", "startupProbe": probe}]}}}});
    let script = journalled(Operation::Init, cluster, node, &cluster.for_init(node, Some(&token.whole()))?)
        .set("token_id", &token.id)
        .set("objects", list(shared.objects()))
        .set("dns_patch", dns_patch)
        .code(template!("cluster/init.sh"));
    run(host, &script).await?;
    Ok(Api::proven(host, node.address))
}

pub async fn join(host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, ticket: JoinTicket) -> Result<()> {
    join_with_keys(host, cluster, node, ticket, Vec::new()).await
}

pub async fn join_control_plane(
    host: &Connection,
    cluster: &ClusterConfig<'_>,
    node: &NodeConfig,
    ticket: ControlPlaneTicket,
) -> Result<()> {
    join_with_keys(host, cluster, node, ticket.join, ticket.keys).await
}

/// Takes a node apart, without a word to the rest of its cluster.
pub async fn reset(host: &Connection) -> Result<()> {
    let script = record::script("reset the node").within(PATIENCE);
    run(host, &script.code(template!("cluster/wipe.sh")).code(template!("cluster/reset.sh"))).await
}

/// Wipes a host of whatever cluster it is in. `links` matches the names of other pod networks' links.
pub async fn reclaim(host: &Connection, cluster: &Name, links: &str, needs_etcd: bool) -> Result<()> {
    let script = record::script("wipe the host")
        .within(PATIENCE)
        .set("old_links", links)
        .set("needs_etcd", needs_etcd)
        .code(template!("cluster/wipe.sh"));
    // As it stands in a kubeconfig, to know that cluster's own by.
    let script = script.code("old_ca=$(base64 -w 0 /etc/kubernetes/pki/ca.crt 2>/dev/null) || true");
    let script = script.code("note journal reset").call("note cluster", [cluster]).code(r#"rm -f "$record/ca""#);
    run(host, &script.code(template!("cluster/reset.sh")).code(template!("cluster/reclaim.sh"))).await
}

async fn join_with_keys(
    host: &Connection,
    cluster: &ClusterConfig<'_>,
    node: &NodeConfig,
    ticket: JoinTicket,
    keys: Vec<(String, Secret)>,
) -> Result<()> {
    let discovery = json!({"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": ticket.token.whole()});
    let configuration = cluster.for_join(node, discovery, !keys.is_empty())?;
    let mut script = journalled(Operation::Join, cluster, node, &configuration).code("begin");
    for (path, key) in &keys {
        script = script.call("put_file", [path, key.expose()]);
    }
    run(host, &script.call("put_file", [DISCOVERY_FILE, &ticket.discovery]).code("run_kubeadm; finish")).await
}

fn journalled(operation: Operation, cluster: &ClusterConfig, node: &NodeConfig, configuration: &str) -> Script {
    kubectl_script(&format!("run `kubeadm {}`", operation.word()), node.address)
        .within(PATIENCE)
        .set("operation", operation.word())
        .set("cluster", &cluster.cluster.name)
        .set("node", &node.name)
        .set("configuration", configuration)
        .code(template!("cluster/wipe.sh"))
        .code(template!("cluster/kubeadm.sh"))
}

async fn run(host: &Connection, script: &Script) -> Result<()> {
    let reply = host.change(script).await?;
    host.reporter().detail(host.name(), &reply.stderr);
    reply.ok().map(drop)
}
