//! What is wrong with a node as a host, and with its kubelet.

use std::net::IpAddr;

use super::{Case, Patient, Sign};
use crate::checks::network::{CONTROL_PLANE_PORTS, KUBELET_PORTS};
use crate::host::works_in_pods;
use crate::kube::Node;
use crate::report::names;

/// What a kubelet or containerd says as it gives up.
pub const LAST_WORDS: [&str; 5] = ["command failed", "rror:", "fatal", "Failed to start Con", "containerd: "];

pub fn unreachable(case: &Case) -> Vec<Sign> {
    let why = |problem: &crate::report::Problem| problem.last_output().unwrap_or(problem.message().to_owned());
    case.unreachable.iter().map(|(host, problem)| Sign::on(&host.name, why(problem))).collect()
}

pub fn changed_address(patient: &Patient, _: &Case) -> Option<String> {
    let own = names(patient.facts.interfaces.iter().map(|link| link.address));
    ["advertise-address", "node-ip"].into_iter().find_map(|flag| {
        let is_gone = |address: &IpAddr| !address.is_unspecified() && !patient.has_address(*address);
        let gone = patient.setting(flag)?.split(',').flat_map(str::parse).find(is_gone)?;
        Some(format!("--{flag} is {gone}, and the host has only {own}"))
    })
}

pub fn wrong_address(patient: &Patient, case: &Case) -> Option<String> {
    let node = case.node(patient)?;
    let reported = node.address()?;
    let twin = case.view()?.nodes.iter().find(|other| other.name() != node.name() && other.address() == Some(reported));
    match (twin, &patient.facts.interface) {
        (Some(twin), _) => Some(format!("its Node has the address {reported}, and so has {}", twin.name())),
        (None, Some(link)) if link.address != reported && case.cluster.is_some() => {
            Some(format!("its Node has the address {reported}, and the inventory says {}", link.address))
        }
        _ => None,
    }
}

pub fn other_cluster(patient: &Patient, case: &Case) -> Option<String> {
    let first = case.control_planes().next().filter(|first| first.facts.ca != patient.facts.ca)?;
    Some(format!(
        "its /etc/kubernetes/pki/ca.crt is not that of {}{}",
        first.name(),
        patient.quote("kubelet", &["x509"])
    ))
}

pub fn unfinished(patient: &Patient, case: &Case) -> Option<String> {
    let record = &patient.facts.record;
    let left = [
        (record.unfinished.is_some(), record.unfinished.map_or("", |operation| operation.word())),
        (record.is_upgrading, "upgrade"),
        (record.former_node.is_some(), "migration"),
        (record.is_unsettled, "change of settings"),
        (case.node(patient).is_some_and(Node::is_cordoned_by_us), "drain, which has left it cordoned,"),
    ];
    left.iter().find(|(is_left, _)| *is_left).map(|(_, work)| format!("its {work} was not finished"))
}

pub fn swap(patient: &Patient, _: &Case) -> Option<String> {
    let device = patient
        .seen
        .text("swaps")
        .split_whitespace()
        .next()
        .filter(|_| patient.setting("failSwapOn") != Some("false"))?;
    Some(format!("it swaps to {device}{}", patient.quote("kubelet", &["swap"])))
}

pub fn disk_pressure(patient: &Patient, case: &Case) -> Option<String> {
    let free = format!("{} MiB are free for images and pods", patient.facts.free_mib?);
    match case.node(patient).and_then(|node| node.condition("DiskPressure")) {
        Some(message) => Some(format!("{free}, and its Node says: {message}")),
        None => (patient.facts.free_mib < Some(100)).then_some(free),
    }
}

pub fn missing_resolver(patient: &Patient, _: &Case) -> Option<String> {
    let path = patient
        .setting("resolvConf")
        .filter(|path| !path.is_empty() && !patient.seen.parts.contains_key("resolver"))?;
    Some(format!("the kubelet gives pods {path}, which this host does not have"))
}

pub fn resolver_loop(patient: &Patient, _: &Case) -> Option<String> {
    let (path, file) = (patient.setting("resolvConf").unwrap_or("/etc/resolv.conf"), patient.seen.text("resolver"));
    let servers = names(file.lines().filter(|line| line.starts_with("nameserver")));
    (!path.is_empty() && !servers.is_empty() && !works_in_pods(file))
        .then(|| format!("the kubelet gives pods {path}, with {servers}"))
}

pub fn taken_port(patient: &Patient, _: &Case) -> Option<String> {
    let is_needed =
        |port| KUBELET_PORTS.contains(port) || (patient.is_control_plane() && CONTROL_PLANE_PORTS.contains(port));
    let is_ours =
        |port| patient.facts.listeners.iter().any(|other| other.port == port && other.program.starts_with("kube"));
    let squatter =
        patient.facts.listeners.iter().find(|listener| is_needed(&listener.port) && !is_ours(listener.port))?;
    Some(format!("{} listens on port {}", squatter.program, squatter.port))
}

