//! Two accounts by people who built clusters by hand, as they should have gone.

use serde_json::json;

use crate::judge::{assert_works, kubelet_version};
use crate::lab::Lab;

#[test]
fn a_centos_node_of_another_cluster_joins_an_ubuntu_one() {
    let workers = "workers:\n  w1: 192.0.2.21\n  w2: {address: 192.0.2.22, os: centos, kubernetes: 1.34.3}";
    let lab = Lab::start("reclaim", &format!("kubernetes: 1.34.0\ncontrol_planes: {{cp1: 192.0.2.11}}\n{workers}"));
    let mut old = lab.written();
    (old["name"], old["kubernetes"], old["workers"], old["control_planes"]) =
        (json!("old"), json!("1.34.3"), json!({}), json!({"w2": old["workers"]["w2"]}));
    lab.write("old.yaml", old.to_string());
    let building = lab.spawn(&["apply", "-y", "--limit", "!w2"]);
    assert!(building.wait_with_output().unwrap().status.success());
    lab.kubewright(&["apply", "-y", "-f", "old.yaml"]).exits(0);
    // As if made by hand with Calico, and half cleared by hand too.
    lab.on(
        "w2",
        "systemctl disable --now kubewright-peers.timer; sh /usr/local/lib/kubewright/peers undo; rm -r /var/lib/kubewright /etc/cni/net.d
        mkdir /etc/cni/net.d; echo {} >/etc/cni/net.d/87-podman.conflist; echo '\"calico\"' >/etc/cni/net.d/05-calico.conflist; ip link add vxlan.calico type vxlan id 4096 dstport 4789
        ip route add 10.244.9.0/26 dev eth0 proto bird; iptables -N cali-FORWARD; iptables -A cali-FORWARD -j DROP; iptables -I FORWARD -j cali-FORWARD",
    );

    lab.run(&["apply", "-y"])
        .exits(1)
        .says("w2 is not free to join")
        .says("it belongs to another cluster")
        .says("--reclaim w2");
    lab.run(&["apply", "-y", "--reclaim", "w2"]).exits(1).says("-y is not enough");
    lab.run(&["plan", "--reclaim", "w2"]).exits(3).says("WIPE it");
    lab.variant("unknown.yaml", &json!({"workers": {"w2": {"kubernetes": "1.34.99"}}}));
    lab.kubewright(&["plan", "-f", "unknown.yaml", "--reclaim", "w2"])
        .exits(1)
        .says("does not offer Kubernetes 1.34.99");
    lab.on("w2", "systemctl stop containerd; pgrep -x kube-apiserver");
    let reclaim = ["--reclaim", "w2", "--confirm", &lab.cluster_name()];
    lab.apply_with(&reclaim);

    let nodes = ["cp1", "w1", "w2"];
    assert_works(&lab, &nodes);
    assert_eq!(nodes.map(|node| kubelet_version(&lab, node)), ["v1.34.0", "v1.34.0", "v1.34.3"]);
    assert_eq!(lab.on("w2", "{ iptables-save; ip link; ip route; ls /etc/cni/net.d; pgrep -l etcd; ls /var/lib/etcd; } | grep -E 'cali|bird|etcd|member' || true"), "");
    lab.on("w2", "test -e /etc/cni/net.d/87-podman.conflist");
    let again = lab.run(&["plan", "--reclaim", "cp1,w1,w2"]).exits(0);
    assert_eq!(again.all().matches("it is not reclaimed").count(), 3);

    lab.docker("restart", &nodes);
    assert_works(&lab, &nodes);
}

#[test]
fn a_single_node_comes_up_beside_a_running_docker() {
    let lab = Lab::start("docker", "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}");
    lab.on(
        "cp1",
        "apt-get -qq update; apt-get -qq install --no-install-recommends docker.io busybox-static
        tar -C / -ch bin/busybox | docker import - busybox; iptables -P FORWARD DROP
        docker run -d --name gitlab -p 8080:80 busybox /bin/busybox httpd -f -h /bin",
    );
    let gitlab = || {
        lab.eventually("cp1", "curl -fso /dev/null localhost:8080/busybox; docker inspect -f '{{.State.Pid}} {{.State.StartedAt}}' gitlab")
    };
    let before = gitlab();

    // No source has a containerd with the bug, so for one run this one only says that it is.
    lab.on("cp1", "printf '#!/bin/sh\\necho containerd github.com/containerd/containerd v1.6.4 212e8b6\\n' | install /dev/stdin /usr/local/bin/containerd");
    lab.run(&["apply", "-y"]).exits(1).says("containerd 1.6.4 cannot run pods reliably");
    lab.on("cp1", "test ! -e /var/lib/kubewright; rm /usr/local/bin/containerd");
    lab.apply();

    assert_works(&lab, &["cp1"]);
    assert_eq!(gitlab(), before);
    assert_eq!(
        lab.on("cp1", "iptables -S FORWARD | head -n 1; apt-mark showhold | grep -c containerd || true"),
        "-P FORWARD DROP\n0"
    );

    lab.append("workers: {w1: 192.0.2.21}");
    lab.apply();
    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    assert_eq!(gitlab(), before);

    lab.on("cp1", "mkdir -p /var/lib/etcd/member; echo theirs >/var/lib/etcd/member/data");
    lab.on("cp1", "systemd-run -u web python3 -m http.server 6443; until ss -ltn | grep :6443; do sleep 0.1; done");
    lab.run(&["plan", "--reclaim", "cp1"]).exits(1).says("python3 listens on port 6443");
    lab.on("cp1", "systemctl stop web");
    lab.apply_with(&["--limit", "cp1", "--reclaim", "cp1", "--confirm", &lab.cluster_name()]);
    assert_eq!(lab.on("cp1", "cat /var/lib/etcd-before-*/member/data"), "theirs");
    assert_eq!(gitlab(), before);
}
