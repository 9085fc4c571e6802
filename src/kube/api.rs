//! The API, reached with kubectl on a control plane, so that SSH is the only access that users need.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};
use x509_parser::pem::Pem;

use super::{API_PORT, Node, Shared, WantedNode};
use crate::host::record;
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Reply, Script, template};

const PATIENCE: Duration = Duration::from_secs(60);

/// What kubectl says about troubles that pass.
const PASSING: [&str; 10] = [
    "EOF",
    "connection refused",
    "was refused",
    "connection reset",
    "timeout",
    "timed out",
    "deadline exceeded",
    "leader changed",
    "ServiceUnavailable",
    "Too many requests",
];

/// A control plane whose API server has answered. It is the one maker of tickets.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub(super) connection: &'a Connection,
    address: Ipv4Addr,
    patience: Duration,
}

/// The cluster as it was at one moment.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub nodes: Vec<Node>,
    pub shared: Option<Shared>,
}

impl Snapshot {
    pub fn node(&self, name: &crate::model::Name) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name() == name.as_str())
    }
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct Health {
    pub etcd_answers: bool,
    pub certificates_expire: Option<String>,
    pub days_left: Option<i64>,
}

impl<'a> Api<'a> {
    /// Asks the API server on this host for the cluster's state, for up to `patience`.
    pub async fn reach(connection: &'a Connection, address: Ipv4Addr, patience: Duration) -> Result<(Self, Snapshot)> {
        let snapshot = Self { connection, address, patience }.snapshot().await?;
        Ok((Self::proven(connection, address), snapshot))
    }

    /// For a host whose API server has just answered.
    pub(super) fn proven(connection: &'a Connection, address: Ipv4Addr) -> Self {
        Self { connection, address, patience: PATIENCE }
    }

    pub fn connection(&self) -> &'a Connection {
        self.connection
    }

    /// The control plane that this goes through.
    pub fn host(&self) -> &crate::model::Name {
        self.connection.name()
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let reply = self.run(&self.script("read the cluster's nodes").code(template!("cluster/snapshot.sh"))).await?;
        let shared = items(&reply.get("shared").unwrap_or_default())?.first().map(Shared::parse).transpose()?;
        Ok(Snapshot { nodes: items(&reply.get("nodes").unwrap_or_default())?.into_iter().map(Node).collect(), shared })
    }

    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let reply = self.run(&self.script("read the cluster's nodes").code("kube get --raw /api/v1/nodes")).await?;
        Ok(items(&reply.stdout())?.into_iter().map(Node).collect())
    }

    pub async fn publish(&self, shared: &Shared) -> Result<()> {
        self.apply("publish the list of nodes", shared.objects()).await
    }

    /// Creates or updates objects. Those with a namespace are in `kube-system`.
    pub async fn apply(&self, purpose: &str, objects: Vec<Value>) -> Result<()> {
        self.run(&self.script(purpose).call("kube_apply", [list(objects)])).await.map(drop)
    }

    /// Runs kubectl in `kube-system`, and returns what it printed.
    pub async fn kubectl(&self, purpose: &str, arguments: &[&str]) -> Result<String> {
        Ok(self.run(&self.script(purpose).call("kube", arguments)).await?.stdout().into_owned())
    }

    /// Brings a Node's labels, taints and pod range in line, and creates it if it has gone.
    pub async fn reconcile(&self, wanted: &WantedNode) -> Result<()> {
        let name = wanted.peer.name.as_str();
        let purpose = format!("set the labels and taints of {name}");
        let mut tries_left = 10;
        loop {
            let found = self.kubectl(&purpose, &["get", "node", name, "--ignore-not-found", "-o", "json"]).await?;
            let Ok(node) = serde_json::from_str(&found) else {
                return self.apply(&purpose, vec![wanted.object()]).await;
            };
            let patch = wanted.edit(&Node(node)).patch.to_string();
            tries_left -= 1;
            match self.kubectl(&purpose, &["patch", "node", name, "--type", "merge", "-p", &patch]).await {
                Err(problem) if tries_left > 0 && problem.to_string().contains("the object has been modified") => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    pub(super) fn script(&self, purpose: &str) -> Script {
        kubectl_script(purpose, self.address)
    }

    /// Runs a script that is safe to repeat, again and again while it fails in a way that passes.
    pub(super) async fn run(&self, script: &Script) -> Result<Reply> {
        let started = Instant::now();
        loop {
            let reply = self.connection.ask(script).await?;
            let may_pass = PASSING.iter().any(|words| reply.stderr.contains(words));
            if reply.status == 0 || !may_pass || started.elapsed() >= self.patience {
                return reply.ok();
            }
            self.connection.reporter().working(self.connection.name(), "waiting for the API server");
            self.connection.reporter().detail(self.connection.name(), &reply.stderr);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Deletes every token that this host's record lists.
    pub async fn revoke_tickets(connection: &Connection, address: Ipv4Addr) -> Result<()> {
        let api = Api::proven(connection, address);
        api.run(&api.script("revoke the join tokens").code("revoke_tickets")).await.map(drop)
    }

    /// How a control plane is doing. This works while its API server is down.
    pub async fn health(connection: &Connection, address: Ipv4Addr) -> Result<Health> {
        let script = kubectl_script("read the certificates", address).code(template!("cluster/health.sh"));
        let reply = connection.ask(&script).await?.ok()?;
        let certificates = reply.get("certificates").unwrap_or_default();
        let end = |pem: Pem| Timestamp::from_second(pem.parse_x509().ok()?.validity().not_after.timestamp()).ok();
        let first_to_expire = Pem::iter_from_buffer(certificates.as_bytes()).flatten().filter_map(end).min();
        Ok(Health {
            etcd_answers: reply.get("etcd-answers").is_some(),
            certificates_expire: first_to_expire.map(|time| time.strftime("%F").to_string()),
            days_left: first_to_expire.map(|time| time.duration_since(Timestamp::now()).as_hours().div_euclid(24)),
        })
    }
}

pub(super) fn kubectl_script(purpose: &str, address: Ipv4Addr) -> Script {
    record::script(purpose).set("server", format!("https://{address}:{API_PORT}")).code(template!("cluster/kubectl.sh"))
}

pub(super) fn list(objects: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

fn items(list: &str) -> Result<Vec<Value>> {
    match serde_json::from_str::<Value>(list)
        .context("the API server's answer is not JSON")?
        .get_mut("items")
        .map(Value::take)
    {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(Problem::new("the API server's answer is not a list")),
    }
}
