//! Getting a root shell on hosts as they really are, and keeping to one run at a time.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cases::Ground;
use crate::lab::Lab;
use crate::support::{KUBEWRIGHT, Ran};

#[test]
fn every_way_in() {
    let lab = Lab::start("access", "hosts:\n  u: 192.0.2.1\n  c: {address: 192.0.2.2, os: centos}");
    lab.write("roles/copy/files/binary", (0..=255).collect::<Vec<u8>>().repeat(1000));
    lab.use_role("copy", "on: all", "steps:\n  - file: {path: /srv/binary, source: binary}\n  - fetch: /srv/binary");
    lab.on("u", "apt-get -qq update; apt-get -qq install fish tcsh");

    start_up_files_and_odd_login_shells(&lab);
    sudo_with_a_password_in_any_language_and_with_requiretty(&lab);
    password_logins_and_keys_with_a_passphrase(&lab);
    aliases_and_a_crowded_jump_host(&lab);
    on_one_of_the_hosts_itself(&lab);
    endless_output_does_not_exhaust_our_memory(&lab);
    a_run_that_falls_silent_loses_its_lock(&lab);
}

/// A role runs as root with these SSH settings, and bytes go both ways unchanged.
#[track_caller]
fn assert_gets_in(lab: &Lab, ssh: Value) {
    lab.everywhere("rm -f /srv/binary");
    let _ = std::fs::remove_dir_all(lab.path("fetched"));
    let ran = with(lab, ssh, &["apply", "-y"]).exits(0);
    let original = std::fs::read(lab.path("roles/copy/files/binary")).unwrap();
    for host in ["u", "c"] {
        assert_eq!(std::fs::read(lab.path(&format!("fetched/{host}/srv/binary"))).unwrap(), original);
    }
    assert!(!format!("{}{}", ran.all(), lab.logs()).contains("only"), "a password was shown");
}

fn with(lab: &Lab, ssh: Value, arguments: &[&str]) -> Ran {
    lab.variant("variant.yaml", &json!({"ssh": ssh}));
    Ran::of(
        lab.command(KUBEWRIGHT)
            .env("RIGHT", "test-only")
            .env("WRONG", "not-only")
            .args(["-f", "variant.yaml"])
            .args(arguments),
    )
}

/// Types `answer` into a terminal, once there has been time for the question.
fn typing(lab: &Lab, answer: &str, arguments: &str) -> Ran {
    let line =
        format!("(sleep 3; echo {answer}; sleep 3) | script -qec '{KUBEWRIGHT} -f variant.yaml {arguments}' /dev/null");
    Ran::of(lab.command("sh").env_remove("SSH_AUTH_SOCK").args(["-c", &line]))
}

fn start_up_files_and_odd_login_shells(lab: &Lab) {
    lab.everywhere(
        r#"sed -i '1i echo "Welcome"; printf "no line break" >&2' ~ops/.bashrc
        for folder in /tmp /var/tmp; do mount -t tmpfs -o noexec,mode=1777 tmpfs $folder; done"#,
    );
    for shell in ["bash", "fish", "tcsh"] {
        lab.on("u", &format!("usermod -s /usr/bin/{shell} ops"));
        assert_gets_in(lab, json!({}));
    }
}

