//! Proving that a cluster works: a pod on each node reaches a pod on another, DNS and a Service.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use serde_json::{Value, json};

use super::ledger::Proof;
use super::member::Member;
use crate::host::record;
use crate::inventory::{Cluster, Kind};
use crate::kube::Api;
use crate::model::{CheckName, random_word};
use crate::network;
use crate::report::{Problem, Result};
use crate::ssh::{Script, template};

const LABEL: &str = "kubewright/proof";

const DNS_READINESS_PORT: u16 = 8181;

/// A pod network that runs as pods may have to be pulled first.
const POD_SECONDS: [u64; 2] = [120, 600];
/// The built-in network's routes are in place before its pods are. The others' follow.
const PING_SECONDS: [u64; 2] = [15, 90];
/// CoreDNS may have to be pulled first.
const SERVICE_SECONDS: u64 = 120;

struct Pod<'m, 'a> {
    node: &'m Member<'a>,
    pid: u32,
    addresses: Vec<IpAddr>,
}

/// After the first node, a change that restarts something goes to this share of the workers at a time.
const WORKER_BATCHES: usize = 5;

/// The order in which such a change reaches joined nodes: one worker, the control planes singly, the other workers in batches.
pub fn waves<T: Clone>(nodes: Vec<T>, kind: impl Fn(&T) -> Kind, batch: Option<usize>) -> Vec<Vec<T>> {
    let (control_planes, workers): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|node| kind(node) == Kind::ControlPlane);
    let (first, others) = workers.split_at(workers.len().min(1));
    let batches = others.chunks(batch.unwrap_or(others.len().div_ceil(WORKER_BATCHES).max(1)));
    first.chunks(1).chain(control_planes.chunks(1)).chain(batches).map(<[_]>::to_vec).collect()
}

pub fn applies_to(cluster: &Cluster, node: &Member) -> bool {
    network::can_be_proved(cluster) && !node.host.waives(CheckName::Proof)
}

/// Proves `changed`, against the first of `partners` (control planes come first) and each other.
pub async fn prove(
    api: Api<'_>,
    cluster: &Cluster,
    changed: &[&Member<'_>],
    partners: &[&Member<'_>],
) -> Result<Proof> {
    let (provable, others): (Vec<_>, Vec<_>) = changed.iter().copied().partition(|node| applies_to(cluster, node));
    let partners: Vec<_> = partners.iter().copied().filter(|node| applies_to(cluster, node)).collect();
    if !provable.is_empty() {
        with_pods(api, cluster, &provable, &partners).await?;
    }
    Ok(match (changed.is_empty(), others.is_empty()) {
        (true, _) => Proof::NotNeeded,
        (false, true) => Proof::Proved,
        (false, false) => Proof::NotProved,
    })
}

async fn with_pods(api: Api<'_>, cluster: &Cluster, changed: &[&Member<'_>], partners: &[&Member<'_>]) -> Result<()> {
    let reporter = api.connection().reporter();
    reporter.stage("Proving that it works");
    let mut nodes = changed.to_vec();
    let is_new = |partner: &&&Member| !changed.iter().any(|node| node.name() == partner.name());
    if !changed.iter().any(|node| node.host.is_control_plane()) || changed.len() == 1 {
        nodes.splice(0..0, partners.iter().filter(is_new).take(1).copied());
    }
    let run = random_word(5);
    let verdict = exercise(api, cluster, &nodes, &run).await;
    // The label also catches the pods of a run that was interrupted.
    let removed = api
        .kubectl("remove the proof's pods", &["delete", "pods,services", "-l", LABEL, "--wait=false", "--force"])
        .await;
    nodes.iter().for_each(|node| reporter.idle(node.name()));
    verdict.and(removed.map(drop))
}

async fn exercise(api: Api<'_>, cluster: &Cluster, nodes: &[&Member<'_>], run: &str) -> Result<()> {
    let image = record::pause_image(nodes[0].connection).await?;
    let name = |index: usize| format!("kubewright-proof-{run}-{index}");
    let objects = nodes.iter().enumerate().map(|(index, node)| pod_object(&name(index), node, &image));
    // The Service `kubernetes` has only the first family.
    let second = cluster.network.services.second.map(|range| service_object(&name(0), range.is_ipv6()));
    api.apply("start the proof's pods", objects.chain(second.clone()).collect()).await?;

    let pods = join_all(nodes.iter().enumerate().map(|(index, node)| find_pod(api, cluster, node, name(index)))).await;
    let pods = all_pass("no pod starts on", "look at `journalctl -u kubelet -u containerd` there", nodes, pods)?;

    // A ping crosses both ways, so the others' pings prove the first pod's node too.
    let (hub, others) = pods.split_first().expect("there is at least one node");
    let pings = join_all(others.iter().map(|pod| reach_pod(pod, hub, PING_SECONDS[runs_as_pods(cluster)]))).await;
    let headline = format!("pods on {} cannot be reached from", hub.node.name());
    let hint = match network::backend(cluster).vxlan_port {
        Some(port) => format!("check that UDP port {port} is open between the nodes, and carries full-size packets"),
        None => "check that the pod network's packets get from node to node, at full size".to_owned(),
    };
    all_pass(&headline, &hint, &nodes[1..], pings)?;

    let mut services =
        vec![("https://kubernetes.default/version".to_owned(), cluster.network.services.first.is_ipv6())];
    if second.is_some() {
        let address = api
            .kubectl("read the proof's Service", &["get", "service", &name(0), "-o", "jsonpath={.spec.clusterIP}"])
            .await?;
        let address: IpAddr = address.parse().context("the proof's Service got no address")?;
        services.push((format!("http://{}/ready", SocketAddr::new(address, DNS_READINESS_PORT)), address.is_ipv6()));
    }
    let hint = "look at the coredns and kube-proxy pods with `kubectl -n kube-system get pods -o wide`";
    for (url, is_ipv6) in services {
        let answers = join_all(pods.iter().map(|pod| reach_service(pod, &url, is_ipv6))).await;
        all_pass("DNS or Services do not work for pods on", hint, nodes, answers)?;
    }
    Ok(())
}

/// One problem that names every node on which this part failed, with the first one's evidence.
fn all_pass<T>(headline: &str, hint: &str, nodes: &[&Member], results: Vec<Result<T>>) -> Result<Vec<T>> {
    let failed: Vec<_> = nodes
        .iter()
        .zip(&results)
        .filter(|(_, result)| result.is_err())
        .map(|(node, _)| node.name().as_str())
        .collect();
    let headline = format!("the cluster does not work: {headline} {}", failed.join(", "));
    results.into_iter().collect::<Result<_>>().map_err(|problem| problem.under(headline).symptom().hint(hint))
}

fn pod_object(name: &str, node: &Member, image: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "kube-system", "labels": {LABEL: "true"}},
        "spec": {
            "nodeName": node.name(),
            "tolerations": [{"operator": "Exists"}],
            "serviceAccountName": "kubewright",
            "enableServiceLinks": false,
            // Should we die, the pod does not run for ever.
            "activeDeadlineSeconds": 900,
            "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "pause", "image": image, "imagePullPolicy": "IfNotPresent"}],
        },
    })
}

