//! A lab's own Docker network.

use std::net::{IpAddr, Ipv4Addr};

use super::Mode;
use super::tool::docker;
use crate::inventory::Inventory;
use crate::model::{Cidr, Name};
use crate::report::{Problem, Result};

pub struct LabNetwork {
    pub name: String,
    /// The first three bytes of its /24.
    prefix: [u8; 3],
}

impl LabNetwork {
    /// The lab's network, if the lab exists. It must have been made from the same parts.
    pub async fn find(lab: &Name, parts: &str) -> Result<Option<Self>> {
        let Some(labels) = labels(lab).await? else { return Ok(None) };
        match labels.split_once(' ') {
            Some((tag, first)) if tag == parts => Ok(first.parse().ok().map(|first| Self::at(lab, first))),
            _ => Err(Problem::new(format!(
                "the lab {lab} was started in the other mode, or by another version of kubewright"
            ))
            .hint("give --closed as it was given then, or start again after `kubewright lab down`")),
        }
    }

    /// Takes the first range that neither this machine nor the cluster uses.
    pub async fn create(lab: &Name, parts: &str, mode: Mode, inventory: &Inventory) -> Result<Self> {
        let mut in_use = machine_routes();
        in_use.extend(
            inventory
                .cluster
                .iter()
                .flat_map(|cluster| cluster.network.pods.iter().chain(cluster.network.services.iter())),
        );
        let pools = ["172.30.0.0/16", "10.213.0.0/16", "192.168.208.0/20"].into_iter().flat_map(str::parse::<Cidr>);
        let is_free = |range: &Cidr| {
            !in_use.iter().any(|used| used.overlaps(*range))
                && !inventory.hosts.iter().filter_map(|host| host.address.ip()).any(|ip| range.contains(ip))
        };
        for range in pools.flat_map(|pool| pool.subnets(24)).filter(is_free) {
            let IpAddr::V4(first) = range.first() else { continue };
            let network = Self::at(lab, first);
            let options = [
                format!("--subnet={range}"),
                format!("--label=kubewright.lab={lab}"),
                format!("--label=kubewright.parts={parts}"),
                format!("--label=kubewright.first={}", range.first()),
                // An --internal network would drop pod traffic. Without masquerading, no answer can come from outside.
                format!("--opt=com.docker.network.bridge.enable_ip_masquerade={}", mode == Mode::Open),
            ];
            match docker(
                ["network", "create"].into_iter().chain(options.iter().map(String::as_str)).chain([&*network.name]),
            )
            .await
            {
                Err(problem) if problem.to_string().contains("overlap") => {}
                outcome => return outcome.map(|_| network),
            }
        }
        Err(Problem::new("no address range is free for the lab")
            .hint("remove the Docker networks that you no longer need"))
    }

    /// Says whether there was one.
    pub async fn remove(lab: &Name) -> Result<bool> {
        if labels(lab).await?.is_none() {
            return Ok(false);
        }
        docker(["network", "rm", &name_of(lab)]).await.map(|_| true)
    }

    pub fn mirror(&self) -> Ipv4Addr {
        self.address(2)
    }

    /// For a virtual IP, or the balancer.
    pub fn endpoint(&self) -> Ipv4Addr {
        self.address(10)
    }

    pub fn host_addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        (11..=254).map(|last| self.address(last))
    }

    fn at(lab: &Name, first: Ipv4Addr) -> Self {
        let [a, b, c, _] = first.octets();
        Self { name: name_of(lab), prefix: [a, b, c] }
    }

    fn address(&self, last: u8) -> Ipv4Addr {
        let [a, b, c] = self.prefix;
        Ipv4Addr::new(a, b, c, last)
    }
}

fn name_of(lab: &Name) -> String {
    format!("kubewright_{lab}")
}

async fn labels(lab: &Name) -> Result<Option<String>> {
    let format = r#"--format={{.Label "kubewright.parts"}} {{.Label "kubewright.first"}}"#;
    let found = docker(["network", "ls", &format!("--filter=label=kubewright.lab={lab}"), format]).await;
    let found = found.map_err(|problem| problem.hint("check that Docker is running, and that you may use it"))?;
    Ok(Some(found).filter(|labels| !labels.is_empty()))
}

/// The ranges that this machine routes, where it is Linux and says so.
fn machine_routes() -> Vec<Cidr> {
    let route = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [first, mask] = [1, 7].map(|index| u32::from_str_radix(fields.get(index)?, 16).ok());
        format!("{}/{}", Ipv4Addr::from(first?.to_ne_bytes()), mask?.count_ones()).parse().ok()
    };
    let table = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    table.lines().filter_map(route).filter(|range: &Cidr| range.prefix_len() > 1).collect()
}
