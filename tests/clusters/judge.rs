//! What a working cluster looks like from outside kubewright.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::lab::Lab;

pub fn items(list: &Value) -> &[Value] {
    list["items"].as_array().unwrap()
}

/// Exactly these nodes are Ready, and a pod on each reaches every other's, DNS and a Service.
#[track_caller]
pub fn assert_works(lab: &Lab, nodes: &[&str]) {
    lab.eventually("cp1", "kubectl wait --for=condition=Ready node --all --timeout=5s");
    let listed = lab.get("nodes");
    assert_eq!(items(&listed).iter().map(|node| node["metadata"]["name"].as_str().unwrap()).collect::<Vec<_>>(), nodes);

    // The lab's CoreDNS image has busybox in it.
    let image = &lab.get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["containers"][0]["image"];
    let serve = "echo $HOSTNAME >/dev/shm/index.html; exec busybox httpd -f -p 8080 -h /dev/shm";
    let pod = |node: &&str| {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node, "labels": {"app": "judge"}}, "spec": {
            "nodeName": node, "terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "web", "image": image, "command": ["busybox", "sh", "-c", serve]}],
        }})
    };
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "judge"}, "spec": {"selector": {"app": "judge"}, "ports": [{"port": 80, "targetPort": 8080}]}});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": nodes.iter().map(pod).chain([service]).collect::<Vec<_>>()});
    lab.eventually("cp1", &format!("kubectl apply -f - <<'END'\n{objects}\nEND"));
    lab.on("cp1", "kubectl wait --for=condition=Ready pod -l app=judge --timeout=200s");

    let pods = lab.get("pods -l app=judge");
    let fetch = |address: &str| format!("busybox timeout 3 busybox wget -qO- http://{address}");
    let others: Vec<_> = items(&pods)
        .iter()
        .map(|pod| fetch(&SocketAddr::new(pod["status"]["podIP"].as_str().unwrap().parse().unwrap(), 8080).to_string()))
        .collect();
    for node in nodes {
        let exec = |script: &str| lab.eventually("cp1", &format!("kubectl exec {node} -- busybox sh -ec '{script}'"));
        assert_eq!(exec(&others.join("; ")), nodes.join("\n"));
        assert!(nodes.contains(&&*exec(&fetch("judge"))));
    }
    lab.on("cp1", "kubectl delete pod -l app=judge; kubectl delete service judge");
}

/// Changes if a service or a container of the cluster restarts, on any of `hosts`.
pub fn lifetimes(lab: &Lab, hosts: &[&str]) -> BTreeMap<String, String> {
    // A child has its parent's name until it starts its own program, and is left out.
    let script = r#"systemctl show -p InvocationID kubelet containerd kubewright-endpoint
        ip -o link show kubewright.1 | cut -d: -f1
        ps -e -o pid=,ppid=,comm= | awk '$3 ~ /^(etcd|kube-(apiserver|controller|scheduler|proxy)|coredns)$/ {parent[$1] = $2}
            END {for (pid in parent) if (!(parent[pid] in parent)) print pid}' | sort -n | grep ."#;
    hosts.iter().map(|host| (host.to_string(), lab.on(host, script))).collect()
}

/// Changes if anything is written where a provisioner would write.
pub fn files(lab: &Lab, hosts: &[&str]) -> BTreeMap<String, String> {
    let script = "find /etc /usr/local/lib /opt /root /var/lib/kubewright -xdev -type f ! -name 'peers*' -printf '%p %T@ %m\\n' 2>/dev/null | sort";
    hosts.iter().map(|host| (host.to_string(), lab.on(host, script))).collect()
}

#[track_caller]
pub fn assert_no_tokens(lab: &Lab) {
    assert_eq!(items(&lab.get("secrets -A --field-selector type=bootstrap.kubernetes.io/token")), &[] as &[Value]);
}

pub fn kubelet_version(lab: &Lab, node: &str) -> String {
    lab.get(&format!("node {node}"))["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().to_owned()
}

/// The names of the voting members, as etcd itself lists them to a host that runs one.
pub fn etcd_voters(lab: &Lab, host: &str) -> Vec<String> {
    let script = "if [ -d /opt/kubewright-etcd ]; then
        cd /etc/kubewright-etcd; /opt/kubewright-etcd/etcdctl --cacert ca.crt --cert client.crt --key client.key --endpoints https://127.0.0.1:2379 member list
    else
        p=/etc/kubernetes/pki/etcd; kubectl -n kube-system exec etcd-$(hostname) -- etcdctl --cacert $p/ca.crt --cert $p/peer.crt --key $p/peer.key member list
    fi";
    let list = lab.eventually(host, script);
    assert!(list.lines().all(|member| member.contains(", started, ") && member.ends_with("false")), "{list}");
    let mut names: Vec<_> = list.lines().map(|member| member.split(", ").nth(2).unwrap().to_owned()).collect();
    names.sort();
    names
}

#[track_caller]
pub fn assert_none_cordoned(lab: &Lab) {
    assert!(items(&lab.get("nodes")).iter().all(|node| node["spec"]["unschedulable"].is_null()));
}

/// Two replicas behind the Service `web` and the NodePort 30080, with a budget that keeps one up.
pub fn deploy_web(lab: &Lab) {
    let image = &lab.get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["containers"][0]["image"];
    let (metadata, labels) = (json!({"name": "web"}), json!({"app": "web"}));
    let serve = "echo web >/dev/shm/index.html; exec busybox httpd -f -p 8080 -h /dev/shm";
    let pod = json!({"terminationGracePeriodSeconds": 3, "containers": [{
        "name": "web", "image": image, "command": ["busybox", "sh", "-c", serve],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
    }]});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {
            "replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {
            "type": "NodePort", "ipFamilyPolicy": "PreferDualStack", "selector": labels, "ports": [{"port": 80, "targetPort": 8080, "nodePort": 30080}]}},
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}}},
    ]});
    lab.eventually("cp1", &format!("kubectl apply -f - <<'END'\n{objects}\nEND"));
    lab.eventually("cp1", "kubectl rollout status deployment web --timeout 60s; kubectl wait --for jsonpath={.status.disruptionsAllowed}=1 pdb/web");
}
