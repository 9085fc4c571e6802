//! Our record on each host, in `/var/lib/kubewright`. Format 1:
//!
//! | Entry | Holds |
//! | --- | --- |
//! | `format` | `1` |
//! | `cluster`, `node`, `ca` | the cluster's name, the name that the host joined under, and the digest of the CA |
//! | `adopted` | present on a node that something else set up, until it is reset |
//! | `former-ca` | after a reset, the CA that was, by which a node that missed the reset is known |
//! | `journal` | `init`, `join`, `restore` or `reset`, from just before that starts until it has succeeded |
//! | `settings`, `before-change/` | what kubeadm last gave this node, as JSON; during a change to that, what to go back to |
//! | `files` | the paths of `control_plane_files` that we wrote |
//! | `upgrading` | `apply` or `node`, while that `kubeadm upgrade` has yet to succeed |
//! | `former-node` | the Node, as JSON, while `migrate` makes it anew |
//! | `renewing` | present while the timer renews the certificates |
//! | `drained` | present while `roll` lets a role reboot the node |
//! | `etcd-was-empty` | present from when an external etcd was found empty until the init that followed has succeeded |
//! | `backups/`, `cargo/` | the last backups taken before something risky; files that we sent, by digest, until they are used |
//! | `programs` | a line for each program that we installed from a plain release, with its version; 0.0.0 until that is whole |
//! | `repository/` | a bundle's packages, while they are installed |
//! | `unproved` | present from a change until the proof that follows it |
//! | `made`, `originals/` | the paths that we created, and copies of the files that we replaced |
//! | `secret-paths` | the files that we wrote a secret to, whose old lines no plan shows |
//! | `pending/` | restarts and reloads that are owed |
//! | `tickets/` | the ids of join tokens that may still exist |
//! | `downloads/`, `upload.*` | the digests of what was downloaded; roles' files on their way to their place |
//! | `etcd-data` | the folder that a reset under way has yet to clear |
//! | `peers`, `firewall`, `images` | the last list of nodes, the rules that we added, kubeadm's images |

use std::collections::BTreeMap;

use crate::inventory::Program;
use crate::model::{Version, digest};
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Reply, Script, template};

pub const FOLDER: &str = "/var/lib/kubewright";
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    /// Whether we have ever changed this host.
    pub exists: bool,
    pub cluster: Option<String>,
    pub node: Option<String>,
    pub ca: Option<CaDigest>,
    pub former_ca: Option<CaDigest>,
    pub adoption: Option<Adoption>,
    /// The list of nodes, as this host last heard it.
    pub peers: String,
    pub settings: Option<String>,
    /// Whether a change to the settings was neither finished nor taken back.
    pub is_unsettled: bool,
    pub is_upgrading: bool,
    pub former_node: Option<String>,
    pub unfinished: Option<Operation>,
    pub unproved: bool,
    pub tickets: Vec<String>,
    pub programs: BTreeMap<Program, Version>,
}

/// Of a node that something else set up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Adoption {
    /// The inventory claims it, and the record says here what it is to say on the host.
    Claimed,
    Recorded,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operation {
    Init,
    Join,
    Restore,
    Reset,
}

impl Operation {
    pub fn word(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Join => "join",
            Self::Restore => "restore",
            Self::Reset => "reset",
        }
    }
}

/// What identifies a cluster: the SHA-256 of its CA certificate's base64 text, without line breaks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CaDigest(String);

impl CaDigest {
    pub fn of(pem: &str) -> Self {
        let first = pem.lines().map(str::trim).skip_while(|line| !line.starts_with("-----BEGIN")).skip(1);
        Self(digest(first.take_while(|line| !line.starts_with("-----")).collect::<String>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Record {
    /// Whether we set this node up.
    pub fn is_our_node(&self) -> bool {
        self.cluster.is_some() && self.adoption.is_none()
    }

    pub(super) fn parse(facts: &Reply) -> Result<Self> {
        let entry = |name: &str| {
            let frame = facts.frames().find(|frame| frame.label == "record" && frame.detail == name);
            frame.map(|frame| frame.text().trim().to_owned()).filter(|text| !text.is_empty())
        };
        if let Some(format) = entry("format").filter(|format| *format != FORMAT.to_string()) {
            return Err(Problem::new(format!(
                "{FOLDER} has format {format}, and this kubewright reads format {FORMAT}"
            ))
            .hint("use the newer kubewright that last changed this host"));
        }
        let has = |name: &str| facts.frames().any(|frame| frame.label == "record" && frame.detail == name);
        let program = |line: &str| {
            let (name, version) = line.split_once(' ')?;
            Some((serde_json::from_value(name.into()).ok()?, version.parse().ok()?))
        };
        let journal = entry("journal");
        Ok(Self {
            exists: entry("format").is_some(),
            cluster: entry("cluster"),
            node: entry("node"),
            ca: entry("ca").map(CaDigest),
            former_ca: entry("former-ca").map(CaDigest),
            adoption: has("adopted").then_some(Adoption::Recorded),
            peers: entry("peers").unwrap_or_default(),
            settings: entry("settings"),
            is_unsettled: has("before-change"),
            is_upgrading: has("upgrading"),
            former_node: entry("former-node"),
            unfinished: [Operation::Init, Operation::Join, Operation::Restore, Operation::Reset]
                .into_iter()
                .find(|known| Some(known.word()) == journal.as_deref()),
            unproved: has("unproved"),
            programs: entry("programs").unwrap_or_default().lines().filter_map(program).collect(),
            tickets: facts.frames().filter(|frame| frame.label == "ticket").map(|frame| frame.detail.clone()).collect(),
        })
    }
}

/// A script that can write to the record.
pub fn script(purpose: impl ToString) -> Script {
    Script::to(purpose).set("record", FOLDER).set("record_format", FORMAT).code(template!("host/record.sh"))
}

/// Writes what `claimed` says. `cluster` comes last, since it is what makes the rest count.
pub async fn adopt(host: &Connection, claimed: &Record) -> Result<()> {
    let entries = [
        ("adopted", Some("")),
        ("node", Some(host.name().as_str())),
        ("settings", claimed.settings.as_deref()),
        ("ca", claimed.ca.as_ref().map(CaDigest::as_str)),
        ("cluster", claimed.cluster.as_deref()),
    ];
    let write =
        |script: Script, (name, value): (&str, Option<&str>)| script.call("note", [name, value.unwrap_or_default()]);
    host.change(&entries.into_iter().fold(script("write the host's record"), write)).await?.ok().map(drop)
}

/// An entry that says all by being there.
#[derive(Clone, Copy)]
pub enum Flag {
    Unproved,
    Drained,
}

pub async fn set(host: &Connection, flag: Flag, is_set: bool) -> Result<()> {
    let name = match flag {
        Flag::Unproved => "unproved",
        Flag::Drained => "drained",
    };
    let code = if is_set { r#": >"$record/$name""# } else { r#"rm -f "$record/$name""# };
    host.change(&script("update the host's record").set("name", name).code(code)).await?.ok().map(drop)
}

/// The pause image of the host's cluster, which every node has.
pub async fn pause_image(host: &Connection) -> Result<String> {
    let reply = host.ask(&script("find the pause image").code(r#"grep /pause: "$record/images""#)).await?.ok()?;
    Ok(reply.stdout().trim().to_owned())
}
