use std::io::ErrorKind;
use std::net::TcpListener;

use crate::support::{Desk, KUBEWRIGHT, Ran, files_under, in_repository};

/// Below the ports that the other tests are given.
const CLOSED_PORT: u16 = 1;

/// An inventory whose one host is a port on loopback.
fn desk_for(port: u16) -> Desk {
    let desk = Desk::new();
    let ssh = format!("ssh: {{port: {port}, config: /dev/null}}");
    desk.write("cluster.yaml", format!("name: prod\nkubernetes: 1.34.3\n{ssh}\ncontrol_planes:\n  cp1: 127.0.0.1\n"));
    desk
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn every_example_inventory_passes_check() {
    let examples = std::fs::read_dir(in_repository("inventories")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = examples.filter(|path| path.is_file()).collect();
    assert!(!examples.is_empty());
    for example in examples {
        Desk::new().kubewright(&["check", "-f", example.to_str().unwrap()]).exits(0).says("is valid");
    }
}

#[test]
fn a_bad_inventory_is_explained_before_any_host_is_contacted() {
    let (host, port) = listener();
    let desk = desk_for(port);
    desk.write("cluster.yaml", desk.read("cluster.yaml") + "worker:\n  w1: 127.0.0.2\n");

    let ran = desk.kubewright(&["apply", "-y"]).exits(2);

    assert_eq!(ran.all(), "error: cluster.yaml:6: unknown key `worker`\nhint: did you mean `workers`?\n\n");
    assert_eq!(host.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn check_contacts_no_host_and_resolves_no_secret() {
    let (host, port) = listener();
    let desk = desk_for(port);
    desk.edit("cluster.yaml", "config:", "password: {command: touch resolved}, config:");

    let understood = desk.kubewright(&["check", "-o", "json"]).exits(0).json();

    assert_eq!(understood["hosts"][0]["ssh"]["port"], port);
    assert!(!desk.path("resolved").exists());
    assert_eq!(host.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn an_unreachable_host_gets_one_message() {
    let ran = desk_for(CLOSED_PORT).kubewright(&["apply", "-y"]).exits(1);

    assert_eq!(ran.errors(), 1);
    ran.says("error: cp1 cannot be reached").says("Connection refused").says("hint: check that the host is up");
}

#[test]
fn a_failure_is_json_for_programs() {
    let ran = desk_for(CLOSED_PORT).kubewright(&["status", "-o", "json"]).exits(1);

    assert_eq!(ran.json()["problems"][0]["message"], "cp1 cannot be reached");
    assert!(ran.stderr.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{}", ran.stderr);
}

#[test]
fn reset_refuses_the_wrong_name() {
    let (host, port) = listener();
    desk_for(port).kubewright(&["reset", "--confirm", "test"]).exits(1).says("the cluster is named prod, not `test`");
    assert_eq!(host.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn init_writes_a_valid_inventory_and_overwrites_nothing() {
    let desk = Desk::new();
    desk.kubewright(&["init", "--name", "prod", "--user", "ops"]).exits(0);
    insta::assert_snapshot!(desk.read("cluster.yaml"));

    desk.kubewright(&["check"]).exits(0).says("1 control plane, 2 workers");
    desk.kubewright(&["init"]).exits(1).says("cluster.yaml exists already");
    assert!(desk.read("cluster.yaml").contains("name: prod"));
}

#[test]
fn a_newer_minor_is_tried_with_a_warning() {
    let desk = desk_for(22);
    desk.edit("cluster.yaml", "1.34.3", "1.99");
    desk.kubewright(&["check"]).exits(0).says("warning: Kubernetes 1.99 is newer than");
}

#[test]
fn the_lab_names_a_missing_tool_before_it_does_anything() {
    let desk = desk_for(22);
    let ran = Ran::of(desk.command("env").args([
        "PATH=/nowhere",
        "XDG_CACHE_HOME=/nowhere",
        KUBEWRIGHT,
        "lab",
        "up",
        "--closed",
    ]));

    ran.exits(1).says("the lab needs docker");
    assert!(files_under(&desk.path("state")).iter().all(|file| file.extension().is_some_and(|end| end == "log")));
}

#[test]
fn this_machines_proxy_is_chosen_by_the_scheme_and_asked_again_after_a_503() {
    use std::io::{BufRead, BufReader, Write};
    let (desk, proxy) = (Desk::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    desk.write(
        "cluster.yaml",
        "name: a\nkubernetes: 1.34\ncontrol_planes: {cp1: 192.0.2.11}\nsources: {binaries: 'http://127.0.0.1:9'}",
    );
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let served = std::thread::spawn(move || {
        ["503 Busy", "404 Not Found"].map(|status| {
            let stream = proxy.accept().unwrap().0;
            let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            if request[0].starts_with("CONNECT") {
                write!(&stream, "HTTP/1.1 200 OK\r\n\r\n").unwrap();
                lines.take_while(|line| !line.is_empty()).for_each(drop);
            }
            write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
            request[0].contains("127.0.0.1:9")
        })
    });
    let mut bundle = desk.command(crate::support::KUBEWRIGHT);
    bundle.arg("bundle").envs([
        ("http_proxy", &*address),
        ("https_proxy", "http://127.0.0.1:9"),
        ("all_proxy", "socks5://127.0.0.1:9"),
    ]);

    crate::support::Ran::of(bundle.env_remove("no_proxy").env_remove("NO_PROXY"))
        .exits(1)
        .says("do not offer Kubernetes 1.34");

    assert_eq!(served.join().unwrap(), [true; 2]);
}
