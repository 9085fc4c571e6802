//! The mistakes in roles that `check` finds before any host is contacted.

use crate::support::Desk;

const HOSTS: &str =
    "name: prod\nkubernetes: 1.34\ncontrol_planes:\n  cp[1:2]: 192.0.2.[11:12]\nworkers:\n  w1: 192.0.2.21\n";

const GIVER: &str = "gives:\n  token: {type: secret}\nsteps:\n  - capture: {name: token, run: kubeadm token create}\n";
const NEEDER: &str = "needs:\n  token: {type: secret, from: master}\nsteps:\n  - command: {run: 'kubeadm join --token \"$TOKEN\"', env: {TOKEN: '{{ token }}'}}\n";
const BOTH: &str = "  - {role: node, on: workers}\n  - {role: master, on: cp1}\n";

fn desk(roles: &str, master: &str, node: &str) -> Desk {
    let desk = Desk::new();
    desk.write("cluster.yaml", format!("{HOSTS}roles:\n{roles}"));
    desk.write("roles/master/role.yaml", master);
    desk.write("roles/node/role.yaml", node);
    desk
}

fn refusal(desk: &Desk) -> String {
    desk.kubewright(&["check"]).exits(2).stderr
}

#[test]
fn a_join_token_that_might_never_be_defined_is_refused() {
    desk(BOTH, GIVER, NEEDER).kubewright(&["check"]).exits(0);

    let only_if_flannel_applied = GIVER
        .replace("steps:\n", "steps:\n  - {command: kubectl apply -f flannel.yml, id: flannel}\n")
        + "    when: changed.flannel\n";
    let skipped = refusal(&desk(BOTH, &only_if_flannel_applied, NEEDER));
    assert!(
        skipped.starts_with(
            "error: roles/master/role.yaml:5: this step gives `token` to other roles, and might be skipped"
        ),
        "{skipped}"
    );

    let by_host_variable = "steps:\n  - command: {argv: [kubeadm, join, '{{ k8s_token }}']}\n";
    let undeclared = refusal(&desk(BOTH, GIVER, by_host_variable));
    assert!(undeclared.starts_with("error: roles/node/role.yaml:2: `k8s_token` is not declared"), "{undeclared}");
}

#[test]
fn every_mistake_between_roles_has_a_file_and_a_line() {
    let circular = format!("needs:\n  name: {{type: string, from: node}}\n{GIVER}");
    let gives_back = format!("gives:\n  name: {{type: string}}\n{NEEDER}  - capture: {{name: name, run: hostname}}\n");
    let cases = [
        ("nothing runs the giver", desk("  - {role: node, on: workers}\n", GIVER, NEEDER)),
        ("the giver does not give it", desk(BOTH, &GIVER.replace("token", "tokens"), NEEDER)),
        ("no step captures it", desk(BOTH, &GIVER.replace("name: token", "name: other"), NEEDER)),
        ("the types differ", desk(BOTH, &GIVER.replace("secret", "int"), NEEDER)),
        ("a cycle", desk(BOTH, &circular, &gives_back)),
        ("two hosts give it", desk(&BOTH.replace("cp1", "control_planes"), GIVER, NEEDER)),
        ("two entries give it", desk(&format!("{BOTH}  - {{role: master, on: cp2}}\n"), GIVER, NEEDER)),
        ("no host gives it", desk(&BOTH.replace("cp1", "hosts"), GIVER, NEEDER)),
        ("the giver is manual", desk(&BOTH.replace("cp1", "cp1, manual: yes"), GIVER, NEEDER)),
        ("the giver runs later", desk(&BOTH.replace("workers", "workers, phase: before"), GIVER, NEEDER)),
        ("no such role", desk("  - {role: mastr, on: cp1}\n", GIVER, NEEDER)),
        ("no such group", desk("  - {role: master, on: worker}\n", GIVER, NEEDER)),
        ("nowhere", desk("  - {role: master}\n", GIVER, NEEDER)),
        ("a built-in role", desk("  - {role: containerd, on: all}\n", GIVER, NEEDER)),
    ];
    insta::assert_snapshot!(
        cases.iter().map(|(what, desk)| format!("# {what}\n{}", refusal(desk))).collect::<String>()
    );
}

