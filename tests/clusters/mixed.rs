//! The demo's cluster, through its whole life.

use serde_json::json;

use crate::judge::{assert_no_tokens, assert_works, files, kubelet_version, lifetimes};
use crate::lab::Lab;
use crate::support::Ran;

const FIRST: [&str; 3] = ["cp1", "w1", "w2"];
const ALL: [&str; 4] = ["cp1", "w1", "w2", "w3"];

#[test]
fn a_mixed_cluster_is_built_kept_grown_restarted_and_rebuilt() {
    let lab = Lab::describe_example("mixed", "mixed.yaml");

    one_command_builds_it_and_prints_a_kubectl_command(&lab);
    hosts_are_set_up_safely(&lab);
    a_second_apply_changes_nothing(&lab);
    a_new_node_joins_while_nothing_restarts(&lab);
    it_returns_after_every_host_restarts(&lab);
    reset_then_apply_builds_it_anew(&lab);
}

fn one_command_builds_it_and_prints_a_kubectl_command(lab: &Lab) {
    let built = lab.kubewright(&["lab", "up", "--closed"]).exits(0);

    let pasted = built.stdout.lines().last().unwrap();
    let nodes = Ran::of(lab.command("sh").args(["-c", pasted])).exits(0).stdout;
    assert_eq!(nodes.matches(" Ready ").count(), 3, "{pasted}\n{nodes}");
    assert_works(lab, &FIRST);
    assert_no_tokens(lab);
    assert_eq!(FIRST.map(|node| kubelet_version(lab, node)), ["v1.34.3"; 3]);
}

fn hosts_are_set_up_safely(lab: &Lab) {
    assert!(lab.on("w1", "apt-mark showhold").contains("kubeadm\nkubelet"));
    assert!(
        lab.on("w1", "cat /var/lib/kubelet/kubeadm-flags.env")
            .contains("--resolv-conf=/run/systemd/resolve/resolv.conf")
    );
    assert!(lab.on("w2", "cat /var/lib/kubelet/kubeadm-flags.env").contains("--resolv-conf=/etc/resolv.conf"));
    assert_eq!(lab.on("w2", "dnf -q list --available --showduplicates kubelet containerd.io 2>/dev/null || true"), "");
    assert_eq!(lab.on("w2", "systemctl is-enabled chronyd; firewall-cmd --state"), "enabled\nrunning");
    assert!(
        lab.on("w2", "cat /var/lib/kubewright/originals/etc/containerd/config.toml")
            .contains(r#"disabled_plugins = ["cri"]"#)
    );
    assert!(lab.on("cp1", "ufw status").starts_with("Status: active"));
    lab.on("cp1", "unset KUBECONFIG; kubectl get nodes");

    // This machine is a stranger to the cluster.
    for (host, port) in [("cp1", 2379), ("cp1", 10250), ("w2", 10250)] {
        let address = format!("{}:{port}", lab.address(host)).parse().unwrap();
        assert!(
            std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(1)).is_err(),
            "{host}:{port} is open"
        );
    }
    let dropped = || lab.on("w2", "iptables -vnxL KUBEWRIGHT-INPUT | awk '/DROP/ {print $1}'");
    assert_eq!(dropped(), "0");
    std::net::UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"hello", (lab.address("w2"), 8472)).unwrap();
    assert_eq!(dropped(), "1");
}

fn a_second_apply_changes_nothing(lab: &Lab) {
    let state = || (files(lab, &FIRST), lifetimes(lab, &FIRST), lab.get("-n kube-system configmap kubewright"));
    let before = state();

    lab.run(&["plan"]).exits(0);
    lab.apply();

    assert_eq!(state(), before);
}

fn a_new_node_joins_while_nothing_restarts(lab: &Lab) {
    let before = lifetimes(lab, &FIRST);
    lab.append(r#"  w3: {address: 192.0.2.23, labels: {disk: ssd}, taints: ["dedicated=db:NoSchedule"], kubelet: {maxPods: 60}}"#);

    let untouched = files(lab, &ALL);
    lab.run(&["plan"]).exits(3).says("join the cluster");
    lab.run(&["apply"]).exits(3).says("Add -y");
    assert_eq!(files(lab, &ALL), untouched);
    lab.apply();

    assert_eq!(lifetimes(lab, &FIRST), before);
    assert_works(lab, &ALL);
    assert_no_tokens(lab);
    let node = lab.get("node w3");
    assert_eq!(node["metadata"]["labels"]["disk"], "ssd");
    assert_eq!(node["spec"]["taints"], json!([{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]));
    assert_eq!(node["status"]["capacity"]["pods"], "60");
}

fn it_returns_after_every_host_restarts(lab: &Lab) {
    let before = lifetimes(lab, &ALL);

    lab.docker("restart", &ALL);

    // The API still says Ready at first; only pods that start and talk show that it is back.
    assert_works(lab, &ALL);
    assert!(lifetimes(lab, &ALL).iter().all(|(host, lifetime)| before[host] != *lifetime));
    lab.run(&["plan"]).exits(0);
}

fn reset_then_apply_builds_it_anew(lab: &Lab) {
    let old_ca = lab.on("cp1", "cat /etc/kubernetes/pki/ca.crt");
    lab.run(&["reset", "-y"]).exits(1).says("-y is not enough");
    lab.on("cp1", "kubectl get nodes");

    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);

    for host in ALL {
        let left = "pgrep -l 'kube|etcd|haproxy|coredns|containerd-shim' || true
            { iptables-save; ip link; cat /etc/ufw/user.rules; } 2>/dev/null | grep -iE 'kube|10250' || true
            find /etc/kubernetes /etc/cni/net.d -type f";
        assert_eq!(lab.on(host, left), "", "{host}");
        assert!(lab.on(host, "command -v kubeadm; ctr -n k8s.io images ls -q").contains("kube-proxy"));
    }
    assert_eq!(lab.on("w2", "firewall-cmd --permanent --list-rich-rules"), "");
    lab.apply();
    assert_works(lab, &ALL);
    assert_ne!(lab.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), old_ca);
}
