//! Everything that we know about a host, from one round trip.

use std::net::IpAddr;

use serde::Serialize;

use super::Os;
use super::etcd::EtcdFacts;
use super::record::{self, Adoption, CaDigest, Record};
use crate::inventory::{Cluster, Host};
use crate::model::{Cidr, Version};
use crate::report::Result;
use crate::ssh::{Connection, Reply, Script, template};

/// What is serialised is what templates see as `facts`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Facts {
    pub os: Os,
    pub hostname: String,
    /// As `uname -m` has it.
    pub architecture: String,
    /// As downloads spell it: `amd64`, `arm64`.
    pub arch: String,
    pub kernel: String,
    pub cpus: u32,
    pub memory_mib: u64,
    pub cgroup_version: u8,
    /// With their IPv4 addresses.
    pub interfaces: Vec<Interface>,
    /// With their IPv6 addresses, but for those that are temporary or local to a link.
    pub ipv6_interfaces: Vec<Interface>,
    /// The links whose IPv6 routes the kernel takes from routers' advertisements.
    #[serde(skip)]
    pub advertised_links: Vec<String>,
    /// The interface that has the inventory's address, if one does.
    pub interface: Option<Interface>,
    /// A resolver file that works inside pods: one with a server that is not on loopback.
    pub resolver: Option<String>,
    pub has_network_manager: bool,
    /// Those of a few programs that are installed.
    pub programs: Vec<String>,
    pub time_services: Vec<String>,
    #[serde(skip)]
    pub has_systemd: bool,
    /// Whether ufw or firewalld is on.
    #[serde(skip)]
    pub has_firewall: bool,
    #[serde(skip)]
    pub machine_id: Option<String>,
    #[serde(skip)]
    pub product_uuid: Option<String>,
    /// Whether `--reclaim` is to take it from another cluster.
    #[serde(skip)]
    pub is_reclaimed: bool,
    /// The host's clock less ours, in seconds.
    #[serde(skip)]
    pub clock_ahead: i64,
    #[serde(skip)]
    pub routes: Vec<Route>,
    #[serde(skip)]
    pub record: Record,
    /// The CA that Kubernetes on this host trusts.
    #[serde(skip)]
    pub ca: Option<CaDigest>,
    #[serde(skip)]
    pub api_server: Option<Version>,
    #[serde(skip)]
    pub etcd: EtcdFacts,
    /// Kubernetes' files. This and the rest are gathered from a joined node only if they are asked for.
    #[serde(skip)]
    pub leftovers: Vec<String>,
    /// What another tool has set up on this node in a way of its own, which we could not keep up.
    #[serde(skip)]
    pub foreign_parts: Vec<&'static str>,
    #[serde(skip)]
    pub cni_configs: Vec<String>,
    #[serde(skip)]
    pub listeners: Vec<Listener>,
    #[serde(skip)]
    pub containerd: Option<Version>,
    #[serde(skip)]
    pub kubelet: Option<Version>,
    /// The room for images and pods: the least of the two.
    #[serde(skip)]
    pub free_mib: Option<u64>,
}

/// How much to ask of a node that has joined.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Depth {
    Quick,
    /// As much as of a host that has yet to.
    Thorough,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    pub mtu: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub to: Cidr,
    pub device: String,
    /// Whether Calico put it there.
    pub is_from_bird: bool,
}

