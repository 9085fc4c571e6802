//! Clusters with three control planes, which lose them and gain them.

use std::time::Duration;

use serde_json::json;

use crate::judge::{assert_no_tokens, assert_works, etcd_voters, lifetimes};
use crate::lab::Lab;
use crate::support::Ran;
use crate::watch::Watch;

const NODES: [&str; 4] = ["cp1", "cp2", "cp3", "w1"];
const CUT: &str = "INPUT -p tcp --dport 6443 -j REJECT --reject-with tcp-reset";

#[test]
#[ignore = "long"]
fn three_control_planes_behind_a_virtual_ip_are_built_lost_and_mended() {
    let lab = Lab::describe_example("vip", "available.yaml");
    lab.sync();

    a_lasting_cut_is_reported_once(&lab);
    it_is_built_although_connections_are_cut(&lab);
    a_wiped_control_plane_rejoins(&lab);
    with_a_member_down_no_other_is_stopped(&lab);
    the_dead_and_the_living_are_removed(&lab);
}

fn a_lasting_cut_is_reported_once(lab: &Lab) {
    lab.on("cp1", &format!("iptables -I {CUT}"));
    let impatient = json!({"timeouts": {"controlPlaneComponentHealthCheck": "5s"}});
    lab.variant("impatient.yaml", &json!({"kubeadm": {"InitConfiguration": impatient}, "waive": ["connectivity"]}));

    let ran = lab.kubewright(&["apply", "-y", "-f", "impatient.yaml"]).exits(1);

    assert_eq!(ran.errors(), 1);
    ran.says("error: cp1 could not create the cluster").says("waiting on cp1  cp2, cp3, w1");
    lab.on("cp1", &format!("iptables -D {CUT}"));
}

fn it_is_built_although_connections_are_cut(lab: &Lab) {
    let cuts = format!(
        "while sleep 9; do iptables -I {CUT}; sleep 1; iptables -D {CUT}; echo >>/run/cuts; [ ! -e /run/enough ] || break; done"
    );
    lab.on("cp1", &format!("systemd-run -q -u cuts sh -c '{cuts}'"));

    lab.apply().says("Proved");

    lab.eventually(
        "cp1",
        "touch /run/enough; test $(wc -l </run/cuts) -ge 2; test $(systemctl is-active cuts) = inactive",
    );
    assert_works(lab, &NODES);
    assert_no_tokens(lab);
    assert_eq!(etcd_voters(lab, "cp1"), NODES[..3]);
    assert!(lab.get("node cp2")["spec"]["taints"].is_null());
    assert_eq!(holders(lab, &NODES[..3]).len(), 1);
    assert!(lab.run(&["kubeconfig"]).exits(0).stdout.contains(&endpoint(lab)));

    let before = lifetimes(lab, &NODES);
    lab.apply().says("unchanged  cp1, cp2, cp3, w1");
    assert_eq!(lifetimes(lab, &NODES), before);
}

fn a_wiped_control_plane_rejoins(lab: &Lab) {
    lab.on("cp1", "kubectl label node cp3 theirs=yes");
    lab.on("cp3", "kubeadm reset -f --skip-phases=remove-etcd-member; rm -rf /var/lib/etcd/member");

    // The first try is cut short once it has a member of etcd.
    let run = lab.spawn(&["apply", "-y"]);
    lab.on("cp3", "timeout 300 sh -c 'until test -e /etc/kubernetes/manifests/etcd.yaml; do sleep 0.05; done'; pkill -KILL -f '^kubeadm join'");
    Ran::from(run.wait_with_output().unwrap())
        .exits(1)
        .says("remove the old member cp3 from etcd")
        .says("error: cp3 could not join");
    lab.apply();

    assert_eq!(etcd_voters(lab, "cp1"), NODES[..3]);
    let labels = &lab.get("node cp3")["metadata"]["labels"];
    assert_eq!([&labels["theirs"], &labels["node-role.kubernetes.io/control-plane"]], ["yes", ""]);
    assert_no_tokens(lab);
}

fn with_a_member_down_no_other_is_stopped(lab: &Lab) {
    lab.docker("stop", &["cp3"]);
    lab.eventually("cp1", "kubectl create configmap written-with-two");
    let before = lifetimes(lab, &["w1"]);
    lab.variant(
        "tuned.yaml",
        &json!({"kubeadm": {"ClusterConfiguration": {"etcd": {"local": {"extraArgs": {"log-level": "warn"}}}}}}),
    );
    let etcd = || lab.on("cp2", "pgrep -x etcd");
    let running = etcd();

    lab.run(&["remove", "cp2", "-y"])
        .exits(1)
        .says("cp2 cannot be removed: etcd would lose its quorum")
        .says("do not answer: cp3");
    lab.run(&["roll", "cp2", "--reboot", "-y"]).exits(1).says("cp2 cannot be stopped: etcd would lose its quorum");
    lab.kubewright(&["apply", "-y", "-f", "tuned.yaml"]).exits(1).says("etcd would lose its quorum");
    lab.run(&["status"]).exits(1).says("etcd counts on cp3, which does not answer");

    assert_eq!((etcd(), lifetimes(lab, &["w1"])), (running, before));
}

