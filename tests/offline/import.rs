//! `import` only parses, and so does `check`: no address here is ever contacted.

use std::collections::BTreeSet;
use std::path::Path;

use kubewright::inventory::yaml::Document;
use serde_json::{Value, json};

use crate::support::{Desk, Ran, files_under, shared};

/// Imports the first of `files`.
fn import(files: &[(&str, &str)], options: &[&str]) -> Ran {
    let desk = Desk::new();
    files.iter().for_each(|(name, text)| desk.write(name, text));
    desk.kubewright(&[&["import", files[0].0], options].concat())
}

fn check(inventory: &str) -> Ran {
    let desk = Desk::new();
    desk.write("cluster.yaml", inventory);
    desk.kubewright(&["check", "-o", "json"])
}

/// The hosts as `check` understands them, by name.
fn hosts(inventory: &str) -> Value {
    let understood = check(inventory).exits(0).json();
    let named = |host: &Value| (host["name"].as_str().unwrap().to_owned(), host.clone());
    Value::Object(understood["hosts"].as_array().unwrap().iter().map(named).collect())
}

const VERSION: &[&str] = &["--kubernetes", "1.34"];

const INI: &str = r#"
bastion ansible_host=198.51.100.1 ansible_port=2200

[kube_control_plane]
cp_1 ansible_host=192.0.2.11 ip=203.0.113.11 ansible_become_password=hunter2
[kube_node]
cp_1
w[08:11].lab
[hosts]
db:2222 ansible_ssh_user=dba ports="[80, 443]" note='two words' on=True word=true  # comment
[etcd]
db
[spare]

[all:vars]
ansible_user = ops
ansible_python_interpreter=/usr/bin/python3
ansible_become=yes
ansible_become_user=admin
ansible_ssh_common_args='-o StrictHostKeyChecking=no'
kube_version=1.30
url=https://{{ ip }}
"#;

#[test]
fn an_ini_inventory_becomes_a_short_one_that_lists_what_it_lost() {
    let ran = import(&[("hosts", INI)], &[]).exits(0);
    insta::assert_snapshot!(ran.stdout);
    assert!(ran.stderr.contains("warning: groups without hosts are left out: spare"));
    assert_eq!(hosts(&ran.stdout)["w09.lab"]["ssh"]["jump"], "ops@198.51.100.1:2200");
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let windows = format!("\u{feff}{}", INI.replace('\n', "\r\n"));
    assert_eq!(import(&[("hosts", &windows)], &[]).stdout, import(&[("hosts", INI)], &[]).stdout);
}

