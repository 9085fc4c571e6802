//! Looking at a whole cluster, whoever built it, for what is wrong. Nothing here changes a host.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::{join_all, join3};
use serde::Serialize;
use serde_json::json;

use super::fleet::{Fleet, Machine};
use crate::checks::doctor::{self, Case, Finding, Patient, Weight, probes};
use crate::host::Depth;
use crate::host::etcd::MemberState;
use crate::kube::examination::{ClusterView, Examination};
use crate::kube::{Etcd, Roster};
use crate::model::Name;
use crate::report::{self, Problem, Result};

/// For the look that follows a failure.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub struct Diagnosis {
    /// Those that were examined.
    pub hosts: Vec<Name>,
    pub findings: Vec<Finding>,
    /// All that was read, as files for a report.
    #[serde(skip)]
    pub files: BTreeMap<String, String>,
}

pub async fn examine(fleet: &Fleet<'_>) -> Result<Diagnosis> {
    let survey = fleet.survey_to(Depth::Thorough, None).await?;
    let is_in_it = |machine: &&Machine| machine.facts.ca.is_some() || machine.facts.etcd.state != MemberState::Absent;
    let is_meant = |host: &crate::inventory::Host| fleet.inventory.cluster.is_none() || host.serves_the_cluster();
    let machines: Vec<_> = survey.machines.iter().filter(|machine| is_meant(machine.host)).filter(is_in_it).collect();
    let mut unreachable: Vec<_> = survey.unreachable.iter().filter(|(host, _)| is_meant(host)).cloned().collect();
    if machines.is_empty() && unreachable.is_empty() {
        return Err(Problem::new("there is no cluster on these hosts")
            .hint("`kubewright plan` checks hosts that have yet to join one"));
    }

    fleet.reporter.stage("Examining");
    let everyone: Vec<_> = machines.iter().map(|machine| &machine.facts).collect();
    let examinations = machines
        .iter()
        .enumerate()
        .map(async |(index, machine)| Examination::of(machine.connection, &probes::of(index, &everyone)).await);
    // A host answers two questions at a time. Without a quorum these two are the slowest, so neither may wait for the other.
    let (api, roster, examinations) = join3(view(&machines), roster(&machines), join_all(examinations)).await;
    let mut patients = Vec::new();
    for (machine, examination) in machines.iter().zip(examinations) {
        match examination {
            Ok(seen) => patients.push(Patient { host: machine.host, facts: &machine.facts, seen }),
            Err(problem) => unreachable.push((machine.host, problem)),
        }
    }
    let case = Case {
        cluster: fleet.inventory.cluster.as_ref(),
        patients,
        unreachable,
        api,
        roster,
        now: jiff::Timestamp::now(),
    };
    let hosts = case.patients.iter().map(|patient| patient.host.name.clone()).collect();
    Ok(Diagnosis { hosts, findings: doctor::diagnose(&case), files: files(&case) })
}

/// Gives each problem that is only a symptom its cause, if one can be found.
pub async fn explain(fleet: &Fleet<'_>, problems: &mut [Problem]) {
    if !problems.iter().any(Problem::is_a_symptom) {
        return;
    }
    fleet.reporter.stage("Looking for the cause");
    let Ok(Ok(Diagnosis { findings, .. })) = tokio::time::timeout(PATIENCE, Box::pin(examine(fleet))).await else {
        return;
    };
    for problem in problems.iter_mut().filter(|problem| problem.is_a_symptom()) {
        let words: Vec<_> = problem.message().split([' ', ',']).collect();
        let is_named = |finding: &&Finding| finding.hosts.iter().any(|host| words.contains(&host.as_str()));
        // A host that does not answer has had an error of its own.
        let causes =
            || findings.iter().filter(|finding| finding.weight != Weight::Risk && finding.cause != "unreachable");
        let Some(finding) = causes().find(is_named).or(causes().find(|finding| finding.weight == Weight::WideCause))
        else {
            continue;
        };
        let hint = problem
            .advice()
            .filter(|advice| !finding.fix.contains(*advice))
            .map_or(finding.fix.clone(), |advice| format!("{}\n      {advice}", finding.fix));
        *problem =
            std::mem::take(problem).cause(format!("{} ({})", finding.title, finding.evidence[0])).with_hint(hint);
    }
}

/// Through the first API server that answers. One that is slow to refuse ends the search, to keep it short.
async fn view(machines: &[&Machine<'_>]) -> Option<Result<ClusterView>> {
    let mut control_planes: Vec<_> = machines.iter().filter(|machine| machine.facts.api_server.is_some()).collect();
    control_planes.sort_by_key(|machine| (!machine.facts.listens("kube-apiserver"), !machine.facts.listens("etcd")));
    let (started, mut outcome) = (Instant::now(), None);
    for machine in control_planes {
        if outcome.insert(ClusterView::of(machine.connection).await).is_ok() || started.elapsed().as_secs() >= 2 {
            break;
        }
    }
    outcome
}

/// From the last host that can tell, since the first is busy with the API.
async fn roster(machines: &[&Machine<'_>]) -> Option<Roster> {
    let can_tell = |machine: &&&Machine| {
        let is_elsewhere =
            machine.facts.api_server.is_some() && !machine.facts.has_kubernetes_file("manifests/etcd.yaml");
        machine.facts.has("curl") && (machine.facts.listens("etcd") || is_elsewhere)
    };
    let mut able: Vec<_> = machines.iter().filter(can_tell).collect();
    // A member need not let other members' hosts in at its port for clients, but must let a control plane.
    able.sort_by_key(|machine| (machine.facts.api_server.is_some(), machine.facts.listens("etcd")));
    Etcd(able.last()?.connection).glance().await.ok()
}

fn files(case: &Case) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for Patient { host, facts, seen } in &case.patients {
        let listeners: Vec<_> =
            facts.listeners.iter().map(|listener| format!("{} {}", listener.port, listener.program)).collect();
        let more = json!({
            "kubelet": facts.kubelet, "containerd": facts.containerd, "api_server": facts.api_server, "listeners": listeners,
            "free_mib": facts.free_mib, "clock_ahead": facts.clock_ahead, "certificates_expire": seen.expiry.map(|end| end.to_string()),
        });
        files.insert(format!("hosts/{}/facts.json", host.name), format!("{:#}\n", json!([facts, more])));
        let parts = seen.parts.iter().filter(|(_, text)| !text.trim().is_empty());
        files.extend(parts.map(|(label, text)| {
            (format!("hosts/{}/{}.txt", host.name, label.replace([' ', ':'], "-")), text.clone())
        }));
    }
    if let Some(Ok(view)) = &case.api {
        let nodes = view.nodes.iter().map(|node| {
            json!({"name": node.name(), "address": node.address(), "pods": node.pod_range(), "kubelet": node.version(), "ready": node.is_ready(), "why": report::scrubbed(node.why())})
        });
        files.insert("api/nodes.json".to_owned(), format!("{:#}\n", json!(nodes.collect::<Vec<_>>())));
        files.extend(view.tables.iter().map(|(name, rows)| (format!("api/{name}.tsv"), rows.clone())));
    }
    files.extend(case.roster.iter().map(|roster| ("etcd.txt".to_owned(), format!("{roster:#?}\n"))));
    files
}
