//! The API, reached with kubectl on a control plane, so that SSH is the only access that users need.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::{Installed, Node, Shared, WantedNode, scripts};
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Reply, Script, template};

const PATIENCE: Duration = Duration::from_secs(60);

/// A control plane whose API server has answered. It is the one maker of tickets.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub(super) connection: &'a Connection,
    address: IpAddr,
    patience: Duration,
}

/// The cluster as it was at one moment.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub nodes: Vec<Node>,
    pub shared: Option<Shared>,
    pub plugin: Option<Installed>,
}

impl Snapshot {
    /// From lists as the API gives them.
    pub(super) fn parse(nodes: Vec<Value>, config_maps: &[Value]) -> Result<Self> {
        Ok(Self {
            nodes: nodes.into_iter().map(Node).collect(),
            shared: config_maps.first().map(Shared::parse).transpose()?,
            plugin: config_maps.first().and_then(|ours| serde_json::from_str(ours["data"]["plugin"].as_str()?).ok()),
        })
    }

    pub fn node(&self, name: &crate::model::Name) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name() == name.as_str())
    }
}

impl<'a> Api<'a> {
    /// Asks the API server on this host for the cluster's state, for up to `patience`.
    pub async fn reach(connection: &'a Connection, address: IpAddr, patience: Duration) -> Result<(Self, Snapshot)> {
        let snapshot = Self { connection, address, patience }.snapshot().await?;
        Ok((Self::proven(connection, address), snapshot))
    }

    /// For a host whose API server has just answered.
    pub(super) fn proven(connection: &'a Connection, address: IpAddr) -> Self {
        Self { connection, address, patience: PATIENCE }
    }

    pub fn connection(&self) -> &'a Connection {
        self.connection
    }

    /// The control plane that this goes through.
    pub fn host(&self) -> &crate::model::Name {
        self.connection.name()
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let reply = self.run(&self.script("read the cluster's nodes").code(template!("cluster/snapshot.sh"))).await?;
        let [nodes, shared] = ["nodes", "shared"].map(|label| items(&reply.get(label).unwrap_or_default()));
        Snapshot::parse(nodes?, &shared?)
    }

    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let reply = self.run(&self.script("read the cluster's nodes").code("kube get --raw /api/v1/nodes")).await?;
        Ok(items(&reply.stdout())?.into_iter().map(Node).collect())
    }

    pub async fn publish(&self, shared: &Shared) -> Result<()> {
        self.apply("publish the list of nodes", shared.objects()).await
    }

    pub async fn note_plugin(&self, installed: &Installed) -> Result<()> {
        let patch = json!({"data": {"plugin": json!(installed).to_string()}}).to_string();
        self.kubectl(
            "note the pod network's release",
            &["patch", "configmap", "kubewright", "--type", "merge", "-p", &patch],
        )
        .await
        .map(drop)
    }

    /// Every object of a kind.
    pub async fn all(&self, resource: &str) -> Result<Vec<Value>> {
        items(
            &self
                .kubectl(&format!("list the {resource}"), &["get", resource, "--all-namespaces", "-o", "json"])
                .await?,
        )
    }

    /// Until each of its pods is the new one, and ready.
    pub async fn await_daemon_set(&self, namespace: &str, name: &str) -> Result<()> {
        let arguments = [
            "rollout",
            "status",
            "daemonset",
            name,
            "--namespace",
            namespace,
            "--request-timeout",
            "0",
            "--timeout",
            "1800s",
        ];
        self.run(&self.script(&format!("restart the pods of {name}")).within(scripts::LONG).call("kube", arguments))
            .await
            .map(drop)
    }

    /// CoreDNS's replicas all start on the first node, and its death would take DNS away for five minutes.
    pub async fn spread_dns(&self) -> Result<()> {
        self.connection.reporter().working(self.host(), "spreading CoreDNS over the nodes");
        let spread = self
            .run(
                &self
                    .script("spread CoreDNS over the nodes")
                    .within(scripts::LONG)
                    .code(template!("cluster/spread-dns.sh")),
            )
            .await;
        self.connection.reporter().idle(self.host());
        spread.map(drop)
    }

    /// Creates or updates objects, each in the namespace that it names.
    pub async fn apply(&self, purpose: &str, objects: Vec<Value>) -> Result<()> {
        self.run(&self.script(purpose).call("kube_apply", [list(objects)])).await.map(drop)
    }

    /// Runs kubectl in `kube-system`, and returns what it printed.
    pub async fn kubectl(&self, purpose: &str, arguments: &[&str]) -> Result<String> {
        Ok(self.run(&self.script(purpose).call("kube", arguments)).await?.stdout().into_owned())
    }

    pub async fn delete_node(&self, name: &str) -> Result<()> {
        self.kubectl(&format!("delete the Node {name}"), &["delete", "node", name, "--ignore-not-found"])
            .await
            .map(drop)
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
        scripts::with_kubectl(purpose, self.address)
    }

    /// Runs a script that is safe to repeat, again and again while it fails in a way that passes.
    pub(super) async fn run(&self, script: &Script) -> Result<Reply> {
        let started = Instant::now();
        loop {
            let reply = self.connection.ask(script).await?;
            if reply.status == 0 || !scripts::may_pass(&reply.stderr) || started.elapsed() >= self.patience {
                return reply.ok();
            }
            self.connection.reporter().working(self.connection.name(), "waiting for the API server");
            self.connection.reporter().detail(self.connection.name(), &reply.stderr);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Deletes every token that this host's record lists.
    pub async fn revoke_tickets(connection: &Connection, address: IpAddr) -> Result<()> {
        let api = Api::proven(connection, address);
        api.run(&api.script("revoke the join tokens").code("revoke_tickets")).await.map(drop)
    }
}

pub(super) fn list(objects: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

pub(super) fn items(list: &str) -> Result<Vec<Value>> {
    match serde_json::from_str::<Value>(list)
        .context("the API server's answer is not JSON")?
        .get_mut("items")
        .map(Value::take)
    {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(Problem::new("the API server's answer is not a list")),
    }
}
