//! Each host's address, and how to log in to it.

use std::collections::HashMap;
use std::str::FromStr;

use indexmap::IndexMap;

use super::ansible::{Fleet, Host, split};
use super::kinds::Kinds;
use super::names::Names;
use super::notes::{Notes, list};
use super::ssh_options::Options;
use crate::inventory::Kind;
use crate::inventory::yaml::Loose;
use crate::inventory::yaml::emit::{plain, text};
use crate::model::{Address, SshWord};
use crate::report::Problem;

/// One setting's spellings. Where a host has several, Ansible takes the last.
type Spellings = &'static [&'static str];

const HOST: Spellings = &["ansible_host", "ansible_ssh_host"];
const USER: Spellings = &["ansible_user", "ansible_ssh_user"];
const PORT: Spellings = &["ansible_port", "ansible_ssh_port"];
const KEY: Spellings = &["ansible_private_key_file", "ansible_ssh_private_key_file"];
const PASSWORD: Spellings = &["ansible_password", "ansible_ssh_pass", "ansible_ssh_password"];
const SUDO_PASSWORD: Spellings = &["ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"];
const METHOD: Spellings = &["ansible_connection"];
/// All of these count, and the first to set an option wins.
const OPTIONS: Spellings = &["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"];

const UNUSABLE: &str = "left out, as kubewright cannot use their values";

pub fn reads(variable: &str) -> bool {
    is_password(variable) || [HOST, USER, PORT, KEY, METHOD, OPTIONS].iter().any(|names| names.contains(&variable))
}

pub fn is_password(variable: &str) -> bool {
    PASSWORD.contains(&variable) || SUDO_PASSWORD.contains(&variable)
}

pub struct Connection {
    /// The host's name, if nothing better is known.
    pub address: String,
    pub is_local: bool,
    /// Empty for the local machine.
    pub ssh: IndexMap<&'static str, Loose>,
    doubt: Doubt,
}

#[derive(PartialEq)]
enum Doubt {
    None,
    /// We can log in, but other nodes cannot use the same address.
    Address,
    /// Not even where to log in is known.
    Login,
}

pub fn of_each(fleet: &Fleet, names: &Names, notes: &mut Notes) -> Vec<Connection> {
    let mut connections: Vec<_> =
        fleet.hosts.iter().zip(&names.hosts).map(|(host, name)| Reader { host, notes }.connection(name)).collect();
    go_through_bastion(fleet, &mut connections, notes);

    // One address with a port for each host is a way in, such as Vagrant's, and not the hosts' own.
    let mut users = HashMap::<String, usize>::new();
    connections.iter().for_each(|connection| *users.entry(connection.address.clone()).or_default() += 1);
    for connection in connections.iter_mut().filter(|connection| connection.doubt == Doubt::None) {
        let address = &connection.address;
        let is_forwarded = users[address] > 1 && connection.ssh.contains_key("port");
        if is_forwarded || address == "localhost" || address.starts_with("127.") {
            connection.doubt = Doubt::Address;
            if !connection.is_local {
                connection.ssh.entry("host").or_insert_with(|| text(address));
            }
        }
    }
    connections
}

pub fn missing(connections: &[Connection], kinds: &Kinds, names: &Names) -> Option<Problem> {
    let is_unknown = |host: &usize| match connections[*host].doubt {
        Doubt::None => false,
        Doubt::Address => kinds.of_host[*host] != Kind::Other,
        Doubt::Login => true,
    };
    let unknown = list((0..connections.len()).filter(is_unknown).map(|host| &names.hosts[host]));
    (!unknown.is_empty()).then(|| {
        Problem::new(format!("the real address of {unknown} is not known"))
            .hint("set `address` to the IPv4 address at which other nodes reach each")
    })
}

/// Kubespray reaches every other host through the host or the group `bastion`.
fn go_through_bastion(fleet: &Fleet, connections: &mut [Connection], notes: &mut Notes) {
    let named = fleet.hosts.iter().position(|host| host.name == "bastion");
    let bastions: Vec<usize> = named.into_iter().chain(fleet.members("bastion").unwrap_or_default().to_vec()).collect();
    let Some(&first) = bastions.iter().find(|bastion| !connections[**bastion].is_local) else { return };
    let setting = |key: &str| connections[first].ssh.get(key).and_then(Loose::text);
    let jump = [
        setting("jump").map(|hops| format!("{hops},")),
        setting("user").map(|user| format!("{user}@")),
        Some(setting("host").unwrap_or(&connections[first].address).to_owned()),
        setting("port").map(|port| format!(":{port}")),
    ];
    let jump = text(jump.into_iter().flatten().collect::<String>());
    for (host, connection) in connections.iter_mut().enumerate() {
        if !connection.is_local && !bastions.contains(&host) && !connection.ssh.contains_key("jump") {
            connection.ssh.insert("jump", jump.clone());
            let why = "taken for the other hosts' jump host, whose key must be in your agent or SSH configuration";
            notes.add(why, fleet.hosts[first].name);
        }
    }
}