#[test]
fn each_host_ends_up_with_ansibles_values() {
    let inventory = "
all: {vars: {level: all, filed: inventory, shadowed: plain}}
a: {hosts: {h1: , h2: }, vars: {ansible_group_priority: 5, priority: a, depth: a}}
b: {hosts: {h1: , h2: }, vars: {priority: b, name: b, group_file: inventory}}
c: {hosts: h1, vars: {name: c, filed: c}, children: {masters: {hosts: {h1: {level: host}}, vars: {depth: masters}}}}
";
    let files = [
        ("inventory", inventory),
        ("group_vars/all/1.yml", "filed: first\nwhole: {a: 1}"),
        ("group_vars/all/more/2", "filed: second"),
        ("group_vars/all/empty.yaml", "---\n# nothing\n"),
        ("group_vars/a.json", r#"{"group_file": "a", "whole": {"b": 2}}"#),
        ("group_vars/typo.yml", "a: 1"),
        ("host_vars/h2", "level: file\nshadowed: '{{ a }}'"),
    ];
    let hosts = hosts(&import(&files, VERSION).exits(0).says("group_vars/typo.yml").says("shadowed").stdout);
    for (name, own) in [
        ("h1", json!({"level": "host", "name": "c", "depth": "masters", "shadowed": "plain"})),
        ("h2", json!({"level": "file", "name": "b", "depth": "a"})),
    ] {
        let mut wanted = json!({"filed": "second", "priority": "a", "group_file": "a", "whole": {"b": 2}});
        kubewright::model::merge(&mut wanted, &own);
        assert_eq!(hosts[name]["vars"], wanted);
    }
}

#[test]
fn no_secret_is_printed() {
    let inventory = "
masters:
  hosts:
    h1: {ansible_password: hunter1}
    h2: {ansible_password: hunter2}
  vars:
    ansible_ssh_extra_args: -o 'ProxyCommand=sshpass -p hunter3 ssh -W %h:%p b'
    users: [{name: ann, password: hunter4}]
    proxy: http://ann:hunter5@proxy
    licence: !vault |
      $ANSIBLE_VAULT;1.1;AES256
      hunter6
    literal: !unsafe '{{ kept }}'
";
    let files = [("hosts.yml", inventory), ("group_vars/all.yml", "$ANSIBLE_VAULT;1.1;AES256\nhunter7\n")];
    for format in ["text", "json"] {
        let ran = import(&files, &["-o", format]).says("encrypted files are not read").says("ProxyCommand");
        assert!(!ran.all().contains("hunter"), "{}", ran.all());
    }
    let host = &hosts(&import(&files, VERSION).stdout)["h2"];
    assert_eq!(host["ssh"]["password"], json!({"env": "ANSIBLE_PASSWORD_2"}));
    assert_eq!(host["vars"]["users"], json!([{"name": "ann", "password": {"env": "USERS_0_PASSWORD"}}]));
    assert_eq!(host["vars"]["licence"], json!({"env": "LICENCE"}));
    assert_eq!(host["vars"]["literal"], "{{ kept }}");
}

#[test]
fn flags_give_what_cannot_be_guessed() {
    let files = [("hosts", "[brains]\nh1\n[muscle]\nh2\n")];
    let ran = import(&files, &["-o", "json"]).exits(1).says("--control-planes, out of brains, muscle").json();
    assert_eq!(ran["missing"].as_array().unwrap().len(), 2);
    assert_eq!(ran["inventory"]["hosts"]["h1"], json!({"address": "h1", "groups": ["brains"]}));

    import(&files, &["--workers", "muscles"]).exits(2).says("did you mean `muscle`?");
    let flags = ["--control-planes", "brains", "--workers", "muscle", "--name", "prod", "--kubernetes", "1.30"];
    let ran = import(&files, &flags).exits(0).says("name: prod\nkubernetes: \"1.30\"\n");
    assert_eq!(hosts(&ran.stdout)["h2"]["kind"], "worker");
}

#[test]
fn what_check_would_refuse_is_told_with_its_line() {
    let ran = import(&[("hosts", "[masters]\na ansible_host=192.0.2.1\nb ansible_host=192.0.2.1\n")], &[]).exits(1);
    let line = 1 + ran.stdout.lines().position(|line| line.starts_with("  b:")).unwrap();
    ran.says(&format!("output:{line}: b has the address 192.0.2.1")).says("there is no Kubernetes version");
}

#[test]
fn text_stays_text_and_cannot_reach_the_terminal() {
    let inventory =
        r#"{"masters": {"hosts": {"a\u001b[1:1]\nb:": {"ansible_host": "192.0.2.1", "v": "\u009b\u202e: #"}}}}"#;
    let files = [("hosts.json", inventory)];
    for format in ["text", "json"] {
        let ran = import(&files, &["-o", format, "--kubernetes", "1.34"]).exits(0);
        assert!(!ran.all().contains(['\u{1b}', '\u{9b}', '\u{202e}']));
    }
    assert_eq!(hosts(&import(&files, VERSION).stdout)["a-1-b"]["vars"]["v"], "\u{9b}\u{202e}: #");
}

#[test]
fn an_unreadable_inventory_is_refused_with_its_line() {
    for (text, message) in [
        ("w1 ansible_port=2201\nw1 ansible_port=2202", "2: w1 has one `ansible_port` here and another on line 1"),
        ("w1:2201\nw1:2202", "2: w1 has one `ansible_port`"),
        ("all:\n  hosts:\n    w1:\n    w1:", "4: `w1` appears twice"),
        ("all:\n  hosts: [w1]", "2: expected a mapping of hosts"),
        ("\nw[0:99999999999]", "2: the range [0:99999999999] makes more than 5000 hosts"),
        ("w[1:999][1:999][1:999]", "1: the range [1:999] makes more than"),
        ("w[1:3:0]", "1: the range [1:3:0] is malformed"),
        ("[a:children]\nb\n[b:children]\na", "2: the group `b` is among its own children"),
        ("[a:children]\nall", "2: the group `a` is among its own children"),
        ("[a:children]\nb", "2: there is no group `b`"),
        ("[a:var]", "1: `var` is not a kind of section"),
        ("w1 ansible_password='hunter2", "1: a quote is not closed"),
        ("[a]\nansible_password=hunter2", "2: expected a host's name"),
        ("#!/bin/sh\necho {}", "1: this is a dynamic inventory"),
        ("plugin: aws_ec2", "1: this is a dynamic inventory"),
    ] {
        let ran = import(&[("hosts", text)], &[]).exits(2).says(&format!("hosts:{message}"));
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("hunter2"));
    }
}

