//! etcd's members, and what its quorum can spare.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::{ETCD_PORTS, https, scripts};
use crate::report::{Problem, Result, names};
use crate::ssh::{Connection, Reply, Script};

/// Whichever etcd a host uses: that of its API server, or its own member.
#[derive(Clone, Copy)]
pub struct Etcd<'a>(pub &'a Connection);

#[derive(Debug, Clone, Default)]
pub struct Roster(pub Vec<EtcdMember>);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct EtcdMember {
    #[serde(rename = "ID")]
    id: String,
    /// Empty until it has started.
    pub name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
    pub is_healthy: bool,
}

#[derive(Deserialize)]
struct List {
    members: Vec<EtcdMember>,
}

impl Etcd<'_> {
    pub async fn roster(self) -> Result<Roster> {
        self.roster_by(self.script("list etcd's members")).await
    }

    /// The same within seconds, also from an etcd that has no quorum.
    pub async fn glance(self) -> Result<Roster> {
        self.roster_by(
            scripts::on(self.0, "list etcd's members").code("health_seconds=2.5; find_etcd; pick_member etcd_curl"),
        )
        .await
    }

    async fn roster_by(self, script: Script) -> Result<Roster> {
        let reply = self.ask(script.code("roster")).await?;
        let List { mut members } = serde_json::from_str(&reply.get("members").unwrap_or_default())
            .context("etcd's list of members is not JSON")?;
        let healthy = reply.get("healthy").unwrap_or_default();
        for member in &mut members {
            member.is_healthy = healthy.lines().any(|url| member.client_urls.iter().any(|own| own == url));
        }
        Ok(Roster(members))
    }

    pub async fn remove(self, member: &EtcdMember) -> Result<()> {
        self.call(&format!("remove {} from etcd", member.title()), "remove", json!({"ID": member.id})).await
    }

    /// A learner does not count towards the quorum until it has caught up.
    pub async fn add_learner(self, address: IpAddr) -> Result<()> {
        let request = json!({"peerURLs": [https(address, ETCD_PORTS[1])], "isLearner": true});
        self.call(&format!("add {address} to etcd"), "add", request).await
    }

    pub async fn promote(self, member: &EtcdMember) -> Result<()> {
        self.call(&format!("give {} a vote in etcd", member.title()), "promote", json!({"ID": member.id})).await
    }

    pub async fn has_keys(self, prefix: &str) -> Result<bool> {
        let script =
            self.script("count etcd's keys").set("prefix", prefix).code(r#"! has_keys "$prefix" || frame found"#);
        Ok(self.ask(script).await?.get("found").is_some())
    }

    /// The first bytes of every value under `prefix`.
    pub(super) async fn value_starts(self, prefix: &str) -> Result<Vec<Vec<u8>>> {
        let script =
            self.script("read how etcd's values are encrypted").within(scripts::LONG).call("value_starts", [prefix]);
        let reply = self.ask(script).await?;
        let (mut starts, mut expected) = (Vec::new(), None);
        for line in reply.stdout().lines() {
            match line.strip_prefix("count ") {
                Some(count) => expected = count.parse().ok(),
                None => starts.extend(BASE64_STANDARD.decode(line)),
            }
        }
        // A value that was missed might be the one that needs a key.
        if expected != Some(starts.len()) {
            return Err(
                Problem::new(format!("etcd's values under {prefix} could not all be read")).output(&reply.stderr)
            );
        }
        Ok(starts)
    }

    /// etcd refuses a change for some seconds after the last one.
    async fn call(self, purpose: &str, verb: &str, request: serde_json::Value) -> Result<()> {
        let script = scripts::with_control_plane(scripts::with_kubectl(purpose, [127, 0, 0, 1].into()), self.0);
        let arguments = [format!("cluster/member/{verb}"), request.to_string()];
        scripts::run(self.0, script.code("find_etcd; pick_member").call("patiently etcd_call", arguments)).await
    }

    fn script(self, purpose: &str) -> Script {
        scripts::on(self.0, purpose).code("find_etcd; pick_member")
    }

    async fn ask(self, script: Script) -> Result<Reply> {
        self.0
            .ask(&script)
            .await?
            .ok()
            .map_err(|problem| problem.under(format!("etcd does not answer {}", self.0.name())))
    }
}

impl EtcdMember {
    pub fn address(&self) -> Option<IpAddr> {
        self.peer_urls.iter().find_map(|url| url.split_once("://")?.1.parse().ok()).map(|door: SocketAddr| door.ip())
    }

