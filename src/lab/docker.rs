//! A lab's containers.

use std::io::IsTerminal;
use std::net::Ipv4Addr;

use anyhow::Context;
use serde::Serialize;

use super::Mode;
use super::inventory::{BALANCER_NAME, ipv6_address};
use super::network::LabNetwork;
use super::parts::Parts;
use super::tool::docker;
use crate::inventory::LabOs;
use crate::model::{AbsolutePath, Name};
use crate::report::{Problem, Result};

/// No host can have these names.
const MIRROR: &str = "_mirror";
pub const BALANCER: &str = "_balancer";

/// What systemd, containerd and the kubelet need, short of `--privileged`, which would switch
/// off the seccomp profile that guards this machine's swap, modules and clock.
const HOST_OPTIONS: [&str; 14] = [
    "--cap-add=SYS_ADMIN",
    "--cap-add=NET_ADMIN",
    "--cap-add=SYS_PTRACE",
    "--cap-add=SYS_NICE",
    "--cap-add=IPC_LOCK",
    "--cap-add=DAC_READ_SEARCH",
    "--security-opt=apparmor=unconfined",
    "--security-opt=systempaths=unconfined",
    "--cgroupns=private",
    "--device-cgroup-rule=a *:* rwm",
    "--tmpfs=/run:exec",
    "--tmpfs=/tmp:exec",
    "--volume=/var",
    // This is what brings a host back after `reboot`.
    "--restart=unless-stopped",
];

const BOOTED: &str =
    "until systemctl is-system-running --wait 2>/dev/null | grep -qE 'running|degraded'; do sleep 0.1; done
cut -d ' ' -f 1,2 /etc/ssh/ssh_host_ed25519_key.pub";

/// A queue that loses every packet. Unlike a link that is taken down, it leaves routes and addresses as they are.
const CUT: &str = "tc qdisc replace dev eth0 root pfifo limit 0";
const IS_CUT: &str = "tc qdisc show dev eth0 | grep -q 'limit 0p'";

#[derive(Serialize)]
pub struct Container {
    #[serde(skip)]
    id: String,
    pub lab: String,
    pub host: String,
    pub address: Ipv4Addr,
    /// Docker's word for it, or `cut off`.
    pub state: String,
    #[serde(skip)]
    image: String,
}

#[derive(Clone, Copy)]
pub enum Switch {
    Stop,
    Cut,
    Start,
}

/// Those of one lab, or of all.
pub async fn containers(lab: Option<&Name>) -> Result<Vec<Container>> {
    let labels =
        ["lab", "host", "address", "image"].map(|name| format!(r#"{{{{.Label "kubewright.{name}"}}}}"#)).join(" ");
    let filter = format!("--filter=label=kubewright.lab{}", lab.map(|lab| format!("={lab}")).unwrap_or_default());
    let listing = docker(["ps", "--all", &filter, &format!("--format={{{{.ID}}}} {{{{.State}}}} {labels}")]).await?;
    let container = |line: &str| {
        let [id, state, lab, host, address, image] =
            line.split(' ').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Container { id, lab, host, address: address.parse().ok()?, state, image })
    };
    Ok(listing.lines().filter_map(container).collect())
}

impl Container {
    pub async fn switch(&self, switch: Switch) -> Result<()> {
        match switch {
            Switch::Stop => docker(["stop", "--time=20", &self.id]).await.map(drop),
            Switch::Cut => self.require_running().map(|()| self.run(CUT))?.await,
            Switch::Start => {
                docker(["start", &self.id]).await?;
                self.run(&format!("! {IS_CUT} || tc qdisc delete dev eth0 root; {BOOTED}")).await
            }
        }
    }

    pub async fn look_for_a_cut(&mut self) {
        if self.require_running().is_ok() && self.run(IS_CUT).await.is_ok() {
            self.state = "cut off".to_owned();
        }
    }

    pub async fn shell(&self, command: &[String]) -> Result<bool> {
        self.require_running()?;
        let mode = if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() { "-it" } else { "-i" };
        let mut shell = tokio::process::Command::new("docker");
        shell
            .args(["exec", mode, "--workdir=/root", &self.id])
            .args(command)
            .args(command.is_empty().then_some(["bash", "-l"]).iter().flatten());
        Ok(shell.status().await.context("cannot run docker")?.success())
    }

    fn require_running(&self) -> Result<()> {
        if self.state == "running" {
            return Ok(());
        }
        Err(Problem::new(format!("the lab's {} is not running", self.host))
            .hint(format!("run `kubewright lab start {}`", self.host)))
    }

    async fn run(&self, script: &str) -> Result<()> {
        docker(["exec", &self.id, "timeout", "120", "sh", "-c", script]).await.map(drop)
    }
}

/// Whether containers' addresses mean nothing on this machine, as with Docker Desktop.
pub async fn is_in_a_virtual_machine() -> Result<bool> {
    Ok(!cfg!(target_os = "linux")
        || docker(["version", "--format={{.Server.Platform.Name}}"]).await?.contains("Desktop"))
}

/// An entry of an SSH configuration that leads through Docker to the host's sshd. It is shut while the host is cut off.
pub fn ssh_door(network: &LabNetwork, host: &Name, address: Ipv4Addr) -> String {
    let relay =
        format!("{IS_CUT} && exec sleep 15; exec 3<>/dev/tcp/%h/22; cat <&3 & cat >&3; kill $!").replace('\'', "\"");
    format!("Host {address}\n  ProxyCommand docker exec -i {}_{host} bash -c '{relay}'\n", network.name)
}

/// An orderly stop first: a killed host can leave a pod's cgroup frozen, and then cannot be removed.
pub async fn remove(containers: &[Container]) -> Result<()> {
    let ids = || containers.iter().map(|container| container.id.as_str());
    if !containers.is_empty() {
        docker(["stop", "--time=20"].into_iter().chain(ids())).await?;
        docker(["rm", "--force", "--volumes"].into_iter().chain(ids())).await?;
    }
    Ok(())
}

pub async fn start_mirror(lab: &Name, network: &LabNetwork, parts: &Parts<'_>, running: &[Container]) -> Result<()> {
    let volume = format!("--volume={}:/srv/mirror:ro", parts.mirror_folder().display());
    let options = vec![volume, "--restart=unless-stopped".to_owned()];
    start(lab, MIRROR, network, network.mirror(), &parts.mirror_image(), options, running).await.map(drop)
}

#[derive(Clone, Copy)]
pub struct HostSpec<'a> {
    pub lab: &'a Name,
    pub name: &'a str,
    pub os: LabOs,
    /// containerd's root, if it is not the usual one.
    pub store: Option<&'a AbsolutePath>,
    pub address: Ipv4Addr,
    pub has_ipv6: bool,
    pub network: &'a LabNetwork,
    pub parts: &'a Parts<'a>,
    pub authorized_key: &'a str,
}