fn sudo_with_a_password_in_any_language_and_with_requiretty(lab: &Lab) {
    lab.everywhere(r#"echo ops:test-only | chpasswd; printf 'Defaults passprompt="密码："\nops ALL=(ALL) PASSWD: ALL\n' >/etc/sudoers.d/zz"#);
    with(lab, json!({}), &["exec", "u", "--", "true"])
        .exits(1)
        .says("u gave no answer")
        .says("sudo: a password is required")
        .says("-K");
    with(lab, json!({"sudo_password": {"env": "WRONG"}}), &["exec", "u", "--", "true"])
        .exits(1)
        .says("sudo refused the password");
    assert_gets_in(lab, json!({"sudo_password": {"env": "RIGHT"}}));
    lab.variant("variant.yaml", &json!({}));
    typing(lab, "test-only", "-K exec all -- whoami").exits(0).says("== u, c\r\nroot");

    lab.everywhere("echo 'Defaults requiretty' >>/etc/sudoers.d/zz");
    assert_gets_in(lab, json!({"sudo_password": {"env": "RIGHT"}}));
    lab.everywhere("echo 'Defaults requiretty' >/etc/sudoers.d/zz");
    assert_gets_in(lab, json!({}));
    lab.everywhere("rm /etc/sudoers.d/zz");
}

fn password_logins_and_keys_with_a_passphrase(lab: &Lab) {
    let key = lab.understood()["hosts"][0]["ssh"]["key"].as_str().unwrap().to_owned();
    let make = format!(
        "ssh-keygen -q -t ed25519 -N '' -f stranger; cp {key} locked; ssh-keygen -q -p -P '' -N test-only -f locked"
    );
    Ran::of(lab.command("sh").args(["-ec", &make])).exits(0);
    lab.everywhere("echo 'PasswordAuthentication yes' >/etc/ssh/sshd_config.d/00-0.conf; systemctl reload ssh || systemctl reload sshd");

    with(lab, json!({"key": "stranger"}), &["exec", "u", "--", "true"]).exits(1).says("Permission denied");
    assert_gets_in(lab, json!({"key": "stranger", "password": {"env": "RIGHT"}}));
    assert_gets_in(lab, json!({"key": "locked", "passphrase": {"env": "RIGHT"}}));

    lab.variant("variant.yaml", &json!({"ssh": {"key": "locked"}}));
    let typed = typing(lab, "test-only", "exec all -- whoami").exits(0).says("== u, c\r\nroot");
    assert_eq!(typed.stdout.matches("Passphrase for").count(), 1);
}

fn aliases_and_a_crowded_jump_host(lab: &Lab) {
    let (jump, target) = (lab.address("u"), lab.address("c"));
    lab.on("u", "echo 'MaxStartups 8' >>/etc/ssh/sshd_config.d/00-0.conf; systemctl reload ssh");
    lab.write(
        "ssh_config",
        format!("Host alias-*\n HostName {target}\n ProxyJump bastion\nHost bastion\n HostName {jump}\n User ops\n"),
    );
    let mut inventory = json!({"ssh": lab.written()["ssh"], "hosts": {"h[1:24]": "alias-[1:24]"}});
    inventory["ssh"]["config"] = json!("ssh_config");
    lab.write("many.yaml", inventory.to_string());

    let ran = lab.kubewright(&[
        "exec",
        "-f",
        "many.yaml",
        "-o",
        "json",
        "all",
        "--",
        &format!("ss -tnH sport = :22 | grep -vc {jump} || true"),
    ]);

    let groups = &ran.exits(0).json()["groups"];
    assert_eq!((groups[0]["hosts"].as_array().unwrap().len(), &groups[0]["output"]), (24, &json!("0\n")));
}

fn on_one_of_the_hosts_itself(lab: &Lab) {
    Ran::of(lab.command("sh").args([
        "-c",
        &format!("docker exec -i {} install /dev/stdin /usr/bin/kubewright <{KUBEWRIGHT}", lab.container("c")),
    ]))
    .exits(0);
    let script =
        "cd ~ops; echo '{hosts: {c: {address: 127.0.0.1, ssh: local}}, roles: [{role: here, on: c}]}' >cluster.yaml
        runuser -u ops -- sh -ec 'kubewright roles new here; kubewright apply -y' >&2; stat -c %U /srv/here/greeting";
    assert_eq!(lab.on("c", script), "root");
}

fn endless_output_does_not_exhaust_our_memory(lab: &Lab) {
    let limited = |arguments: &str| {
        Ran::of(
            lab.command("sh")
                .args(["-c", &format!("ulimit -v 262144; exec {KUBEWRIGHT} -f {} {arguments}", lab.inventory())]),
        )
    };
    assert!(limited("exec c -- 'yes | head -c 2G'").exits(0).says("only the last MiB").stdout.len() < 2 << 20);

    lab.use_role("noisy", "on: c", "steps:\n  - command: yes | head -c 2G; du -sm /run/kubewright; exit 1");
    limited("apply -y").exits(1).says("| 1\t/run/kubewright");

    lab.use_role("noisy", "on: c", "steps:\n  - command: printf %s-%s the cause; sleep 20 & exit 1");
    limited("apply -y").exits(1).says("| the-cause");

    lab.on("c", "cp ~ops/.bashrc /srv/bashrc; echo yes >~ops/.bashrc");
    limited("exec c -- true").exits(1).says("cannot become root");
    lab.on("c", "cp /srv/bashrc ~ops/.bashrc");
}

/// A stopped process keeps its connection and sends nothing, as a machine does that has lost its link.
fn a_run_that_falls_silent_loses_its_lock(lab: &Lab) {
    lab.use_role("slow", "on: c", "steps:\n  - command: {run: touch /srv/begun; sleep 2, creates: /srv/begun}");
    let mut silent = lab.spawn_directly(&["apply", "-y"]);
    lab.eventually("c", "test -e /srv/begun");
    Ran::of(lab.command("kill").args(["-STOP", &silent.id().to_string()])).exits(0);
    let since = Instant::now();

    let refused = lab.run(&["apply", "-y"]);
    let freed = lab.try_on("c", "flock -w 60 /run/kubewright/lock true");

    silent.kill().unwrap();
    silent.wait().unwrap();
    refused.exits(1).says(&format!("process {}", silent.id()));
    assert!(freed.code == 0 && since.elapsed() < Duration::from_secs(65));
    lab.apply();
}
