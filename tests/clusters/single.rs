//! One node alone, and the commands around `apply`.

use std::io::{BufRead, BufReader};

use crate::judge::{assert_no_tokens, assert_works, kubelet_version, lifetimes};
use crate::lab::Lab;
use crate::support::{KUBEWRIGHT, Ran};

#[test]
fn one_node_alone_and_the_commands_around_it() {
    let lab = Lab::start("single", "kubernetes: 1.34\ncontrol_planes: {cp1: 192.0.2.11}");

    a_host_cannot_change_this_machines_swap_modules_or_clock(&lab);
    init_fills_an_inventory_in_from_the_host(&lab);
    preflight_stops_everything_and_reports_all(&lab);
    a_second_run_is_refused_and_a_dropped_link_is_survived(&lab);
    drift_is_shown_and_repaired(&lab);
    what_cannot_change_is_refused(&lab);
    status_kubeconfig_and_exec_report_on_it(&lab);
    a_terminal_gets_a_question(&lab);
}

/// Each probe is harmless if allowed: it names nothing that exists, or no valid time, and would
/// then fail with another error.
fn a_host_cannot_change_this_machines_swap_modules_or_clock(lab: &Lab) {
    let probes = r#"python3 - <<'END'
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for call, arguments in [
    (libc.swapon, (b"/no/such/file", 0)),
    (libc.swapoff, (b"/no/such/file",)),
    (libc.init_module, (None, 0, b"")),
    (libc.delete_module, (b"no_such_module", 0)),
    (libc.syscall, (227, 0, None)),  # clock_settime, with no time
]:
    call(*arguments)
    print(errno.errorcode[ctypes.get_errno()])
END"#;
    assert_eq!(lab.on("cp1", probes), ["EPERM"; 5].join("\n"));
    lab.on("cp1", "test ! -w /proc/sys/vm/swappiness; test ! -w /sys/module; test -w /proc/sys/net/ipv4/ip_forward");
}

fn init_fills_an_inventory_in_from_the_host(lab: &Lab) {
    let inventory = lab.run(&["check", "-o", "json"]).exits(0).json();
    let (address, key) = (lab.address("cp1"), inventory["hosts"][0]["ssh"]["key"].as_str().unwrap());
    lab.write("ssh_config", format!("UserKnownHostsFile {}", lab.path("new_hosts").display()));
    let packages = inventory["sources"]["packages"].as_str().unwrap();

    let arguments = [
        "init",
        "-f",
        "found.yaml",
        "-u",
        "ops",
        "-i",
        key,
        "--ssh-config",
        "ssh_config",
        "--packages",
        packages,
        &address,
    ];
    lab.kubewright(&arguments).exits(0).says("remembered its new host key, ssh-ed25519 SHA256:");

    let found = lab.kubewright(&["check", "-f", "found.yaml", "-o", "json"]).exits(0).json();
    assert_eq!([&found["hosts"][0]["name"], &found["hosts"][0]["address"]], ["cp1", &address]);
    assert!(found["cluster"]["kubernetes"].as_str().unwrap().starts_with("1.34."));

    let other_key = std::fs::read_to_string(format!("{key}.pub")).unwrap();
    lab.write("new_hosts", format!("{address} {other_key}"));
    lab.kubewright(&["plan", "-f", "found.yaml"]).exits(1).says("its host key has changed").says("ssh-keygen");
}

fn preflight_stops_everything_and_reports_all(lab: &Lab) {
    lab.on("cp1", "systemd-run -q -u web python3 -m http.server 6443; ip route add 10.244.7.0/24 dev eth0");
    lab.eventually("cp1", "ss -ltn | grep :6443");

    lab.run(&["apply", "-y"])
        .exits(1)
        .says("python3 listens on port 6443")
        .says("it routes 10.244.7.0/24 through eth0");

    lab.on("cp1", "test ! -e /var/lib/kubewright; systemctl stop web; ip route del 10.244.7.0/24");
}

fn a_second_run_is_refused_and_a_dropped_link_is_survived(lab: &Lab) {
    let mut first = lab.spawn(&["apply", "-y"]);
    let mut progress = BufReader::new(first.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.contains("packages: install")));
    lab.run(&["apply", "-y"]).exits(1).says("cp1 is being changed by another run").says("`apply` by ");

    lab.eventually("cp1", "pgrep -f '^kubeadm init' && pkill -KILL -u ops -x sshd");

    let rest: Vec<_> = progress.collect();
    assert!(first.wait().unwrap().success(), "{rest:#?}");
    assert!(rest.iter().any(|line| line.contains("the connection dropped")), "{rest:#?}");
    assert_eq!(lab.logs().matches("[init] Using Kubernetes version").count(), 1);
    assert_works(lab, &["cp1"]);
    assert_no_tokens(lab);
    assert!(kubelet_version(lab, "cp1").starts_with("v1.34."));
    assert!(lab.get("node cp1")["spec"]["taints"].is_null());
}