impl Route {
    /// A VPN's two halves of the internet are a default route in disguise.
    pub fn is_default(&self) -> bool {
        self.to.prefix_len() <= if self.to.is_ipv6() { 3 } else { 1 }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Listener {
    pub port: u16,
    pub program: String,
}

impl Facts {
    pub async fn gather(connection: &Connection, host: &Host, depth: Depth, cluster: Option<&Cluster>) -> Result<Self> {
        // Which of its addresses a host's name stands for.
        let is_ipv6 = cluster.is_some_and(|cluster| cluster.network.pods.first.is_ipv6());
        let script = Script::to("read the host's facts")
            .set("is_thorough", depth == Depth::Thorough || host.runs_etcd)
            .set("address", &host.address)
            .set("family", if is_ipv6 { 6 } else { 4 })
            .set("is_node", host.serves_the_cluster() || depth == Depth::Thorough)
            .set("containerd_root", host.containerd.root.as_ref().map_or("/var/lib/containerd", |root| root.as_str()))
            .set("record", record::FOLDER);
        let mut facts = Self::parse(&connection.ask(&script.code(template!("host/facts.sh"))).await?.ok()?)?;
        if let Some(cluster) = cluster.filter(|cluster| facts.is_claimed_by(cluster)) {
            let record = &mut facts.record;
            (record.cluster, record.ca) = (Some(cluster.name.to_string()), facts.ca.clone());
            record.adoption = Some(Adoption::Claimed);
        }
        Ok(facts)
    }

    fn is_claimed_by(&self, cluster: &Cluster) -> bool {
        let has_its_ca =
            cluster.adopt.as_ref().zip(self.ca.as_ref()).is_some_and(|(named, own)| named.as_str() == own.as_str());
        has_its_ca && self.record.cluster.is_none() && self.has_kubernetes_file("kubelet.conf")
    }

    /// Knows of those in `leftovers`.
    pub fn has_kubernetes_file(&self, path: &str) -> bool {
        self.leftovers.iter().any(|found| found.strip_prefix("/etc/kubernetes/") == Some(path))
    }

    /// Its address of the other family, on the link that has the inventory's.
    pub fn second_address(&self) -> Option<IpAddr> {
        let own = self.interface.as_ref()?;
        let others = if own.address.is_ipv6() { &self.interfaces } else { &self.ipv6_interfaces };
        others.iter().find(|link| link.name == own.name).map(|link| link.address)
    }

    /// Whether a program of this name has a port open. The kernel keeps only the start of a name.
    pub fn listens(&self, program: &str) -> bool {
        self.listeners.iter().any(|listener| listener.program == format!("{program:.15}"))
    }

    /// Knows only the few programs that `programs` lists.
    pub fn has(&self, program: &str) -> bool {
        self.programs.iter().any(|installed| installed == program)
    }

    fn parse(reply: &Reply) -> Result<Self> {
        let text = |label| reply.get(label).unwrap_or_default();
        let word = |label, index| text(label).split_whitespace().nth(index).unwrap_or_default().to_owned();
        let all = |label| reply.frames().filter(move |frame| frame.label == label);
        let (ipv6_interfaces, interfaces): (Vec<_>, Vec<_>) =
            interfaces(&text("addresses"), &text("links")).into_iter().partition(|link| link.address.is_ipv6());
        let resolved: Vec<IpAddr> = text("resolved").split_whitespace().flat_map(str::parse).collect();
        Ok(Self {
            os: Os::parse(&text("os-release")),
            hostname: word("uname", 0),
            kernel: word("uname", 1),
            architecture: word("uname", 2),
            arch: word("uname", 2).replace("x86_64", "amd64").replace("aarch64", "arm64"),
            cpus: word("cpus", 0).parse().unwrap_or(0),
            memory_mib: word("memory", 1).parse().unwrap_or(0) / 1024,
            cgroup_version: if reply.get("cgroup2").is_some() { 2 } else { 1 },
            interface: interfaces.iter().chain(&ipv6_interfaces).find(|link| resolved.contains(&link.address)).cloned(),
            interfaces,
            ipv6_interfaces,
            advertised_links: all("accepts-advertisements").map(|frame| frame.detail.clone()).collect(),
            resolver: all("resolver").find(|file| works_in_pods(&file.text())).map(|file| file.detail.clone()),
            has_network_manager: reply.get("network-manager").is_some(),
            programs: all("program").map(|frame| frame.detail.clone()).collect(),
            time_services: all("time-service").map(|frame| frame.detail.clone()).collect(),
            has_firewall: reply.get("firewall").is_some(),
            machine_id: Some(word("machine-id", 0)).filter(|id| !id.is_empty()),
            product_uuid: Some(word("product-uuid", 0)).filter(|id| !id.is_empty()),
            is_reclaimed: false,
            free_mib: text("disks")
                .lines()
                .filter_map(|line| line.split_whitespace().nth(3)?.parse::<u64>().ok())
                .min()
                .map(|kib| kib / 1024),
            has_systemd: reply.get("systemd").is_some(),
            clock_ahead: word("clock", 0).parse().unwrap_or(0) - jiff::Timestamp::now().as_second(),
            routes: [
                text("routes").replace("default ", "0.0.0.0/0 "),
                text("ipv6-routes").replace("default ", "::/0 "),
            ]
            .iter()
            .flat_map(|table| table.lines().filter_map(route))
            .collect(),
            record: Record::parse(reply)?,
            ca: reply.get("ca").map(|pem| CaDigest::of(&pem)),
            api_server: word("api-server", 0).parse().ok(),
            etcd: EtcdFacts::parse(reply),
            leftovers: all("leftover").map(|frame| frame.text().into()).collect(),
            foreign_parts: all("foreign").map(|frame| foreign_part(&frame.detail)).collect(),
            cni_configs: all("cni-config").map(|frame| frame.text().into()).collect(),
            listeners: text("listeners").lines().filter_map(listener).collect(),
            containerd: super::containerd::version(&text("containerd")),
            kubelet: word("kubelet", 1).parse().ok(),
        })
    }
}

fn foreign_part(sign: &str) -> &'static str {
    match sign {
        "/etc/kubernetes/kubelet.env" => "Kubespray's kubelet settings",
        "/etc/etcd.env" => "an etcd unit of Kubespray's or KubeKey's",
        "runtime" => "a runtime other than containerd",
        _ => "a kubelet unit that is not the package's",
    }
}

fn word_after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|word| *word != key).nth(1)
}

