//! Roles across hosts: hand-over, failures, batches, secrets, and text that stays text.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::cases::plan_then_apply;
use crate::lab::Lab;
use crate::support::{KUBEWRIGHT, Ran};

const HOSTS: &str = "hosts:\n  a: 192.0.2.1\n  b: {address: 192.0.2.2, os: centos}\n  c: 192.0.2.3";

const ISSUER: &str = "gives:
  token: {type: secret}
  name: {type: string}
steps:
  - command: {run: test ! -e /run/broken; head -c 12 /dev/urandom | base64 >/srv/token, creates: /srv/token}
  - capture: {name: token, run: cat /srv/token}
  - capture: {name: name, run: hostname}";

const MEMBER: &str = "needs:
  token: {type: secret, from: issuer, on: a}
  names: {type: string, from: issuer, name: name, gather: true}
steps:
  - file: {path: /srv/received, content: '{{ token }}'}
  - file: {path: /srv/names, content: '{{ names | to_json }}'}";

#[test]
fn roles_across_hosts() {
    let lab = Lab::start("roles", HOSTS);

    a_failed_giver_is_the_one_failure_and_its_dependants_wait(&lab);
    values_cross_hosts_also_under_limit_and_role(&lab);
    a_batch_stops_at_the_first_failure(&lab);
    a_restart_is_not_lost_when_a_run_dies_before_it(&lab);
    a_plan_allows_for_earlier_roles_and_a_wait_for_the_restart(&lab);
    secrets_stay_out_of_sight(&lab);
    any_text_stays_text(&lab);
}

fn a_failed_giver_is_the_one_failure_and_its_dependants_wait(lab: &Lab) {
    lab.write("roles/issuer/role.yaml", ISSUER);
    lab.write("roles/member/role.yaml", MEMBER);
    lab.use_roles("  - {role: member, on: 'b,c'}\n  - {role: issuer, on: 'a,b'}");
    lab.on("a", "touch /run/broken");

    let ran = lab.run(&["apply", "-y"]).exits(1);

    assert_eq!(ran.errors(), 1);
    ran.says("error: the role issuer failed on a").says("waiting on a  b, c");
    lab.on("c", "test ! -e /srv/received");
    lab.on("a", "rm /run/broken");
}

fn values_cross_hosts_also_under_limit_and_role(lab: &Lab) {
    plan_then_apply(lab);
    let token = || lab.on("a", "cat /srv/token");
    assert_eq!(
        lab.on("c", "cat /srv/received; echo; stat -c %a /srv/received; cat /srv/names"),
        format!("{}\n600\n{}", token(), json!({"a": "a", "b": "b"}))
    );

    lab.on("a", "echo renewed-token >/srv/token");
    lab.apply_with(&["--limit", "c"]);
    assert_eq!(lab.on("c", "cat /srv/received"), token());
    assert_ne!(lab.on("b", "cat /srv/received"), token());

    // Only the captures of a giver run when it is not asked for.
    lab.on("b", "rm /srv/token");
    lab.run(&["apply", "-y", "--role", "member"]).exits(1).says("the role issuer failed on b");
    lab.on("b", "test ! -e /srv/token");
}

fn a_batch_stops_at_the_first_failure(lab: &Lab) {
    lab.use_role(
        "careful",
        "on: all, batch: 1, manual: true",
        "steps:\n  - command: test \"$(hostname)\" != b; touch /srv/reached",
    );
    lab.apply();
    lab.on("a", "test ! -e /srv/reached");

    lab.run(&["apply", "-y", "--role", "careful"]).exits(1).says("waiting on b  c");

    lab.on("a", "test -e /srv/reached");
    lab.on("c", "test ! -e /srv/reached");
}