#[test]
fn public_inventories_agree_with_ansibles_own_listing() {
    let Some(data) = shared("data/inventories") else { return };
    let listings: Vec<_> = files_under(&data).into_iter().filter(|file| file.ends_with("expected.json")).collect();
    assert!(!listings.is_empty());
    for listing in listings {
        let is_inventory = |file: &Path| file.parent() == listing.parent() && file != listing;
        let file = files_under(listing.parent().unwrap()).into_iter().find(|file| is_inventory(file)).unwrap();
        println!("{}", file.display());
        let ran = Desk::new().kubewright(&["import", file.to_str().unwrap(), "--kubernetes", "1.34"]);
        assert_eq!(ran.code, i32::from(check(&ran.stdout).code != 0));
        assert_eq!(ran.code == 1, ran.errors() > 0 && ran.stdout.contains("# Missing:"));

        let listing: Value = serde_json::from_str(&std::fs::read_to_string(listing).unwrap()).unwrap();
        let names = members(&listing, "all");
        if names.is_empty() {
            ran.says("lists no host");
            continue;
        }
        let hosts = hosts(&without_cluster(&ran.stdout));
        assert_eq!(BTreeSet::from_iter(hosts.as_object().unwrap().keys().cloned()), names);
        names.iter().for_each(|name| assert_agrees(&hosts[name], name, &listing, &ran.stderr));
    }
}

/// Every host under `hosts`, where `check` reads them even if they make no cluster yet.
fn without_cluster(inventory: &str) -> String {
    let mut inventory: Value = Document::new("output", inventory).read().unwrap();
    for section in ["control_planes", "workers"] {
        let nodes = inventory.as_object_mut().unwrap().remove(section).unwrap_or(json!({}));
        kubewright::model::merge(&mut inventory["hosts"], &nodes);
    }
    inventory["kubernetes"] = Value::Null;
    inventory.to_string()
}

fn members(listing: &Value, group: &str) -> BTreeSet<String> {
    let names = |key: &str| listing[group][key].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
    names("hosts").map(str::to_owned).chain(names("children").flat_map(|child| members(listing, child))).collect()
}

fn assert_agrees(host: &Value, name: &str, listing: &Value, notes: &str) {
    let groups = listing.as_object().unwrap().keys().filter(|group| !matches!(group.as_str(), "all" | "ungrouped"));
    let groups: BTreeSet<_> = groups.filter(|group| members(listing, group).contains(name)).cloned().collect();
    assert_eq!(serde_json::from_value::<BTreeSet<String>>(host["groups"].clone()).unwrap(), groups);

    let (variables, ssh) = (&listing["_meta"]["hostvars"][name], &host["ssh"]);
    let setting = |key: &str| variables.get(format!("ansible_ssh_{key}")).or(variables.get(format!("ansible_{key}")));
    let door = setting("host").cloned().unwrap_or(json!(name));
    assert_eq!(host["address"], *variables.get("ip").unwrap_or(&door));
    assert_eq!(*if ssh["host"].is_null() { &host["address"] } else { &ssh["host"] }, door);
    assert_eq!(ssh["local"], setting("connection") == Some(&json!("local")));
    assert_eq!([&ssh["user"], &ssh["port"]], ["user", "port"].map(|key| setting(key).unwrap_or(&Value::Null)));
    match setting("private_key_file").and_then(Value::as_str) {
        Some(key) => assert!(ssh["key"].as_str().unwrap().ends_with(key.trim_start_matches('~'))),
        None => assert!(ssh["key"].is_null()),
    }
    let proxy = setting("common_args").and_then(|options| options.as_str()?.trim_end_matches('"').rsplit(' ').next());
    let bastion = members(listing, "bastion").pop_first().filter(|bastion| bastion != name && ssh["local"] == false);
    assert_eq!(ssh["jump"].as_str(), proxy.or(bastion.as_deref()));

    for (key, value) in variables.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("ansible_")) {
        match host["vars"].get(key) {
            None => assert!(value.to_string().contains("{{") && notes.contains(key), "{key}"),
            Some(ours) if ours.get("env").is_some() => assert!(notes.contains(key), "{key}"),
            Some(ours) => assert_eq!(ours, value, "{key}"),
        }
    }
    assert!(host["vars"].as_object().unwrap().keys().all(|key| variables.get(key).is_some()));
}
