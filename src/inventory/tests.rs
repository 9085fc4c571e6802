use std::path::Path;

use super::yaml::Document;
use super::*;

const BASE: &str = "name: prod\nkubernetes: 1.30\ncontrol_planes:\n  cp1: 192.0.2.11\n";

pub fn parse(text: &str) -> Result<Inventory> {
    Inventory::parse(&Document::new("cluster.yaml", text), Path::new("/site/cluster.yaml"))
}

fn understood(text: &str) -> Value {
    serde_json::to_value(parse(text).unwrap()).unwrap()
}

#[test]
fn an_unquoted_version_keeps_its_zero() {
    assert_eq!(understood(BASE)["cluster"]["kubernetes"], "1.30");
}

#[test]
fn ranges_pair_up_and_keep_their_padding() {
    let inventory = parse(&format!("{BASE}workers:\n  w[08:10]: 192.0.2.[21:23]\n")).unwrap();
    let workers: Vec<_> = inventory.hosts[1..].iter().map(|host| format!("{} {}", host.name, host.address)).collect();
    assert_eq!(workers, ["w08 192.0.2.21", "w09 192.0.2.22", "w10 192.0.2.23"]);
}

#[test]
fn a_host_outranks_its_groups_which_outrank_the_file() {
    let inventory = understood(&format!(
        "{BASE}ssh: {{user: file, port: 2222, key: keys/id}}\nkubelet: {{maxPods: 1, a: {{b: 1}}}}\n\
         groups:\n  storage: {{ssh: {{user: group}}, labels: {{disk: ssd, zone: a}}, kubelet: {{maxPods: 2}}}}\n\
         workers:\n  w1: {{address: 192.0.2.21, groups: [storage], labels: {{zone: b}}, kubelet: {{a: {{c: 2}}}}}}\n"
    ));
    let worker = &inventory["hosts"][1];
    assert_eq!([&worker["ssh"]["user"], &worker["ssh"]["key"]], ["group", "/site/keys/id"]);
    assert_eq!(worker["ssh"]["port"], 2222);
    assert_eq!(worker["labels"], serde_json::json!({"disk": "ssd", "zone": "b"}));
    assert_eq!(worker["kubelet"], serde_json::json!({"maxPods": 2, "a": {"b": 1, "c": 2}}));
}

#[test]
fn control_planes_take_pods_by_default_only_without_workers() {
    assert_eq!(understood(BASE)["cluster"]["schedule_on_control_planes"], true);
    assert_eq!(
        understood(&format!("{BASE}workers: {{w1: 192.0.2.21}}"))["cluster"]["schedule_on_control_planes"],
        false
    );
}

#[test]
fn etcd_hosts_may_be_listed_elsewhere_too() {
    let inventory =
        parse(&format!("{BASE}etcd:\n  cp1:\n  e[1:2]: 192.0.2.[31:32]\ngroups: {{etcd: {{ssh: {{user: db}}}}}}"))
            .unwrap();
    let hosts = "etcd".parse::<Pattern>().unwrap().select(&inventory.hosts).unwrap();
    let hosts = hosts.iter().map(|host| format!("{} {:?} {}", host.name, host.kind, host.ssh.user.as_ref().unwrap()));
    assert_eq!(hosts.collect::<Vec<_>>(), ["cp1 ControlPlane db", "e1 Other db", "e2 Other db"]);
}

#[test]
fn ranges_that_are_left_out_get_the_families_of_the_rest() {
    let ranges = |text: &str| {
        let network = parse(text).unwrap().cluster.unwrap().network;
        format!("{} {} {}", network.pods, network.services, network.shares().nth(1).unwrap())
    };
    let dual = format!("{BASE}network: {{pods: [10.5.0.0/16, 'FD00:1:0::/56']}}");
    assert_eq!(ranges(&dual), "10.5.0.0/16,fd00:1::/56 10.96.0.0/12,fd00:10:96::/112 10.5.1.0/24,fd00:1:0:1::/64");
    assert_eq!(
        ranges(&BASE.replace("192.0.2.11", "2001:db8::11")),
        "fd00:10:244::/56 fd00:10:96::/112 fd00:10:244:1::/64"
    );
}

#[test]
fn an_endpoint_reads_as_people_write_it() {
    for (written, meant) in [
        ("{}", "127.0.0.1:6444"),
        ("{vip: 192.0.2.10}", "192.0.2.10:6444"),
        ("{address: LB.example.com}", "lb.example.com:6443"),
        ("{address: 'https://192.0.2.9:443/'}", "192.0.2.9:443"),
    ] {
        let cluster = parse(&format!("{BASE}endpoint: {written}")).unwrap().cluster.unwrap();
        assert_eq!(cluster.endpoint.authority().to_string(), meant);
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean =
        format!("{BASE}schedule_on_control_planes: true\nworkers:\n  w1: {{address: 192.0.2.21, os: centos}}\n");
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n# 集群\n\n{clean}\n...\n"),
        clean.replace("true", "Yes").replace("centos", "CentOS").replace("w1", "W1").replace("1.30", "v1.30"),
        clean.replace("{address: 192.0.2.21, os: centos}", "{<<: {<<: {os: centos}}, address: ' 192.0.2.21 '}"),
    ];
    for variant in variants {
        assert_eq!(understood(&variant), understood(&clean), "{variant}");
    }
}

