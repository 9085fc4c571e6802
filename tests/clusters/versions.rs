//! The ends of the range of versions, and a cluster without our pod network.

use crate::judge::{assert_works, items, kubelet_version};
use crate::lab::Lab;

#[test]
#[ignore = "long"]
fn the_oldest_minor_builds_and_resets() {
    let lab = Lab::start(
        "oldest",
        "kubernetes: 1.24.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers: {w1: {address: 192.0.2.21, os: centos}}",
    );

    lab.apply();

    assert_works(&lab, &["cp1", "w1"]);
    assert_eq!(kubelet_version(&lab, "w1"), "v1.24.3");
    lab.run(&["plan"]).exits(0);
    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    assert_eq!(lab.on("cp1", "pgrep -l 'kube|etcd' || true"), "");
}

#[test]
#[ignore = "long"]
fn workers_run_their_own_versions() {
    let workers = "workers:\n  w1: {address: 192.0.2.21, kubernetes: 1.33.4}\n  w2: {address: 192.0.2.22, os: centos, kubernetes: 1.34.3}";
    let lab = Lab::start("skew", &format!("kubernetes: 1.34.0\ncontrol_planes: {{cp1: 192.0.2.11}}\n{workers}"));

    lab.apply();

    assert_works(&lab, &["cp1", "w1", "w2"]);
    assert_eq!(["cp1", "w1", "w2"].map(|node| kubelet_version(&lab, node)), ["v1.34.0", "v1.33.4", "v1.34.3"]);
    lab.run(&["plan"]).exits(0);
}

#[test]
#[ignore = "long"]
fn without_a_pod_network_the_cluster_is_not_proved() {
    let hosts =
        "control_planes: {cp1: {address: 192.0.2.11, containerd: {root: /data/containerd}}}\nworkers: {w1: 192.0.2.21}";
    let lab = Lab::start("bare", &format!("kubernetes: 1.31.4\nnetwork: {{plugin: none}}\n{hosts}"));

    lab.apply().says("not proved");

    assert_eq!(items(&lab.get("nodes")).len(), 2);
    assert_eq!(lab.on("w1", "ls /etc/cni/net.d; ip -o link show type vxlan"), "");
    lab.on("cp1", "test -d /data/containerd/io.containerd.content.v1.content/blobs");
    lab.run(&["plan"]).exits(0);
}
