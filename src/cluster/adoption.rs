//! Taking over a cluster that something else built. Its settings are read as `export` reads them, and
//! recorded as if we had made them, so that only what the inventory says otherwise is a change.

use std::path::Path;

use super::export;
use super::fleet::{Machine, Survey};
use super::layout::Layout;
use super::member::Member;
use crate::host::record::Adoption;
use crate::inventory::yaml::Document;
use crate::inventory::{Cluster, Host, Inventory};
use crate::kube::settings::Part;
use crate::kube::{Node, Shared};
use crate::report::{Problem, Result, names};
use crate::role::Change;

pub fn is_due(member: &Member) -> bool {
    member.facts.record.adoption == Some(Adoption::Claimed)
}

pub fn change() -> Change {
    let what = "note that it is this inventory's node, and leave its set-up as it is".to_owned();
    Change { role: "adopt".to_owned(), what, diff: None, certain: true, disruptive: false }
}

pub fn require_recorded(survey: &Survey) -> Result<()> {
    refuse(&foreign_parts(survey))?;
    match names(claimed(survey).map(|machine| &machine.host.name)).as_str() {
        "" => Ok(()),
        hosts => Err(Problem::new(format!("kubewright has yet to take over {hosts}"))
            .hint("run `kubewright apply` once, with the version that the cluster runs")),
    }
}

/// Gives the members that are due their settings as they are. Returns what our ConfigMap would say of the cluster.
pub async fn read(cluster: &Cluster, survey: &Survey<'_>, members: &mut [Member<'_>]) -> Result<Option<Shared>> {
    if !members.iter().any(is_due) {
        return Ok(None);
    }
    refuse(&foreign_parts(survey))?;
    let found = export::describe(survey).await?;
    refuse(&found.obstacles)?;
    let mut written = found.inventory;
    let kept = export::take_secrets(&mut serde_json::json!(cluster.kubeadm));
    if let Some(name) = export::take_secrets(&mut written.get("kubeadm").cloned().unwrap_or_default())
        .iter()
        .find(|name| !kept.contains(name))
    {
        return Err(Problem::new(format!(
            "the cluster's kubeadm settings have `{name}`, a secret that the inventory lacks"
        ))
        .hint("put it back under `kubeadm`, or take it out of the cluster first"));
    }
    written["name"] = cluster.name.as_str().into();
    let as_it_is = Inventory::parse(&Document::new("the cluster's own settings", &written.to_string()), Path::new(""))
        .map_err(Problem::at_run_time)?;

    let mut hosts = Vec::new();
    for member in members.iter().filter(|member| is_due(member)) {
        let is_there = found.snapshot.node(member.name()).and_then(Node::address) == Some(member.address());
        let own = as_it_is.nodes().find(|host| is_there && host.name == *member.name()).ok_or_else(|| {
            Problem::new(format!("the cluster has no node named {} at {}", member.name(), member.address()))
                .hint("list each node under the name and address that `export` gives it")
        })?;
        hosts.push(Host { kubelet: own.kubelet.clone(), ..member.host.clone() });
    }
    let due: Vec<_> = members
        .iter()
        .filter(|member| is_due(member))
        .zip(&hosts)
        .map(|(member, host)| Member { host, ..member.clone() })
        .collect();
    let layout = Layout::new(&as_it_is, super::described_by(&as_it_is)?, found.version, &due, &found.snapshot)?;
    let settings: Vec<_> =
        due.iter().map(|member| layout.config.settings(&layout.node_config(member)).to_string()).collect();
    let mut shared = layout.shared;
    // kubeadm's own copy may lack flags that were added by hand, and an upgrade would then drop them.
    shared.digests.remove(&Part::Settings);
    for (member, settings) in members.iter_mut().filter(|member| is_due(member)).zip(settings) {
        member.facts.record.settings = Some(settings);
    }
    Ok(Some(shared))
}

fn claimed<'s, 'a>(survey: &'s Survey<'a>) -> impl Iterator<Item = &'s Machine<'a>> {
    survey
        .machines
        .iter()
        .filter(|machine| machine.host.is_node() && machine.facts.record.adoption == Some(Adoption::Claimed))
}

/// One line for each kind of part, with the hosts that have it.
pub fn foreign_parts(survey: &Survey) -> Vec<String> {
    let mut hosts = indexmap::IndexMap::<_, Vec<_>>::new();
    for machine in
        survey.machines.iter().filter(|machine| survey.cluster.is_none() || machine.facts.record.adoption.is_some())
    {
        machine.facts.foreign_parts.iter().for_each(|part| hosts.entry(part).or_default().push(&machine.host.name));
    }
    hosts.into_iter().map(|(part, hosts)| format!("it has {part}, on {}", names(hosts))).collect()
}

fn refuse(obstacles: &[String]) -> Result<()> {
    if obstacles.is_empty() {
        return Ok(());
    }
    let problem = obstacles.iter().fold(Problem::new("kubewright cannot safely change this cluster"), Problem::cause);
    Err(problem.hint("`status`, `doctor`, `kubeconfig`, `tunnel`, `exec` and `apply --role NAME` work on it. For the rest, keep to what built it"))
}
