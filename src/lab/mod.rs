//! Containers in, an ordinary inventory out. Nothing that provisions knows that labs exist.

mod docker;
mod inventory;
mod network;
mod parts;
mod tool;

use std::collections::BTreeSet;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use futures::future::join_all;

use crate::inventory::{Endpoint, Host, Inventory, LabOs};
use crate::model::Name;
use crate::report::{Problem, Reporter, Result};
use docker::HostSpec;
pub use docker::{Container, Switch};
use inventory::Places;
use network::LabNetwork;
use parts::Parts;

/// Where a lab's hosts and sources come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    /// Real distribution images, and the inventory's sources.
    Open,
    /// Stand-in images and a mirror of our own. Nothing leaves the lab.
    Closed,
}

#[derive(Clone, Copy)]
pub struct Wishes {
    pub mode: Mode,
    pub with_roles: bool,
    pub through_docker: bool,
}

/// The hosts of every lab on this machine.
pub async fn list() -> Result<Vec<Container>> {
    tool::require(&["docker"])?;
    let mut hosts = docker::containers(None).await?;
    hosts.retain(|container| !container.host.starts_with('_'));
    hosts.sort_by(|a, b| (&a.lab, a.address).cmp(&(&b.lab, b.address)));
    join_all(hosts.iter_mut().map(Container::look_for_a_cut)).await;
    Ok(hosts)
}

pub struct Lab<'a> {
    original: &'a Inventory,
    name: Name,
    /// Holds the lab's SSH key and known hosts.
    state: PathBuf,
    reporter: &'a Reporter,
}

impl<'a> Lab<'a> {
    pub fn new(original: &'a Inventory, state_root: &Path, reporter: &'a Reporter) -> Result<Self> {
        if inventory::is_ours(&original.path) {
            let problem = Problem::input(format!("{} is the inventory of a lab", original.path.display()));
            return Err(problem.hint("give `lab` the inventory that the lab was made from"));
        }
        let name = original
            .name
            .clone()
            .ok_or_else(|| Problem::input("a lab needs a name").hint("add `name:` to the inventory"))?;
        Ok(Self { original, state: state_root.join("labs").join(name.as_str()), name, reporter })
    }

    /// In the current folder.
    pub fn inventory_path(&self) -> PathBuf {
        format!("{}.lab.yaml", self.name).into()
    }

    pub fn kubeconfig_path(&self) -> PathBuf {
        format!("{}.lab.kubeconfig", self.name).into()
    }

    /// Starts the hosts that are not running yet, and writes the lab's inventory. Returns what that has in place of the original's.
    pub async fn up(&self, wishes: Wishes, cache_root: &Path) -> Result<Vec<String>> {
        let Wishes { mode, with_roles, through_docker } = wishes;
        let path = self.inventory_path();
        if path.exists() && !inventory::is_ours(&path) {
            return Err(
                Problem::new(format!("{} exists, and `lab up` did not write it", path.display())).hint("move it away")
            );
        }
        tool::require(&["docker", "ssh", "ssh-keygen"])?;
        let parts = Parts::open(cache_root, mode, self.reporter).await?;
        let existing = LabNetwork::find(&self.name, parts.tag()).await?;
        parts.build(self.original).await?;

        self.reporter.stage("Starting the lab");
        let network = match existing {
            Some(network) => network,
            None => LabNetwork::create(&self.name, parts.tag(), mode, self.original).await?,
        };
        let running = docker::containers(Some(&self.name)).await?;
        if mode == Mode::Closed {
            docker::start_mirror(&self.name, &network, &parts, &running).await?;
        }
        let addresses = self.addresses(&network, &running)?;
        let authorized_key = self.key().await?;
        let spare = HostSpec {
            lab: &self.name,
            name: docker::BALANCER,
            os: LabOs::Ubuntu,
            store: None,
            has_ipv6: self.original.cluster.as_ref().is_some_and(|cluster| cluster.network.pods.ipv6().is_some()),
            address: network.endpoint(),
            network: &network,
            parts: &parts,
            authorized_key: &authorized_key,
        };
        let starts = self.original.hosts.iter().zip(&addresses).map(async |(host, &address)| {
            self.reporter.working(&host.name, "starting");
            let spec = HostSpec {
                name: host.name.as_str(),
                os: host.os,
                store: host.containerd.root.as_ref(),
                address,
                ..spare
            };
            let host_key = docker::start_host(&spec, &running).await;
            self.reporter.idle(&host.name);
            Ok(format!(
                "{address} {}\n",
                host_key.map_err(|problem| problem.under(format!("the lab's {} did not start", host.name)))?
            ))
        });
        let known_hosts = Problem::gather(join_all(starts).await)?.concat();
        fs::write(self.state.join("known_hosts"), known_hosts).context("cannot write the lab's known hosts")?;

        if let Some(Endpoint::Balancer { address }) = self.original.cluster.as_ref().map(|cluster| &cluster.endpoint) {
            let control_planes = self.original.hosts.iter().zip(&addresses).filter(|(host, _)| host.is_control_plane());
            docker::start_balancer(&spare, address.port, control_planes.map(|(_, address)| *address), &running).await?;
        }

        let is_indirect = through_docker || docker::is_in_a_virtual_machine().await?;
        let doors = self.original.hosts.iter().zip(&addresses).filter(|_| is_indirect);
        let config: String = doors.map(|(host, address)| docker::ssh_door(&network, &host.name, *address)).collect();
        fs::write(self.state.join("ssh_config"), config).context("cannot write the lab's SSH configuration")?;

        let places = Places {
            hosts: addresses,
            endpoint: network.endpoint(),
            mirror: (mode == Mode::Closed).then(|| network.mirror()),
        };
        let text = inventory::render(self.original, &self.name, &places, &self.state, with_roles)?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(inventory::substitutes(self.original, mode, with_roles))
    }

