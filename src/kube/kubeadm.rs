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
//!     kubeadm::join(host, cluster, node, JoinTicket { token: todo!(), ca: todo!() }).await
//! }
//! ```
//!
//! A worker's ticket does not admit a control plane:
//!
//! ```compile_fail,E0308
//! # use kubewright::{kube::*, report::Result, ssh::Connection};
//! async fn add(api: Api<'_>, host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, wanted: &WantedNode) -> Result<()> {
//!     kubeadm::join_control_plane(host, cluster, node, api.admit(wanted, 0).await?, &[]).await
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

use serde_json::json;

use super::api::list;
use super::ticket::Token;
use super::{Api, ClusterConfig, ControlPlaneTicket, JoinTicket, NodeConfig, Shared, SharedFile, scripts};
use crate::host::record::Operation;
use crate::model::Name;
use crate::report::{Problem, Result, names};
use crate::ssh::{Connection, Script, template};

const DISCOVERY_FILE: &str = "/run/kubewright/discovery.conf";

/// What a first control plane starts from.
pub struct Founding<'f> {
    pub shared: &'f Shared,
    /// Keys, and `control_plane_files`.
    pub files: &'f [SharedFile],
    /// Whether etcd holds a backup's objects already.
    pub is_restored: bool,
}

/// Creates the cluster, with our ConfigMap in it and no token left behind.
pub async fn init<'a>(
    host: &'a Connection,
    cluster: &ClusterConfig<'_>,
    node: &NodeConfig,
    founding: Founding<'_>,
) -> Result<Api<'a>> {
    // kubeadm makes a token whatever we say, so we choose it, and can revoke it.
    let token = Token::new();
    let mut own =
        json!({"bootstrapTokens": [{"token": token.whole(), "ttl": "15m", "description": "kubewright init"}]});
    if founding.is_restored {
        own["skipPhases"] = json!(["preflight", "addon/coredns"]);
    }
    // Without this, CoreDNS sits out a ten-second readiness period each time that it starts.
    let probe = json!({"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "failureThreshold": 300});
    let dns_patch =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "coredns", "startupProbe": probe}]}}}});
    let dns_patch = (!founding.is_restored && !cluster.leaves_out("coredns")).then_some(dns_patch);

    let journal = if founding.is_restored { Operation::Restore } else { Operation::Init };
    let mut script = begun(host, "init", journal, cluster, node, &cluster.for_init(node, &own)?, founding.files);
    if let Some(etcd) = cluster.external_etcd().filter(|_| !founding.is_restored) {
        let text = |key: &str| etcd[key].as_str().unwrap_or_default().to_owned();
        let servers: Vec<_> =
            etcd["endpoints"].as_array().into_iter().flatten().filter_map(|url| url.as_str()).collect();
        script = script.set("etcd_servers", servers.join(",")).set("etcd_ca", text("caFile"));
        script = script.set("etcd_cert", text("certFile")).set("etcd_key", text("keyFile"));
        script = script.call("claim_etcd", [cluster.etcd_prefix()]);
    }
    let script = script
        .set("token_id", &token.id)
        .set("objects", list(founding.shared.objects()))
        .set("dns_patch", names(dns_patch));
    let reply = scripts::attempt(host, script.code(template!("cluster/init.sh"))).await?;
    if reply.get("etcd-is-taken").is_some() {
        return Err(Problem::new(format!("etcd holds a cluster's objects under {}", cluster.etcd_prefix()))
            .cause("a new cluster would find them, and could not read them with its own keys")
            .hint("bring that cluster back with `kubewright restore`. If it is finished with, `reset` empties an etcd of ours"));
    }
    reply.ok().map(|_| Api::proven(host, node.address))
}

pub async fn join(host: &Connection, cluster: &ClusterConfig<'_>, node: &NodeConfig, ticket: JoinTicket) -> Result<()> {
    join_with(host, cluster, node, ticket, Vec::new()).await
}

