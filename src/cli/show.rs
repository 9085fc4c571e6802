//! Results as text for people.

use std::fmt::Write;
use std::path::Path;

use indexmap::IndexMap;

use super::arguments::DEFAULT_FILE;
use crate::cluster::doctor::Diagnosis;
use crate::cluster::exec::Results;
use crate::cluster::status::{State, Status};
use crate::cluster::{Action, Fate, HostPreview, Outline, Preview, Proof, Summary};
use crate::inventory::{Inventory, Kind};
use crate::kube::certificates::LAST_DAYS;
use crate::model::{Name, Version};
use crate::report::{count, names, table};
use crate::role::{Change, Library};
use crate::ssh::quote;

/// Nothing renews a CA, so its end is announced early.
const CA_WARNING_DAYS: i64 = 365;

const MOST_SIGNS: usize = 6;

/// A path as it can be pasted into a shell.
pub fn word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) { text.into_owned() } else { quote(&text) }
}

pub fn file_option(path: &Path) -> String {
    if path == Path::new(DEFAULT_FILE) { String::new() } else { format!(" -f {}", word(path)) }
}

pub fn inventory(inventory: &Inventory) -> String {
    let number_of = |kind| inventory.hosts.iter().filter(|host| host.kind == kind).count();
    let hosts = names(
        Kind::ALL.into_iter().filter(|kind| number_of(*kind) > 0).map(|kind| count(number_of(kind), kind.title())),
    );
    let cluster = inventory
        .cluster
        .as_ref()
        .map(|cluster| format!("the cluster {}, Kubernetes {}, ", cluster.name, cluster.kubernetes));
    let roles =
        if inventory.roles.is_empty() { String::new() } else { format!(", {}", count(inventory.roles.len(), "role")) };
    format!("{} is valid: {}{hosts}{roles}.\n", inventory.path.display(), cluster.unwrap_or_default())
}

pub fn preview(preview: &Preview, verbose: bool) -> String {
    if !preview.has_changes() {
        return if preview.problems.is_empty() { "Nothing to change.\n" } else { "Nothing else to change.\n" }
            .to_owned();
    }
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for host in preview.hosts.iter().filter(|host| host.has_changes()) {
        alike.entry(host_preview(host, verbose)).or_default().push(&host.name);
    }
    let mut text = format!("Plan for {}:\n", heading(preview.cluster.as_ref(), preview.kubernetes));
    text.extend(alike.iter().map(|(changes, hosts)| format!("\n{}{changes}", names(hosts))));
    if !preview.changes.is_empty() {
        text += "\nthe cluster\n";
        text.extend(preview.changes.iter().map(|change| format!("  {change}\n")));
    }
    text
}

fn heading(cluster: Option<&Name>, version: Option<Version>) -> String {
    let version = version.map(|version| format!(" (Kubernetes {version})")).unwrap_or_default();
    cluster.map_or("the hosts".to_owned(), |name| format!("{name}{version}"))
}

fn host_preview(host: &HostPreview, verbose: bool) -> String {
    let version = names(host.kubernetes);
    let action = match host.action {
        Action::Create => format!("  create the cluster: kubeadm init, at {version}\n"),
        Action::Join => format!("  join the cluster: kubeadm join, at {version}\n"),
        Action::Keep if host.owes_proof => "  prove it, which an earlier run did not\n".to_owned(),
        Action::Keep => String::new(),
    };
    let node_changes: String = host.node_changes.iter().map(|change| format!("  {change}\n")).collect();
    let [first, later] = [&host.changes, &host.later_changes].map(|all| changes(all, verbose));
    let reclaim = if host.reclaim {
        "  WIPE it of its old cluster: its pods, Kubernetes' files, etcd's data and the pod network\n"
    } else {
        ""
    };
    format!(" ({}, {})\n{reclaim}{first}{action}{node_changes}{later}", host.kind.title(), host.os)
}

/// Unless `verbose`, new files come without their content, and those of a built-in role are only counted.
fn changes(all: &[Change], verbose: bool) -> String {
    let (mut text, built_in) = (String::new(), Library::built_in_names());
    let is_new_file = |change: &Change| !verbose && change.what.starts_with("create /");
    for run in
        all.chunk_by(|a, b| a.role == b.role && built_in.contains(&a.role.as_str()) && is_new_file(a) && is_new_file(b))
    {
        let change = &run[0];
        let what = if run.len() == 1 { change.what.clone() } else { format!("create {}", count(run.len(), "file")) };
        let _ = writeln!(text, "  {}: {what}{}", change.role, if change.certain { "" } else { " (not yet known)" });
        let diff = change.diff.iter().filter(|_| !is_new_file(change)).flat_map(|diff| diff.lines());
        text.extend(diff.filter(|line| !line.starts_with("@@")).map(|line| format!("      {line}\n")));
    }
    text
}

pub fn outline(outline: &Outline) -> String {
    let sections =
        [("This will", &outline.steps), ("It destroys", &outline.destroys), ("Know that", &outline.cautions)];
    let section = |(title, lines): &(&str, &Vec<String>)| {
        format!(
            "{title}:\n{}",
            lines.iter().map(|line| format!("  {}\n", line.replace('\n', "\n  "))).collect::<String>()
        )
    };
    sections.iter().filter(|(_, lines)| !lines.is_empty()).map(section).collect()
}