    pub async fn switch(&self, hosts: &[&Name], switch: Switch) -> Result<()> {
        let containers = Problem::gather(join_all(hosts.iter().map(|host| self.container(host))).await)?;
        Problem::gather(join_all(containers.iter().map(|container| container.switch(switch))).await).map(drop)
    }

    /// Whether the shell or the command succeeded.
    pub async fn shell(&self, host: &Name, command: &[String]) -> Result<bool> {
        self.container(host).await?.shell(command).await
    }

    async fn container(&self, host: &Name) -> Result<Container> {
        tool::require(&["docker"])?;
        let found =
            docker::containers(Some(&self.name)).await?.into_iter().find(|container| container.host == host.as_str());
        found.ok_or_else(|| {
            Problem::new(format!("the lab {} has no host named {host}", self.name))
                .hint("`lab list` shows what there is, and `lab up` starts it")
        })
    }

    /// Removes the lab, and says whether there was one. The cache stays.
    pub async fn down(&self) -> Result<bool> {
        tool::require(&["docker"])?;
        self.reporter.stage("Removing the lab");
        docker::remove(&docker::containers(Some(&self.name)).await?).await?;
        let existed = LabNetwork::remove(&self.name).await?;
        if self.state.exists() {
            fs::remove_dir_all(&self.state).context("cannot remove the lab's keys")?;
        }
        if inventory::is_ours(&self.inventory_path()) {
            for path in [self.inventory_path(), self.kubeconfig_path()].iter().filter(|path| path.exists()) {
                fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok(existed)
    }

    /// Each host's address: the one that it has, or the next that is free.
    fn addresses(&self, network: &LabNetwork, running: &[Container]) -> Result<Vec<Ipv4Addr>> {
        let taken: BTreeSet<_> = running.iter().map(|container| container.address).collect();
        let mut free = network.host_addresses().filter(|address| !taken.contains(address));
        let address = |host: &Host| {
            let own = running
                .iter()
                .find(|container| container.host == host.name.as_str())
                .map(|container| container.address);
            own.or_else(|| free.next()).ok_or_else(|| {
                Problem::input(format!("a lab holds at most {} hosts", network.host_addresses().count()))
            })
        };
        self.original.hosts.iter().map(address).collect()
    }

    /// The lab's public key, made on first use.
    async fn key(&self) -> Result<String> {
        let key = self.state.join("key");
        if !key.exists() {
            fs::create_dir_all(&self.state).context("cannot make a folder for the lab's keys")?;
            tool::run(tool::command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f"]).arg(&key))
                .await?;
        }
        Ok(fs::read_to_string(key.with_extension("pub")).context("cannot read the lab's key")?.trim().to_owned())
    }
}