fn a_restart_is_not_lost_when_a_run_dies_before_it(lab: &Lab) {
    lab.on("a", "systemd-run -u sleeper sleep 9999; touch /run/die");
    let instance = || lab.on("a", "systemctl show -p InvocationID sleeper");
    let first = instance();
    let dies = "command: {run: rm /run/die; pkill -KILL -fx 'sh -s', unless: test ! -e /run/die}";
    lab.use_role(
        "owing",
        "on: a",
        &format!("steps:\n  - {{file: {{path: /srv/sleeper.conf}}, restart: sleeper}}\n  - {dies}"),
    );

    lab.run(&["apply", "-y"]).exits(1);
    assert_eq!(instance(), first);
    lab.run(&["plan"]).exits(3).says("restart sleeper");
    lab.apply();

    let second = instance();
    assert_ne!(second, first);
    lab.apply();
    assert_eq!(instance(), second);
}

fn a_plan_allows_for_earlier_roles_and_a_wait_for_the_restart(lab: &Lab) {
    lab.on("a", "echo v1 >/srv/version; echo kept >/srv/shared; systemd-run -u copier sh -c 'cp /srv/version /srv/running; exec sleep 9999'");
    let first = "steps:
  - {file: {path: /srv/version, content: v2}, restart: copier}
  - wait: {run: grep -x v2 /srv/running, timeout: 20}
  - file: {path: /srv/shared, content: new}";
    lab.write("roles/first/role.yaml", first);
    lab.write(
        "roles/second/role.yaml",
        "steps:\n  - capture: {name: v, run: cat /srv/version}\n  - {file: /srv/upgraded, when: v == 'v2'}",
    );
    lab.write("roles/third/role.yaml", "steps:\n  - line: {path: /srv/shared, line: kept}");
    lab.use_roles("  - {role: first, on: a}\n  - {role: second, on: a}\n  - {role: third, on: a}");

    plan_then_apply(lab);

    lab.on("a", "test -e /srv/upgraded; grep -x kept /srv/shared");
}

fn secrets_stay_out_of_sight(lab: &Lab) {
    let role = r#"takes:
  secrets: {type: list, of: secret}
steps:
  - file: {path: /srv/secrets, content: "{{ secrets | join(' ') }} {{ secrets[0] | b64encode }}"}
  - line: {path: /srv/app.env, line: "{{ secrets[2] }}"}
  - file: {path: /srv/public, content: "{{ secrets[0] | b64encode }}", mode: 644}
  - command: {run: 'ps -e ww >/srv/processes; echo "$CODED"; cat; exit 1', env: {CODED: "{{ secrets[0] | b64encode }}"}, stdin: "{{ secrets[1] }}"}"#;
    lab.write("secret.txt", "from-a-file\r\n");
    lab.use_role(
        "keeper",
        "on: a, with: {secrets: [{env: SECRET}, {file: secret.txt}, {command: printf %s-a-command from}]}",
        role,
    );
    lab.on("a", "echo old >/srv/secrets; install -m 640 /dev/null /srv/app.env");
    let run = |arguments: &[&str]| {
        Ran::of(lab.command(KUBEWRIGHT).env("SECRET", "from-the-env").args(["-f", &lab.inventory()]).args(arguments))
    };

    lab.run(&["plan"]).exits(2).says("SECRET should hold a secret");
    let seen = [
        run(&["plan", "-v"]).exits(3).all(),
        run(&["apply", "-y"]).exits(1).says("withheld").all(),
        lab.logs(),
        lab.on("a", "cat /srv/processes"),
    ];

    assert_eq!(lab.on("a", "stat -c %a /srv/app.env"), "640");
    lab.use_role("keeper", "on: a", "steps:\n  - file: {path: /srv/public, content: nothing}");
    let seen = [&seen[..], &[lab.run(&["plan"]).exits(3).all()]].concat();
    let secrets = "from-the-env from-a-file from-a-command ZnJvbS10aGUtZW52";
    assert_eq!(lab.on("a", "stat -c %a /srv/secrets; cat /srv/secrets"), format!("600\n{secrets}"));
    for secret in secrets.split(' ').chain(["[secret]"]) {
        assert!(seen.iter().all(|text| !text.contains(secret)), "{secret} was seen");
    }
}

