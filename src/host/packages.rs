//! The distribution's own packages that a host needs, and installing them from a bundle.

use std::time::Duration;

use super::{Facts, Family, cargo, record};
use crate::inventory::{Cluster, Host, ProxyMode};
use crate::model::Minor;
use crate::report::{Result, names};
use crate::sources::bundle::Bundle;
use crate::sources::repository::Repository;
use crate::ssh::{Connection, Script, template};

/// A host, and what it is to run.
pub struct Use<'a> {
    pub host: &'a Host,
    pub facts: &'a Facts,
    pub cluster: &'a Cluster,
    pub minor: Minor,
    pub takes_binaries: bool,
}

impl Use<'_> {
    /// All but Kubernetes and containerd. Blank facts give all that any host might need.
    pub fn packages(&self, family: Family) -> Vec<&'static str> {
        let Self { host, facts, cluster, .. } = self;
        let by_family = |debian, redhat| if family == Family::Debian { debian } else { redhat };
        let (is_node, is_ours) = (host.is_node(), facts.record.adoption.is_none());
        let (keeps_keys, proxy) =
            (host.runs_etcd || host.is_control_plane(), cluster.network_options.proxy.filter(|_| is_node));
        let all = [
            ("curl", !facts.has("curl")),
            ("openssl", keeps_keys && !facts.has("openssl")),
            ("tar", (keeps_keys || self.takes_binaries) && !facts.has("tar")),
            ("chrony", is_ours && facts.time_services.is_empty()),
            ("haproxy", is_node && cluster.endpoint.port_on(host).is_some()),
            ("keepalived", host.is_control_plane() && cluster.endpoint.vip().is_some()),
            ("bash-completion", is_ours && host.is_control_plane()),
            // For clearing up after kube-proxy.
            ("ipset", proxy == Some(ProxyMode::Ipvs)),
            ("ipvsadm", proxy == Some(ProxyMode::Ipvs)),
            ("nftables", proxy == Some(ProxyMode::Nftables) && !facts.has("nft")),
            // kubeadm stopped asking for these.
            ("socat", is_node && self.minor < Minor(32)),
            ("ethtool", is_node && self.minor < Minor(32)),
            ("ca-certificates", is_node && family == Family::Debian),
            (by_family("conntrack", "conntrack-tools"), is_node),
            (by_family("iputils-ping", "iputils"), is_node && !facts.has("ping")),
            // The kubelet's package would bring it.
            ("iptables", is_node && self.takes_binaries),
        ];
        all.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name).collect()
    }
}

/// Packages that a host lacks, and a bundle has.
pub struct Shortage<'a> {
    host: &'a Connection,
    script: Script,
    missing: Vec<String>,
    bundle: &'a Bundle,
    repository: &'a Repository,
}

/// Those of `wanted` that are not installed.
pub async fn missing(host: &Connection, family: Family, wanted: &[&str]) -> Result<Vec<String>> {
    let reply = host.ask(&script("list the packages", family).call("print_missing", wanted)).await?.ok()?;
    Ok(reply.stdout().lines().map(String::from).collect())
}

impl<'a> Shortage<'a> {
    pub fn new(
        host: &'a Connection,
        facts: &Facts,
        family: Family,
        missing: Vec<String>,
        bundle: &'a Bundle,
    ) -> Result<Self> {
        let system = facts.os.system();
        let repository = bundle.repository(&system, &facts.arch);
        let absent = names(missing.iter().filter(|name| repository.is_none_or(|its| !its.offers.contains(*name))));
        let Some(repository) = repository.filter(|_| absent.is_empty()) else {
            let hint = format!("make it from this inventory with `--system {system}`, or install those first");
            return Err(bundle.lacks(&format!("{absent} for {system}"), &hint));
        };
        let script = script("install packages from the bundle", family);
        let script = script.set("distribution", &facts.os.id).set("suites", repository.suites.join(" "));
        Ok(Self { host, script, missing, bundle, repository })
    }

    /// The host's package manager reads the indexes first, and says which packages are to be sent.
    pub async fn mend(&self) -> Result<()> {
        let start = self.script.clone().code(r#"rm -rf "$repository""#);
        let (script, _) = self.send(start, self.repository.indexes.iter().collect(), "the index of packages").await?;
        let reply =
            self.host.change(&script.code("open_repository").call("print_needed", &self.missing)).await?.ok()?;
        let package = |name: &str| {
            let held = self.repository.packages.get(name).map(|(path, blob)| (path, blob));
            held.ok_or_else(|| {
                self.bundle.lacks(&format!("the package {name}, which this host needs"), "install that first")
            })
        };
        let mut files = reply.stdout().lines().map(package).collect::<Result<Vec<_>>>()?;
        let title = format!("the packages {}", names(reply.stdout().lines()));
        files.extend(&self.repository.indexes);
        let (script, sent) = self.send(self.script.clone(), files, &title).await?;
        self.host.reporter().changing(self.host.name(), format!("packages: install {}", self.missing.join(" ")));
        let script = script.code("install_wanted").call(r#"rm -rf "$repository""#, sent);
        self.host.change(&script).await?.ok().map(drop)
    }

    /// Returns `script`, now putting the files in their places, and where they lie meanwhile.
    async fn send(&self, script: Script, files: Vec<(&String, &String)>, title: &str) -> Result<(Script, Vec<String>)> {
        let stocks: Vec<_> = files.iter().map(|(_, blob)| self.bundle.blob(blob)).collect();
        cargo::deliver(self.host, &stocks.iter().collect::<Vec<_>>(), title).await?;
        let sent: Vec<_> = stocks.iter().map(cargo::path).collect();
        Ok((files.iter().zip(&sent).fold(script, |script, ((path, _), file)| script.call("lay", [path, file])), sent))
    }
}

fn script(purpose: &str, family: Family) -> Script {
    let script = record::script(purpose).within(Duration::from_secs(2400)).set("family", family.word());
    script.code(family.packager()).code(template!("steps/package.sh")).code(template!("host/repository.sh"))
}