/// `files` are `control_plane_files`, which win over another control plane's copies.
pub async fn join_control_plane(
    host: &Connection,
    cluster: &ClusterConfig<'_>,
    node: &NodeConfig,
    ticket: ControlPlaneTicket,
    files: &[SharedFile],
) -> Result<()> {
    let copied = ticket.files.into_iter().filter(|copy| !files.iter().any(|file| file.path == copy.path));
    join_with(host, cluster, node, ticket.join, copied.chain(files.iter().cloned()).collect()).await
}

/// Whether a join that failed so is worth another try.
pub fn may_pass(problem: &Problem) -> bool {
    problem.last_output().is_some_and(|said| scripts::may_pass(&said) && !said.contains("kubelet"))
}

/// Takes a host apart, without a word to the rest of its cluster.
pub async fn reset(host: &Connection) -> Result<()> {
    let script = scripts::on(host, "reset the host").set("with_etcd", true);
    scripts::run(host, script.code(template!("cluster/wipe.sh")).code(template!("cluster/reset.sh"))).await
}

/// Wipes a host of whatever cluster it is in. `links` matches the names of other pod networks' links.
pub async fn reclaim(host: &Connection, cluster: &Name, links: &str, needs_etcd: bool) -> Result<()> {
    let script = scripts::on(host, "wipe the host")
        .set("old_links", links)
        .set("needs_etcd", needs_etcd)
        .set("with_etcd", false);
    // As it stands in a kubeconfig, to know that cluster's own by.
    let script = script.code("old_ca=$(base64 -w 0 /etc/kubernetes/pki/ca.crt 2>/dev/null) || true");
    let script = script.code("note journal reset").call("note cluster", [cluster]).code(r#"rm -f "$record/ca""#);
    let script = script.code(template!("cluster/wipe.sh")).code(template!("cluster/reset.sh"));
    scripts::run(host, script.code(template!("cluster/reclaim.sh"))).await
}

async fn join_with(
    host: &Connection,
    cluster: &ClusterConfig<'_>,
    node: &NodeConfig,
    ticket: JoinTicket,
    mut files: Vec<SharedFile>,
) -> Result<()> {
    // All that file discovery needs.
    let server = json!({"server": format!("https://{}", cluster.cluster.endpoint.authority()), "certificate-authority-data": ticket.ca});
    let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": server}]});
    files.push(SharedFile { path: DISCOVERY_FILE.to_owned(), content: kubeconfig.to_string().into() });
    let discovery = json!({"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": ticket.token.whole()});
    let script = begun(host, "join", Operation::Join, cluster, node, &cluster.for_join(node, discovery)?, &files);
    scripts::run(host, script.code("run_kubeadm; finish")).await
}

/// A script with every function that works on a node's configuration.
pub(super) fn configured(
    host: &Connection,
    purpose: &str,
    cluster: &ClusterConfig,
    node: &NodeConfig,
    configuration: &str,
) -> Script {
    scripts::with_control_plane(scripts::with_kubectl(purpose, node.address), host)
        .set("configuration", configuration)
        .set("kubelet_patch", node.kubelet_patch())
        .set("settings", cluster.settings(node))
        .code(template!("cluster/configuration.sh"))
}

/// A script that has written the journal and `files`.
fn begun(
    host: &Connection,
    operation: &str,
    journal: Operation,
    cluster: &ClusterConfig,
    node: &NodeConfig,
    configuration: &str,
    files: &[SharedFile],
) -> Script {
    let script = configured(host, &format!("run `kubeadm {operation}`"), cluster, node, configuration)
        .set("operation", operation)
        .set("journal", journal.word())
        .set("cluster", &cluster.cluster.name)
        .code(template!("cluster/wipe.sh"))
        .code(template!("cluster/kubeadm.sh"));
    SharedFile::put_all(script.code("begin"), files, &cluster.settings(node).files)
}
