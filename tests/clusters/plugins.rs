//! Other projects' pod networks, against a real API server. Their images cannot be had, so their pods never run.

use serde_json::{Value, json};

use crate::judge::items;
use crate::lab::Lab;
use crate::support::{in_repository, shared};

/// A lab whose API server logs every change, or `None` without the manifests.
fn lab_with(name: &str, manifest: &str, network: &str, workers: &str) -> Option<Lab> {
    let (manifest, policy) = (shared("data/cni")?.join(manifest), in_repository("inventories/files/audit.yaml"));
    let lab = Lab::start(
        &format!("{name}{}", network.len()),
        &format!(
            "kubernetes: 1.34.3\nwaive: [proof]\ncontrol_planes: {{cp1: 192.0.2.11}}\nworkers: {{{workers}}}
network: {{plugin: {name}, manifest: {}, {network}}}
control_plane_files: {{/etc/audit.yaml: {{source: {}}}}}
kubeadm:
  ClusterConfiguration:
    apiServer:
      extraArgs: {{audit-policy-file: /etc/audit.yaml, audit-log-path: /audit/log}}
      extraVolumes: [{{name: audit, hostPath: /var/log/audit, mountPath: /audit, pathType: DirectoryOrCreate}}]",
            manifest.display(),
            policy.display(),
        ),
    );
    lab.apply().says("not proved");
    lab.run(&["plan"]).exits(0);
    Some(lab)
}

fn container(lab: &Lab, daemon_set: &str) -> Value {
    lab.get(daemon_set)["spec"]["template"]["spec"]["containers"][0].take()
}

fn variable(container: &Value, name: &str) -> Value {
    container["env"]
        .as_array()
        .unwrap()
        .iter()
        .find(|variable| variable["name"] == name)
        .map_or(Value::Null, |variable| variable["value"].clone())
}

/// Migrates, and returns the administrator's changes as `VERB RESOURCE NAME`, in the API server's order.
fn migrate(lab: &Lab, from: &str, to: &str) -> Vec<String> {
    lab.change(from, to);
    lab.run(&["migrate"]).exits(3).says("never with its pods running");
    let seen = lab.on("cp1", "wc -l </var/log/audit/log");
    lab.run(&["migrate", "-y"]).exits(0);
    lab.run(&["plan"]).exits(0);
    let log = lab.on("cp1", &format!("tail -n +{seen} /var/log/audit/log | grep '\"username\":\"kubernetes-admin\"'"));
    let change = |event: Value| {
        [&event["verb"], &event["objectRef"]["resource"], &event["objectRef"]["name"]]
            .map(|word| word.as_str().unwrap_or_default())
            .join(" ")
    };
    log.lines().map(|line| change(serde_json::from_str(line).unwrap())).collect()
}

#[track_caller]
fn assert_in_order(changes: &[String], expected: &[&str]) {
    let firsts: Vec<_> =
        expected.iter().map(|start| changes.iter().position(|change| change.starts_with(start))).collect();
    assert!(firsts[0].is_some() && firsts.is_sorted(), "{firsts:?} in {changes:#?}");
}