fn interfaces(addresses: &str, links: &str) -> Vec<Interface> {
    let interface = |line: &str| {
        let (index, rest) = line.split_once(':')?;
        let link = links.lines().find(|link| link.split(':').next() == Some(index))?;
        Some(Interface {
            name: rest.split_whitespace().next()?.to_owned(),
            address: word_after(line, "inet").or(word_after(line, "inet6"))?.split('/').next()?.parse().ok()?,
            mtu: word_after(link, "mtu")?.parse().ok()?,
        })
    };
    let is_lasting =
        |line: &&str| !line.contains(" inet6 ") || (line.contains(" scope global") && !line.contains(" temporary"));
    addresses
        .lines()
        .filter(is_lasting)
        .filter_map(interface)
        .filter(|interface| !interface.address.is_loopback())
        .collect()
}

fn route(line: &str) -> Option<Route> {
    let word = line.split_whitespace().next()?;
    let to = word.parse().or_else(|_| word.parse::<IpAddr>().map(Cidr::from)).ok()?;
    Some(Route {
        to,
        device: word_after(line, "dev")?.to_owned(),
        is_from_bird: matches!(word_after(line, "proto"), Some("bird" | "80")),
    })
}

fn listener(line: &str) -> Option<Listener> {
    let port = line.split_whitespace().nth(3)?.rsplit(':').next()?.parse().ok()?;
    Some(Listener { port, program: line.split('"').nth(1).unwrap_or("a program").to_owned() })
}

/// A loopback server inside a pod is the pod itself, which makes CoreDNS loop.
pub fn works_in_pods(resolv_conf: &str) -> bool {
    let is_server = |line: &&str| line.trim_start().starts_with("nameserver");
    let servers: Vec<_> =
        resolv_conf.lines().filter(is_server).filter_map(|line| word_after(line, "nameserver")).collect();
    !servers.is_empty() && !servers.iter().any(|server| server.starts_with("127.") || *server == "::1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_find_their_links_mtu() {
        let addresses =
            "1: lo    inet 127.0.0.1/8 scope host lo\n12: eth0    inet 192.0.2.11/24 brd 192.0.2.255 scope global eth0";
        let links =
            "1: lo: <LOOPBACK,UP> mtu 65536 qdisc noqueue\n12: eth0@if13: <BROADCAST,UP> mtu 1400 qdisc noqueue";
        assert_eq!(
            interfaces(addresses, links),
            [Interface { name: "eth0".into(), address: [192, 0, 2, 11].into(), mtu: 1400 }]
        );
    }

    #[test]
    fn a_stub_resolver_is_no_use_to_pods() {
        assert!(!works_in_pods("# nameserver 192.0.2.1\nnameserver 127.0.0.53\n"));
        assert!(!works_in_pods("nameserver 127.0.0.1\nnameserver 192.0.2.1\n"));
        assert!(!works_in_pods("search example.com\n"));
        assert!(works_in_pods("nameserver 192.0.2.1\n"));
    }

    #[test]
    fn listeners_and_routes_are_read() {
        let line = r#"LISTEN 0 4096 [::]:6443 [::]:* users:(("nginx",pid=7,fd=3))"#;
        assert_eq!(listener(line), Some(Listener { port: 6443, program: "nginx".into() }));
        assert_eq!(route("10.244.0.7 via 192.0.2.1 dev tun0").unwrap().to, "10.244.0.7/32".parse().unwrap());
        assert!(
            route("0.0.0.0/0 \\\tnexthop via 192.0.2.1 dev eth0 weight 1 \\\tnexthop via 192.0.2.2 dev eth1")
                .unwrap()
                .is_default()
        );
    }
}