pub fn proxy(patient: &Patient, case: &Case) -> Option<String> {
    let server =
        patient.seen.text("server").trim().rsplit_once(':').map(|(host, _)| host.trim_matches(['[', ']']).to_owned());
    let service = case
        .ranges("service-cluster-ip-range")
        .and_then(|ranges| ranges.first.nth(1))
        .map(|address| address.to_string());
    let mut kubelets: Vec<_> =
        case.nodes().filter_map(|other| Some(other.facts.interface.as_ref()?.address.to_string())).collect();
    kubelets.extend(service.clone());
    // A pod network's programs inherit containerd's proxy, and call the API's Service.
    let calls_the_api =
        patient.seen.values("runtime", "program").any(|program| ["calico", "multus"].contains(&program));
    let needs = [
        ("kubelet", Vec::from_iter(server)),
        ("kube-apiserver", kubelets),
        ("containerd", Vec::from_iter(service.filter(|_| calls_the_api))),
    ];
    needs.into_iter().filter(|(program, _)| patient.seen.value("proxies", program).is_some()).find_map(
        |(program, hosts)| {
            let key = format!("{program}-exceptions");
            let exceptions: Vec<_> =
                patient.seen.values("proxies", &key).flat_map(|list| list.split(',')).map(str::trim).collect();
            let proxied = hosts.iter().find(|host| !is_excepted(host, &exceptions))?;
            Some(format!("{program} has an HTTPS proxy, and its NO_PROXY does not cover {proxied}"))
        },
    )
}

/// As Go's programs read NO_PROXY.
fn is_excepted(host: &str, exceptions: &[&str]) -> bool {
    let address = host.parse::<IpAddr>().ok();
    let covers = |entry: &&str| match (address, entry.parse::<ipnet::IpNet>()) {
        (Some(address), Ok(range)) => range.contains(&address),
        _ => *entry == "*" || format!(".{host}").ends_with(&format!(".{}", entry.trim_start_matches(['*', '.']))),
    };
    host == "localhost" || address.is_some_and(|address| address.is_loopback()) || exceptions.iter().any(covers)
}

pub fn version_skew(patient: &Patient, case: &Case) -> Option<String> {
    let own = patient.facts.kubelet?;
    let api = case
        .control_planes()
        .filter_map(|other| other.facts.api_server)
        .find(|api| !own.minor().may_serve(api.minor()))?;
    Some(format!("its kubelet is {own}, and an API server is {api}"))
}

pub fn expired_kubelet(patient: &Patient, case: &Case) -> Option<String> {
    patient.seen.kubelet_expiry.filter(|end| *end < case.now).map(|end| format!("it expired on {}", end.strftime("%F")))
}

pub fn stopped_kubelet(patient: &Patient, _: &Case) -> Option<String> {
    (patient.seen.value("unit kubelet", "ActiveState") == Some("inactive"))
        .then(|| "kubelet.service is inactive".to_owned())
}

pub fn crashing_kubelet(patient: &Patient, case: &Case) -> Option<String> {
    let is_down =
        stopped_kubelet(patient, case).is_none() && !(patient.is_active("kubelet") && patient.facts.listens("kubelet"));
    is_down.then(|| format!("the kubelet does not stay up{}", patient.quote("kubelet", &LAST_WORDS)))
}

pub fn not_at_boot(patient: &Patient, _: &Case) -> Option<String> {
    (patient.seen.value("unit kubelet", "UnitFileState") == Some("disabled"))
        .then(|| "kubelet.service is disabled".to_owned())
}

pub fn deleted_node(patient: &Patient, case: &Case) -> Option<String> {
    (case.view().is_some() && case.node(patient).is_none())
        .then(|| format!("the cluster has no Node named {}", patient.node_name()))
}

pub fn not_ready(case: &Case) -> Vec<Sign> {
    let unready = case.view().into_iter().flat_map(|view| &view.nodes).filter(|node| !node.is_ready());
    unready.map(|node| Sign::on(case.host_of(node.name()), format!("it is not Ready: {}", node.why()))).collect()
}

#[test]
fn exceptions_are_read_as_go_reads_them() {
    let exceptions = ["10.96.0.0/12", "192.0.2.1", ".example.com"];
    let verdicts = ["10.96.0.1", "192.0.2.1", "192.0.2.11", "lb.example.com", "badexample.com", "127.0.0.1"];
    assert_eq!(verdicts.map(|host| is_excepted(host, &exceptions)), [true, true, false, true, false, true]);
}
