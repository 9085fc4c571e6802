//! Every step that needs neither a cluster nor a kernel of its own, on both families.

use crate::cases::{Case, Ground, put_through_paces, write_roles};
use crate::lab::Lab;

const NONE: Case = Case { name: "", steps: "", before: "", judge: "", drift: "" };

const CASES: [Case; 16] = [
    Case {
        name: "files",
        steps: r#"
  - file: {path: /srv/a/inline, content: "{{ host.name }}\n", mode: 640, owner: ops, group: root}
  - file: {path: /srv/a/rendered, template: t.j2, validate: grep -q family "$FILE"}
  - file: {path: /srv/a/large, source: large.bin, mode: "0755"}
  - file: {path: /srv/a/windows, source: windows.txt}
  - file: {path: /srv/theirs, mode: "0600"}
  - file: {path: /srv/unwanted, state: absent}"#,
        before: "echo kept >/srv/theirs; echo old >/srv/unwanted",
        judge: r#"test "$(cat /srv/a/inline)" = "$(hostname)"; test "$(stat -c '%a %U %G' /srv/a/inline)" = '640 ops root'
            grep -Eqx 'family (debian|redhat)' /srv/a/rendered; test "$(stat -c %a /srv/a/rendered)" = 644
            python3 -c 'assert open("/srv/a/large", "rb").read() == bytes(range(256)) * 80000'; test -x /srv/a/large
            printf '\357\273\277a\r\n' | cmp - /srv/a/windows
            test "$(cat /srv/theirs) $(stat -c %a /srv/theirs)" = 'kept 600'
            test ! -e /srv/unwanted; grep -qx old /var/lib/kubewright/originals/srv/unwanted
            test -z "$(find /srv /var/lib/kubewright -name '.kubewright*' -o -name 'upload.*')""#,
        drift: r"printf '\0' >>/srv/a/inline; chown root /srv/a/inline; echo >>/srv/a/large; chmod 644 /srv/theirs; touch /srv/unwanted",
    },
    Case {
        name: "directories",
        steps: "
  - directory: {path: /srv/b/c, mode: 750, owner: ops}
  - directory: {path: /srv/full, state: absent, force: yes}",
        before: "mkdir -p /srv/full/of",
        judge: r#"test "$(stat -c '%a %U' /srv/b/c)" = '750 ops'; test ! -e /srv/full"#,
        drift: "chmod 2777 /srv/b/c; mkdir /srv/full",
    },
    Case {
        name: "links",
        steps: "
  - link: {path: /srv/current, to: b/c}
  - link: {path: /srv/stale, state: absent}",
        before: "ln -s /etc /srv/stale",
        judge: r#"test "$(readlink /srv/current)" = b/c; test ! -L /srv/stale; test -d /etc"#,
        drift: "ln -sfn /tmp /srv/current",
    },
    Case {
        name: "lines",
        steps: "
  - line: {path: /srv/conf, line: port = 2, match: '^port *='}
  - line: {path: /srv/conf, line: '[last] *'}
  - line: {path: /srv/conf, match: ^debug, state: absent}
  - line: {path: /srv/conf, line: '1.0', state: absent}",
        before: r"printf 'debug\nport=0\nport=1\n1.0\n1.00' >/srv/conf; chmod 640 /srv/conf",
        judge: r#"printf 'port=0\nport = 2\n1.00\n[last] *\n' | cmp - /srv/conf; test "$(stat -c %a /srv/conf)" = 640"#,
        drift: "sed -i 's/port = 2/port=3/; 1i debug on' /srv/conf",
    },
    Case {
        name: "blocks",
        steps: r#"
  - block: {path: /srv/notes, content: "one\ntwo"}
  - block: {path: /srv/notes, marker: old, state: absent}"#,
        before: r"printf 'top\n# BEGIN kubewright old\nx\n# END kubewright old\nbottom\n' >/srv/notes",
        judge: r"printf 'top\nbottom\n# BEGIN kubewright blocks\none\ntwo\n# END kubewright blocks\n' | cmp - /srv/notes",
        drift: "sed -i s/two/three/ /srv/notes",
    },
    Case {
        name: "software",
        steps: r#"
  - repository:
      name: extra
      url: "http://{{ mirror }}/extra/{{ 'deb/' if host.family == 'debian' else 'rpm/' }}"
      key: "http://{{ mirror }}/extra/{{ 'deb/Release.key' if host.family == 'debian' else 'rpm/repodata/repomd.xml.key' }}"
  - package: {name: greeter=1.0, debian: conntrack, redhat: conntrack-tools}
  - package: {name: tree, state: absent}
takes: {mirror: {type: ip}}"#,
        before: "if command -v dnf; then dnf -y install tree; else apt-get update && apt-get -y install tree; fi",
        judge: r#"test "$(greeter)" = 1.0.0; command -v conntrack; not command -v tree"#,
        drift: "rpm -e greeter || dpkg -r greeter; rm -f /etc/yum.repos.d/kubewright-extra.repo /etc/apt/keyrings/kubewright-extra.asc",
    },
    Case {
        name: "services",
        steps: "
  - file: {path: /etc/systemd/system/sleeper.service, content: \"[Service]\\nExecStart=/bin/sleep 9999\\n[Install]\\nWantedBy=multi-user.target\\n\"}
    restart: sleeper
  - service: {name: sleeper, state: started, enabled: yes}
  - service: {name: unwanted, state: stopped}",
        before: "systemd-run -u unwanted sleep 9999",
        judge: "systemctl is-enabled sleeper; pgrep -fx '/bin/sleep 9999'; not systemctl is-active unwanted",
        drift: "sed -i s/9999/8888/ /etc/systemd/system/sleeper.service; systemctl disable sleeper; systemctl daemon-reload; systemctl restart sleeper",
    },
    Case {
        name: "sysctls",
        steps: "
  - sysctl: {name: net.ipv4.ip_local_port_range, value: 20000 60000}
  - sysctl: {name: net.core.somaxconn, state: absent}",
        before: "echo 'net.core.somaxconn = 1' >/etc/sysctl.d/99-zz-kubewright-net.core.somaxconn.conf",
        judge: "grep -P '^20000\\t60000$' /proc/sys/net/ipv4/ip_local_port_range; grep -r 20000 /etc/sysctl.d; not grep -r somaxconn /etc/sysctl.d",
        drift: "echo 30000 60000 >/proc/sys/net/ipv4/ip_local_port_range",
    },
    Case {
        name: "users",
        steps: "
  - user: {name: deploy, uid: 2001, groups: [builders], keys: [ssh-ed25519 AAAA one], password_hash: $6$salt$hash}
  - user: {name: daemon-user, system: true}
  - user: {name: former, state: absent}",
        before: "useradd -m former",
        judge: r#"test "$(id -u deploy) $(id -nG deploy)" = '2001 deploy builders'; grep -F 'deploy:$6$salt$hash:' /etc/shadow
            grep -x 'ssh-ed25519 AAAA one' ~deploy/.ssh/authorized_keys; test "$(stat -c '%a %U' ~deploy/.ssh/authorized_keys)" = '600 deploy'
            test "$(id -u daemon-user)" -lt 1000; not id former; test -d /home/former"#,
        drift: "gpasswd -d deploy builders; echo other >~deploy/.ssh/authorized_keys; usermod -p x deploy",
    },
    Case {
        name: "downloads",
        steps: r#"
  - download: {url: &url "http://{{ mirror }}/helm/helm-v3.19.0-linux-amd64.tar.gz", path: /srv/helm.tgz, mode: 600, checksum: &sums "http://{{ mirror }}/helm/helm-v3.19.0-linux-amd64.tar.gz.sha256sum"}
  - download: {url: *url, checksum: *sums, path: /srv/tools, unpack: true, strip: 1}
takes: {mirror: {type: ip}}"#,
        judge: r#"gzip -t /srv/helm.tgz; test "$(stat -c %a /srv/helm.tgz /srv/tools)" = "$(printf '600\n755')"; /srv/tools/helm version"#,
        drift: "echo >/srv/helm.tgz; echo >/srv/tools/helm",
        ..NONE
    },
    Case {
        name: "fetches",
        steps: "
  - fetch: /srv/report
  - fetch: {path: /srv/a/large, to: 'copies/{{ host.name }}.bin'}",
        before: "echo first >/srv/report",
        drift: "echo second >/srv/report",
        ..NONE
    },
    Case {
        name: "commands",
        steps: r#"
  - command: {run: 'echo "$(id -un) $PWD $WORD $(cat)" >made', user: ops, directory: /tmp, env: {WORD: hello}, stdin: world, creates: /tmp/made}
  - command: {argv: [touch, /srv/flag], unless: test -e /srv/flag}
  - command: {run: 'echo >>/srv/tries; test "$(wc -l </srv/tries)" = 3', retries: 5, delay: 0, creates: /srv/tries}"#,
        judge: r#"grep -x 'ops /tmp hello world' /tmp/made; test -e /srv/flag; test "$(wc -l </srv/tries)" = 3"#,
        drift: "rm /tmp/made /srv/flag /srv/tries",
        ..NONE
    },
    Case {
        name: "scripts",
        steps: "
  - script: {file: s.sh, env: {TARGET: /srv/scripted}}",
        judge: "test -e /srv/scripted",
        drift: "rm /srv/scripted",
        ..NONE
    },
    Case {
        name: "captures",
        steps: r#"
  - capture: {name: numbers, run: seq 2, type: list}
  - file: {path: "/srv/number-{{ item }}"}
    for_each: numbers
    when: [item != "1", host.family is string]
    id: numbered
  - command: echo >>/srv/reactions
    when: changed.numbered"#,
        judge: r#"test -e /srv/number-2; test ! -e /srv/number-1; test "$(wc -l </srv/reactions)" = 1"#,
        drift: "rm /srv/number-2 /srv/reactions",
        ..NONE
    },
    Case {
        name: "waits",
        steps: "
  - command: {run: systemd-run -u late sh -c 'sleep 2; touch /srv/late; exec python3 -m http.server -b 127.0.0.1 8123', unless: systemctl is-active late}
  - wait: {path: /srv/late}
  - wait: 8123
  - wait: {run: test -e /srv/late}
  - command: {run: curl -fo /srv/answered http://127.0.0.1:8123/, creates: /srv/answered}",
        judge: "test -s /srv/answered",
        drift: "systemctl stop late; rm /srv/late /srv/answered",
        ..NONE
    },
    Case {
        name: "reboots",
        steps: "
  - reboot: {if_exists: /run/reboot-required}
  - command: {run: cat /proc/sys/kernel/random/boot_id >/run/seen, creates: /run/seen}",
        before: "touch /run/reboot-required",
        judge: "test ! -e /run/reboot-required; test -s /run/seen",
        drift: "touch /run/reboot-required",
    },
];

#[test]
fn every_step_on_both_families() {
    let lab = Lab::start("steps", "hosts:\n  u: 192.0.2.1\n  c: {address: 192.0.2.2, os: centos}");
    lab.write("roles/files/templates/t.j2", "family {{ host.family }}\r\n");
    lab.write("roles/files/files/large.bin", (0..=255).collect::<Vec<u8>>().repeat(80_000));
    lab.write("roles/files/files/windows.txt", "\u{feff}a\r\n");
    lab.write(
        "roles/scripts/files/s.sh",
        "if [ \"$1\" = apply ]; then touch \"$TARGET\"; elif [ ! -e \"$TARGET\" ]; then echo make it; fi\n",
    );
    let inventory = format!("{}vars: {{mirror: {}}}\nroles:\n", lab.read("cluster.yaml"), lab.mirror());
    let (reboot, others) = CASES.split_last().unwrap();

    for cases in [&[*reboot], others] {
        lab.write("cluster.yaml", format!("{inventory}{}", write_roles(&lab, cases, "on: all")));
        lab.sync();
        put_through_paces(&lab, cases);
    }

    assert_eq!(lab.read("fetched/c/srv/report"), "second\n");
    assert_eq!(
        std::fs::read(lab.path("copies/u.bin")).unwrap(),
        std::fs::read(lab.path("roles/files/files/large.bin")).unwrap()
    );
    lab.use_role(
        "newest",
        "on: all",
        "steps:\n  - package: {name: greeter, state: latest}\n  - repository: {name: extra, state: absent}",
    );
    assert_eq!(
        crate::cases::plan_then_apply(&lab).iter().filter(|(_, what)| what == "newest: update greeter").count(),
        2
    );
    lab.everywhere(r#"test "$(greeter)" = 2.0.0; test -z "$(grep -rs /extra/ /etc/apt /etc/yum.repos.d)""#);

    steps_refuse_to_destroy(&lab);
}

fn steps_refuse_to_destroy(lab: &Lab) {
    lab.everywhere(r"printf 'a\0b\n' >/srv/binary; printf '# BEGIN kubewright refused\nrest\n' >/srv/open");
    let contents = || ["u", "c"].map(|host| lab.on(host, "find /srv -type f -exec cksum {} + | sort"));
    let before = contents();
    let bad_download = format!(
        "download: {{url: 'http://{}/extra/deb/Packages', path: /srv/conf, checksum: '{}'}}",
        lab.mirror(),
        "0".repeat(64)
    );
    for (step, refusal) in [
        ("directory: {path: /srv/a, state: absent}", "is not empty"),
        ("file: {path: /srv/a, state: absent}", "is a directory"),
        ("link: {path: /srv/conf, to: elsewhere}", "is not a link"),
        ("line: {path: /srv/binary, line: more}", "is not a text file"),
        ("block: {path: /srv/open, content: x}", "and not its last"),
        ("file: {path: /srv/conf, content: broken, validate: 'false'}", "did not pass validation"),
        (&bad_download, "and should be 0000"),
        ("command: {run: sleep 60, timeout: 1}", "it was stopped after 1 s"),
        ("wait: {port: 1, timeout: 1}", "still waiting after 1 s"),
    ] {
        lab.use_role("refused", "on: all", &format!("steps:\n  - {step}"));
        let ran = lab.run(&["apply", "-y"]).exits(1).says("roles/refused/role.yaml:2)").says(refusal);
        assert_eq!(ran.errors(), 2, "{}", ran.stderr);
    }
    assert_eq!(contents(), before);
}
