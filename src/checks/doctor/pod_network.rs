//! What is wrong with the pod network on a node.

use super::{Case, Patient, Sign};
use crate::checks::{Machine, Verdict, network as ranges};
use crate::host::Route;
use crate::inventory::Plugin;
use crate::kube::Node;
use crate::model::Ranges;
use crate::network::{self, PodNetwork};
use crate::report::names;

/// The programs that only connect pods.
const PLAIN_PLUGINS: [&str; 8] =
    ["bridge", "ptp", "flannel", "host-local", "portmap", "bandwidth", "tuning", "firewall"];
/// In the names of the DaemonSets that enforce policies beside such a network.
const ENFORCERS: [&str; 5] = ["calico", "canal", "cilium", "kube-router", "polic"];
/// containerd and the kubelet take a few seconds to notice a new configuration.
const NOTICED_WITHIN_SECONDS: u32 = 30;

pub fn is_a_pod_link(name: &str) -> bool {
    name != "kube-ipvs0" && (network::is_a_pod_networks_link(name) || PodNetwork::of(Plugin::Builtin).owns(name))
}

fn configs<'p>(patient: &'p Patient) -> Vec<&'p str> {
    patient.seen.values("runtime", "config").collect()
}

fn has_a_bridge(patient: &Patient) -> bool {
    patient.seen.values("runtime", "program").any(|program| ["bridge", "flannel", "weave-net"].contains(&program))
}

pub fn absent(patient: &Patient, _: &Case) -> Option<String> {
    configs(patient).is_empty().then(|| "there is no configuration in /etc/cni/net.d".to_owned())
}

pub fn missing_programs(patient: &Patient, _: &Case) -> Option<String> {
    let missing = names(patient.seen.values("runtime", "missing"));
    (!missing.is_empty()).then(|| {
        format!("{} needs {missing}, which is not in containerd's folder of CNI programs", configs(patient)[0])
    })
}

pub fn rival(patient: &Patient, case: &Case) -> Option<String> {
    let [first, ref hidden @ ..] = configs(patient)[..] else { return None };
    // These take the first place on purpose, while they run.
    let runs = |name: &str| case.view().is_none_or(|view| view.rows("daemonsets").any(|[_, own]| own.contains(name)));
    if ["multus", "istio", "cilium", "linkerd"].iter().any(|name| first.contains(name) && runs(name)) {
        return None;
    }
    let named = case.cluster.and_then(|cluster| PodNetwork::of(cluster.network.plugin).config);
    let is_a_leftover =
        ["podman", "crio", "containerd-net", "nerdctl", "cilium", "multus"].iter().any(|name| first.contains(name));
    let is_the_clusters = |path: &&&str| match named {
        Some(name) => path.ends_with(name),
        None => is_a_leftover || case.nodes().any(|other| configs(other).first() == Some(path)),
    };
    hidden.iter().find(is_the_clusters).map(|own| format!("containerd loads only {first}, and not {own}"))
}

pub fn not_loaded(patient: &Patient, case: &Case) -> Option<String> {
    let node = case.node(patient).filter(|node| node.lacks_a_pod_network())?;
    let age = patient.seen.value("runtime", "age")?.parse::<u32>().ok()?;
    (age > NOTICED_WITHIN_SECONDS)
        .then(|| format!("{} is there, and its Node says: {}", configs(patient)[0], node.why()))
}

pub fn no_bridge_filter(patient: &Patient, _: &Case) -> Option<String> {
    match patient.seen.value("sysctls", "bridge/bridge-nf-call-iptables") {
        _ if !has_a_bridge(patient) && !configs(patient).is_empty() => None,
        None => Some(
            "br_netfilter is not loaded, so /proc/sys/net/bridge/bridge-nf-call-iptables does not exist".to_owned(),
        ),
        Some(value) => (value == "0").then(|| "net.bridge.bridge-nf-call-iptables is 0".to_owned()),
    }
}

pub fn no_forwarding(patient: &Patient, _: &Case) -> Option<String> {
    (patient.seen.value("sysctls", "ipv4/ip_forward") == Some("0")).then(|| "net.ipv4.ip_forward is 0".to_owned())
}

