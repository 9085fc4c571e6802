//! Clusters that are exported: to be taken over, and to be copied.

use regex::Regex;
use serde_json::{Value, json};

use crate::judge::{assert_works, items, kubelet_version, lifetimes};
use crate::lab::Lab;

/// As the manuals of kubeadm and containerd have it.
const INSTALL: &str = r#"ufw disable; sysctl -w net.ipv4.ip_forward=1
    curl -fso /etc/apt/keyrings/k8s.asc http://$mirror/kubernetes/core:/stable:/v1.34/deb/Release.key
    echo "deb [signed-by=/etc/apt/keyrings/k8s.asc] http://$mirror/kubernetes/core:/stable:/v1.34/deb/ /" >/etc/apt/sources.list.d/kubernetes.list
    apt-get -qq update; apt-get -qq install --no-install-recommends containerd conntrack 'kubelet=1.34.0-*' 'kubeadm=1.34.0-*' 'kubectl=1.34.0-*'
    mkdir -p /etc/containerd/certs.d/$mirror:5000
    echo "[host.'http://$mirror:5000']" >/etc/containerd/certs.d/$mirror:5000/hosts.toml
    containerd config default | sed -e "s#sandbox_image = .*#sandbox_image = '$mirror:5000/pause:3.10.1'#; s/\(SystemdCgroup\|restrict_oom_score_adj\) = false/\1 = true/" \
        -e '/registry]/,/config_path/s,config_path = .*,config_path = "/etc/containerd/certs.d",' >/etc/containerd/config.toml
    systemctl restart containerd; systemctl enable kubelet"#;

const INIT: &str = r#"cat >/root/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0
imageRepository: $mirror:5000
etcd: {local: {imageTag: 3.5.16-0}}
networking: {podSubnet: 10.50.0.0/16}
scheduler: {extraArgs: [{name: v, value: "1"}]}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
END
    kubeadm init --config /root/kubeadm.yaml
    kubectl -n kube-system get configmap coredns -o yaml | grep -v 'disable ' | kubectl replace -f -
    sed 's/^    - kube-scheduler$/&\n    - --profiling=false/' /etc/kubernetes/manifests/kube-scheduler.yaml >/root/edited
    mv /root/edited /etc/kubernetes/manifests/kube-scheduler.yaml"#;

/// A bridge, and routes to the other `$nodes`.
const NETWORK: &str = r#"mkdir -p /etc/cni/net.d; own=$(ip -o -4 address show eth0 | grep -oP 'inet \K[0-9.]+'); number=$((${own##*.} - 11))
for other in ${nodes:-0 1 2}; do [ $other = $number ] || ip route replace 10.50.$other.0/24 via ${own%.*}.1$((other + 1)); done
echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.50.'$number'.0/24"}}]}' >/etc/cni/net.d/10-bridge.conflist"#;

