//! What lets a host join. Tickets have private fields and no `Debug`, `Clone` or `Serialize`;
//! only a live control plane makes one, and joining uses it up.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::api::list;
use super::{Api, SharedFile, WantedNode};
use crate::model::{Secret, random_word};
use crate::report::{self, Result};

const LIFETIME: SignedDuration = SignedDuration::from_mins(15);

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
    /// The cluster's CA certificate, in base64.
    pub(super) ca: String,
}

/// Lets one control plane join.
pub struct ControlPlaneTicket {
    pub(super) join: JoinTicket,
    pub(super) files: Vec<SharedFile>,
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
        Ok(JoinTicket { token, ca })
    }

    pub async fn admit_control_plane(&self, node: &WantedNode, clock_ahead: i64) -> Result<ControlPlaneTicket> {
        let files = SharedFile::all_of(self.connection).await?;
        Ok(ControlPlaneTicket { join: self.admit(node, clock_ahead).await?, files })
    }
}
