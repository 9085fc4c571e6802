//! A CentOS control plane with Ubuntu workers, on kubeadm's older configuration API, and what
//! happens when hosts and networks fail.

use std::collections::BTreeSet;
use std::time::Duration;

use regex::Regex;

use crate::judge::{assert_no_tokens, assert_works, kubelet_version};
use crate::lab::Lab;
use crate::support::Ran;

const INVENTORY: &str = "kubernetes: 1.30.3
kubeadm:
  ClusterConfiguration:
    apiServer: {certSAN: [k8s.example.com], extraArgs: [{name: profiling, value: no}]}
control_planes:
  cp1: {address: 192.0.2.11, os: centos, containerd: {version: 1.7}}
workers:
  w1: 192.0.2.21";

#[test]
fn families_swapped_on_1_30_with_failures_along_the_way() {
    let lab = Lab::start("swapped", INVENTORY);

    one_failure_is_one_message_and_the_rest_wait(&lab);
    no_token_is_ever_shown(&lab);
    a_broken_pod_network_fails_the_run_and_names_the_nodes(&lab);
    a_jump_host_gets_the_inventorys_key(&lab);
    an_unreachable_worker_is_skipped_and_listed(&lab);
    reset_takes_only_what_a_control_plane_vouches_for(&lab);
}

fn one_failure_is_one_message_and_the_rest_wait(lab: &Lab) {
    let ran = lab.run(&["apply", "-y"]).exits(1);

    assert_eq!(ran.errors(), 1);
    ran.says("error: cp1 could not be set up")
        .says("the step `list the cluster's images` of the role image-list failed")
        .says(r#"unknown field "apiServer.certSAN""#)
        .says("hint: ")
        .says("waiting on cp1  w1");
    lab.edit("cluster.yaml", "certSAN:", "certSANs:");
    lab.sync();
}

fn no_token_is_ever_shown(lab: &Lab) {
    // Lab hosts' processes are this machine's too, so their command lines are in our /proc.
    let mut command_lines = BTreeSet::new();
    let apply = lab.spawn(&["apply", "-y"]);
    let ran = std::thread::scope(|scope| {
        let applying = scope.spawn(|| Ran::from(apply.wait_with_output().unwrap()));
        while !applying.is_finished() {
            let lines = std::fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
            command_lines.extend(lines.map(|line| String::from_utf8_lossy(&line).replace('\0', " ")));
            std::thread::sleep(Duration::from_millis(40));
        }
        applying.join().unwrap().exits(0)
    });

    assert!(command_lines.iter().any(|line| line.starts_with("kubeadm join")), "the watch saw no join");
    let on_hosts = "journalctl -o cat; find /run/kubewright /etc/kubewright /var/lib/kubewright /etc/kubernetes/*.conf -type f -exec cat {} +";
    let token = Regex::new(r"\b[a-z2-7]{6}\.[a-z2-7]{16}\b|\[secret\]").unwrap();
    for text in
        [ran.all(), lab.logs(), lab.on("cp1", on_hosts), lab.on("w1", on_hosts)].into_iter().chain(command_lines)
    {
        assert_eq!(token.find(&text).map(|found| found.as_str()), None, "in {text:.2000}");
    }
    assert_no_tokens(lab);
    assert_works(lab, &["cp1", "w1"]);
    assert_eq!(kubelet_version(lab, "w1"), "v1.30.3");
    assert!(lab.on("cp1", "containerd --version").contains(" 1.7."));
    lab.on("cp1", "pgrep -f 'kube-apiserver.*--profiling=false'");
}

fn a_broken_pod_network_fails_the_run_and_names_the_nodes(lab: &Lab) {
    lab.append("  w2: {address: 192.0.2.22, kubelet: {maxPod: 60}}");
    lab.run(&["apply", "-y"]).exits(1).says(r#"unknown field "maxPod""#);
    lab.edit("cluster.yaml", "maxPod:", "maxPods:");
    lab.sync();
    // Small packets pass, so only a full-size one finds this.
    let fault = "OUTPUT -t raw -p udp --dport 8472 -m length --length 1000: -j DROP";
    lab.on("w2", &format!("iptables -A {fault}"));

    for _ in 0..2 {
        let ran = lab.run(&["apply", "-y"]).exits(1);
        assert_eq!(ran.errors(), 1);
        ran.says("error: the cluster does not work: pods on cp1 cannot be reached from w2\n");
    }
    assert_no_tokens(lab);

    lab.on("w2", &format!("iptables -D {fault}"));
    lab.apply();
    lab.eventually("cp1", "! kubectl get pods -A | grep proof");
    lab.run(&["plan"]).exits(0);
}

fn an_unreachable_worker_is_skipped_and_listed(lab: &Lab) {
    lab.edit("cluster.yaml", "w1: 192.0.2.21", "w1: {address: 192.0.2.21, labels: {zone: a}}");
    lab.sync();
    lab.docker("stop", &["w2"]);

    let ran = lab.run(&["apply", "-y"]).exits(1);

    assert_eq!(ran.errors(), 1);
    ran.says("error: w2 cannot be reached").says("skipped    w2");
    assert_eq!(lab.get("node w1")["metadata"]["labels"]["zone"], "a");
}

fn a_jump_host_gets_the_inventorys_key(lab: &Lab) {
    lab.write(
        "jump.yaml",
        lab.read(&lab.inventory()).replace("  user: ops", &format!("  user: ops\n  jump: ops@{}", lab.address("cp1"))),
    );
    let ran = lab.kubewright(&["exec", "-f", "jump.yaml", "w1", "--", "ss -tnH sport = :22"]).exits(0);
    ran.says(&format!(" {}:", lab.address("cp1")));
}

fn reset_takes_only_what_a_control_plane_vouches_for(lab: &Lab) {
    let reset = |file: &str| lab.kubewright(&["reset", "-f", file, "--confirm", &lab.cluster_name()]);
    let is_a_node = |host: &str| lab.try_on(host, "systemctl is-active kubelet").code == 0;
    lab.append("hosts: {spare: 192.0.2.31}");
    lab.write(
        "stranger.yaml",
        lab.read(&lab.inventory())
            .replace(&lab.address("cp1"), &lab.address("spare"))
            .split("\nhosts:")
            .next()
            .unwrap(),
    );
    reset("stranger.yaml").exits(0).says("w1 belongs to another cluster");
    assert!(is_a_node("w1"));

    lab.docker("stop", &["w2"]);
    reset(&lab.inventory()).exits(1).says("is gone from cp1, w1.").says("error: w2 cannot be reached");
    lab.sync();
    assert!(is_a_node("w2"));
    reset(&lab.inventory()).exits(0);
    assert!(!is_a_node("w2"));
}
