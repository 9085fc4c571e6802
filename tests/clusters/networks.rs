//! The built-in network, on each family of addresses.

use serde_json::json;

use crate::judge::{assert_works, deploy_web, items};
use crate::lab::Lab;

const HOSTS: &str = "control_planes: {cp1: 192.0.2.11}\nworkers: {w1: {address: 192.0.2.21, os: centos}}";

#[test]
fn a_dual_stack_cluster_carries_everything_through_both_firewalls() {
    let network = "network: {pods: [10.244.0.0/16, 'fd00:10:244::/56']}\nschedule_on_control_planes: true";
    let lab = Lab::start("dual", &format!("kubernetes: 1.34.3\n{HOSTS}\n{network}"));

    lab.apply().says("Proved");

    assert_eq!(lab.get("node w1")["spec"]["podCIDRs"], json!(["10.244.1.0/24", "fd00:10:244:1::/64"]));
    deploy_web(&lab);
    start_echoes(&lab);
    assert_carries_everything(&lab);
    lab.on("cp1", "ufw reload");
    lab.on("w1", "firewall-cmd --reload");
    assert_carries_everything(&lab);
    lab.run(&["plan"]).exits(0);

    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    for host in ["cp1", "w1"] {
        assert_eq!(lab.on(host, "{ ip6tables-save; ip -6 route; cat /etc/ufw/user6.rules; firewall-cmd --list-all-zones; } 2>&1 | grep -E 'KUBE|fd00:10|6443' || true"), "");
    }
}

/// A pod on each node, named after it, that answers with its caller's address. It has the hostPort 31080.
fn start_echoes(lab: &Lab) {
    let image = &lab.get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["containers"][0]["image"];
    let serve = "busybox mkdir /tmp/cgi-bin; busybox printf '#!/usr/local/bin/busybox sh\\necho\\necho $REMOTE_ADDR\\n' >/tmp/cgi-bin/who
        busybox chmod +x /tmp/cgi-bin/who; exec busybox httpd -f -p 8080 -h /tmp";
    for node in ["cp1", "w1"] {
        let container = json!({"name": "echo", "image": image, "command": ["busybox", "sh", "-c", serve], "ports": [{"containerPort": 8080, "hostPort": 31080}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node}, "spec": {"nodeName": node, "containers": [container]}});
        lab.on("cp1", &format!("kubectl apply -f - <<'END'\n{pod}\nEND"));
    }
    lab.on("cp1", "kubectl wait --for=condition=Ready pod cp1 w1 --timeout=200s");
}

fn assert_carries_everything(lab: &Lab) {
    let addresses = |pod: &str| lab.on("cp1", &format!("kubectl get pod {pod} -o jsonpath={{.status.podIPs[*].ip}}"));
    let in_url = |address: &str| if address.contains(':') { format!("[{address}]") } else { address.to_owned() };
    for (from, to) in [("cp1", "w1"), ("w1", "cp1")] {
        for (own, far) in addresses(from).split(' ').zip(addresses(to).split(' ')) {
            let exec = |command: String| lab.on("cp1", &format!("kubectl exec {from} -- busybox {command}"));
            let seen = exec(format!("timeout 20 busybox wget -qO- http://{}:8080/cgi-bin/who", in_url(far)));
            assert_eq!(seen.trim_matches(['[', ']']).trim_start_matches("::ffff:"), own);
            let pid = lab.on(from, "pgrep -f 'httpd -f -p 8080 -h /tmp'");
            lab.on(
                from,
                &format!(
                    "nsenter -t {pid} -n ping -c 1 -w 20 -M do -s {} {far}",
                    if far.contains(':') { 1402 } else { 1422 }
                ),
            );
        }
        for address in items(&json!({"items": lab.get(&format!("node {to}"))["status"]["addresses"]}))
            .iter()
            .filter(|entry| entry["type"] == "InternalIP")
        {
            let url = format!("http://{}", in_url(address["address"].as_str().unwrap()));
            let fetch = "curl -gfsS --max-time 5";
            lab.eventually(from, &format!("{fetch} {url}:30080 | grep web; {fetch} {url}:31080/cgi-bin/who"));
        }
    }
}

#[test]
#[ignore = "long"]
fn an_ipv6_cluster_runs_on_nftables() {
    // Only this family's stand-in counts as having nftables.
    let hosts = "control_planes: {cp1: {address: '2001:db8::11', os: centos}}\nworkers: {w1: {address: '2001:db8::21', os: centos}}";
    let lab = Lab::start("six", &format!("kubernetes: 1.34.3\n{hosts}\nnetwork: {{proxy: nftables}}"));

    lab.apply().says("Proved");

    assert_works(&lab, &["cp1", "w1"]);
    assert!(lab.on("cp1", "kubectl get service kubernetes -o jsonpath={.spec.clusterIP}").starts_with("fd00:10:96::"));
    lab.on("cp1", "kubectl -n kube-system exec daemonset/kube-proxy -- nft list table ip6 kube-proxy");
    lab.run(&["plan"]).exits(0);
    lab.run(&["backup"]).exits(0);
    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    assert_eq!(lab.on("w1", "ip -6 route | grep fd00:10: || true"), "");
}

#[test]
#[ignore = "long"]
fn kube_proxy_can_be_left_out() {
    let lab = Lab::start(
        "unproxied",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nnetwork: {plugin: none, proxy: none}",
    );

    lab.apply().says("not proved");

    assert_eq!(lab.on("cp1", "kubectl get daemonsets -A -o name"), "");
    lab.run(&["plan"]).exits(0);
    lab.change("proxy: none", "pods: 10.245.0.0/16, proxy: none");
    lab.run(&["migrate", "-y"]).exits(1).says("cannot move the pod network `none`");
}
