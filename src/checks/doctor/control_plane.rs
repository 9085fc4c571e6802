//! What is wrong with the certificates, etcd and the API.

use jiff::{SignedDuration, Timestamp};

use super::{Case, Patient, Sign};
use crate::kube::EtcdMember;
use crate::kube::certificates::LAST_DAYS;
use crate::report::names;

pub fn expired_ca(patient: &Patient, case: &Case) -> Option<String> {
    patient
        .seen
        .ca_expiry
        .filter(|end| patient.is_control_plane() && *end < case.now)
        .map(|end| format!("ca.crt expired on {}", day(end)))
}

pub fn expired(case: &Case) -> Vec<Sign> {
    ending(case, "expired", |end| end < case.now)
}

pub fn expiring(case: &Case) -> Vec<Sign> {
    ending(case, "expires", |end| (case.now..case.now + SignedDuration::from_hours(24 * LAST_DAYS)).contains(&end))
}

fn ending(case: &Case, verb: &str, is_meant: impl Fn(Timestamp) -> bool) -> Vec<Sign> {
    let sign = |patient: &Patient| {
        let end = patient.seen.expiry.filter(|end| is_meant(*end))?;
        Some(Sign::on(patient.name(), format!("a certificate {verb} on {}", day(end))))
    };
    case.patients.iter().filter_map(sign).collect()
}

fn day(time: Timestamp) -> String {
    time.strftime("%F").to_string()
}

pub fn lost_quorum(case: &Case) -> Vec<Sign> {
    // Without a quorum no member is healthy, but one that is merely slow looks the same.
    let is_lost = |roster: &&crate::kube::Roster| {
        case.view().is_none() && roster.voters().count() > 1 && !roster.0.iter().any(|member| member.is_healthy)
    };
    let Some(roster) = case.roster.as_ref().filter(is_lost) else { return Vec::new() };
    let down: Vec<_> = roster
        .voters()
        .filter(|member| !owner(case, member).is_some_and(|patient| patient.facts.listens("etcd")))
        .map(EtcdMember::title)
        .collect();
    let which = if down.is_empty() {
        "all run, and do not hear each other".to_owned()
    } else {
        format!("these do not run: {}", names(&down))
    };
    vec![Sign { text: format!("of its {} members, {which}", roster.voters().count()), hosts: down }]
}

pub fn stale_member(case: &Case) -> Vec<Sign> {
    let has_a_host = |member: &EtcdMember| {
        let is_a_node = case.view().is_none_or(|view| view.nodes.iter().any(|node| node.address() == member.address()));
        let is_listed = case.unreachable.iter().any(|(host, _)| host.address.ip() == member.address());
        owner(case, member).is_some() || is_a_node || is_listed
    };
    // The hosts of someone's own etcd are unknown to us.
    let knows_the_hosts = case.patients.iter().any(|patient| patient.facts.listens("etcd"));
    let stale = sick(case).filter(|member| knows_the_hosts && !has_a_host(member));
    stale
        .map(|member| Sign::on(member.title(), "etcd counts on it, and no host of the cluster has its address"))
        .collect()
}

pub fn sick_member(case: &Case) -> Vec<Sign> {
    let sign = |member: &EtcdMember| match owner(case, member) {
        Some(patient) => {
            Sign::on(patient.name(), format!("its member of etcd is not healthy{}", patient.quote("etcd", &[""])))
        }
        None => Sign::on(member.title(), "this member of etcd does not answer"),
    };
    sick(case).map(sign).collect()
}

fn sick<'c>(case: &'c Case) -> impl Iterator<Item = &'c EtcdMember> {
    case.roster.iter().flat_map(|roster| &roster.0).filter(|member| !member.is_healthy)
}

fn owner<'c, 'a>(case: &'c Case<'a>, member: &EtcdMember) -> Option<&'c Patient<'a>> {
    case.patients.iter().find(|patient| member.address().is_some_and(|address| patient.has_address(address)))
}

pub fn stopped_pod(patient: &Patient, _: &Case) -> Option<String> {
    let is_down =
        |pod: &&str| patient.facts.has_kubernetes_file(&format!("manifests/{pod}.yaml")) && !patient.facts.listens(pod);
    // Each needs those before it.
    let pod = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].into_iter().find(is_down)?;
    let why = [patient.quote(pod, &["Error:", "fatal", "command failed"]), patient.quote(pod, &[""])]
        .into_iter()
        .find(|why| !why.is_empty());
    Some(format!("{pod} does not run{}", why.unwrap_or_default()))
}

pub fn silent_endpoint(patient: &Patient, case: &Case) -> Option<String> {
    let is_silent = case.view().is_some() && !patient.seen.text("server-is-silent").is_empty();
    is_silent.then(|| {
        format!("its kubelet looks for the API at {}, where nothing answers", patient.seen.text("server").trim())
    })
}

pub fn silent_api(case: &Case) -> Vec<Sign> {
    let Some(Err(problem)) = &case.api else { return Vec::new() };
    let text = format!("the API does not answer: {}", problem.last_output().unwrap_or(problem.message().to_owned()));
    vec![Sign { hosts: case.control_planes().map(|patient| patient.name().to_owned()).collect(), text }]
}
