//! Live clusters that move to another pod range.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::judge::{assert_none_cordoned, assert_works, deploy_web, items};
use crate::lab::Lab;

const SMALL: &str = "schedule_on_control_planes: true
control_planes: {cp1: 192.0.2.11}
workers: {w1: {address: 192.0.2.21, os: centos, labels: {disk: ssd}}}
network: {pods: 10.244.0.0/16}";

/// Judged by plain searches, on every host and in the API.
#[track_caller]
fn assert_no_trace(lab: &Lab, nodes: &[&str], start: &str) {
    for node in nodes {
        let everything = "ip route show table all; ip address; ip neighbour; iptables-save; nft list ruleset; ls -R /run/kubewright-leases
            grep -rsI '' /etc /usr/local/lib /var/lib/kubewright /var/lib/kubelet/*.* /var/lib/cni";
        assert_eq!(
            lab.on(node, &format!("( set +e; {everything} ) 2>/dev/null | grep -F {start} || true")),
            "",
            "{node}"
        );
    }
    assert_eq!(
        lab.on(
            "cp1",
            &format!("kubectl get configmaps,nodes,pods,endpointslices -A -o yaml | grep -F {start} || true")
        ),
        ""
    );
    assert_none_cordoned(lab);
}

#[test]
#[ignore = "long"]
fn a_migration_is_shown_done_and_leaves_no_trace() {
    let lab = Lab::start("migrate", &format!("kubernetes: 1.34.3\n{SMALL}"));
    lab.apply();
    lab.on(
        "cp1",
        r#"kubectl label node w1 theirs=yes; kubectl taint node w1 theirs=yes:PreferNoSchedule
        kubectl create configmap allowed --from-literal=from=10.244.0.0/16
        kubectl run bare --image $(grep /pause: /var/lib/kubewright/images)"#,
    );
    lab.change("10.244.0.0/16", "10.245.0.0/16");

    lab.run(&["apply", "-y"]).exits(1).says("run `kubewright migrate`");
    lab.on("w1", "ip route add 10.245.7.0/24 dev eth0");
    lab.run(&["migrate", "-y"]).exits(1).says("it routes 10.245.7.0/24 through eth0");
    lab.on("w1", "ip route delete 10.245.7.0/24");
    lab.run(&["migrate"])
        .exits(3)
        .says("the pod default/bare")
        .says("the ConfigMap default/allowed names the old range");
    let ran =
        lab.run(&["migrate", "-y"]).exits(0).says("Proved").says("warning: the ConfigMap default/allowed still names");

    assert_eq!(ran.all().matches("still names").count(), 1, "{}", ran.all());
    lab.on("cp1", "kubectl delete configmap allowed");
    assert_no_trace(&lab, &["cp1", "w1"], "10.244.");
    assert_works(&lab, &["cp1", "w1"]);
    let node = lab.get("node w1");
    assert_eq!([&node["metadata"]["labels"]["theirs"], &node["metadata"]["labels"]["disk"]], ["yes", "ssd"]);
    assert_eq!(node["spec"]["taints"], json!([{"key": "theirs", "value": "yes", "effect": "PreferNoSchedule"}]));
    lab.run(&["plan"]).exits(0);
    lab.run(&["migrate"]).exits(0);
}

#[test]
#[ignore = "long"]
fn a_migration_killed_at_six_points_is_finished_and_another_undone() {
    let lab = Lab::start("migrate-cut", &format!("kubernetes: 1.34.3\n{SMALL}"));
    lab.apply();
    lab.on("cp1", "kubectl label node cp1 w1 theirs=yes");
    let kill_at = |words: &str| {
        let mut run = lab.spawn_directly(&["migrate", "-y"]);
        let mut progress = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut seen = String::new();
        assert!(
            progress.any(|line| (seen += &format!("{line}\n"), line.starts_with('[') && line.contains(words)).1),
            "never got to `{words}`:\n{seen}"
        );
        std::thread::sleep(std::time::Duration::from_millis(300));
        run.kill().and_then(|()| run.wait()).unwrap();
    };
    lab.change("10.244.0.0/16", "10.245.0.0/16");

    for point in [
        "w1: peers: open firewalld",
        "cp1: control plane: restart",
        "cp1: drain",
        "cp1: move to",
        "w1: pod-network: update",
        "store the cluster's proxy",
    ] {
        kill_at(point);
        if point == "cp1: move to" {
            // The worst moment for it: between the deletion of a Node and its making.
            lab.eventually(
                "cp1",
                "test -e /var/lib/kubewright/former-node; kubectl delete node cp1 --ignore-not-found",
            );
        }
        lab.run(&["apply", "-y"]).exits(1).says("has not been finished");
        lab.run(&["backup"]).exits(1).says("between two pod ranges");
        assert_eq!(lab.on("cp1", "ls /var/lib/kubewright/backups | wc -l"), "1");
    }
    lab.run(&["migrate", "-y"]).exits(0);

    assert_no_trace(&lab, &["cp1", "w1"], "10.244.");
    assert_works(&lab, &["cp1", "w1"]);

    lab.change("10.245.0.0/16", "10.246.0.0/16");
    kill_at("w1: drain");
    lab.change("10.246.0.0/16", "10.245.0.0/16");
    lab.run(&["migrate", "-y"]).exits(0);

    assert_no_trace(&lab, &["cp1", "w1"], "10.246.");
    assert_works(&lab, &["cp1", "w1"]);
    assert_eq!(lab.on("cp1", "kubectl get nodes -l theirs=yes -o name"), "node/cp1\nnode/w1");
    lab.run(&["plan"]).exits(0);
}

#[test]
#[ignore = "long"]
fn the_office_cluster_moves_without_a_gap_and_stays_moved() {
    let nodes = ["cp1", "cp2", "cp3", "w1"];
    let lab = Lab::describe_example("office", "external-etcd.yaml");
    lab.edit(
        "cluster.yaml",
        "kubernetes: 1.34.3",
        "kubernetes: 1.34.0\nschedule_on_control_planes: true\nnetwork: {pods: 10.244.0.0/16}",
    );
    lab.sync();
    lab.apply();
    deploy_web(&lab);
    start_clients(&lab);
    lab.change("10.244.0.0/16", "10.245.0.0/16");

    lab.run(&["migrate", "-y"]).exits(0);

    for node in nodes {
        // A client lives as long as its address does. Its log has the time of each try, in seconds, and whether it got an answer.
        let gaps = "for log in /var/log/clients/*; do awk '$2 == 0 && !last {last = $1} last && $1 - last > gap {gap = $1 - last} $2 == 0 {last = $1}
            END {print last ? gap : 99}' $log; done";
        let gaps: Vec<f32> = lab.on(node, gaps).lines().map(|gap| gap.parse().unwrap()).collect();
        println!("the longest gaps of the clients on {node}: {gaps:?}");
        assert!(gaps.len() == 2 && gaps.iter().all(|gap| *gap <= 5.0), "{node}: {gaps:?}");
    }
    for node in &nodes[..3] {
        assert_eq!(
            lab.on(node, "journalctl -u containerd -u kubelet | grep -i 'crashloop.*kube-controller-manager' || true"),
            ""
        );
    }
    let managers = lab.get("-n kube-system pods -l component=kube-controller-manager");
    assert!(
        items(&managers).iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0),
        "{managers}"
    );
    lab.on("cp1", "kubectl delete daemonset client");
    assert_no_trace(&lab, &["cp1", "cp2", "cp3", "w1", "e1"], "10.244.");

    lab.change("workers:", "workers:\n  w2: 192.0.2.22");
    lab.apply();
    let all = ["cp1", "cp2", "cp3", "w1", "w2"];
    lab.docker("restart", &[&all[..], &["e1", "e2"]].concat());
    assert_works(&lab, &all);
    lab.change("1.34.0", "1.34.3");
    lab.run(&["upgrade", "-y"]).exits(0);
    assert_no_trace(&lab, &all, "10.244.");
}

fn start_clients(lab: &Lab) {
    let image = &lab.get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["containers"][0]["image"];
    let ask = "log=/clients/$(busybox hostname -i); while :; do busybox timeout 1 busybox wget -qO /dev/null http://$WEB_SERVICE_HOST; status=$?
        read now _ </proc/uptime; echo $now $status >>$log; busybox sleep 0.3; done";
    let container = json!({"name": "client", "image": image, "command": ["busybox", "sh", "-c", ask], "volumeMounts": [{"name": "log", "mountPath": "/clients"}]});
    let pod = json!({"terminationGracePeriodSeconds": 0, "containers": [container], "volumes": [{"name": "log", "hostPath": {"path": "/var/log/clients"}}]});
    let labels = json!({"app": "client"});
    let clients = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "client"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}});
    lab.on("cp1", &format!("kubectl apply -f - <<'END'\n{clients}\nEND\nkubectl rollout status daemonset client"));
}
