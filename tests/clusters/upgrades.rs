//! Live clusters that move to newer versions, and through reboots.

use std::io::{BufRead, BufReader};

use crate::judge::{assert_none_cordoned, assert_works, deploy_web, files, kubelet_version};
use crate::lab::Lab;
use crate::watch::Watch;

#[test]
#[ignore = "long"]
fn an_upgrade_crosses_the_config_apis_and_every_obstacle() {
    let nodes = ["cp1", "w1"];
    let worker = "w1: {address: 192.0.2.21, os: centos, kubelet: {maxPods: 60}, containerd: {version: 1.7}}";
    let flags =
        "kubeadm: {ClusterConfiguration: {apiServer: {timeoutForControlPlane: 5m, extraArgs: {profiling: false}}}}";
    let lab = Lab::start(
        "cross",
        &format!(
            "kubernetes: 1.30.3\nschedule_on_control_planes: true\ncontrol_planes: {{cp1: 192.0.2.11}}\nworkers:\n  {worker}\n{flags}"
        ),
    );
    lab.apply();
    deploy_web(&lab);
    lab.run(&["upgrade", "-y"]).exits(0).says("unchanged");
    lab.change("1.30.3", "1.31.4");
    lab.change("version: 1.7", "version: 2");
    let untouched = files(&lab, &nodes);

    lab.run(&["apply", "-y"]).exits(1).says("run `kubewright upgrade`");
    for (from, to, refusal) in [
        ("1.31.4", "1.29.4", "cannot be downgraded"),
        ("1.31.4", "1.31.99", "do not offer Kubernetes 1.31.99"),
        ("version: '2'", "version: '9'", "do not offer containerd 9"),
        (":5000", ":5000/nowhere", "kube-apiserver:v1.31.4 is not on offer"),
    ] {
        lab.write("other.yaml", lab.read(&lab.inventory()).replace(from, to));
        lab.kubewright(&["upgrade", "-y", "-f", "other.yaml"]).exits(1).says(refusal);
    }
    let set_budget = |least: u32| {
        let patch = format!("kubectl patch pdb web --type merge -p '{{\"spec\": {{\"minAvailable\": {least}}}}}'");
        lab.on("cp1", &format!("{patch}; kubectl wait --for jsonpath={{.status.desiredHealthy}}={least} pdb/web"));
    };
    set_budget(2);
    lab.run(&["upgrade", "-y"]).exits(1).says("the disruption budget default/web does not let the pod default/web-");
    set_budget(1);
    lab.run(&["upgrade"]).exits(3).says("to Kubernetes 1.31.4").says("the API pauses");
    assert_eq!(files(&lab, &nodes), untouched);

    // The budget tightens once the checks are past.
    let mut run = lab.spawn(&["upgrade", "-y", "--drain-timeout", "8"]);
    let mut progress = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.contains("Upgrading to")));
    set_budget(2);
    let rest = progress.collect::<Vec<_>>().join("\n");
    assert!(
        !run.wait().unwrap().success() && rest.contains("could not be drained") && rest.contains("disruption budget"),
        "{rest}"
    );
    assert_none_cordoned(&lab);
    set_budget(1);

    let mut run = lab.spawn_directly(&["upgrade", "-y"]);
    assert!(
        BufReader::new(run.stderr.take().unwrap()).lines().any(|line| line.unwrap().contains("w1: packages: install"))
    );
    run.kill().and_then(|()| run.wait()).unwrap();
    lab.run(&["status"]).says("w1 was left cordoned");
    lab.run(&["upgrade", "-y"]).exits(0);

    assert_none_cordoned(&lab);
    assert_works(&lab, &nodes);
    assert_eq!(nodes.map(|node| kubelet_version(&lab, node)), ["v1.31.4"; 2]);
    let worker = lab.get("node w1");
    assert_eq!(worker["status"]["capacity"]["pods"], "60");
    assert!(worker["status"]["nodeInfo"]["containerRuntimeVersion"].as_str().unwrap().starts_with("containerd://2."));
    lab.on(
        "cp1",
        "pgrep -f profiling=false; kubectl version | grep 'Server Version: v1.31.4'; apt-mark showhold | grep kubelet",
    );
    lab.on("cp1", "grep resolv-conf=/run/systemd/resolve /var/lib/kubelet/kubeadm-flags.env");
    lab.run(&["plan"]).exits(0);
}

/// A mixed cluster with a virtual IP and a Service, and the URLs of both.
fn under_load(name: &str, version: &str) -> (Lab, [String; 2]) {
    let lab = Lab::describe_example(name, "available.yaml");
    lab.change("1.34.3", version);
    lab.apply();
    deploy_web(&lab);
    let vip = lab.written()["endpoint"]["vip"].as_str().unwrap().to_owned();
    (
        lab,
        [
            format!("https://{vip}:6444/api/v1/namespaces/kube-public/configmaps/cluster-info"),
            format!("http://{vip}:30080"),
        ],
    )
}

fn without_a_gap(urls: &[String; 2], lab: &Lab, arguments: &[&str]) -> crate::support::Ran {
    let [api, service] = urls.each_ref().map(|url| Watch::of(url));
    let ran = lab.run(arguments).exits(0);
    api.assert_no_gap_over(5, "the API");
    service.assert_no_gap_over(5, "the Service");
    assert_none_cordoned(lab);
    ran
}

#[test]
#[ignore = "long"]
fn three_control_planes_go_two_minors_without_a_gap() {
    let nodes = ["cp1", "cp2", "cp3", "w1"];
    // The lab offers a version once an inventory has named it.
    Lab::start("between", "kubernetes: 1.33.4\ncontrol_planes: {cp1: 192.0.2.11}");
    let (lab, urls) = under_load("minors", "1.32.3");
    lab.change("1.32.3", "1.34.3");

    without_a_gap(&urls, &lab, &["upgrade", "-y"]).says("to Kubernetes 1.33.4").says("to Kubernetes 1.34.3");

    assert_eq!(nodes.map(|node| kubelet_version(&lab, node)), ["v1.34.3"; 4]);
    assert_works(&lab, &nodes);
    lab.run(&["plan"]).exits(0);
}

#[test]
#[ignore = "long"]
fn every_node_is_patched_and_rebooted_without_a_gap() {
    let nodes = ["cp1", "cp2", "cp3", "w1"];
    let (lab, urls) = under_load("reboots", "1.34.3");
    lab.edit("cluster.yaml", "folder:", "#");
    lab.use_role(
        "mark",
        "on: workers, manual: true",
        "steps:\n  - file: /srv/patched\n  - reboot: {if_exists: /srv/patched}",
    );
    let boots = || nodes.map(|node| lab.on(node, "cat /proc/sys/kernel/random/boot_id"));
    let before = boots();

    without_a_gap(&urls, &lab, &["roll", "--reboot", "-y"]);

    let after = boots();
    assert!(before.iter().zip(&after).all(|(before, after)| before != after));
    assert_works(&lab, &nodes);

    // A node that its owner has cordoned stays so.
    lab.on("cp1", "kubectl cordon w1");
    lab.run(&["roll", "--role", "mark", "-y"]).exits(0);
    assert_eq!(
        boots().iter().zip(&after).map(|(now, before)| now == before).collect::<Vec<_>>(),
        [true, true, true, false]
    );
    assert_eq!(lab.get("node w1")["spec"]["unschedulable"], true);
}