#[test]
fn every_mistake_within_a_role_has_a_file_and_a_line() {
    let takes =
        "takes:\n  port: {type: int, default: 80}\n  password: {type: secret, default: {env: PASSWORD}}\nsteps:\n  - ";
    let steps = [
        "copy: {dest: /a}",
        "file: {dest: /a}",
        "file: {path: a}",
        "file: {path: /a, mode: 999}",
        "file: {path: /a, content: x, template: motd.j2}",
        "file: {path: /a, template: missing.j2}",
        "file: {path: /a, template: motd.j2}",
        "file: {path: /a, content: '{{ host.adress }}'}",
        "file: {path: /a, content: '{{ port | to_jsn }}'}\n    when: false",
        "file: {path: /a, content: '{% if port %}'}",
        "file: {path: /a, content: '{% for a in range(9999) %}{% for b in range(9999) %}x{% endfor %}{% endfor %}'}",
        "file: {path: '{{ port }}'}",
        "file: {path: {{ port }}}",
        "{file: /a, directory: /b}",
        "link: /a",
        "command: echo {{ port }}",
        "command: {argv: [login, '{{ password }}']}",
        "{command: {argv: [login, '{{ item }}']}, for_each: ['{{ password }}']}",
        "{command: date, when: changed.config}",
        "command: date\n    when:\n      - port == \"a: b\"",
        "{command: date, when: host.family != 'RedHat'}",
        "file: {path: /a, content: '{{ groups.storge[0] }}'}",
        "file: {path: /a, content: '{{ facts.interface.mut }}'}",
        r"line: {path: /a, line: x, match: 'port=\d'}",
        "block: {path: /a, content: x}\n  - block: {path: /a, content: y}",
        "capture: {name: port, run: date}",
        "{manifest: {content: x}, restart: kubelet}",
    ];
    let explain = |step: &&str| {
        let desk = desk("  - {role: node, on: all}\n", GIVER, &format!("{takes}{step}\n"));
        desk.write("roles/node/templates/motd.j2", "Hello\n{{ prot }}\n");
        format!("# {}\n{}", step.replace('\n', " ⏎ "), refusal(&desk))
    };
    insta::assert_snapshot!(steps.iter().map(explain).collect::<String>());
}

#[test]
fn values_are_checked_against_what_a_role_takes() {
    let role = "takes:\n  port: {type: int}\n  password: {type: secret, optional: true}\nsteps: []\n";
    let entries = ["{}", "{port: http}", "{prot: 80}", "{port: 80, password: hunter2}"];
    let explain = |with: &&str| {
        format!("# {with}\n{}", refusal(&desk(&format!("  - {{role: node, on: all, with: {with}}}\n"), GIVER, role)))
    };
    insta::assert_snapshot!(entries.iter().map(explain).collect::<String>());
}

#[test]
fn a_role_never_shadows_a_built_in_one_by_accident() {
    let desk = desk("  - {role: swap, on: all}\n", GIVER, "steps:\n  - {command: swapoff -a, when: not node.joined}\n");
    desk.write("roles/swap/role.yaml", "steps: []");
    assert!(refusal(&desk).contains("your role swap has the name of a built-in one"));

    desk.write("cluster.yaml", format!("{HOSTS}replace: {{swap: node}}\n"));
    desk.kubewright(&["check"]).exits(0);
}

#[test]
fn vars_shows_where_each_value_came_from() {
    let role = "takes:\n  a: {type: string}\n  b: {type: string}\n  c: {type: string}\n  d: {type: string}\n  e: {type: secret, default: {command: touch resolved}}\nsteps: []\n";
    let desk = desk(
        "  - {role: node, on: w1, with: {a: with}}\nvars: {a: top, b: top, c: top, d: no}\ngroups:\n  workers: {vars: {a: group, b: group, c: group}}\n",
        GIVER,
        role,
    );
    desk.edit("cluster.yaml", "w1: 192.0.2.21", "w1: {address: 192.0.2.21, vars: {a: host, b: host}}");

    insta::assert_snapshot!(desk.kubewright(&["vars", "w1"]).exits(0).stdout);
    assert!(!desk.path("resolved").exists());
}

#[test]
fn a_new_role_is_listed_shown_and_valid() {
    let desk = Desk::new();
    desk.kubewright(&["roles", "new", "motd"]).exits(0);
    desk.kubewright(&["roles", "new", "motd"]).exits(1).says("exists already");
    desk.write("cluster.yaml", "hosts: {a: 192.0.2.1}\nroles: [{role: motd, on: all}]");

    desk.kubewright(&["check"]).exits(0);
    let listed = desk.kubewright(&["roles", "list", "-o", "json"]).exits(0).json();
    assert_eq!([&listed["roles"][0]["name"], &listed["roles"][1]["origin"]], ["motd", "built in"]);
    insta::assert_snapshot!(desk.kubewright(&["roles", "show", "motd"]).exits(0).stdout);
}
