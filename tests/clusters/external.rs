//! Clusters whose etcd is not on their control planes.

use serde_json::json;

use crate::judge::{assert_works, etcd_voters};
use crate::lab::Lab;

#[test]
#[ignore = "long"]
fn an_external_etcd_is_built_mended_shrunk_and_restored() {
    let lab = Lab::describe_example("external", "external-etcd.yaml");
    lab.sync();

    lab.apply();

    assert_works(&lab, &["cp1", "cp2", "cp3", "w1"]);
    assert_eq!(etcd_voters(&lab, "e1"), ["cp3", "e1", "e2"]);
    for host in ["cp1", "cp2", "cp3"] {
        lab.on(host, "test ! -e /etc/kubernetes/manifests/etcd.yaml; grep server:.https://balancer.lab.test:6443 /etc/kubernetes/admin.conf
            openssl x509 -noout -text -in /etc/kubernetes/pki/apiserver.crt | grep k8s.office.example.com | grep 198.51.100.10
            pgrep -f service-node-port-range=20000-40000; test -e /var/log/kubernetes/audit.log");
    }
    lab.on("cp1", "grep -q '\"verb\":\"create\"' /var/log/kubernetes/audit.log");
    let from_a_worker = format!("timeout 2 bash -c ': </dev/tcp/{}/2379'", lab.address("e2"));
    assert_ne!(lab.try_on("w1", &from_a_worker).code, 0);
    lab.run(&["plan"]).exits(0);

    // kubeadm cannot reach etcd's files, and a member that has lost its own comes back.
    lab.on("cp3", "kubeadm reset -f; systemctl is-active kubewright-etcd; test -d /var/lib/kubewright-etcd/member");
    lab.destroy(&["e2"]);
    lab.sync();
    lab.apply().says("e2: start etcd");
    assert_eq!(etcd_voters(&lab, "e2"), ["cp3", "e1", "e2"]);

    lab.on("cp1", "kubectl create configmap kept");
    lab.run(&["backup", "--output", "backup.tar"]).exits(0);
    lab.run(&["certs", "renew", "-y"]).exits(0);
    lab.run(&["remove", "cp3", "cp2", "-y"]).exits(0).says("etcd is left with two members");
    lab.change("  cp3:  # a member", "  # a member");
    lab.change("  cp2: {address: 192.0.2.12, ssh: {user: centos}, os: centos}\n  cp3: 192.0.2.13\n", "");
    lab.apply();
    assert_eq!(etcd_voters(&lab, "e1"), ["e1", "e2"]);
    assert_eq!(
        lab.on("cp1", "grep etcd-servers /etc/kubernetes/manifests/kube-apiserver.yaml").matches("https").count(),
        2
    );

    lab.on("cp1", "kubectl delete configmap kept");
    lab.destroy(&["cp1", "e1"]);
    lab.sync();
    lab.run(&["restore", "backup.tar", "--confirm", &lab.cluster_name()]).exits(0);
    lab.on("cp1", "kubectl get configmap kept");
    lab.on("e2", "test -d /var/lib/kubewright-etcd-before-*/member");
    assert_works(&lab, &["cp1", "w1"]);

    lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    assert_eq!(
        lab.on("e2", "pgrep -x etcd || true; ls -A /var/lib/kubewright-etcd; firewall-cmd --list-rich-rules"),
        ""
    );
}

#[test]
#[ignore = "long"]
fn an_existing_etcd_is_used_and_never_emptied() {
    let lab = Lab::start("existing", "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nhosts: {db: 192.0.2.31}");
    let (db, mirror) = (lab.address("db"), lab.mirror());
    lab.on("db", &format!("cd /root; ufw allow 2379/tcp
        curl -fs http://{mirror}/github.com/etcd-io/etcd/releases/download/v3.5.16/etcd-v3.5.16-linux-amd64.tar.gz | tar -xz --strip-components 1
        openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out crt -subj /CN=db -addext subjectAltName=IP:{db}
        systemd-run -d ./etcd --client-cert-auth --trusted-ca-file crt --cert-file crt --key-file key --listen-client-urls https://{db}:2379 --advertise-client-urls https://{db}:2379"));
    ["crt", "key"].iter().for_each(|name| lab.write(name, lab.on("db", &format!("cat /root/{name}"))));
    let external = json!({"endpoints": [format!("https://{db}:2379")], "caFile": "/etc/db/crt", "certFile": "/etc/db/crt", "keyFile": "/etc/db/key"});
    let mut inventory = lab.written();
    inventory["kubeadm"]["ClusterConfiguration"]["etcd"] = json!({"external": external});
    inventory["kubeadm"]["InitConfiguration"] =
        json!({"nodeRegistration": {"ignorePreflightErrors": ["ExternalEtcdVersion"]}});
    inventory["control_plane_files"] =
        json!({"/etc/db/crt": {"source": lab.path("crt")}, "/etc/db/key": {"file": lab.path("key")}});
    lab.write(&lab.inventory(), inventory.to_string());
    let name = lab.cluster_name();

    lab.apply();

    assert_works(&lab, &["cp1"]);
    lab.on("cp1", "kubectl create configmap kept");
    lab.run(&["backup", "--output", "backup.tar"]).exits(0);
    lab.run(&["reset", "--confirm", &name]).exits(0).says("etcd is not ours");
    lab.on("cp1", "test ! -e /etc/db/key");
    for _ in 0..2 {
        lab.run(&["apply", "-y"]).exits(1).says("etcd holds a cluster's objects");
    }
    lab.run(&["restore", "backup.tar", "--confirm", &name]).exits(0);
    lab.on("cp1", "kubectl get configmap kept");
}
