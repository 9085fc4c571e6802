//! A running cluster whose settings change, and whose certificates expire.

use crate::judge::{assert_works, lifetimes};
use crate::lab::Lab;

const NODES: [&str; 2] = ["cp1", "w1"];
const KEY_A: &str = "YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWE=";
const KEY_B: &str = "YmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJiYmI=";

pub const ENCRYPTED: &str = "control_plane_files: {/etc/kubernetes/files/keys.yaml: {file: keys.yaml}}
kubeadm:
  ClusterConfiguration:
    apiServer: {extraArgs: {encryption-provider-config: /etc/kubernetes/files/keys.yaml}}";

/// Each of `providers` is `a`, `b` or `identity`.
pub fn write_keys(lab: &Lab, providers: &[&str]) {
    let provider = |name: &&str| match *name {
        "identity" => "      - identity: {}\n".to_owned(),
        name => format!(
            "      - aescbc: {{keys: [{{name: {name}, secret: {}}}]}}\n",
            if name == "a" { KEY_A } else { KEY_B }
        ),
    };
    let head = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n  - resources: [secrets]\n    providers:\n";
    lab.write("keys.yaml", format!("{head}{}", providers.iter().map(provider).collect::<String>()));
}

fn stored(lab: &Lab, secret: &str) -> String {
    let etcdctl = "p=/etc/kubernetes/pki/etcd; kubectl -n kube-system exec etcd-cp1 -- etcdctl --cacert $p/ca.crt --cert $p/peer.crt --key $p/peer.key";
    lab.eventually(
        "cp1",
        &format!(
            "{etcdctl} get /registry/secrets/default/{secret} --print-value-only >/run/value; head -c 20 /run/value"
        ),
    )
}

#[test]
fn settings_reach_a_live_cluster_or_are_put_back() {
    let lab = Lab::start(
        "settings",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers: {w1: {address: 192.0.2.21, os: centos}}",
    );
    lab.apply();
    lab.on("cp1", "kubectl create secret generic old --from-literal=a=b");

    encryption_is_turned_on(&lab);
    a_key_in_use_stays(&lab);
    a_bad_flag_is_put_back(&lab);
    kubelets_and_the_proxy_follow(&lab);
    a_backup_takes_it_back_in_time(&lab);
}

fn encryption_is_turned_on(lab: &Lab) {
    write_keys(lab, &["a"]);
    lab.append(&ENCRYPTED.replace("apiServer: {", "apiServer: {certSANs: [k8s.example.com], "));
    lab.run(&["apply", "-y"]).exits(1).says("`identity` cannot be left out");
    write_keys(lab, &["a", "identity"]);
    let worker = lifetimes(lab, &["w1"]);

    let plan = lab
        .run(&["plan"])
        .exits(3)
        .says("write /etc/kubernetes/files/keys.yaml")
        .says("k8s.example.com")
        .says("the API pauses");
    lab.apply();

    lab.on("cp1", "kubectl create secret generic new --from-literal=a=b; kubectl get secret old");
    assert_eq!(stored(lab, "new"), "k8s:enc:aescbc:v1:a:");
    lab.on("cp1", "curl -fs --cacert /etc/kubernetes/pki/ca.crt --resolve k8s.example.com:6443:127.0.0.1 https://k8s.example.com:6443/readyz");
    assert_eq!(lab.on("cp1", "stat -c %a /etc/kubernetes/files/keys.yaml"), "600");
    assert_eq!(lifetimes(lab, &["w1"]), worker);
    assert!(!(plan.all() + &lab.logs()).contains(KEY_A));
    lab.run(&["plan"]).exits(0);
}

fn a_key_in_use_stays(lab: &Lab) {
    for (providers, refusal) in [
        (&["b", "identity"][..], "the encryption key a cannot be removed"),
        (&["a"], "secrets are stored in the clear"),
    ] {
        write_keys(lab, providers);
        lab.run(&["apply", "-y"]).exits(1).says(refusal);
    }
    write_keys(lab, &["a", "identity"]);
    lab.variant("ranges.yaml", &serde_json::json!({"network": {"services": "10.112.0.0/12"}}));
    lab.kubewright(&["apply", "-y", "-f", "ranges.yaml"]).exits(1).says("`network.services` cannot be changed");
}

fn a_bad_flag_is_put_back(lab: &Lab) {
    let manifest = || lab.on("cp1", "cat /etc/kubernetes/manifests/kube-apiserver.yaml");
    let before = manifest();
    lab.change("extraArgs: {", "extraArgs: {no-such-flag: 1, ");

    let ran = lab
        .run(&["apply", "-y"])
        .exits(1)
        .says("unknown flag: --no-such-flag")
        .says("the old settings have been put back");

    assert_eq!((ran.errors(), manifest()), (1, before));
    lab.on("cp1", "kubectl get secret new");
    lab.change("no-such-flag: 1, ", "");
    lab.apply();
}

