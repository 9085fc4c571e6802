//! What a host can reach: other hosts' ports, and the sources.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Authority, Version};
use crate::report::{Result, names};
use crate::sources::{self, Door};
use crate::ssh::{Connection, Script, template};

/// What to try. Whatever is absent is not needed.
#[derive(Default)]
pub struct Errand {
    pub doors: Vec<SocketAddr>,
    /// The `deb` or `rpm` folder of a minor, and the URL of the deb repository's key.
    pub repository: Option<(String, String)>,
    pub registry: Option<Door>,
    pub mirrors: Vec<Door>,
    /// The cluster's endpoint, and whether it must answer. One with no cluster behind it yet need only resolve.
    pub endpoint: Option<(Authority, bool)>,
    /// An address that nobody should have.
    pub spare: Option<IpAddr>,
}

#[derive(Debug, Default)]
pub struct Reach {
    pub blocked: Vec<SocketAddr>,
    /// URLs, each with what went wrong.
    pub unreachable: Vec<(String, String)>,
    /// The Kubernetes versions that the repository has, if it says.
    pub offered: Option<Vec<Version>>,
    /// The id of the repository's key and the day that it expired, if it has.
    pub expired_key: Option<(String, String)>,
    /// The repository, if its index is not signed by its key.
    pub forged: Option<String>,
    /// The mirrors that do not answer, each with what went wrong.
    pub silent: Vec<(String, String)>,
    /// What is wrong with the endpoint.
    pub endpoint: Option<String>,
}

impl Errand {
    pub async fn run(&self, host: &Connection) -> Result<Reach> {
        if self.doors.is_empty()
            && self.repository.is_none()
            && self.registry.is_none()
            && self.mirrors.is_empty()
            && self.endpoint.is_none()
            && self.spare.is_none()
        {
            return Ok(Reach::default());
        }
        let (repository, key) = self.repository.clone().unwrap_or_default();
        let script = Script::to("try what the host can reach").within(Duration::from_secs(150));
        let script = script
            .set("repository", &repository)
            .set("key", key)
            .set("endpoint", self.endpoint.as_ref().map_or("", |(endpoint, _)| endpoint.host.as_str()))
            .set("port", names(self.endpoint.iter().filter(|(_, is_up)| *is_up).map(|(endpoint, _)| endpoint.port)))
            .set("spare", names(self.spare));
        let mut script =
            script.call("set --", &self.doors).code(template!("host/download.sh")).code(template!("host/probe.sh"));
        if let Some(door) = &self.registry {
            script = script.call("try_registry", [&door.url, &door.authority]);
        }
        for door in &self.mirrors {
            script = script.code("{").call("try_mirror", [&door.url, &door.authority]).code("} &");
        }
        let script = script.code("wait; frame silent");
        let reply = host.ask(&script).await?.ok()?;

        let signature = reply.get("signature").unwrap_or_default();
        let status = |word: &str| {
            signature
                .lines()
                .find_map(|line| line.strip_prefix("[GNUPG:] ")?.strip_prefix(word)?.split_whitespace().next())
        };
        let expiry = status("KEYEXPIRED").and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
        let failures = reply.frames().filter(|frame| frame.label == "unreachable");
        Ok(Reach {
            blocked: reply.get("blocked").unwrap_or_default().lines().flat_map(str::parse).collect(),
            unreachable: failures
                .map(|frame| (frame.detail.clone(), frame.text().lines().next().unwrap_or_default().to_owned()))
                .collect(),
            forged: status("BADSIG")
                .or(status("NO_PUBKEY"))
                .filter(|_| status("GOODSIG").is_none())
                .map(|_| repository),
            silent: reply
                .get("silent")
                .unwrap_or_default()
                .lines()
                .filter_map(|line| line.split_once(' '))
                .map(|(url, why)| (url.to_owned(), why.to_owned()))
                .collect(),
            endpoint: reply.get("endpoint").map(|why| why.trim().to_owned()),
            offered: reply.get("index").map(|index| sources::versions_in(&index)),
            expired_key: status("EXPKEYSIG")
                .zip(expiry)
                .map(|(id, expiry)| (id.to_owned(), expiry.strftime("%F").to_string())),
        })
    }
}