#[test]
#[ignore = "long"]
fn flannel_is_patched_moved_and_cleared() {
    let network = "pods: 10.100.0.0/16, services: 10.96.0.0/16, mtu: 1400, images: mirror.invalid/cni";
    let Some(lab) = lab_with("flannel", "kube-flannel-v0.28.9.yml", network, "w1: {address: 192.0.2.21, os: centos}")
    else {
        return;
    };
    let config = || {
        serde_json::from_str::<Value>(
            lab.get("-n kube-flannel configmap kube-flannel-cfg")["data"]["net-conf.json"].as_str().unwrap(),
        )
        .unwrap()
    };
    let flannel = container(&lab, "-n kube-flannel daemonset kube-flannel-ds");
    assert_eq!(
        [&config()["Network"], &config()["Backend"]],
        [&json!("10.100.0.0/16"), &json!({"Type": "vxlan", "MTU": 1450})]
    );
    assert_eq!(flannel["image"], "mirror.invalid/cni/flannel-io/flannel:v0.28.9");
    assert!(flannel["args"].as_array().unwrap().contains(&json!("--iface=$(NODE_ADDRESS)")));
    lab.on("w1", "firewall-cmd --list-rich-rules | grep 8472; iptables -S KUBEWRIGHT-INPUT | grep DROP; test ! -e /sys/class/net/kubewright.1");
    let as_if_it_ran =
        "ip link add cni0 type bridge; ip address add 10.100.1.1/24 dev cni0; iptables -t nat -N FLANNEL-POSTRTG
        mkdir -p /run/flannel; echo FLANNEL_SUBNET=10.100.1.1/24 >/run/flannel/subnet.env";
    let left = "{ ip link; iptables-save; ls /run/flannel; } 2>/dev/null | grep -E 'cni0|FLANNEL|subnet' || true";
    lab.on("w1", as_if_it_ran);

    let changes = migrate(&lab, "10.100.0.0/16", "10.102.0.0/16");

    let order = [
        "patch configmaps kube-flannel-cfg",
        "delete nodes cp1",
        "delete pods kube-flannel-ds",
        "delete nodes w1",
        "update configmaps kubeadm-config",
        "update configmaps kube-proxy",
    ];
    assert_in_order(&changes, &order);
    assert_eq!(
        lab.get("-n kube-flannel daemonset kube-flannel-ds")["metadata"]["generation"],
        1,
        "its pods were rolled"
    );
    assert_eq!([&config()["Network"], &lab.get("node w1")["spec"]["podCIDR"]], ["10.102.0.0/16", "10.102.1.0/24"]);
    assert_eq!(lab.on("w1", left), "");

    // A wider range holds the Nodes as they are.
    assert!(!migrate(&lab, "10.102.0.0/16", "10.102.0.0/15").iter().any(|change| change.starts_with("delete nodes")));
    lab.on("w1", as_if_it_ran);
    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    assert_eq!(lab.on("w1", left), "");
}

#[test]
#[ignore = "long"]
fn calico_is_patched_and_moved() {
    let network = "pods: [10.244.0.0/16, 'fd00:10:244::/56'], mtu: 1400";
    let Some(lab) = lab_with("calico", "calico-v3.32.1.yaml", network, "w1: 192.0.2.21") else { return };
    let (calico, config) =
        (container(&lab, "-n kube-system daemonset calico-node"), lab.get("-n kube-system configmap calico-config"));
    let names = [
        "CALICO_IPV4POOL_CIDR",
        "CALICO_IPV6POOL_CIDR",
        "CALICO_IPV4POOL_VXLAN",
        "CALICO_IPV4POOL_IPIP",
        "IP_AUTODETECTION_METHOD",
    ];
    assert_eq!(
        names.map(|name| variable(&calico, name)),
        ["10.244.0.0/16", "fd00:10:244::/56", "Always", "Never", "kubernetes-internal-ip"]
    );
    assert_eq!([&config["data"]["calico_backend"], &config["data"]["veth_mtu"]], ["vxlan", "1400"]);
    let cni = config["data"]["cni_network_config"].as_str().unwrap();
    assert!(
        cni.contains(r#""assign_ipv6": "true""#)
            && cni.contains(r#""mtu": __CNI_MTU__"#)
            && !calico.to_string().contains("-bird")
    );
    lab.on("w1", "ufw status | grep -c 4789/udp | grep -x 2");
    // What its pods would have made.
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "crd.projectcalico.org/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let made = json!({"apiVersion": "v1", "kind": "List", "items": [
        object("IPPool", "default-ipv4-ippool", json!({"cidr": "10.244.0.0/16", "blockSize": 27, "natOutgoing": true, "vxlanMode": "Always"})),
        object("IPPool", "default-ipv6-ippool", json!({"cidr": "fd00:10:244::/56"})),
        object("BlockAffinity", "w1-10-244-1-0-27", json!({"cidr": "10.244.1.0/27", "node": "w1", "state": "confirmed", "deleted": "false"})),
    ]});
    lab.on("cp1", &format!("kubectl apply -f - <<'END'\n{made}\nEND"));
    lab.change("10.244.0.0/16", "10.244.0.0/15");
    lab.run(&["migrate", "-y"]).exits(1).says("Calico's pools cannot overlap");

    let changes = migrate(&lab, "10.244.0.0/15", "10.245.0.0/16");

    assert_in_order(
        &changes,
        &[
            "patch ippools pods-10-245-0-0-16",
            "patch ippools default-ipv4-ippool",
            "delete nodes cp1",
            "delete pods calico-node",
            "delete nodes w1",
            "update configmaps kube-proxy",
            "patch daemonsets calico-node",
            "delete blockaffinities",
            "delete ippools default-ipv4-ippool",
        ],
    );
    let pools = lab.get("ippools");
    let pools: Vec<_> = items(&pools).iter().map(|pool| &pool["spec"]).collect();
    assert_eq!(pools.iter().map(|pool| &pool["cidr"]).collect::<Vec<_>>(), ["fd00:10:244::/56", "10.245.0.0/16"]);
    assert_eq!(
        [&pools[1]["blockSize"], &pools[1]["natOutgoing"], &pools[1]["disabled"]],
        [&json!(27), &json!(true), &json!(false)]
    );
    assert_eq!(
        variable(&container(&lab, "-n kube-system daemonset calico-node"), "CALICO_IPV4POOL_CIDR"),
        "10.245.0.0/16"
    );
}