struct Reader<'a> {
    host: &'a Host<'a>,
    notes: &'a mut Notes,
}

impl<'a> Reader<'a> {
    fn connection(mut self, name: &str) -> Connection {
        let is_local = self.is_local();
        let door: Option<SshWord> = if HOST.iter().any(|name| self.host.variables.contains_key(name)) {
            self.parsed(HOST)
        } else {
            self.host.name.parse().ok()
        };
        let address = self.node_address().or_else(|| door.as_ref()?.as_str().parse().ok());
        let doubt = match (&door, &address) {
            (None, None) if !is_local => Doubt::Login,
            (_, None) => Doubt::Address,
            _ => Doubt::None,
        };
        let address = address.map_or(name.to_owned(), |address| address.to_string());
        let mut ssh = self.ssh(door.filter(|door| !door.as_str().eq_ignore_ascii_case(&address)));
        if is_local {
            if ssh.contains_key("sudo_password") {
                self.notes.add("`ssh: local` takes no sudo password, so give it with -K", self.host.name);
            }
            ssh.clear();
        }
        Connection { address, is_local, ssh, doubt }
    }

    fn is_local(&mut self) -> bool {
        let method = self.parsed::<String>(METHOD).unwrap_or("ssh".to_owned());
        let method = method.trim_start_matches("ansible.builtin.");
        if !matches!(method, "local" | "ssh" | "smart" | "paramiko" | "paramiko_ssh") {
            self.notes.add("kubewright connects only by SSH", format!("{} ({method})", self.host.name));
        }
        method == "local"
    }

    /// Kubespray's. A node's address must be on one of its interfaces, which only `ip` is sure to be.
    fn node_address(&mut self) -> Option<Address> {
        let [ip, access_ip] = ["ip", "access_ip"].map(|name| self.host.text(name)?.parse::<Address>().ok());
        if ip.is_some() && access_ip.is_some() && ip != access_ip {
            self.notes.add("reached by other nodes at `ip`, and not at `access_ip`", self.host.name);
        }
        ip.or(access_ip)
    }

    fn ssh(&mut self, door: Option<SshWord>) -> IndexMap<&'static str, Loose> {
        let options = self.options();
        let settings = [
            ("user", self.parsed::<SshWord>(USER).map(text)),
            ("host", door.map(text)),
            ("port", self.parsed::<u16>(PORT).map(plain)),
            ("key", self.parsed::<String>(KEY).map(text)),
            ("jump", options.jump.map(text)),
            ("config", options.config.map(text)),
            ("password", self.winner(PASSWORD).map(|(_, value)| value.clone())),
            ("sudo_password", self.winner(SUDO_PASSWORD).map(|(_, value)| value.clone())),
        ];
        settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    fn options(&mut self) -> Options {
        let mut words = Vec::new();
        for name in OPTIONS {
            match self.value(name).map(|value| split(value.text()?, false)) {
                Some(Some(more)) => words.extend(more),
                Some(None) => self.notes.add(UNUSABLE, name),
                None => {}
            }
        }
        let options = Options::read(&words);
        for name in &options.others {
            self.notes.add("these ssh options belong in your SSH configuration", name);
        }
        options
    }

    fn parsed<T: FromStr>(&mut self, spellings: Spellings) -> Option<T> {
        let (name, value) = self.winner(spellings)?;
        let parsed = value.text().and_then(|text| text.parse().ok());
        if parsed.is_none() {
            self.notes.add(UNUSABLE, format!("{name} of {}", self.host.name));
        }
        parsed
    }

    fn winner(&mut self, spellings: Spellings) -> Option<(&'static str, &'a Loose)> {
        let name = spellings.iter().rfind(|name| self.host.variables.contains_key(*name))?;
        let value = self.value(name)?;
        for loser in spellings {
            if self.value(loser).is_some_and(|other| other.text() != value.text()) {
                self.notes.add("where a host has both, Ansible takes the first", format!("{name} and {loser}"));
            }
        }
        Some((name, value))
    }

    fn value(&self, name: &str) -> Option<&'a Loose> {
        self.host.variables.get(name)?.value.as_ref().filter(|value| **value != Loose::Nothing)
    }
}
