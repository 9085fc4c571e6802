//! A cluster that has lost every control plane.

use crate::judge::{assert_no_tokens, assert_works, deploy_web, etcd_voters};
use crate::lab::Lab;
use crate::settings::{ENCRYPTED, write_keys};

#[test]
#[ignore = "long"]
fn a_backup_brings_the_cluster_back_on_fresh_control_planes() {
    let hosts = "control_planes: {cp1: 192.0.2.11, cp2: 192.0.2.12, cp3: 192.0.2.13}\nworkers: {w1: {address: 192.0.2.21, os: centos}}";
    let lab = Lab::describe("restore", &format!("kubernetes: 1.34.3\n{hosts}\n{ENCRYPTED}"));
    write_keys(&lab, &["a"]);
    lab.sync();
    lab.apply();
    deploy_web(&lab);
    lab.on("cp1", "kubectl create secret generic kept --from-literal=a=b; kubectl label node cp1 cp2 theirs=yes");
    lab.on("w1", "echo precious >/srv/volume");
    let objects =
        || lab.on("cp1", "kubectl get secret/kept deployment/web service/web pdb/web -o jsonpath={..uid}{..data}");
    let before = objects();
    lab.run(&["backup", "--output", "backup.tar"]).exits(0);

    lab.destroy(&["cp1", "cp2", "cp3"]);
    std::fs::remove_file(lab.path("keys.yaml")).unwrap();
    // Each comes back at another address, and one under another name.
    lab.change(
        "{cp1: 192.0.2.11, cp2: 192.0.2.12, cp3: 192.0.2.13}",
        "{cp2: 192.0.2.12, cp4: {address: 192.0.2.14, os: centos}, cp1: 192.0.2.11}",
    );
    lab.run(&["apply", "-y"]).exits(1).says("w1 is not free to join");
    lab.run(&["restore", "backup.tar", "--confirm", &lab.cluster_name()]).exits(0).says("the Node cp3").says("Proved");

    assert_eq!(objects(), before);
    assert_eq!(etcd_voters(&lab, "cp1"), ["cp1", "cp2", "cp4"]);
    assert_eq!(lab.on("cp1", "kubectl get nodes -l theirs=yes -o name"), "node/cp1\nnode/cp2");
    assert_eq!(lab.on("w1", "cat /srv/volume"), "precious");
    assert_works(&lab, &["cp1", "cp2", "cp4", "w1"]);
    assert_no_tokens(&lab);
    write_keys(&lab, &["a"]);
    lab.run(&["plan"]).exits(0);

    // A new key reaches three API servers without any of them meeting one that it lacks.
    write_keys(&lab, &["b", "a"]);
    lab.run(&["apply", "-y", "--limit", "cp1"]).exits(1).says("must reach every control plane");
    lab.apply();
    lab.on("cp1", "kubectl get secrets -A -o json | kubectl replace -f -");
    write_keys(&lab, &["b"]);
    lab.run(&["plan"]).exits(3);
}
