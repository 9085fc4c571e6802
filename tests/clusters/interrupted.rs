//! Runs that are cut short, and the run after.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::judge::{assert_no_tokens, assert_works};
use crate::lab::Lab;
use crate::support::Ran;

const INVENTORY: &str =
    "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers: {w1: {address: 192.0.2.21, os: centos}}";

#[derive(Debug, Clone, Copy)]
enum Blow {
    Kill,
    CtrlC,
    CutLink,
    RestartHost,
}

/// A line of progress, the host that it is about, and the longest that the blow may come after it, in milliseconds.
const OUTSIDE_KUBEADM: [(&str, &str, u64); 6] = [
    ("cp1: packages: install", "cp1", 4000),
    ("w1: packages: install", "w1", 3000),
    ("cp1: containerd: update", "cp1", 100),
    ("cp1: images: pull", "cp1", 1000),
    ("w1: peers: open firewalld", "w1", 500),
    ("Proving that it works", "w1", 1000),
];
const INIT: (&str, &str, u64) = ("cp1: kubeadm init", "cp1", 6000);
const JOIN: (&str, &str, u64) = ("w1: kubeadm join", "w1", 1000);

/// Twelve points, half of them inside init or join. The delays, and the blows outside kubeadm, are seeded.
fn points() -> Vec<((&'static str, &'static str, u64), Blow)> {
    let mut runner = TestRunner::deterministic();
    let blows = [Blow::Kill, Blow::CutLink, Blow::RestartHost, Blow::Kill, Blow::CtrlC, Blow::CutLink];
    let shuffled = Just(blows.to_vec()).prop_shuffle().new_tree(&mut runner).unwrap().current();
    let inside = [INIT, INIT, INIT, JOIN, JOIN, JOIN].into_iter().zip(blows);
    let points = OUTSIDE_KUBEADM.into_iter().zip(shuffled).chain(inside);
    points
        .map(|((line, host, longest), blow)| {
            ((line, host, (0..longest).new_tree(&mut runner).unwrap().current()), blow)
        })
        .collect()
}

#[test]
#[ignore = "long"]
fn the_next_apply_finishes_a_build_that_was_cut_short_outside_kubeadm() {
    for point in &points()[..6] {
        survive(&Lab::start("cut-outside", INVENTORY), *point);
    }
}

#[test]
#[ignore = "long"]
fn the_next_apply_finishes_a_build_that_was_cut_short_inside_init_or_join() {
    let lab = Lab::start("cut-inside", INVENTORY);
    for point in &points()[6..] {
        survive(&lab, *point);
        lab.run(&["reset", "--confirm", &lab.cluster_name()]).exits(0);
    }
}

fn survive(lab: &Lab, ((event, host, delay), blow): ((&str, &str, u64), Blow)) {
    println!("{blow:?} {delay} ms after `{event}`");
    let mut run = lab.spawn_directly(&["apply", "-y"]);
    let mut progress = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.contains(event)), "the build never got there");
    std::thread::sleep(Duration::from_millis(delay));
    match blow {
        Blow::Kill => run.kill().unwrap(),
        Blow::CtrlC => drop(Ran::of(lab.command("kill").args(["-INT", &run.id().to_string()]))),
        Blow::CutLink => drop(lab.try_on(host, "pkill -KILL -u ops -x sshd")),
        Blow::RestartHost => lab.docker("restart", &[host]),
    }
    let (rest, status): (Vec<_>, _) = (progress.collect(), run.wait().unwrap());
    assert!(status.success() || !matches!(blow, Blow::CutLink), "a dropped link failed the run: {rest:#?}");

    lab.apply();

    assert_works(lab, &["cp1", "w1"]);
    assert_no_tokens(lab);
    assert_eq!(lab.on("cp1", "cat /etc/kubernetes/pki/ca.crt"), lab.on("w1", "cat /etc/kubernetes/pki/ca.crt"));
    for host in ["cp1", "w1"] {
        lab.on(host, "flock -w 60 /run/kubewright/lock true; test ! -e /var/lib/kubewright/unproved");
        // With no connection left on the host's side, no master is left on ours.
        lab.on(host, "timeout 60 sh -c 'while ss -tnH state established sport = :22 | grep -q .; do sleep 0.5; done'");
    }
}

#[test]
#[ignore = "long"]
fn a_worker_whose_disk_fills_does_not_stop_the_others() {
    let lab = Lab::start(
        "full",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers:\n  w[1:2]: 192.0.2.[21:22]",
    );
    lab.on("w1", "mkdir /opt/cni; mount -t tmpfs -o size=1m tmpfs /opt/cni");

    let ran = lab.run(&["apply", "-y"]).exits(1);

    assert_eq!(ran.errors(), 1);
    ran.says("error: w1 could not be set up").says("failed   w1").says("joined   w2").says("Proved");
    assert!(lab.logs().contains("No space left on device"));
    lab.on("w1", "mount -o remount,size=200m /opt/cni");
    lab.apply();
    assert_works(&lab, &["cp1", "w1", "w2"]);
}