#[test]
fn every_mistake_has_a_file_a_line_and_a_cause() {
    let mistakes = [
        "worker:\n  w1: 192.0.2.21",
        "workers:\n  w1:\n    adress: 192.0.2.21",
        "workers:\n  w1: 192.0.2.21\n  w1: 192.0.2.22",
        "workers:\n  CP1: 192.0.2.21",
        "workers:\n  w1: 192.0.2.11",
        "workers:\n  w1:\n  w2: 192.0.2.22",
        "workers:\n  - 192.0.2.21",
        "workers:\n\tw1: 192.0.2.21",
        "workers:\n  w_1: 192.0.2.21",
        "workers:\n  w1: 192.0.2.300",
        "workers:\n  w[1:3]: 192.0.2.[21:22]",
        "workers:\n  w[1:999999999]: 192.0.2.21",
        "workers:\n  w1: {address: 192.0.2.21, kubernetes: 1.31}",
        "workers:\n  w1: {address: 192.0.2.21, taints: [db]}",
        "workers:\n  w1: {address: 192.0.2.21, groups: [storage]}\ngroups:\n  storge: {labels: {a: b}}",
        "ssh: {password: hunter2}",
        "ssh: {user: -oProxyCommand=x}",
        "ssh: {port: 70000}",
        "workers: {w1: ops@192.0.2.21}",
        "containerd: {config: {plugins: {cri: {registry: {configs: {hub: {auth: {password: hunter2}}}}}}}}",
        "waive: [memmory]",
        "network: {pods: 10.96.0.0/16}",
        "network: {pods: 192.0.0.0/16}",
        "network: {pods: 10.244.0.1/16}",
        "kubeadm:\n  ClusterConfiguration: {networking: {podSubnet: 10.0.0.0/16}}",
        "network: {pods: [10.244.0.0/16, 10.245.0.0/16]}",
        "network: {pods: ['fd00:1::/56', 10.244.0.0/16]}",
        "network: {pods: [10.244.0.0/16, 'fd00:1::/56'], services: 10.96.0.0/12}",
        "network: {services: [10.96.0.0/12, 'fd00:2::/64']}",
        "endpoint: {vip: 192.0.2.11}",
        "endpoint: {vip: 127.0.0.1}",
        "endpoint: {vip: 192.0.2.10, port: 2379}",
        "kubeadm: {ClusterConfiguration: {etcd: {local: {extraArgs: {--data-dir: /new}}}}}",
        "endpoint: {vip: 192.0.2.10, port: 6443}",
        "endpoint: {vip: 192.0.2.10, address: lb.example.com}",
        "endpoint: {address: 'lb.example.com:https'}",
        "etcd: {cp1: 192.0.2.31}",
        "etcd:\n  e1:",
        "etcd: {e1: 192.0.2.31}\nkubeadm:\n  ClusterConfiguration: {etcd: {local: {dataDir: /data}}}",
        "control_plane_files:\n  /etc/kubernetes/pki/ca.key: {env: KEY}",
        "kubeadm:\n  ClusterConfiguration: {apiServer: {extraArgs: [{name: service-cluster-ip-range, value: x}]}}",
        "---\nname: other",
    ];
    let explain = |mistake: &&str| {
        let problem = parse(&format!("{BASE}{mistake}\n")).unwrap_err();
        assert!(problem.is_bad_input());
        format!("{}\n{problem}\n", mistake.replace('\n', " ⏎ "))
    };
    insta::assert_snapshot!(mistakes.iter().map(explain).collect::<Vec<_>>().join("\n"));
}

#[test]
fn input_past_the_limits_is_refused() {
    let laughs: String = (1..12).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    for (text, reason) in [
        (format!("{BASE}kubelet:\n  a0: &a0 ha\n{laughs}"), "larger than 16 MiB"),
        (format!("{BASE}kubelet: {{a: {}{}}}", "[".repeat(100), "]".repeat(100)), "nested more than 64 deep"),
    ] {
        assert!(parse(&text).unwrap_err().message().contains(reason));
    }
}

#[test]
fn patterns_pick_by_name_group_glob_and_exclusion() {
    let text = format!("{BASE}workers:\n  w[1:2]: 192.0.2.[21:22]\n  db: {{address: 192.0.2.23, groups: storage}}\n");
    let inventory = parse(&text).unwrap();
    let pick = |pattern: &str| {
        let hosts = pattern.parse::<Pattern>().unwrap().select(&inventory.hosts);
        hosts.map(|hosts| hosts.iter().map(|host| host.name.as_str()).collect::<Vec<_>>().join(" "))
    };
    for (pattern, hosts) in [
        ("all", "cp1 w1 w2 db"),
        ("w*", "w1 w2"),
        ("Storage, cp1", "cp1 db"),
        ("workers,!w1", "w2 db"),
        ("!workers", "cp1"),
    ] {
        assert_eq!(pick(pattern).unwrap(), hosts, "{pattern}");
    }
    assert!(pick("all,!storag").unwrap_err().to_string().contains("did you mean `storage`?"));
}