#[test]
#[ignore = "long"]
fn weave_is_patched_and_a_wrong_manifest_is_refused() {
    let Some(lab) = lab_with("weave", "weave-daemonset-k8s-1.11-rajch-v2.9.0.yaml", "pods: 10.244.0.0/16", "") else {
        return;
    };
    let weave = || container(&lab, "-n kube-system daemonset weave-net");
    assert_eq!(
        [&variable(&weave(), "IPALLOC_RANGE"), &weave()["image"]],
        ["10.244.0.0/16", "rajchaudhuri/weave-kube:2.9.0"]
    );

    lab.change("rajch-v2.9.0.yaml", "v2.8.1.yaml, version: 2.8.1");
    lab.apply();
    assert_eq!(weave()["image"], "weaveworks/weave-kube:2.8.1");

    lab.change("weave-daemonset-k8s-1.11-v2.8.1.yaml", "kube-flannel-v0.28.9.yml");
    lab.run(&["apply", "-y"]).exits(1).says("it has no DaemonSet weave-net");
    let url = format!("http://{}/helm/helm-v3.19.0-linux-amd64.tar.gz.sha256sum", lab.mirror());
    for (network, refusal) in [
        (json!({"manifest": url}), "needs `network.checksum`"),
        (json!({"manifest": url, "checksum": "a".repeat(64)}), "its SHA-256 is"),
    ] {
        lab.variant("remote.yaml", &json!({"network": network}));
        lab.kubewright(&["apply", "-y", "-f", "remote.yaml"]).exits(1).says(&url).says(refusal);
    }
    lab.change("10.244.0.0/16", "10.245.0.0/16");
    lab.run(&["migrate", "-y"]).exits(1).says("cannot move the pod network `weave`");
}

#[test]
#[ignore = "long"]
fn an_older_calico_is_patched_for_ipip() {
    let Some(lab) = lab_with(
        "calico",
        "calico-v3.24.5.yaml",
        "backend: ipip, interface: eth0",
        "w1: {address: 192.0.2.21, os: centos}",
    ) else {
        return;
    };

    let calico = container(&lab, "-n kube-system daemonset calico-node");

    assert_eq!(
        [variable(&calico, "CALICO_IPV4POOL_IPIP"), variable(&calico, "CALICO_IPV4POOL_CIDR")],
        ["Always", "10.244.0.0/16"]
    );
    assert!(calico.to_string().contains("-bird-ready"));
    lab.on("w1", r#"firewall-cmd --list-rich-rules | grep 'port="179"'; firewall-cmd --list-rich-rules | grep 'protocol value="4"'"#);
}
