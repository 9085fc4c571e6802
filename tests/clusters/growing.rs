//! Clusters that gain control planes, and nodes that miss a change.

use crate::judge::{assert_no_tokens, assert_works, lifetimes};
use crate::lab::Lab;

#[test]
#[ignore = "long"]
fn one_control_plane_grows_to_three_and_survives_losing_one() {
    let lab = Lab::start("three", "kubernetes: 1.34.3\nworkers: {w1: 192.0.2.21}\ncontrol_planes:\n  cp2: 192.0.2.12");
    lab.apply();
    let (ca, before) = (lab.on("cp2", "cat /etc/kubernetes/pki/ca.crt"), lifetimes(&lab, &["cp2", "w1"]));

    // A new host that is listed first must not found a second cluster.
    lab.edit("cluster.yaml", "  cp2:", "  cp1: {address: 192.0.2.11, os: centos}\n  cp3: 192.0.2.13\n  cp2:");
    lab.sync();
    lab.apply();

    assert_eq!(lab.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), ca);
    // It may have gained a CoreDNS.
    assert!(lifetimes(&lab, &["w1"])["w1"].starts_with(&before["w1"]));
    assert_works(&lab, &["cp1", "cp2", "cp3", "w1"]);
    assert_no_tokens(&lab);
    lab.run(&["plan"]).exits(0);

    lab.docker("stop", &["cp2"]);
    lab.eventually("cp1", "kubectl create configmap written-with-two");
    lab.eventually("w1", "curl -fsk https://127.0.0.1:6444/readyz");
}

#[test]
#[ignore = "long"]
fn a_node_that_was_down_learns_of_a_newcomer_by_itself() {
    let lab = Lab::start(
        "absent",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers:\n  w1: {address: 192.0.2.21, os: centos}",
    );
    lab.apply();
    lab.append("  w2: 192.0.2.22");
    lab.docker("stop", &["w1"]);
    lab.run(&["apply", "-y", "--limit", "w2"]).exits(0);

    lab.docker("start", &["w1"]);

    assert_works(&lab, &["cp1", "w1", "w2"]);
    lab.run(&["plan"]).exits(0);
}

#[test]
#[ignore = "long"]
fn a_killed_or_interrupted_run_is_finished_by_the_next() {
    let lab = Lab::start("killed", "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers: {w1: 192.0.2.21}");
    for (host, command) in [("cp1", "init"), ("w1", "join")] {
        let run = lab.spawn(&["apply", "-y"]);
        let kill = format!(
            "timeout 200 sh -c 'until test -e /etc/kubernetes/pki/ca.crt; do sleep 0.02; done'; pkill -KILL -f '^kubeadm {command}'"
        );
        lab.on(host, &kill);
        crate::support::Ran::from(run.wait_with_output().unwrap()).exits(1).says(&format!("error: {host} could not"));
    }

    lab.apply();

    assert_works(&lab, &["cp1", "w1"]);
    assert_no_tokens(&lab);
}