/// Returns the host's public key, once it has booted.
pub async fn start_host(spec: &HostSpec<'_>, running: &[Container]) -> Result<String> {
    let HostSpec { lab, name, os, store, address, has_ipv6, network, parts, authorized_key } = *spec;
    let mut options: Vec<String> = HOST_OPTIONS.map(String::from).into();
    options.push(format!("--hostname={}", name.trim_start_matches('_')));
    options.push(format!("--add-host={BALANCER_NAME}:{}", network.endpoint()));
    options.push(format!("--security-opt=seccomp={}", parts.seccomp_profile().display()));
    options.push(format!("--env=AUTHORIZED_KEY={authorized_key}"));
    options.extend(has_ipv6.then(|| format!("--env=IPV6_ADDRESS={}", ipv6_address(address))));
    // Image layers cannot be stacked on a container's own root.
    options.extend(store.iter().map(|root| format!("--volume={root}")));
    match parts.mode {
        Mode::Closed => {
            options.extend(["NAMESERVER", "MIRROR"].map(|name| format!("--env={name}={}", network.mirror())))
        }
        Mode::Open => options.push(format!("--env=NAMESERVER={}", name_server()?)),
    }
    let id = start(lab, name, network, address, &parts.host_image(os), options, running).await?;
    docker(["exec", &id, "timeout", "120", "sh", "-c", BOOTED]).await
}

/// Stands for the user's own balancer.
pub async fn start_balancer(
    spec: &HostSpec<'_>,
    port: u16,
    control_planes: impl Iterator<Item = Ipv4Addr>,
    running: &[Container],
) -> Result<()> {
    start_host(spec, running).await?;
    let command = [
        "exec",
        &format!("{}_{BALANCER}", spec.network.name),
        "bash",
        "/usr/local/lib/lab/balancer.sh",
        &port.to_string(),
    ]
    .map(String::from);
    docker(command.into_iter().chain(control_planes.map(|address| address.to_string()))).await.map(drop)
}

async fn start(
    lab: &Name,
    host: &str,
    network: &LabNetwork,
    address: Ipv4Addr,
    image: &str,
    mut options: Vec<String>,
    running: &[Container],
) -> Result<String> {
    match running.iter().find(|container| container.host == host) {
        Some(container) if container.image == image => docker(["start", &container.id]).await,
        Some(_) => {
            Err(Problem::new("it was started with another `os`").hint("start again after `kubewright lab down`"))
        }
        None => {
            options.extend([
                format!("--name={}_{}", network.name, host),
                format!("--network={}", network.name),
                format!("--ip={address}"),
                format!("--label=kubewright.lab={lab}"),
                format!("--label=kubewright.host={host}"),
                format!("--label=kubewright.address={address}"),
                format!("--label=kubewright.image={image}"),
            ]);
            docker(["run", "--detach"].into_iter().chain(options.iter().map(String::as_str)).chain([image])).await
        }
    }
}

/// This machine's own name server. Docker's is on loopback, where pods cannot reach it.
fn name_server() -> Result<Ipv4Addr> {
    let files = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"]
        .map(|path| std::fs::read_to_string(path).unwrap_or_default());
    let servers = files
        .iter()
        .flat_map(|file| file.lines())
        .filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok());
    let mut usable = servers.filter(|server: &Ipv4Addr| !server.is_loopback());
    usable
        .next()
        .ok_or_else(|| Problem::new("this machine has no name server that a lab host could use").hint("use --closed"))
}
