//! When a host's certificates expire, and renewing them. None of this needs the API.

use std::net::IpAddr;

use jiff::Timestamp;
use x509_parser::pem::Pem;

use super::scripts;
use crate::model::{Name, Secret};
use crate::report::Result;
use crate::ssh::{Connection, Script, quote, template};

/// The timer renews a certificate that has fewer days left.
pub const LAST_DAYS: i64 = 30;

#[derive(Debug, Clone, serde::Serialize)]
pub struct Health {
    pub etcd_answers: bool,
    /// The first of those that `certs renew` renews.
    pub certificates_expire: Option<String>,
    pub days_left: Option<i64>,
    /// The days that the cluster's CA has left, which nothing renews.
    pub ca_days_left: Option<i64>,
    #[serde(skip)]
    pub kubelet_has_expired: bool,
}

impl Health {
    pub async fn of(host: &Connection, address: IpAddr) -> Result<Self> {
        let script = scripts::with_control_plane(scripts::with_kubectl("read the certificates", address), host);
        let reply =
            host.ask(&script.code(template!("cluster/renew.sh")).code(template!("cluster/health.sh"))).await?.ok()?;
        let [leaves, ca, kubelet] = ["certificates", "ca", "kubelet"].map(|label| first_expiry(&reply.get(label)?));
        let days_left = |time: Timestamp| time.duration_since(Timestamp::now()).as_secs().div_euclid(86400);
        Ok(Self {
            etcd_answers: reply.get("etcd-answers").is_some(),
            certificates_expire: leaves.map(|time| time.strftime("%F").to_string()),
            days_left: leaves.map(days_left),
            ca_days_left: ca.map(days_left),
            kubelet_has_expired: kubelet.is_some_and(|time| time < Timestamp::now()),
        })
    }

    /// The day on which a certificate expired, if one has.
    pub fn expired(&self) -> Option<&str> {
        self.certificates_expire.as_deref().filter(|_| self.days_left.is_some_and(|days| days < 0))
    }
}

pub fn first_expiry(pems: &str) -> Option<Timestamp> {
    let end = |pem: Pem| Timestamp::from_second(pem.parse_x509().ok()?.validity().not_after.timestamp()).ok();
    Pem::iter_from_buffer(pems.as_bytes()).flatten().filter_map(end).min()
}

/// The node that a kubelet's certificate is for.
pub fn node_name(pem: &str) -> Option<String> {
    let pem = Pem::iter_from_buffer(pem.as_bytes()).next()?.ok()?;
    Some(
        pem.parse_x509()
            .ok()?
            .subject()
            .iter_common_name()
            .next()?
            .as_str()
            .ok()?
            .strip_prefix("system:node:")?
            .to_owned(),
    )
}

/// What the daily timer runs on the host of this name.
pub fn timer_script(node: &Name) -> String {
    let code = [
        template!("cluster/static-pods.sh"),
        template!("cluster/pki.sh"),
        template!("cluster/renew.sh"),
        template!("cluster/renewal-timer.sh"),
    ];
    format!("node={}\n{}", quote(node.as_str()), code.join("\n"))
}

/// Writes new certificates. The control plane goes on with its old ones until `restart`.
pub async fn renew(host: &Connection) -> Result<()> {
    scripts::run(host, script(host, "renew the certificates").code("renew")).await
}

pub async fn restart(host: &Connection) -> Result<()> {
    scripts::run(host, script(host, "restart the control plane").code("restart_after_renewal")).await
}

/// A kubelet renews its own certificate, unless it was off until that had expired.
pub async fn revive_kubelet(control_plane: &Connection, node: &Connection) -> Result<()> {
    let signing = script(control_plane, "sign a kubelet's certificate").call("kubelet_identity_for", [node.name()]);
    let identity = Secret::new(control_plane.ask(&signing).await?.ok()?.stdout().into_owned());
    scripts::run(
        node,
        script(node, "give the kubelet its certificate").call("take_kubelet_identity", [identity.expose()]),
    )
    .await
}

fn script(host: &Connection, purpose: &str) -> Script {
    scripts::on(host, purpose).code(template!("cluster/renew.sh"))
}
