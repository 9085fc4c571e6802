use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::login::Login;
use super::maintain::{Drain, Roll, Waivers, Waves};
use crate::cluster::kubeconfig::TUNNEL_PORT;
use crate::inventory::Pattern;
use crate::model::{Address, ImageRepository, Name, RoleName, Url};

pub const DEFAULT_FILE: &str = "cluster.yaml";

/// Builds kubeadm clusters on CentOS- and Ubuntu-family hosts over SSH.
#[derive(Parser)]
#[command(
    name = "kubewright",
    version,
    after_help = "Exit codes: 0 done; 1 failed or refused; 2 bad usage or inventory; 3 there are changes that were not made, or `doctor` has findings."
)]
pub struct Arguments {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Options {
    /// The inventory
    #[arg(short, long, global = true, default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    /// How results are printed
    #[arg(short = 'o', long, global = true, value_enum, default_value_t)]
    pub format: Format,
    /// Go ahead without asking
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Ask once for the SSH password
    #[arg(short = 'k', long, global = true)]
    pub ask_password: bool,
    /// Ask once for the sudo password
    #[arg(short = 'K', long, global = true)]
    pub ask_sudo_password: bool,
    /// At the end, say where the time went
    #[arg(long, global = true)]
    pub timings: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a short inventory; given hosts, log in and fill it in from them
    #[command(after_help = "Example: kubewright init --user ubuntu 192.0.2.11 192.0.2.21 192.0.2.22")]
    Init(Init),
    /// Print an inventory made from an Ansible inventory, contacting no host
    #[command(after_help = "Example: kubewright import hosts.ini --kubernetes 1.34 > cluster.yaml")]
    Import(super::import::Import),
    /// Print the inventory of a running kubeadm cluster, whoever built it
    #[command(after_help = "Example: kubewright export --user ubuntu 192.0.2.11 > cluster.yaml")]
    Export {
        /// One of its control planes
        host: Address,
        #[command(flatten)]
        login: Login,
    },
    /// Find the cause of a sick cluster, whoever built it, changing nothing
    #[command(after_help = "Example: kubewright doctor --user ubuntu 192.0.2.11 --report report.tar")]
    Doctor(super::meet::Doctor),
    /// Validate the inventory, contacting no host
    #[command(after_help = "Example: kubewright check -f prod.yaml -o json")]
    Check,
    /// Run the preflight checks and show what `apply` would change
    #[command(after_help = "Example: kubewright plan --limit workers")]
    Plan(Scope),
    /// Create the cluster, add nodes and repair drift
    #[command(after_help = "Example: kubewright apply -y")]
    Apply(Scope),
    /// Show nodes, versions, etcd, certificates and differences from the inventory
    #[command(after_help = "Example: kubewright status")]
    Status,
    /// Print an administrator's kubeconfig
    #[command(after_help = "Example: kubewright kubeconfig --merge")]
    Kubeconfig {
        /// The API server's address, in place of the one that answers from here
        #[arg(long)]
        server: Option<String>,
        /// Add it to your own kubeconfig, under the cluster's name
        #[arg(long)]
        merge: bool,
    },
    /// Forward the API over SSH, for a cluster behind a bastion or a closed port
    #[command(after_help = "Example: kubewright tunnel --port 16443")]
    Tunnel {
        /// The port to listen on, at 127.0.0.1
        #[arg(long, default_value_t = TUNNEL_PORT)]
        port: u16,
    },
    /// Run a command as root on hosts, and group equal output
    #[command(after_help = "Example: kubewright exec 'workers,!w3' -- df -h /var")]
    Exec {
        /// A name, a group, a glob, `all`, `a,b` or `!a`
        pattern: Pattern,
        /// Stop the command after this many seconds
        #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
        timeout: u32,
        /// A program and its arguments, or one quoted line of shell
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Take nodes or members of etcd out of the cluster, alive or dead
    #[command(after_help = "Example: kubewright remove w3")]
    Remove {
        #[arg(value_name = "HOST", required = true, value_delimiter = ',')]
        hosts: Vec<Name>,
        #[command(flatten)]
        drain: Drain,
    },
    /// Move a live cluster to the inventory's version, a minor at a time
    #[command(after_help = "Example: kubewright upgrade --batch 3")]
    Upgrade {
        #[command(flatten)]
        waves: Waves,
        #[command(flatten)]
        waivers: Waivers,
    },
    /// Move a live cluster to the inventory's pod range, a node at a time
    #[command(after_help = "Example: kubewright migrate")]
    Migrate {
        #[command(flatten)]
        drain: Drain,
        #[command(flatten)]
        waivers: Waivers,
    },
    /// Node by node: drain, run a role, reboot, prove, uncordon
    #[command(after_help = "Example: kubewright roll --role patch --reboot")]
    Roll(Roll),
    /// Look after the cluster's certificates
    #[command(subcommand)]
    Certs(CertsCommand),
    /// Write etcd's data, the cluster's keys and the inventory to one private file
    #[command(after_help = "Example: kubewright backup --output prod.backup.tar")]
    Backup {
        /// The file to write [default: NAME-DATE.backup.tar]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Bring the cluster back from a backup, on the same hosts or on fresh ones
    #[command(after_help = "Example: kubewright restore prod.backup.tar --confirm prod")]
    Restore {
        backup: PathBuf,
        /// The cluster's name, in place of typing it when asked
        #[arg(long, value_name = "NAME")]
        confirm: Option<String>,
        #[command(flatten)]
        waivers: Waivers,
    },
    /// Take the whole cluster down, keeping packages and images
    #[command(after_help = "Example: kubewright reset --confirm prod")]
    Reset {
        /// The cluster's name, in place of typing it when asked
        #[arg(long, value_name = "NAME")]
        confirm: Option<String>,
    },
    /// Pack all that an install with no internet needs into one file, contacting no host
    #[command(after_help = "Example: kubewright bundle --output prod.bundle.tar --system ubuntu-22.04,rocky-9")]
    Bundle(super::bundle::Bundle),
    /// List roles, show one, or start a new one
    #[command(subcommand)]
    Roles(RolesCommand),
    /// Show a host's variables and what its roles take, with where each value came from
    #[command(after_help = "Example: kubewright vars w1")]
    Vars { host: Name },
    /// Build any inventory's cluster on this machine, in containers
    #[command(subcommand)]
    Lab(LabCommand),
}

#[derive(Args, Default)]
pub struct Scope {
    /// Change only these hosts: a name, a group, a glob, `a,b` or `!a`
    #[arg(long, value_name = "PATTERN")]
    pub limit: Option<Pattern>,
    /// Run only this role, manual or not, and leave the cluster as it is
    #[arg(long, value_name = "NAME")]
    pub role: Option<RoleName>,
    #[command(flatten)]
    pub waivers: Waivers,
    /// Wipe this host of another cluster, and join it to this one
    #[arg(long, value_name = "HOST", value_delimiter = ',', conflicts_with = "role")]
    pub reclaim: Vec<Name>,
    /// This cluster's name, which --reclaim wants, in place of typing it when asked
    #[arg(long, value_name = "NAME", requires = "reclaim")]
    pub confirm: Option<String>,
    /// In the plan, list every new file with its content
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Init {
    /// The hosts; the first becomes the control plane
    #[arg(value_name = "ADDRESS")]
    pub addresses: Vec<Address>,
    /// The cluster's name
    #[arg(long, default_value = "kubernetes")]
    pub name: Name,
    #[command(flatten)]
    pub login: Login,
    /// A mirror of Kubernetes' packages
    #[arg(long, value_name = "URL")]
    pub packages: Option<Url>,
    /// A mirror of Docker's packages, for containerd on the CentOS family
    #[arg(long, value_name = "URL")]
    pub containerd: Option<Url>,
    /// A mirror of Kubernetes' images
    #[arg(long, value_name = "REPOSITORY")]
    pub images: Option<ImageRepository>,
}

#[derive(Subcommand)]
pub enum CertsCommand {
    /// Renew them under the same CAs, also once they have expired
    #[command(after_help = "Example: kubewright certs renew -y")]
    Renew,
}

#[derive(Subcommand)]
pub enum LabCommand {
    /// Start a container for each host, write NAME.lab.yaml, and apply it
    #[command(after_help = "Example: kubewright lab up --closed -f inventories/mixed.yaml")]
    Up(LabUp),
    /// Remove the lab
    #[command(after_help = "Example: kubewright lab down -f inventories/mixed.yaml")]
    Down,
    /// List this machine's labs and their hosts
    #[command(after_help = "Example: kubewright lab list")]
    List,
    /// Shut hosts down
    #[command(after_help = "Example: kubewright lab stop w1")]
    Stop { pattern: Pattern },
    /// Cut hosts off the network, and leave them running
    #[command(after_help = "Example: kubewright lab cut cp2")]
    Cut { pattern: Pattern },
    /// Bring back hosts that were stopped or cut off
    #[command(after_help = "Example: kubewright lab start all")]
    Start { pattern: Pattern },
    /// Open a root shell on a host, or run a command there, also while it is cut off
    #[command(after_help = "Example: kubewright lab shell cp1 -- kubectl get nodes")]
    Shell {
        host: Name,
        #[arg(last = true)]
        command: Vec<String>,
    },
}

#[derive(Args)]
pub struct LabUp {
    /// Use stand-in hosts and a local mirror, so that nothing leaves the lab
    #[arg(long)]
    pub closed: bool,
    /// Stop before applying
    #[arg(long)]
    pub bare: bool,
    /// Carry your roles, their variables and their secrets into the lab
    #[arg(long)]
    pub roles: bool,
    /// Reach the hosts through Docker and not at their addresses, as is done anyway with Docker Desktop
    #[arg(long)]
    pub through_docker: bool,
}

#[derive(Subcommand)]
pub enum RolesCommand {
    /// List your roles and the built-in ones
    #[command(after_help = "Example: kubewright roles list")]
    List,
    /// Show what a role takes, needs, gives and does
    #[command(after_help = "Example: kubewright roles show containerd --source")]
    Show {
        name: RoleName,
        /// Print its role.yaml
        #[arg(long)]
        source: bool,
    },
    /// Write a small working role beside the inventory
    #[command(after_help = "Example: kubewright roles new motd")]
    New { name: RoleName },
}

#[test]
fn the_definition_is_consistent() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}