fn drift_is_shown_and_repaired(lab: &Lab) {
    let before = lifetimes(lab, &["cp1"]);
    lab.on(
        "cp1",
        "systemctl stop kubewright-peers.timer; iptables -t nat -F KUBEWRIGHT-POSTROUTING
        sed -i 's/SystemdCgroup = true/SystemdCgroup = false/; 1i oom_score = 5 # theirs' /etc/containerd/config.toml",
    );

    let plan = lab.run(&["plan"]).exits(3);
    plan.says("-SystemdCgroup = false\n      +SystemdCgroup = true").says("restart containerd").says("packet rules");
    assert_eq!(lifetimes(lab, &["cp1"]), before);
    lab.apply();

    let config = lab.on("cp1", "cat /etc/containerd/config.toml");
    assert!(config.contains("SystemdCgroup = true") && config.contains("oom_score = 5 # theirs"), "{config}");
    lab.on(
        "cp1",
        "iptables -t nat -S KUBEWRIGHT-POSTROUTING | grep MASQUERADE; systemctl is-active kubewright-peers.timer",
    );
    assert_ne!(lifetimes(lab, &["cp1"]), before);
    lab.run(&["plan"]).exits(0);
}

fn what_cannot_change_is_refused(lab: &Lab) {
    let (inventory, name) = (lab.read(&lab.inventory()), lab.cluster_name());
    for (from, to, refusal) in [
        ("10.244.0.0/16", "10.245.0.0/16", "run `kubewright migrate`"),
        ("kubernetes: '1.34'", "kubernetes: '1.35'", "never upgrades"),
        ("  config:\n    plugins:", "  root: /data\n  config:\n    plugins:", "`root` cannot be changed"),
        ("restrict_oom_score_adj: true", "restrict_oom_score_adj: [1]", "did not pass validation"),
        ("cp1:", "renamed:", "joined the cluster as cp1"),
        (&*name, "other", &*format!("it belongs to the cluster {name}")),
    ] {
        lab.write("changed.yaml", inventory.replace(from, to));
        lab.kubewright(&["apply", "-y", "-f", "changed.yaml"]).exits(1).says(refusal);
    }
    lab.kubewright(&["reset", "--confirm", "other", "-f", "changed.yaml"]).exits(0).says("is left alone");
    lab.on("cp1", "kubectl get nodes");
}

fn status_kubeconfig_and_exec_report_on_it(lab: &Lab) {
    let status = lab.run(&["status", "-o", "json"]).exits(0).json();
    assert_eq!(status["nodes"][0]["state"], "ready");
    assert_eq!(status["control_planes"][0]["etcd_answers"], true);
    assert!((363..=365).contains(&status["control_planes"][0]["days_left"].as_i64().unwrap()));

    let kubectl = |arguments: &[&str]| Ran::of(lab.command("kubectl").args(arguments)).exits(0).stdout;
    kubectl(&["config", "set-context", "theirs", "--namespace", "no"]);
    kubectl(&["config", "use-context", "theirs"]);
    lab.run(&["kubeconfig", "--merge"]).exits(0);
    assert_eq!(kubectl(&["config", "current-context"]), "theirs\n");
    assert_eq!(kubectl(&["--context", &lab.cluster_name(), "get", "nodes", "-o", "name"]), "node/cp1\n");

    let text = "$(touch /run/executed) 'a' \"b\" \x1b[2J";
    let echoed = lab.run(&["exec", "all", "--", "echo", text]).exits(0);
    assert_eq!(echoed.stdout, format!("== cp1\n{}\n", text.replace('\x1b', "\\u{1b}")));
    lab.on("cp1", "test ! -e /run/executed");
    lab.run(&["exec", "cp1", "--", "id -un; exit 7"]).exits(1).says("== cp1 (exit status 7)\nroot\n");
}

fn a_terminal_gets_a_question(lab: &Lab) {
    lab.edit("cluster.yaml", "192.0.2.11", "{address: 192.0.2.11, labels: {zone: a}}");
    lab.sync();
    let answer = |answer: &str| {
        let line =
            format!("echo {answer} | TERM=xterm script -qec '{KUBEWRIGHT} apply -f {}' /dev/null", lab.inventory());
        Ran::of(lab.command("sh").args(["-c", &line])).says("label zone=a").says("Go ahead? [y/N]")
    };

    answer("n").exits(3);
    assert!(lab.get("node cp1")["metadata"]["labels"]["zone"].is_null());
    answer("y").exits(0);
    assert_eq!(lab.get("node cp1")["metadata"]["labels"]["zone"], "a");
}
