//! What lets a host join. Tickets have private fields and no `Debug`, `Clone` or `Serialize`;
//! only a live control plane makes one, and joining uses it up.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::api::list;
use super::{Api, WantedNode, endpoint};
use crate::model::{Secret, random_word};
use crate::report::{self, Result};

const LIFETIME: SignedDuration = SignedDuration::from_mins(15);

/// Leaf certificates name their host, so only these are copied to a new control plane.
const SHARED_KEYS: [&str; 8] =
    ["ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"];

pub(super) struct Token {
    pub id: String,
    pub secret: Secret,
}

impl Token {
    pub fn new() -> Self {
        Self { id: random_word(6), secret: Secret::new(random_word(16)) }
    }

    pub fn whole(&self) -> String {
        format!("{}.{}", self.id, self.secret.expose())
    }
}

/// Lets one worker join.
pub struct JoinTicket {
    pub(super) token: Token,
    /// A kubeconfig with only the endpoint and the CA: all that file discovery needs.
    pub(super) discovery: String,
}

/// Lets one control plane join.
pub struct ControlPlaneTicket {
    pub(super) join: JoinTicket,
    /// Paths, each with its content.
    pub(super) keys: Vec<(String, Secret)>,
}

impl Api<'_> {
    /// Creates the Node, with its pod range, labels and taints, and a ticket for its host.
    /// `clock_ahead` is how far this control plane's clock, which judges expiry, is ahead of ours.
    pub async fn admit(&self, node: &WantedNode, clock_ahead: i64) -> Result<JoinTicket> {
        let token = Token::new();
        report::hide(&BASE64_STANDARD.encode(token.secret.expose()));
        let expiry = Timestamp::now() + LIFETIME + SignedDuration::from_secs(clock_ahead);
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": format!("bootstrap-token-{}", token.id), "namespace": "kube-system"},
            "stringData": {
                "description": format!("kubewright join of {}", node.peer.name),
                "token-id": token.id,
                "token-secret": token.secret.expose(),
                "expiration": expiry.strftime("%FT%TZ").to_string(),
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        });
        let script = self.script(&format!("make a ticket for {}", node.peer.name)).call("note_ticket", [&token.id]);
        let script =
            script.call("kube_apply", [list(vec![node.object(), secret])]).code("cat /etc/kubernetes/pki/ca.crt");
        let ca = BASE64_STANDARD.encode(self.run(&script).await?.stdout().as_bytes());
        let cluster = json!({"server": format!("https://{}", endpoint()), "certificate-authority-data": ca});
        let discovery = json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]});
        Ok(JoinTicket { token, discovery: discovery.to_string() })
    }

    pub async fn admit_control_plane(&self, node: &WantedNode, clock_ahead: i64) -> Result<ControlPlaneTicket> {
        let paths = SHARED_KEYS.map(|name| format!("/etc/kubernetes/pki/{name}"));
        let script = self.script("read the cluster's shared keys").call("set --", &paths);
        let reply = self.run(&script.code(r#"for path; do cat "$path"; frame key "$path"; done"#)).await?;
        let keys = reply.frames().filter(|frame| frame.label == "key");
        let keys = keys.map(|frame| (frame.detail.clone(), Secret::new(frame.text().into_owned()))).collect();
        Ok(ControlPlaneTicket { join: self.admit(node, clock_ahead).await?, keys })
    }
}
