//! Input as people save it reads like clean input, and input past a limit is refused in little memory.

use crate::support::{Desk, KUBEWRIGHT, Ran};

const BASE: &str = "name: prod\nkubernetes: 1.34\ncontrol_planes: {cp1: 192.0.2.11}\n";

fn check_in_256_mib(desk: &Desk) -> Ran {
    Ran::of(desk.command("sh").args(["-c", "ulimit -v 262144; exec \"$0\" check", KUBEWRIGHT]))
}

#[test]
fn inventories_past_a_limit_are_refused() {
    let laughs: String = (1..30).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let merges: String = (0..3000).map(|n| format!("  b{n}: {{<<: *wide}}\n")).collect();
    let wide: String = (0..3000).map(|n| format!("k{n}: v, ")).collect();
    let ranges: String = (0..9).map(|n| format!("  r{n}-[1:5000]: r{n}-[1:5000].example.com\n")).collect();
    for (text, reason) in [
        (format!("# {}", "x".repeat(5 << 20)), "larger than 4 MiB"),
        (format!("vars: {{a: [{}]}}", "1,".repeat(2_000_000)), "more than 250000 values"),
        (format!("vars: {{a: {}}}", "[".repeat(1_000_000)), "nested more than 64 deep"),
        (format!("vars:\n  a0: &a0 ha\n{laughs}"), "larger than 16 MiB"),
        (format!("vars:\n  wide: &wide {{{wide}}}\n{merges}"), "larger than 16 MiB"),
        ("workers: {'w[1:4000000000]': 192.0.2.1}".to_owned(), "more than 5000 hosts"),
        (format!("hosts:\n{ranges}"), "at most 10000 hosts"),
        (
            format!("vars: {{a: [{}]}}\nhosts: {{'h[1:5000]': 'h[1:5000].example.com'}}", "1,".repeat(100_000)),
            "for all hosts together",
        ),
    ] {
        let desk = Desk::new();
        desk.write("cluster.yaml", format!("{BASE}{text}"));
        check_in_256_mib(&desk).exits(2).says(reason);
    }
}

#[test]
fn runaway_templates_are_refused() {
    for template in [
        "{% for a in range(99999) %}{% for b in range(99999) %}x{% endfor %}{% endfor %}",
        "{{ 'x' * 10000000000 }}",
        "{% set n = namespace(s='xx') %}{% for a in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}{{ n.s }}",
        "{% set n = namespace(s=[1]) %}{% for a in range(40) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s | to_json }}",
        "{{ range(99999) | to_json }}{{ ([range(99999)] * 999) | to_yaml }}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{{ ('x' * 100000) | regex_replace('x', 'y' * 100000) }}",
        "{{ ('x' * 100000) | replace('x', 'y' * 100000) }}",
    ] {
        let desk = Desk::new();
        desk.write("cluster.yaml", format!("{BASE}roles: [{{role: wild, on: all}}]"));
        desk.write("roles/wild/role.yaml", "steps:\n  - file: {path: /a, template: t}");
        desk.write("roles/wild/templates/t", template);
        check_in_256_mib(&desk).exits(2).says("roles/wild/role.yaml:2: ");
    }
}

#[test]
fn a_role_as_people_save_it_reads_like_a_clean_one() {
    let clean = "description: Café 集群\ntakes:\n  tls: {type: bool, default: true}\nsteps:\n  - service: {name: a, state: started}\n  - service: {name: b, state: started}\n";
    let understood = |text: &str| {
        let desk = Desk::new();
        desk.write("roles/r/role.yaml", text);
        desk.kubewright(&["roles", "show", "r", "-o", "json"]).exits(0).stdout
    };
    for variant in [
        format!("\u{feff}\r\n{}", clean.replace('\n', "  \r\n")),
        format!("%YAML 1.2\n---\n{clean}...\n"),
        clean.replace("bool", "Bool").replace("true", "Yes").replace("started", "Started"),
        clean.replace("{name: a,", "&first {name: a,").replace("{name: b, state: started}", "{<<: *first, name: b}"),
    ] {
        assert_eq!(understood(&variant), understood(clean), "{variant}");
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let utf16: Vec<u8> = format!("\u{feff}{BASE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (utf16, "save it as UTF-8"),
        (BASE.replace("kubernetes: ", "kubernetes:\u{a0}").into_bytes(), "a no-break space"),
        (BASE.replace("kubernetes: ", "kubernetes：").into_bytes(), "full-width"),
        (
            format!("{BASE}workers: {{w1: 192.0.2.1}}\nworkers: {{w2: 192.0.2.2}}").into_bytes(),
            "cluster.yaml:5: `workers` appears twice, here and on line 4",
        ),
    ] {
        let desk = Desk::new();
        desk.write("cluster.yaml", bytes);
        desk.kubewright(&["check"]).exits(2).says(cause);
    }
}

#[test]
fn hosts_may_share_an_ssh_address_on_different_ports() {
    let desk = Desk::new();
    let worker =
        |n: u16, port: u16| format!("  w{n}: {{address: 192.0.2.{n}, ssh: {{host: 127.0.0.1, port: {port}}}}}\n");
    desk.write("cluster.yaml", format!("{BASE}workers:\n{}{}", worker(1, 2201), worker(2, 2202)));
    desk.kubewright(&["check"]).exits(0).says("2 workers");
    desk.edit("cluster.yaml", "2202", "2201");
    desk.kubewright(&["check"]).exits(2).says("and so has w1 on line 5");
}