pub fn summary(summary: &Summary) -> String {
    let mut by_fate = IndexMap::<_, Vec<_>>::new();
    for node in &summary.hosts {
        let fate = match &node.fate {
            Fate::Unchanged => "unchanged".to_owned(),
            Fate::Changed => "changed".to_owned(),
            Fate::Created => "created".to_owned(),
            Fate::Joined => "joined".to_owned(),
            Fate::Removed => "removed".to_owned(),
            Fate::Failed => "failed".to_owned(),
            Fate::Skipped => "skipped".to_owned(),
            Fate::Waiting { on } => format!("waiting on {on}"),
        };
        by_fate.entry(fate).or_default().push(&node.name);
    }
    let rows: Vec<_> = by_fate.into_iter().map(|(fate, nodes)| [format!("  {fate}"), names(nodes)]).collect();
    let proof = match summary.proof {
        Proof::NotNeeded => "",
        Proof::Proved if summary.hosts.iter().filter(|host| host.kind != Kind::Other).count() == 1 => {
            "Proved: a pod starts, and reaches DNS and a Service.\n"
        }
        Proof::Proved => "Proved: pods reach each other across nodes, DNS and a Service.\n",
        Proof::NotProved => "The cluster is not proved.\n",
        Proof::Failed => "The proof failed.\n",
    };
    if rows.is_empty() {
        return "There is nothing to do on these hosts.\n".to_owned();
    }
    format!("Summary for {}:\n{}{proof}", heading(summary.cluster.as_ref(), summary.kubernetes), table(&rows))
}

pub fn next_steps(inventory: &Path, cluster: &Name) -> String {
    format!(
        "\nUse it with:\n  kubewright kubeconfig{} --merge\n  kubectl --context {cluster} get nodes\n",
        file_option(inventory)
    )
}

pub fn status(status: &Status) -> String {
    let or_dash = |value: Option<String>| value.unwrap_or("-".to_owned());
    let mut rows = vec![["NODE", "KIND", "ADDRESS", "STATE", "VERSION", "SYSTEM"].map(String::from)];
    rows.extend(status.nodes.iter().map(|node| {
        let state = match node.state {
            State::Ready => "Ready",
            State::NotReady => "NotReady",
            State::NotJoined => "not joined",
            State::Unknown => "unknown",
        };
        let state = format!("{state}{}", if node.cordoned { ", cordoned" } else { "" });
        let version = or_dash(node.kubernetes.map(|version| version.to_string()));
        [
            node.name.clone(),
            node.kind.title().to_owned(),
            or_dash(node.address.clone()),
            state,
            version,
            or_dash(node.os.clone()),
        ]
    }));
    let headline = match status.kubernetes {
        Some(version) => format!("runs Kubernetes {version}"),
        None if status.control_planes.is_empty() => "does not exist yet".to_owned(),
        None => "does not answer".to_owned(),
    };
    let mut text = format!("{} {headline}\n\n{}\n", status.cluster, table(&rows));
    for control_plane in status.control_planes.iter().chain(&status.etcd_hosts) {
        let health = &control_plane.health;
        let etcd = if health.etcd_answers { "etcd answers" } else { "etcd DOES NOT ANSWER" };
        let certificates = match health.certificates_expire.as_ref().zip(health.days_left) {
            Some((date, ..0)) => format!("a certificate EXPIRED on {date}: run `kubewright certs renew`"),
            Some((date, ..LAST_DAYS)) => {
                format!("a certificate EXPIRES on {date}: run `kubewright certs renew`")
            }
            Some((date, days)) => format!("certificates last until {date} ({days} days)"),
            None => "its certificates cannot be read".to_owned(),
        };
        let _ = writeln!(text, "{}: {etcd}; {certificates}", control_plane.name);
    }
    if let Some(days @ ..CA_WARNING_DAYS) =
        status.control_planes.iter().filter_map(|each| each.health.ca_days_left).min()
    {
        let _ = writeln!(text, "The cluster's CA EXPIRES in {days} days, and has to be replaced by hand.");
    }
    if !status.differences.is_empty() {
        text += "Differences from the inventory:\n";
        text.extend(status.differences.iter().map(|difference| format!("  {difference}\n")));
    }
    text
}

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    let mut text = String::new();
    for (index, finding) in diagnosis.findings.iter().enumerate() {
        let _ = writeln!(text, "{}. {} [{}]", index + 1, finding.title, finding.cause);
        for (label, lines) in [("evidence", &finding.evidence), ("leads to", &finding.symptoms)] {
            let more =
                lines.len().checked_sub(MOST_SIGNS + 1).map(|more| format!("{} more, which `-o json` lists", more + 1));
            for (index, line) in lines.iter().take(MOST_SIGNS).chain(&more).enumerate() {
                let _ = writeln!(text, "   {:9} {line}", if index == 0 { format!("{label}:") } else { String::new() });
            }
        }
        let mends = if finding.apply_mends_it { "`kubewright apply` mends this. By hand: " } else { "" };
        let _ = writeln!(text, "   fix:      {mends}{}\n", finding.fix);
    }
    let found = if diagnosis.findings.is_empty() {
        "nothing wrong".to_owned()
    } else {
        count(diagnosis.findings.len(), "problem")
    };
    format!("{text}Examined {}, and found {found}.\n", count(diagnosis.hosts.len(), "host"))
}

pub fn exec(results: &Results) -> String {
    let mut text = String::new();
    for group in &results.groups {
        let answer = &group.answer;
        let status = match answer.status {
            0 => String::new(),
            124 => " (stopped at the time limit)".to_owned(),
            status => format!(" (exit status {status})"),
        };
        let _ = writeln!(
            text,
            "== {}{status}{}",
            names(&group.hosts),
            if answer.cut { " (only the last MiB)" } else { "" }
        );
        text.extend(answer.output.lines().map(|line| format!("{line}\n")));
    }
    text
}
