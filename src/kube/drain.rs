//! Emptying a node of its pods, and what that would cost.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

use super::Api;
use super::api::items;
use super::node::OUR_CORDON;
use crate::report::Result;

/// One line for each pod, which is far less than the pods themselves.
const POD_LINES: &str = r#"jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name}|{.spec.nodeName}|{.metadata.ownerReferences[0].kind}|{.status.podIPs[*].ip}|{.spec.hostNetwork}|{.spec.volumes[*].emptyDir}{"\n"}{end}"#;

/// A pod that has not ended.
#[derive(Debug, Clone)]
pub struct Pod {
    /// With its namespace.
    pub name: String,
    pub node: String,
    /// The kind of its controller, or nothing.
    pub owner: String,
    /// None if it is on its node's network.
    pub addresses: Vec<std::net::IpAddr>,
    has_scratch_data: bool,
}

/// A PodDisruptionBudget that allows no disruption now.
#[derive(Debug)]
pub struct Budget {
    pub name: String,
    pub pods: Vec<Pod>,
    /// All of its pods are healthy, so waiting will not help.
    pub is_lasting: bool,
}

impl Pod {
    pub fn is_evicted_by_a_drain(&self) -> bool {
        !["DaemonSet", "Node"].contains(&self.owner.as_str())
    }

    /// What is gone for good once it is evicted.
    pub fn loss(&self) -> Option<String> {
        match self.owner.as_str() {
            "" => Some(format!("the pod {self}, which no controller will replace")),
            _ if self.has_scratch_data && self.is_evicted_by_a_drain() => {
                Some(format!("the emptyDir data of the pod {self}"))
            }
            _ => None,
        }
    }

    fn parse(line: &str) -> Option<Self> {
        let [name, node, owner, addresses, on_host, scratch] = line.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            name: name.to_owned(),
            node: node.to_owned(),
            owner: owner.to_owned(),
            addresses: addresses.split(' ').filter(|_| on_host != "true").flat_map(str::parse).collect(),
            has_scratch_data: !scratch.is_empty(),
        })
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.node)
    }
}

impl Api<'_> {
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        self.pods_among(&["--all-namespaces"]).await
    }

    async fn pods_among(&self, scope: &[&str]) -> Result<Vec<Pod>> {
        let arguments =
            [&["get", "pods", "--field-selector=status.phase!=Succeeded,status.phase!=Failed", "-o", POD_LINES], scope]
                .concat();
        Ok(self.kubectl("list the pods", &arguments).await?.lines().filter_map(Pod::parse).collect())
    }

    pub async fn spent_budgets(&self) -> Result<Vec<Budget>> {
        let listing = self
            .kubectl("list the disruption budgets", &["get", "--raw", "/apis/policy/v1/poddisruptionbudgets"])
            .await?;
        let mut spent = Vec::new();
        for budget in items(&listing)? {
            let (status, text) = (&budget["status"], |key: &str| budget["metadata"][key].as_str().unwrap_or_default());
            if status["disruptionsAllowed"] == 0 && status["expectedPods"] != 0 {
                let pods = self
                    .pods_among(&[
                        "--namespace",
                        text("namespace"),
                        "--selector",
                        &selector(&budget["spec"]["selector"]),
                    ])
                    .await?;
                let is_lasting = status["currentHealthy"].as_u64() >= status["expectedPods"].as_u64();
                spent.push(Budget { name: format!("{}/{}", text("namespace"), text("name")), pods, is_lasting });
            }
        }
        Ok(spent)
    }

    /// With a mark that it is our doing, or neither.
    pub async fn set_cordon(&self, node: &str, is_cordoned: bool) -> Result<()> {
        let mark = is_cordoned.then_some("true");
        let patch = json!({"metadata": {"annotations": {OUR_CORDON: mark}}, "spec": {"unschedulable": is_cordoned.then_some(true)}});
        let purpose = format!("{} {node}", if is_cordoned { "cordon" } else { "uncordon" });
        self.kubectl(&purpose, &["patch", "node", node, "--type", "merge", "-p", &patch.to_string()]).await.map(drop)
    }

    /// Evicts its pods, as fast as their budgets allow.
    pub async fn drain(&self, node: &str, deadline: Duration) -> Result<()> {
        let script = self.script(&format!("drain {node}")).within(deadline + Duration::from_secs(120));
        let script =
            script.set("node", node).set("seconds", deadline.as_secs()).code(crate::ssh::template!("cluster/drain.sh"));
        self.connection.ask(&script).await?.ok().map(drop)
    }
}

fn selector(selector: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let labels =
        selector["matchLabels"].as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value)));
    let expressions = selector["matchExpressions"].as_array().into_iter().flatten().map(|expression| {
        let (key, values) = (text(&expression["key"]), expression["values"].as_array().into_iter().flatten());
        match text(&expression["operator"]).to_lowercase().as_str() {
            "exists" => key,
            "doesnotexist" => format!("!{key}"),
            operator => format!("{key} {operator} ({})", values.map(text).collect::<Vec<_>>().join(",")),
        }
    });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}

#[test]
fn a_selector_is_spelt_as_kubectl_takes_it() {
    let expressions =
        json!([{"key": "tier", "operator": "NotIn", "values": ["a", "b"]}, {"key": "old", "operator": "DoesNotExist"}]);
    assert_eq!(
        selector(&json!({"matchLabels": {"app": "web"}, "matchExpressions": expressions})),
        "app=web,tier notin (a,b),!old"
    );
}
