//! Our record on each host, in `/var/lib/kubewright`. Format 1:
//!
//! | Entry | Holds |
//! | --- | --- |
//! | `format` | `1` |
//! | `cluster`, `node`, `ca` | the cluster's name, the name that the host joined under, and the digest of the CA |
//! | `former-ca` | after a reset, the CA that was, by which a node that missed the reset is known |
//! | `journal` | `init`, `join` or `reset`, from just before that starts until it has succeeded |
//! | `unproved` | present from a change until the proof that follows it |
//! | `made`, `originals/` | the paths that we created, and copies of the files that we replaced |
//! | `secret-paths` | the files that we wrote a secret to, whose old lines no plan shows |
//! | `pending/` | restarts and reloads that are owed |
//! | `tickets/` | the ids of join tokens that may still exist |
//! | `downloads/`, `upload.*` | the digests of what was downloaded; roles' files on their way to their place |
//! | `etcd-data` | the folder that a reset under way has yet to clear |
//! | `peers`, `firewall`, `images` | the last list of nodes, the rules that we added, kubeadm's images |

use crate::model::digest;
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
    /// The names of the cluster's nodes, as this host last heard them.
    pub peers: Vec<String>,
    pub unfinished: Option<Operation>,
    pub unproved: bool,
    pub tickets: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operation {
    Init,
    Join,
    Reset,
}

impl Operation {
    pub fn word(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Join => "join",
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
        let journal = entry("journal");
        Ok(Self {
            exists: entry("format").is_some(),
            cluster: entry("cluster"),
            node: entry("node"),
            ca: entry("ca").map(CaDigest),
            former_ca: entry("former-ca").map(CaDigest),
            peers: entry("peers")
                .iter()
                .flat_map(|list| list.lines())
                .filter_map(|line| Some(line.split_once(' ')?.0.to_owned()))
                .collect(),
            unfinished: [Operation::Init, Operation::Join, Operation::Reset]
                .into_iter()
                .find(|known| Some(known.word()) == journal.as_deref()),
            unproved: facts.frames().any(|frame| frame.label == "record" && frame.detail == "unproved"),
            tickets: facts.frames().filter(|frame| frame.label == "ticket").map(|frame| frame.detail.clone()).collect(),
        })
    }
}

/// A script that can write to the record.
pub fn script(purpose: impl ToString) -> Script {
    Script::to(purpose).set("record", FOLDER).set("record_format", FORMAT).code(template!("host/record.sh"))
}

pub async fn set_unproved(host: &Connection, unproved: bool) -> Result<()> {
    let code = if unproved { r#": >"$record/unproved""# } else { r#"rm -f "$record/unproved""# };
    host.change(&script("update the host's record").code(code)).await?.ok().map(drop)
}

/// The pause image of the host's cluster, which every node has.
pub async fn pause_image(host: &Connection) -> Result<String> {
    let reply = host.ask(&script("find the pause image").code(r#"grep /pause: "$record/images""#)).await?.ok()?;
    Ok(reply.stdout().trim().to_owned())
}