fn the_dead_and_the_living_are_removed(lab: &Lab) {
    let (dead, worker) = (lab.written()["control_planes"]["cp3"]["address"].clone(), lab.address("w1"));
    lab.on("w1", "mkdir -p /data/volume /var/lib/kubelet/pods/x/volumes/v; echo precious >/data/volume/file; mount --bind /data/volume /var/lib/kubelet/pods/x/volumes/v");
    lab.on("cp1", "kubectl run bare --image $(grep /pause: /var/lib/kubewright/images) --overrides '{\"spec\": {\"nodeName\": \"w1\"}}'");

    lab.run(&["remove", "cp3", "w1"])
        .exits(3)
        .says("the pod default/bare on w1, which no controller will replace")
        .says("cp3 is not reset");
    lab.on("cp1", "kubectl get node cp3 w1");
    lab.run(&["remove", "cp3", "w1", "-y"]).exits(0).says("removed  cp3, w1");

    assert_works(lab, &NODES[..2]);
    assert_eq!(etcd_voters(lab, "cp1"), NODES[..2]);
    assert_eq!(lab.on("w1", "cat /data/volume/file; pgrep -l 'kubelet|kube-proxy' || true"), "precious");
    let everything = "cat /etc/kubewright/endpoint.cfg /etc/kubewright/vip.conf; bridge fdb; iptables-save | grep -v ^-A.KUBE-; firewall-cmd --list-rich-rules || true";
    for traces in NODES[..2].iter().map(|host| lab.on(host, everything)) {
        assert!(!traces.contains(dead.as_str().unwrap()) && !traces.contains(&worker), "{traces}");
    }

    // It comes back, believing that it is still a member.
    lab.docker("start", &["cp3"]);
    lab.eventually("cp3", "systemctl is-active ssh");
    lab.run(&["apply", "-y"]).exits(1).says("cp3 was removed from the cluster while it was away");
    lab.run(&["remove", "cp3", "-y"]).exits(0);
    assert_eq!(lab.on("cp3", "ls /etc/kubernetes/pki /var/lib/etcd | grep -E 'ca|member' || true"), "");
}

#[test]
#[ignore = "long"]
fn with_a_virtual_ip_any_control_plane_can_die() {
    any_control_plane_can_die("vip-kill", "endpoint: {vip: 192.0.2.10}");
}

#[test]
#[ignore = "long"]
fn with_a_balancer_on_every_node_any_control_plane_can_die() {
    any_control_plane_can_die("local-kill", "");
}

/// The cluster starts with one, which is the last to die.
fn any_control_plane_can_die(name: &str, endpoint_line: &str) {
    let lab = Lab::start(
        name,
        &format!("kubernetes: 1.34.3\n{endpoint_line}\ncontrol_planes:\n  cp2: 192.0.2.12\nworkers:\n  w1: 192.0.2.21"),
    );
    lab.apply();
    lab.change("workers:", "  cp1: {address: 192.0.2.11, os: centos}\n  cp3: 192.0.2.13\nworkers:");
    lab.apply();
    let (url, worker) = (format!("https://{}/readyz", endpoint(&lab)), lab.container("w1"));

    for victim in ["cp3", "cp1", "cp2"] {
        assert_eq!(etcd_voters(&lab, "cp1"), NODES[..3]);
        lab.eventually(victim, &format!("curl -fsk https://127.0.0.1:6443/readyz; curl -fsk {url}"));
        // So that the virtual IP has to move.
        for other in holders(&lab, &NODES[..3]).into_iter().filter(|holder| *holder != victim) {
            let third = NODES[..3].iter().find(|host| ![victim, other].contains(host)).unwrap();
            [*third, other].iter().for_each(|host| drop(lab.on(host, "systemctl stop kubewright-vip")));
            lab.eventually(victim, "ip -4 address show eth0 | grep /32");
            [*third, other].iter().for_each(|host| drop(lab.on(host, "systemctl start kubewright-vip")));
        }
        std::thread::sleep(Duration::from_secs(5));
        let watch = Watch::command(&["docker", "exec", &worker, "curl", "-fsk", "--max-time", "1", &url]);
        lab.cut_off(victim);
        std::thread::sleep(Duration::from_secs(20));
        watch.assert_no_gap_over(10, &format!("the API, without {victim}"));
        if victim != "cp2" {
            lab.docker("restart", &[victim]);
        }
    }

    lab.append("  w2: 192.0.2.22");
    lab.run(&["apply", "-y"]).exits(1).says("error: cp2 cannot be reached").says("joined   w2").says("Proved");
}

#[test]
#[ignore = "long"]
fn a_dead_endpoint_stops_a_join_before_the_host_is_touched() {
    let lab =
        Lab::start("dead-end", "kubernetes: 1.34.3\nendpoint: {address: 192.0.2.9}\ncontrol_planes: {cp1: 192.0.2.11}");
    lab.apply();
    lab.append("workers: {w1: 192.0.2.21}");
    lab.docker("stop", &["_balancer"]);

    lab.run(&["apply", "-y"]).exits(1).says("w1 fails the check `endpoint`").says("does not answer it on port 6443");

    lab.on("w1", "test ! -e /var/lib/kubewright");
    lab.variant("moved.yaml", &json!({"endpoint": {"address": lab.address("cp1")}}));
    lab.kubewright(&["apply", "-y", "-f", "moved.yaml"]).exits(1).says("`endpoint` cannot be changed");
}

fn endpoint(lab: &Lab) -> String {
    lab.on("w1", "sed -n 's|.*server: https://||p' /etc/kubernetes/kubelet.conf")
}

fn holders<'h>(lab: &Lab, hosts: &[&'h str]) -> Vec<&'h str> {
    hosts.iter().copied().filter(|host| lab.try_on(host, "ip -4 address show eth0 | grep /32").code == 0).collect()
}
