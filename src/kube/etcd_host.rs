//! One member of an external etcd that we install.

use std::net::IpAddr;

use super::{ETCD_PORTS, SharedFile, https, scripts};
use crate::host::etcd::HOME;
use crate::model::{Address, Name, Version};
use crate::report::Result;
use crate::ssh::{Connection, Script, template};

#[derive(Clone, Copy)]
pub struct EtcdHost<'a> {
    pub connection: &'a Connection,
    pub address: IpAddr,
    /// As the inventory has it, which is how API servers reach it.
    pub door: &'a Address,
}

/// The other members, as a member is first told of them.
pub enum Company {
    /// All start together. Each entry is as `--initial-cluster` has it.
    New(Vec<String>),
    Existing(Vec<String>),
}

impl EtcdHost<'_> {
    pub fn entry(self) -> String {
        format!("{}={}", self.connection.name(), https(self.address, ETCD_PORTS[1]))
    }

    /// The certificate and key of etcd's CA, which are made if this host has none.
    pub async fn authority(self) -> Result<Vec<SharedFile>> {
        self.run("make etcd's CA", |script| script.code(r#"[ -s "$etcd_home/ca.crt" ] || make_etcd_ca"#)).await?;
        SharedFile::read(self.connection, ["ca.crt", "ca.key"].map(|name| format!("{HOME}/{name}"))).await
    }

    /// `archive` is a release that the host has been sent.
    pub async fn install(self, archive: &str) -> Result<()> {
        self.run("install etcd", |script| script.call("unpack_etcd", [archive])).await
    }

    pub async fn configure(self, cluster: &Name, authority: &[SharedFile], company: &Company) -> Result<()> {
        let (members, state) = match company {
            Company::New(members) => (members, "new"),
            Company::Existing(members) => (members, "existing"),
        };
        let name = if self.door.ip().is_none() { format!(",DNS:{}", self.door) } else { String::new() };
        let names = format!("IP:127.0.0.1,IP:{},DNS:localhost{name}", self.address);
        let host = if self.address.is_ipv6() { format!("[{}]", self.address) } else { self.address.to_string() };
        let arguments = [cluster.as_str(), self.connection.name().as_str(), &host, &names, &members.join(","), state];
        self.run("set etcd up", |script| {
            SharedFile::put_all(script, authority, &[]).call("configure_member", arguments)
        })
        .await
    }

    /// Starts it, or starts it anew.
    pub async fn start(self) -> Result<()> {
        self.run("start etcd", |script| script.code("start_member")).await
    }

    /// Notes it as established, at `version`, once it is part of a quorum.
    pub async fn await_quorum(self, version: Version) -> Result<()> {
        self.connection.reporter().working(self.connection.name(), "waiting for etcd");
        self.run("get etcd going", |script| script.call("await_member", [version])).await
    }

    async fn run(self, purpose: &str, rest: impl FnOnce(Script) -> Script) -> Result<()> {
        scripts::run(
            self.connection,
            rest(scripts::on(self.connection, purpose).code(template!("cluster/etcd-host.sh"))),
        )
        .await
    }
}
