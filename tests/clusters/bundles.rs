//! Clusters with no source but a bundle.

use std::fs;
use std::os::unix::fs::FileExt;

use kubewright::model::Version;
use kubewright::sources::ImageTags;
use kubewright::sources::bundle::{self, Index};
use serde_json::json;

use crate::judge::{assert_works, kubelet_version};
use crate::lab::Lab;
use crate::support::shared;

#[test]
fn a_cluster_is_built_grown_and_upgraded_with_the_mirror_stopped() {
    let hosts = "control_planes: {cp1: 192.0.2.11}\nworkers: {w1: {address: 192.0.2.21, os: centos}, w2: 192.0.2.22}";
    let lab = Lab::start("bundle", &format!("kubernetes: 1.34.0\nendpoint: {{vip: 192.0.2.10}}\n{hosts}"));
    let own_image = format!("{}:5000/google_containers/etcd:3.5.16-0", lab.mirror());
    lab.run(&["bundle", "--output", "old.tar", "--image", &own_image]).exits(0);
    lab.run(&["bundle", "--output", "old.tar"]).exits(1).says("exists already");
    lab.run(&["bundle", "--output", "ubuntu.tar", "--system", "ubuntu-24.04"]).exits(0);
    lab.change("1.34.0", "1.34.3");
    lab.run(&["bundle", "--output", "new.tar"]).exits(0);
    lab.docker("stop", &["_mirror"]);
    let run = |kubernetes: &str, bundle: &str, arguments: &[&str]| {
        let mut inventory = lab.written();
        (inventory["kubernetes"], inventory["sources"]) = (json!(kubernetes), json!({"bundle": bundle}));
        lab.write("offline.yaml", inventory.to_string());
        lab.kubewright(&[&["-y", "-f", "offline.yaml"], arguments].concat())
    };

    let size = fs::copy(lab.path("old.tar"), lab.path("damaged.tar")).unwrap();
    fs::File::options().write(true).open(lab.path("damaged.tar")).unwrap().write_all_at(b"damage", size / 2).unwrap();
    let tags = ImageTags { coredns: "a".into(), etcd: "a".into(), pause: "a".into() };
    let index = Index {
        architectures: ["arm64".into()].into(),
        kubernetes: [(Version(1, 34, 0), tags)].into(),
        ..Index::default()
    };
    bundle::write(&lab.path("arm.tar"), &index, &[]).unwrap();
    for (bundle, refusal) in [
        ("damaged.tar", "damaged.tar is damaged"),
        ("new.tar", "new.tar lacks Kubernetes 1.34.0"),
        ("arm.tar", "arm.tar lacks the architecture amd64"),
        ("ubuntu.tar", "`--system centos-9`"),
    ] {
        assert_eq!(run("1.34.0", bundle, &["apply"]).exits(1).says(refusal).errors(), 1);
    }
    for node in ["cp1", "w1", "w2"] {
        lab.on(node, "test ! -e /var/lib/kubewright");
    }

    // As in many a closed network.
    lab.on("w1", "rm /etc/yum.repos.d/*; rpm --erase --allmatches gpg-pubkey");
    run("1.34", "old.tar", &["apply", "--limit", "!w2"]).exits(0);
    assert_works(&lab, &["cp1", "w1"]);
    let images = lab.on("w1", "! command -v kubectl keepalived; ctr -n k8s.io images ls -q");
    assert!(images.contains(&own_image) && !images.contains("kube-apiserver"), "{images}");

    // As a dropped link leaves them: the start of one file, and something else in the place of another's.
    for (program, change) in [("kubelet", "cat"), ("kubeadm", "tr a b")] {
        let digest = lab.on("cp1", &format!("sha256sum </usr/local/bin/{program} | cut -c 1-64"));
        let (from, to) = (lab.container("cp1"), lab.container("w2"));
        let copy = format!(
            "docker exec {from} head -c 9000000 /usr/local/bin/{program} | {change} |
            docker exec -i {to} install -D /dev/stdin /var/lib/kubewright/cargo/{digest}.part"
        );
        assert!(lab.command("sh").args(["-c", &copy]).status().unwrap().success());
    }
    let grown = run("1.34", "old.tar", &["apply"]).exits(0).says(", the rest of it");
    assert!(!grown.all().contains("libc6") && !grown.all().contains("w1: receive"), "{}", grown.all());
    run("1.34", "moved-away.tar", &["plan"]).exits(0);

    lab.with_sources("renamed.yaml", json!({"bundle": "new.tar", "images": "elsewhere.test"}));
    lab.kubewright(&["upgrade", "-y", "-f", "renamed.yaml"]).exits(1).says("set `sources.images: registry.k8s.io`");
    run("1.34.3", "old.tar", &["upgrade"]).exits(1).says("old.tar lacks Kubernetes 1.34.3");
    let upgraded = run("1.34.3", "new.tar", &["upgrade"]).exits(0);

    let nodes = ["cp1", "w1", "w2"];
    assert_eq!(nodes.map(|node| kubelet_version(&lab, node)), ["v1.34.3"; 3]);
    assert_works(&lab, &nodes);
    assert!(!upgraded.all().contains("coredns:") && !upgraded.all().contains("receive runc"), "{}", upgraded.all());
    let pinned =
        lab.on("w2", r#"ctr -n k8s.io images ls -q 'labels."io.cri-containerd.pinned"==pinned' | grep kube-proxy"#);
    assert_eq!(pinned, "registry.k8s.io/kube-proxy:v1.34.3");
    assert_eq!(nodes.map(|node| lab.on(node, "ls /var/lib/kubewright/cargo")), ["", "", ""]);
    run("1.34.3", "new.tar", &["plan"]).exits(0);
    lab.with_sources("newer.yaml", json!({"bundle": "new.tar", "versions": {"runc": "1.1.6"}}));
    lab.kubewright(&["upgrade", "-y", "-f", "newer.yaml"]).exits(1).says("lacks opencontainers/runc/v1.1.6/");
}

#[test]
#[ignore = "long"]
fn a_bundle_brings_etcd_and_a_pod_networks_images() {
    let Some(manifests) = shared("data/cni") else { return };
    let flannel =
        crate::support::files_under(&manifests).into_iter().rfind(|path| path.to_string_lossy().contains("flannel"));
    let hosts = "control_planes: {cp1: {address: 192.0.2.11, os: centos}}\netcd: {e1: 192.0.2.31}\nwaive: [proof]";
    let network = "network: {plugin: flannel, manifest: flannel.yaml}\nendpoint: {vip: 192.0.2.10}";
    let lab = Lab::describe("cargo", &format!("kubernetes: 1.30.3\n{hosts}\n{network}"));
    lab.write("flannel.yaml", "");
    lab.sync();
    // The lab has no image of Flannel's, so another stands for it.
    let image = format!("{}:5000/google_containers/pause:3.9", lab.mirror());
    let manifest = fs::read_to_string(flannel.unwrap()).unwrap();
    lab.write(
        "flannel.yaml",
        &*regex::Regex::new("image: .*").unwrap().replace_all(&manifest, format!("image: {image}")),
    );
    lab.run(&["bundle", "--output", "a.tar"]).exits(0);
    lab.docker("stop", &["_mirror"]);
    lab.with_sources("offline.yaml", json!({"bundle": "a.tar"}));

    lab.kubewright(&["apply", "-y", "-f", "offline.yaml"]).exits(0);

    lab.on("e1", "systemctl is-active kubewright-etcd");
    lab.on("cp1", &format!("ctr -n k8s.io images ls -q | grep -x {image}; kubectl -n kube-flannel get daemonset kube-flannel-ds; command -v crictl"));
    lab.write("flannel.yaml", manifest);
    lab.kubewright(&["plan", "-f", "offline.yaml"]).exits(1).says("lacks the image");
}