pub fn forward_drop(patient: &Patient, case: &Case) -> Option<String> {
    let (rules, pods) = (patient.seen.text("forward"), case.ranges("cluster-cidr"));
    let lets_pods_through = |rule: &str| {
        let is_the_pods = |word: &str| {
            is_a_pod_link(word)
                || word.parse::<Ranges>().is_ok_and(|range| pods.is_none_or(|pods| pods.overlaps(range)))
        };
        let is_a_plugins =
            ["cali-", "FLANNEL", "WEAVE", "CILIUM", "KUBE-ROUTER"].iter().any(|chain| rule.contains(chain));
        let is_for_them = rule.split(' ').count() == 3 || rule.split(' ').any(is_the_pods);
        is_a_plugins || (is_for_them && rule.ends_with("-j ACCEPT") && !rule.contains("--ctstate"))
    };
    let drops = rules.contains("-P FORWARD DROP")
        && !configs(patient).is_empty()
        && !reached_from("FORWARD", rules).into_iter().any(lets_pods_through);
    drops.then(|| "the policy of iptables' FORWARD chain is DROP, and no rule lets the pods through".to_owned())
}

/// The rules of `chain` and of those that it jumps to, from `iptables -S`, which allows no loop.
fn reached_from<'r>(chain: &str, rules: &'r str) -> Vec<&'r str> {
    let own =
        rules.lines().filter_map(|line| line.strip_prefix("-A ")).filter(|rule| rule.split(' ').next() == Some(chain));
    own.flat_map(|rule| {
        reached_from(rule.rsplit_once(" -j ").map_or("", |(_, target)| target), rules).into_iter().chain([rule])
    })
    .collect()
}

pub fn old_range(patient: &Patient, case: &Case) -> Option<String> {
    let (pods, view) = (case.ranges("cluster-cidr")?, case.view()?);
    let own = case
        .node(patient)
        .and_then(Node::pod_range)
        .filter(|_| patient.seen.values("runtime", "program").any(|program| ["bridge", "flannel"].contains(&program)));
    let mut bridges =
        patient.facts.interfaces.iter().filter(|link| ["cni0", "kubewright0"].contains(&link.name.as_str()));
    if let Some((bridge, own)) = own.and_then(|own| Some((bridges.find(|link| !own.contains(link.address))?, own))) {
        return Some(format!("{} has the address {}, and the node's pod range is {own}", bridge.name, bridge.address));
    }
    // A pod network may have a range of its own, which kubeadm was never told of.
    let is_stale = |route: &&Route| is_a_pod_link(&route.device) && !route.to.is_ipv6() && !pods.holds(route.to);
    let stale = names(
        patient
            .facts
            .routes
            .iter()
            .filter(is_stale)
            .take(4)
            .map(|route| format!("{} through {}", route.to, route.device)),
    );
    let is_in_use = || view.pods().filter_map(|pod| pod.address).any(|address| !pods.contains(address));
    (!stale.is_empty() && !is_in_use()).then(|| format!("the pod range is {pods}, and it still routes {stale}"))
}

pub fn overlap(machine: &Machine, case: &Case) -> Verdict {
    // Without a tunnel, the way to another node's pods is through the host's own link.
    let is_a_nodes = |route: &Route| {
        case.view().is_none_or(|view| view.nodes.iter().filter_map(Node::pod_range).any(|own| own.holds(route.to)))
    };
    let is_foreign = |route: &&Route| {
        let is_a_pods =
            route.is_from_bird || network::is_a_pod_networks_link(&route.device) || is_a_pod_link(&route.device);
        !route.is_default()
            && !is_a_pods
            && !route.device.starts_with("veth")
            && !route.device.starts_with("lxc")
            && !is_a_nodes(route)
    };
    let named = [("pods", "cluster-cidr"), ("services", "service-cluster-ip-range")];
    let known: Vec<_> = named.into_iter().filter_map(|(key, flag)| Some((key, case.ranges(flag)?))).collect();
    // A summary, such as 10.0.0.0/8, does not show that anything lives in the range.
    let is_within = |route: &&Route| known.iter().any(|(_, range)| range.holds(route.to));
    ranges::clear_of(machine.facts.routes.iter().filter(is_foreign).filter(is_within), &known)
}

pub fn no_default_route(machine: &Machine, _: &Case) -> Verdict {
    ranges::default_route_for(
        machine.facts,
        machine.facts.interface.as_ref().is_some_and(|link| link.address.is_ipv6()),
    )
}

pub fn unenforced_policies(case: &Case) -> Vec<Sign> {
    let Some(view) = case.view() else { return Vec::new() };
    let mut programs = case.nodes().flat_map(|patient| patient.seen.values("runtime", "program")).peekable();
    let is_plain = programs.peek().is_some() && programs.all(|program| PLAIN_PLUGINS.contains(&program));
    let is_enforced =
        !is_plain || view.rows("daemonsets").any(|[_, name]| ENFORCERS.iter().any(|word| name.contains(word)));
    let policies = view.rows("networkpolicies").filter(|_| !is_enforced);
    policies
        .map(|[namespace, name]| Sign {
            hosts: Vec::new(),
            text: format!("the NetworkPolicy {namespace}/{name} has no effect"),
        })
        .collect()
}