/// One more way to CoreDNS.
fn service_object(name: &str, is_ipv6: bool) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": name, "namespace": "kube-system", "labels": {LABEL: "true"}},
        "spec": {"selector": {"k8s-app": "kube-dns"}, "ipFamilies": [if is_ipv6 { "IPv6" } else { "IPv4" }], "ports": [{"port": DNS_READINESS_PORT}]},
    })
}

fn runs_as_pods(cluster: &Cluster) -> usize {
    network::PodNetwork::of(cluster.network.plugin).upstream.is_some().into()
}

fn script(purpose: String, seconds: u64) -> Script {
    Script::to(purpose).within(Duration::from_secs(seconds + 30)).code(template!("cluster/proof.sh"))
}

async fn run(node: &Member<'_>, doing: &str, script: Script) -> Result<String> {
    node.connection.reporter().working(node.name(), doing);
    Ok(node.connection.ask(&script).await?.ok()?.stdout().into_owned())
}

async fn find_pod<'m, 'a>(api: Api<'_>, cluster: &Cluster, node: &'m Member<'a>, name: String) -> Result<Pod<'m, 'a>> {
    let seconds = POD_SECONDS[runs_as_pods(cluster)];
    let script = script(format!("find a running pod on {} within {seconds} s", node.name()), seconds);
    let found = match run(node, "waiting for a pod to start", script.set("pod", &name).call("find_pod", [seconds]))
        .await
    {
        Ok(found) => found,
        Err(problem) => {
            let warnings = format!("--field-selector=involvedObject.name={name},type=Warning");
            let events = api
                .kubectl("read the pod's events", &["get", "events", &warnings, "-o", "jsonpath={.items[-1:].message}"])
                .await;
            return Err(events.into_iter().filter(|message| !message.is_empty()).fold(problem, Problem::cause));
        }
    };
    let (pid, addresses) = found.split_once(' ').unwrap_or_default();
    let addresses: Vec<IpAddr> = addresses.split_whitespace().flat_map(str::parse).collect();
    match cluster
        .network
        .pods
        .iter()
        .find(|range| !addresses.iter().any(|address| address.is_ipv6() == range.is_ipv6()))
    {
        Some(range) => Err(Problem::new(format!("the pod got no address of the family of {range}"))),
        None => Ok(Pod { node, pid: pid.parse().context("the pod has no process")?, addresses }),
    }
}

async fn reach_pod(from: &Pod<'_, '_>, to: &Pod<'_, '_>, seconds: u64) -> Result<()> {
    for address in &to.addresses {
        let purpose = format!("ping {address} on {} from a pod on {}", to.node.name(), from.node.name());
        let arguments = [from.pid.to_string(), address.to_string(), seconds.to_string()];
        run(from.node, "reaching a pod on another node", script(purpose, seconds).call("reach_pod", arguments)).await?;
    }
    Ok(())
}

async fn reach_service(from: &Pod<'_, '_>, url: &str, is_ipv6: bool) -> Result<String> {
    let script = script(format!("reach {url} from a pod on {}", from.node.name()), SERVICE_SECONDS);
    let arguments = [&*from.pid.to_string(), &SERVICE_SECONDS.to_string(), url, if is_ipv6 { "-6" } else { "-4" }];
    run(from.node, "waiting for DNS and Services", script.call("reach_service", arguments)).await
}