#[test]
#[ignore = "long"]
fn a_cluster_built_by_hand_is_taken_over_grown_and_upgraded() {
    let lab = Lab::start(
        "adopt",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers:\n  w1: 192.0.2.21\n  w2: {address: 192.0.2.22, os: centos, kubernetes: 1.34.0}",
    );
    let by_hand = |host: &str, script: &str| lab.on(host, &format!("mirror={} nodes='0 1'\n{script}", lab.mirror()));
    by_hand("cp1", &[INSTALL, INIT, NETWORK].join("\n"));
    let join = lab.eventually("cp1", "kubeadm token create --print-join-command");
    by_hand(
        "w1",
        &[INSTALL, &join, NETWORK, "echo 'maxPods: 50' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet"]
            .join("\n"),
    );
    assert_works(&lab, &["cp1", "w1"]);
    lab.meet("doctor", "w1").exits(0).says("Examined 2 hosts");
    let containers = || lifetimes(&lab, &["cp1", "w1"]);
    let before = containers();
    let run = |arguments: &[&str]| lab.kubewright(&[&["-f", "exported.yaml"], arguments].concat());

    let exported = lab.meet("export", "cp1").exits(0).says("plugin: none").says("maxPods: 50").stdout;

    let mut inventory: Value = serde_yaml::from_str(&exported).unwrap();
    assert_eq!(
        inventory["kubeadm"]["ClusterConfiguration"],
        json!({"etcd": {"local": {"imageTag": "3.5.16-0"}}, "scheduler": {"extraArgs": {"profiling": "false", "v": "1"}}}),
        "{exported}"
    );
    lab.write("exported.yaml", &exported);
    assert!(!run(&["plan", "-o", "json"]).exits(3).stdout.contains(r#""disruptive":true"#));
    run(&["upgrade", "-y"]).exits(1).says("has yet to take over cp1, w1");
    lab.on("w1", "touch /etc/kubernetes/kubelet.env");
    lab.meet("export", "cp1").exits(0).says("it has Kubespray's kubelet settings, on w1");
    for command in [&["apply", "-y"][..], &["upgrade", "-y"], &["reset", "--confirm", "kubernetes"]] {
        run(command).exits(1).says("cannot safely change this cluster").says("Kubespray's");
    }
    run(&["status"]).exits(0);
    run(&["exec", "w1", "--", "rm", "/etc/kubernetes/kubelet.env"]).exits(0);

    inventory["workers"]["w2"] = json!({"address": lab.address("w2"), "containerd": lab.written()["containerd"]});
    inventory["sources"]["containerd"] = lab.written()["sources"]["containerd"].take();
    lab.write("exported.yaml", inventory.to_string());
    run(&["apply", "-y"]).exits(0).says("there is no pod network on w2");
    lab.eventually("cp1", "kubectl describe node w2 | grep NetworkPluginNotReady");
    run(&["status"]).says("w2 has no pod network");
    assert_eq!(run(&["doctor", "-o", "json"]).exits(3).json()["findings"][0]["cause"], "no-pod-network");
    lab.write(
        "roles/network/role.yaml",
        json!({"steps": [{"command": {"run": NETWORK, "unless": "ip route | grep -c '^10.50.* via' | grep -x 2"}}]})
            .to_string(),
    );
    inventory["roles"] = json!([{"role": "network", "on": "all"}]);
    lab.write("exported.yaml", inventory.to_string());
    run(&["apply", "-y"]).exits(0);
    let nodes = ["cp1", "w1", "w2"];
    assert_works(&lab, &nodes);
    run(&["plan"]).exits(0);
    assert_eq!(containers(), before);

    inventory["kubernetes"] = json!("1.34.3");
    lab.write("exported.yaml", inventory.to_string());
    run(&["upgrade", "-y"]).exits(0);

    assert_eq!(nodes.map(|node| kubelet_version(&lab, node)), ["v1.34.3"; 3]);
    assert_works(&lab, &nodes);
    assert_eq!(items(&lab.get("nodes"))[1]["status"]["capacity"]["pods"], "50");
    lab.on("cp1", "pgrep -f 'kube-scheduler.*profiling=false'; apt-get -qq update");
    lab.on("w1", "grep -x 'resolvConf: /run/systemd/resolve/resolv.conf' /var/lib/kubelet/config.yaml");
    run(&["plan"]).exits(0);
}

fn assert_a_copy_exports_alike(example: &str) {
    let export = |lab: Lab| {
        lab.tend(&["up", "--closed"]);
        let text = lab.meet("export", "cp1").exits(0).stdout;
        lab.write("exported.yaml", &text);
        lab.kubewright(&["plan", "-f", "exported.yaml"]).exits(0);
        text
    };
    let first = export(Lab::describe_example(&format!("a-{example}"), &format!("{example}.yaml")));
    let name = Regex::new("(?m)^name: .*").unwrap();
    let second = export(Lab::describe(&format!("b-{example}"), &name.replace(&first, "")));

    // The lab says that it replaces these.
    let replaced = Regex::new(r"(?m)^(name|ssh): .*|172\.30\.\d+").unwrap();
    assert_eq!(replaced.replace_all(&first, ""), replaced.replace_all(&second, ""));
}

#[test]
#[ignore = "long"]
fn a_copy_of_the_mixed_example_exports_alike() {
    assert_a_copy_exports_alike("mixed");
}

#[test]
#[ignore = "long"]
fn a_copy_of_the_available_example_exports_alike() {
    assert_a_copy_exports_alike("available");
}

#[test]
#[ignore = "long"]
fn a_copy_of_the_office_example_exports_alike() {
    assert_a_copy_exports_alike("external-etcd");
}

#[test]
#[ignore = "long"]
fn a_copy_of_the_site_example_exports_alike() {
    assert_a_copy_exports_alike("site");
}