    pub fn title(&self) -> String {
        if self.name.is_empty() { names(&self.peer_urls) } else { self.name.clone() }
    }

    /// As `--initial-cluster` has it.
    pub fn entry(&self) -> String {
        format!("{}={}", self.name, self.peer_urls.first().map_or("", String::as_str))
    }
}

impl Roster {
    pub fn at(&self, address: IpAddr) -> Option<&EtcdMember> {
        self.0.iter().find(|member| member.address() == Some(address))
    }

    /// With one or two members, none can stop without the API pausing.
    pub fn is_fragile(&self) -> bool {
        self.voters().count() <= 2
    }

    /// Refuses to let the member at `address` stop for a while, if quorum needs it and that can be helped.
    pub fn may_stop(&self, address: IpAddr) -> Result<()> {
        let Some(member) = self.at(address).filter(|member| !member.is_learner) else { return Ok(()) };
        let (voters, others) = (self.voters().count(), self.healthy_besides(address));
        let is_safe = others > voters / 2 || (self.is_fragile() && others == voters - 1);
        if is_safe { Ok(()) } else { Err(self.refusal(format!("{} cannot be stopped", member.title()))) }
    }

    /// Refuses to let the members at `addresses` go for good, unless those that stay have a quorum.
    pub fn may_lose(&self, addresses: &[IpAddr]) -> Result<()> {
        let (leaving, staying): (Vec<_>, Vec<_>) =
            self.voters().partition(|member| member.address().is_some_and(|address| addresses.contains(&address)));
        if leaving.is_empty() || staying.iter().filter(|member| member.is_healthy).count() > staying.len() / 2 {
            return Ok(());
        }
        Err(self.refusal(format!("{} cannot be removed", names(leaving.iter().map(|member| member.title())))))
    }

    /// A new member raises the quorum, so all that stay must be well. Those at `lost` have no data, and are taken out first.
    pub fn may_grow(&self, lost: &[IpAddr]) -> Result<()> {
        let mut staying =
            self.0.iter().filter(|member| member.address().is_none_or(|address| !lost.contains(&address)));
        match staying.find(|member| !member.is_healthy) {
            None => Ok(()),
            Some(sick) => Err(Problem::new(format!("etcd's member {} is not healthy", sick.title())).hint(format!(
                "bring it back first; or, if it is gone for good, run `kubewright remove {}`",
                sick.name
            ))),
        }
    }

    pub fn voters(&self) -> impl Iterator<Item = &EtcdMember> {
        self.0.iter().filter(|member| !member.is_learner)
    }

    fn healthy_besides(&self, address: IpAddr) -> usize {
        self.voters().filter(|member| member.is_healthy && member.address() != Some(address)).count()
    }

    fn refusal(&self, headline: String) -> Problem {
        let sick = names(self.voters().filter(|member| !member.is_healthy).map(EtcdMember::title));
        let problem = Problem::new(format!("{headline}: etcd would lose its quorum"));
        if sick.is_empty() {
            return problem.hint("keep at least one member; `reset` takes a whole cluster down");
        }
        problem
            .cause(format!("of its {} members, these do not answer: {sick}", self.voters().count()))
            .hint("bring those back first, or `remove` the ones that are gone for good")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A member for each letter: `u` is up, and `d` is down.
    fn roster(states: &str) -> Roster {
        let member = |(index, state)| EtcdMember {
            name: format!("cp{index}"),
            peer_urls: vec![format!("https://192.0.2.{index}:2380")],
            is_healthy: state == 'u',
            ..EtcdMember::default()
        };
        Roster(states.chars().enumerate().map(member).collect())
    }

    #[test]
    fn the_first_member_stops_or_goes_only_if_quorum_can_spare_it() {
        let first = [192, 0, 2, 0].into();
        for (states, may_stop, may_go) in [
            ("u", true, false),
            ("uu", true, true),
            ("uuu", true, true),
            ("uud", false, false),
            ("duu", true, true),
            ("uuud", false, true),
            ("uuuud", true, true),
            ("uuudd", false, false),
        ] {
            let verdicts = (roster(states).may_stop(first).is_ok(), roster(states).may_lose(&[first]).is_ok());
            assert_eq!(verdicts, (may_stop, may_go), "{states}");
        }
    }

    #[test]
    fn etcd_grows_past_a_wiped_member_but_not_past_a_silent_one() {
        assert!(roster("uud").may_grow(&[[192, 0, 2, 2].into()]).is_ok());
        assert_eq!(roster("uud").may_grow(&[]).unwrap_err().message(), "etcd's member cp2 is not healthy");
    }
}
