//! Making room for a backup on a host, and putting its snapshot in place.

use std::net::IpAddr;

use jiff::Timestamp;

use super::{ETCD_PORTS, https, scripts};
use crate::model::Name;
use crate::report::Result;
use crate::ssh::{Connection, Script, template};

/// One restore. What it sets aside is named after its time, and so is the etcd that it makes.
pub struct Restoration {
    stamp: String,
}

/// Where the snapshot goes.
#[derive(Clone, Copy)]
pub enum Store<'s> {
    Stacked(&'s str),
    External,
}

impl Restoration {
    pub fn begin() -> Self {
        Self { stamp: Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string() }
    }

    /// Stops the control plane, and returns the folders that its files and its etcd's data are now in.
    pub async fn set_control_plane_aside(
        &self,
        host: &Connection,
        cluster: &Name,
        etcd_folder: Option<&str>,
    ) -> Result<Vec<String>> {
        let arguments = [cluster.as_str(), etcd_folder.unwrap_or_default()];
        self.lines(
            host,
            self.script(host, "set the old control plane aside").call("set_control_plane_aside", arguments),
        )
        .await
    }

    pub async fn set_member_aside(&self, host: &Connection) -> Result<Vec<String>> {
        self.lines(host, self.script(host, "set etcd's old data aside").code("set_member_aside")).await
    }

    /// Whether the host has a program that can, in a release of etcd or in its image.
    pub async fn can_restore(&self, host: &Connection, folder: &str) -> Result<bool> {
        let script = self.script(host, "look for etcdutl").call("find_restorer", [folder]);
        Ok(scripts::attempt(host, script).await?.status == 0)
    }

    /// `snapshot` is a file that the host has been sent. `members` are as `--initial-cluster` has them.
    pub async fn seed(
        &self,
        host: &Connection,
        address: IpAddr,
        snapshot: &str,
        store: Store<'_>,
        members: &[String],
    ) -> Result<()> {
        let folder = match store {
            Store::Stacked(folder) => folder,
            Store::External => "/var/lib/kubewright-etcd",
        };
        let arguments = [snapshot, folder, host.name().as_str(), &https(address, ETCD_PORTS[1]), &members.join(",")];
        scripts::run(host, self.script(host, "restore etcd's snapshot").call("restore_snapshot", arguments)).await
    }

    /// Has a node that lived through it all forget what it had heard, and find the endpoint where it now is.
    pub async fn reconnect(&self, host: &Connection, endpoint: impl std::fmt::Display) -> Result<()> {
        let edit = r#"sed -i "s|^\( *server: \).*|\1https://$endpoint|" /etc/kubernetes/kubelet.conf; systemctl restart kubelet"#;
        scripts::run(host, Script::to("restart the kubelet").set("endpoint", endpoint).code(edit)).await
    }

    fn script(&self, host: &Connection, purpose: &str) -> Script {
        scripts::on(host, purpose)
            .set("stamp", &self.stamp)
            .code(template!("cluster/etcd-host.sh"))
            .code(template!("cluster/restore.sh"))
    }

    async fn lines(&self, host: &Connection, script: Script) -> Result<Vec<String>> {
        Ok(scripts::attempt(host, script).await?.ok()?.stdout().lines().map(String::from).collect())
    }
}