fn kubelets_and_the_proxy_follow(lab: &Lab) {
    lab.append("  KubeletConfiguration: {maxPods: 70, cpuManagerPolicy: none-such}\n  KubeProxyConfiguration: {iptables: {syncPeriod: 45s}}");
    lab.run(&["apply", "-y"]).exits(1).says("the kubelet on w1 did not come up").says("have been put back");
    assert!(
        !lab.on("cp1", "kubectl -n kube-system get configmap kubelet-config -o yaml; cat /var/lib/kubelet/config.yaml")
            .contains("none-such")
    );

    lab.change(", cpuManagerPolicy: none-such", "");
    lab.change("os: centos", "os: centos, kubelet: {maxPods: 60}");
    lab.apply();

    lab.eventually("cp1", "kubectl get nodes -o jsonpath={..capacity.pods} | grep -x '70 60'");
    lab.on("w1", "curl -fs 127.0.0.1:10249/configz | grep 45s");
    lab.run(&["plan"]).exits(0);
}

fn a_backup_takes_it_back_in_time(lab: &Lab) {
    lab.run(&["backup", "--output", "backup.tar"]).exits(0);
    lab.run(&["backup", "--output", "backup.tar"]).exits(1).says("exists already");
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(lab.path("backup.tar")).unwrap()) & 0o777,
        0o600
    );
    lab.on("cp1", "kubectl delete secret new; kubectl create configmap later; echo precious >/etc/kubernetes/theirs");
    let (name, whole, before) =
        (lab.cluster_name(), std::fs::read(lab.path("backup.tar")).unwrap(), lifetimes(lab, &NODES));
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;

    for damaged in [&flipped[..], &whole[..whole.len() / 2], b"text"] {
        lab.write("damaged.tar", damaged);
        lab.run(&["restore", "damaged.tar", "--confirm", &name]).exits(1).says("damaged.tar is damaged");
    }
    lab.run(&["restore", "backup.tar", "-y"])
        .exits(1)
        .says("every change to the cluster's objects since")
        .says("-y is not enough");
    assert_eq!(lifetimes(lab, &NODES), before);
    lab.run(&["restore", "backup.tar", "--confirm", &name]).exits(0).says("Proved");

    assert_eq!(
        lab.on("cp1", "kubectl get secret new -o jsonpath={.data.a}; kubectl get configmap later --ignore-not-found"),
        "Yg=="
    );
    lab.on("cp1", "test -s /var/lib/etcd-before-*/member/snap/db; grep precious /etc/kubernetes/theirs");
    assert_works(lab, &NODES);
    lab.run(&["plan"]).exits(0);
}

#[test]
#[ignore = "long"]
fn certificates_renew_themselves_and_are_renewed_once_expired() {
    let lab = Lab::start(
        "certs",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11, cp2: 192.0.2.12}\nworkers: {w1: 192.0.2.21}",
    );
    lab.apply();
    let ca = lab.on("cp1", "cat /etc/kubernetes/pki/ca.crt");
    let shorten = |host: &str, life: &str| {
        let config = format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\ncertificateValidityPeriod: {life}"
        );
        lab.on(host, &format!("echo '{config}' >/run/short.yaml; kubeadm certs renew all --config /run/short.yaml"));
    };
    let serves_for_long = |host: &str| {
        lab.on(host, "for port in 6443 2379; do openssl s_client -connect 127.0.0.1:$port 2>/dev/null | openssl x509 -noout -checkend 30000000; done");
    };
    let times = ["cp1", "cp2"].map(|host| lab.on(host, "systemctl is-active kubewright-certificates.timer; systemctl cat kubewright-certificates.timer | grep ^OnCalendar"));
    assert_ne!(times[0], times[1]);

    let before = lifetimes(&lab, &["cp1"]);
    lab.on("cp1", "systemctl start kubewright-certificates");
    assert_eq!(lifetimes(&lab, &["cp1"]), before);
    shorten("cp1", "480h");
    lab.run(&["status"]).exits(0).says("cp1: etcd answers; a certificate EXPIRES on");
    lab.on("cp1", "systemctl start kubewright-certificates");
    serves_for_long("cp1");
    assert!(!lab.run(&["status"]).exits(0).stdout.contains("EXPIRE"));

    // As if the machines had been off for a year.
    lab.on("cp1", "cd /etc/kubernetes/pki; openssl req -new -newkey rsa:2048 -nodes -keyout /run/k -subj /O=system:nodes/CN=system:node:w1 |
        openssl x509 -req -days 0 -CA ca.crt -CAkey ca.key -set_serial 7 >/run/c");
    let lapsed = lab.on("cp1", "cat /run/c /run/k");
    lab.on("w1", &format!("echo '{lapsed}' >/var/lib/kubelet/pki/kubelet-client-current.pem"));
    ["cp1", "cp2"].iter().for_each(|host| shorten(host, "1s"));
    lab.docker("restart", &["cp1", "cp2", "w1"]);
    ["cp1", "cp2", "w1"].iter().for_each(|host| drop(lab.eventually(host, "systemctl is-active ssh")));
    lab.run(&["apply", "-y"]).exits(1).says("the cluster's certificates expired on").says("kubewright certs renew");

    lab.run(&["certs", "renew", "-y"]).exits(0).says("w1: replace the kubelet's certificate");

    assert_works(&lab, &["cp1", "cp2", "w1"]);
    ["cp1", "cp2"].into_iter().for_each(serves_for_long);
    assert_eq!(lab.on("cp2", "cat /etc/kubernetes/pki/ca.crt"), ca);
}