/// Through the real steps and both families' shells. `src/role/tests.rs` covers every field.
fn any_text_stays_text(lab: &Lab) {
    let pieces = r#"([a-z]|[^\x00\r]|['"\\\n $`;!#*%&|<>~\[-]|\$\(touch /run/executed\)|`touch /run/executed`|\{\{ 1 \+ 1 \}\}|密码|\nEND\n|\nexit 0\n|\n\}\nkw_plain\n|\n[a-z2-7]{26} done 0\n){1,10}"#;
    let mut runner = TestRunner::deterministic();
    let texts: Vec<String> = (0..30).map(|_| pieces.new_tree(&mut runner).unwrap().current()).collect();
    let one_line = |text: &String| text.replace(|c: char| c.is_control() || c == '/', "");
    let items: Vec<_> = texts.iter().enumerate().map(|(n, text)| json!({"folder": format!("/srv/text/{n}"), "text": text, "line": format!("-{}", one_line(text))})).collect();
    let role = r#"takes:
  items: {type: list}
steps:
  - {for_each: items, file: {path: "{{ item.folder }}/file", content: "{{ item.text }}"}}
  - {for_each: items, directory: {path: "{{ item.folder }}/named/{{ item.line }}", mode: 700}}
  - {for_each: items, file: {path: "{{ item.folder }}/named/{{ item.line }}/{{ item.line }}", mode: 600}}
  - {for_each: items, link: {path: "{{ item.folder }}/link", to: "{{ item.line }}"}}
  - {for_each: items, line: {path: "{{ item.folder }}/line", line: "{{ item.line }}", create: true}}
  - {for_each: items, block: {path: "{{ item.folder }}/block", content: "{{ item.text }}.", comment: "{{ item.line }}", create: true}}
  - for_each: items
    command:
      argv: [sh, -c, 'printf %s "$0" >argv; printf %s "$VALUE" >env; cat >stdin', "{{ item.text }}"]
      env: {VALUE: "{{ item.text }}"}
      stdin: "{{ item.text }}"
      directory: "{{ item.folder }}"
      creates: "{{ item.folder }}/stdin"
  - user: {name: keyed, keys: "{{ items | map(attribute='line') | unique(case_sensitive=true) | list }}"}
  - capture: {name: echoed, run: cat, stdin: "{{ items | map(attribute='text') | join }}."}
  - file: {path: /srv/echoed, content: "{{ echoed }}"}"#;
    lab.use_role("texts", &format!("on: 'a,b', with: {}", json!({"items": items})), role);

    lab.apply();

    assert_eq!(plan_then_apply(lab), []);
    let dump = r#"python3 - <<'END'
import json, os
read = lambda path: open(path, encoding="utf-8", newline="").read()
def entry(folder):
    [name] = os.listdir(f"{folder}/named")
    return [read(f"{folder}/{file}") for file in ["file", "argv", "env", "stdin", "line", "block"]] + [os.readlink(f"{folder}/link"), name, *os.listdir(f"{folder}/named/{name}")]
print(json.dumps([[entry(f"/srv/text/{n}") for n in range(30)], read("/srv/echoed"), read("/home/keyed/.ssh/authorized_keys").split("\n")]))
END"#;
    let entry = |text: &String| {
        let line = format!("-{}", one_line(text));
        json!([
            text,
            text,
            text,
            text,
            format!("{line}\n"),
            format!("{line} BEGIN kubewright texts\n{text}.\n{line} END kubewright texts\n"),
            line,
            line,
            line
        ])
    };
    for host in ["a", "b"] {
        let found: serde_json::Value =
            serde_json::from_str(&lab.on(host, &format!("export LC_ALL=C.UTF-8; test ! -e /run/executed; {dump}")))
                .unwrap();
        assert_eq!(found[0], json!(texts.iter().map(entry).collect::<Vec<_>>()));
        assert_eq!(found[1], format!("{}.", texts.concat()));
        assert!(items.iter().all(|item| found[2].as_array().unwrap().contains(&item["line"])));
    }
}
