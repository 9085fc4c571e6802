//! Mirrors, proxies, private registries and plain binaries.

use serde_json::json;

use crate::judge::{assert_works, kubelet_version, lifetimes};
use crate::lab::Lab;
use crate::support::Ran;

const MIXED: &str =
    "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers: {w1: {address: 192.0.2.21, os: centos}}";
const NODES: [&str; 2] = ["cp1", "w1"];
const MIRROR: &str = "_mirror";
const PASSWORD: &str = "c0rrect-h@rse/battery";

/// Serves `locations` from the lab's mirror over TLS, under its address and `names`. The CA is left in `ca.crt`.
fn serve(lab: &Lab, names: &[&str], locations: &str) {
    let (mirror, all) = (lab.mirror(), names.iter().map(|name| format!(",DNS:{name}")).collect::<String>());
    let new = "openssl req -x509 -newkey rsa:2048 -nodes";
    let pem = lab.on("cp1", &format!("cd /root; {new} -keyout ca.key -out ca.crt -subj /CN=ca
        {new} -keyout key -out crt -subj /CN=mirror -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{mirror}{all}
        cat key crt"));
    // As Windows would save it.
    lab.write("ca.crt", format!("\u{feff}{}\r\n", lab.on("cp1", "cat /root/ca.crt").replace('\n', "\r\n")));
    lab.on(
        MIRROR,
        &format!(
            "echo '{pem}' >/run/tls.pem; echo 'robot:{{PLAIN}}{PASSWORD}' >/run/users; cat >/run/tls.conf <<'END'
        user root; pid /run/tls.pid; events {{}}
        http {{ access_log /run/tls.log; proxy_buffering off; server {{
            listen 443 ssl; ssl_certificate /run/tls.pem; ssl_certificate_key /run/tls.pem; {locations} }} }}\nEND
        nginx -c /run/tls.conf >/dev/null 2>&1"
        ),
    );
}

/// Whether a pod from `image`, which is pulled afresh, runs on each node.
fn assert_pulls(lab: &Lab, image: &str) {
    for node in NODES {
        lab.on("cp1", &format!(r#"kubectl run pull-{node} --image {image} --image-pull-policy Always --overrides '{{"spec": {{"nodeName": "{node}"}}}}'"#));
    }
    lab.on(
        "cp1",
        "kubectl wait --for=condition=Ready pod pull-cp1 pull-w1 --timeout=120s; kubectl delete pod pull-cp1 pull-w1",
    );
}

#[test]
fn the_china_preset_builds_a_cluster_and_nothing_unverified_does() {
    let lab = Lab::start("china", MIXED);
    let (mirror, names) = (lab.mirror(), ["mirrors.aliyun.com", "registry.aliyuncs.com", "docker.m.daocloud.io"]);
    lab.on(MIRROR, "export GNUPGHOME=$(mktemp -d); gpg -q --batch --passphrase '' --quick-gen-key stranger; gpg -a --export >/run/stranger.key
        cp -rs /srv/mirror/kubernetes/core:/stable:/v1.34/rpm /tmp; cd /tmp/rpm; rm -r repodata x86_64/kubelet-*
        cp /srv/mirror/kubernetes/core:/stable:/v1.34/rpm/x86_64/kubelet-1.34.3-* x86_64
        rpmsign --addsign --define '__gpg /usr/bin/gpg' --define '_gpg_name stranger' x86_64/kubelet-*; createrepo_c -q --no-database .
        cp /srv/mirror/kubernetes/core:/stable:/v1.34/rpm/repodata/repomd.xml.key repodata");
    serve(
        &lab,
        &names,
        &format!(
            r#"
        location /v2/ {{ proxy_pass http://127.0.0.1:5000; }}
        location ~ ^/kubernetes-new/core/stable/v1\.36/(.*\.key)$ {{ alias /srv/mirror/kubernetes/core:/stable:/v1.34/$1; }}
        location ~ ^/(kubernetes-new|docker-ce)/ {{ proxy_pass http://127.0.0.1:80; }}
        location /forged/core:/stable:/v1.34/rpm/ {{ alias /tmp/rpm/; }}
        location ~ ^/forged/.*Release\.key$ {{ root /run; try_files /stranger.key =404; }}
        location /forged/ {{ alias /srv/mirror/kubernetes/; }}
        location ~ ^/tampered/.*kubelet\.sha256$ {{ return 200 "{}"; }}
        location /tampered/ {{ alias /srv/mirror/dl.k8s.io/; }}"#,
            "0".repeat(64)
        ),
    );
    for node in NODES {
        let closed = "127.0.0.1 ghcr.m.daocloud.io quay.m.daocloud.io k8s.m.daocloud.io pkgs.k8s.io registry.k8s.io registry-1.docker.io";
        lab.on(node, &format!("printf '%s\\n' '{mirror} {}' '{closed}' >>/etc/hosts", names.join(" ")));
    }
    let run = |command: &str| {
        lab.kubewright(&[&["-y", "-f", "own.yaml"], &command.split(' ').collect::<Vec<_>>()[..]].concat())
    };

    lab.with_sources("own.yaml", json!({}));
    run("apply").exits(1).says("cannot fetch https://pkgs.k8s.io/").says("`sources.preset: china`");
    lab.with_sources("own.yaml", json!({"preset": "china"}));
    run("apply")
        .exits(1)
        .says("cannot fetch https://mirrors.aliyun.com/kubernetes-new/core/stable/v1.34/")
        .says("certificate");
    let binaries = format!("https://{mirror}/tampered");
    lab.variant("own.yaml", &json!({"sources": {"install": "binaries", "binaries": binaries}}));
    run("apply").exits(1).says(&format!("cannot download {binaries}/release/v1.34.3/")).says("certificate");
    lab.variant("own.yaml", &json!({"sources": {"install": "binaries", "binaries": binaries, "ca": "ca.crt"}}));
    assert_eq!(
        run("apply")
            .exits(1)
            .says(&format!("{binaries}/release/v1.34.3/bin/linux/amd64/kubelet"))
            .says("should be 0000")
            .errors(),
        1
    );
    lab.variant("own.yaml", &json!({"sources": {"packages": format!("https://{mirror}/forged"), "ca": "ca.crt"}}));
    run("apply")
        .exits(1)
        .says(&format!("the signature of https://{mirror}/forged/core:/stable:/v1.34/deb does not match"));
    NODES.iter().for_each(|node| drop(lab.on(node, "test ! -e /var/lib/kubewright")));
    run("apply --waive sources")
        .exits(1)
        .says("/forged/core:/stable:/v1.34/deb")
        .says("/forged/core:/stable:/v1.34/rpm");
    NODES.iter().for_each(|node| drop(lab.on(node, "! command -v kubelet")));

    lab.with_sources("own.yaml", json!({"preset": "china", "ca": "ca.crt"}));
    let built = run("apply").exits(0).says("the mirror https://quay.m.daocloud.io/v2 does not answer");

    assert!(!built.all().contains("the mirror https://docker.m"));
    assert_works(&lab, &NODES);
    lab.on("cp1", "kubectl -n kube-system get deployment coredns -o yaml | grep 'image: registry.aliyuncs.com/google_containers/coredns:'");
    assert_pulls(&lab, "docker.io/google_containers/pause:3.10.1");
    run("plan").exits(0);

    let before = lifetimes(&lab, &NODES);
    lab.with_sources("own.yaml", json!({"preset": "china", "ca": "ca.crt", "mirrors": {"quay.io": []}}));
    run("apply").exits(0);
    lab.on("w1", "cd /etc/containerd/certs.d; test -e docker.io/hosts.toml; test ! -e quay.io/hosts.toml");
    assert_eq!(lifetimes(&lab, &NODES), before);
}

#[test]
#[ignore = "long"]
fn a_private_registry_is_used_and_its_password_stays_secret() {
    let lab = Lab::start("private", MIXED);
    let mirror = lab.mirror();
    // Like Harbor, it gives a token for the password.
    serve(
        &lab,
        &[],
        &format!(
            r#"
        location /token {{ auth_basic tokens; auth_basic_user_file /run/users; root /run; error_page 405 = @no; }}
        location @no {{ return 404; }}
        location /v2/ {{
            add_header WWW-Authenticate 'Bearer realm="https://{mirror}/token",service="lab"' always;
            if ($http_authorization != "Bearer granted") {{ return 401; }}
            proxy_pass http://127.0.0.1:5000;
        }}"#
        ),
    );
    lab.on(MIRROR, r#"echo '{"token": "granted"}' >/run/token"#);
    lab.write("password", format!("{PASSWORD}\n"));
    let mut said = String::new();
    let mut run = |command: &str, code| {
        let ran = lab
            .kubewright(&[&["-y", "-f", "own.yaml"], &command.split(' ').collect::<Vec<_>>()[..]].concat())
            .exits(code);
        said += &ran.all();
        ran
    };
    let with =
        |registry| lab.variant("own.yaml", &json!({"sources": {"images": mirror, "registries": {&mirror: registry}}}));

    with(json!({}));
    run("apply", 1).says(&format!("cannot fetch https://{mirror}/v2/")).says("certificate");
    run("bundle --output a.tar", 1).says(&format!("https://{mirror}/v2")).says("certificate");
    with(json!({"ca": "ca.crt", "username": "robot", "password": {"command": "echo not-the-password"}}));
    run("bundle --output a.tar", 1).says("401");
    run("apply", 1).says("401");
    with(json!({"ca": "ca.crt", "username": "robot", "password": {"file": "password"}}));
    run("bundle --output a.tar", 0);
    run("plan -v", 3);
    run("apply", 0);

    assert_works(&lab, &NODES);
    assert_pulls(&lab, &format!("{mirror}/google_containers/pause:3.10.1"));
    assert_eq!(
        NODES.map(|node| lab.on(node, "containerd --version | cut -d ' ' -f 3 | tr -d v | cut -c 1")),
        ["1", "2"]
    );
    run("plan", 0);
    run("check -o json", 0);
    lab.kubewright(&["doctor", "-f", "own.yaml", "--report", "report.tar"]);
    let (report, exported) =
        (Ran::of(lab.command("tar").args(["-xOf", "report.tar"])).exits(0), lab.meet("export", "cp1").exits(0));
    for node in NODES {
        assert_eq!(
            lab.on(node, &format!("grep -rlF '{PASSWORD}' /etc /var/lib/kubewright /var/log | xargs stat -c '%a %n'")),
            "600 /etc/containerd/config.toml"
        );
    }
    let is_gone = format!("containerd config dump >/dev/null; ! grep -rF '{PASSWORD}' /etc /var/lib/kubewright");
    run("remove w1", 0);
    lab.on("w1", &is_gone);
    with(json!({"ca": "ca.crt"}));
    run("plan -v", 3);
    run("apply --limit cp1", 0);
    lab.on("cp1", &is_gone);
    lab.on("cp1", &format!("sed -i 1d /etc/containerd/certs.d/{mirror}/hosts.toml"));
    run("apply --limit cp1", 1).says("hosts.toml is the host's own");
    assert!(![said, lab.logs(), report.all(), exported.all()].concat().contains("rse/battery"));
}

/// Starts a proxy on `host` that leads only to the mirror.
fn start_proxy(lab: &Lab, host: &str, settings: &str) {
    lab.on(
        host,
        &format!(
            r#"apt-get -qq update; apt-get -qq install tinyproxy-bin; ufw allow 3128/tcp; echo '^{}$' >/etc/proxy.allow
        printf '%s\n' 'Port 3128' 'Filter "/etc/proxy.allow"' 'FilterDefaultDeny Yes' {settings} >/etc/proxy.conf
        systemd-run -u proxy tinyproxy -d -c /etc/proxy.conf"#,
            lab.mirror()
        ),
    );
}

fn assert_only_the_mirror_was_asked_for(lab: &Lab, host: &str) {
    let asked = lab.on(host, "journalctl -o cat -u proxy | grep -F 'Request (file'");
    assert!(asked.contains("kubelet") && asked.contains("/v2/"), "{asked}");
    let others: Vec<_> = asked.lines().filter(|line| !line.contains(&format!("//{}", lab.mirror()))).collect();
    assert_eq!(others, [""; 0]);
    lab.on("cp1", "! grep -ri '_proxy' /etc/kubernetes/manifests; ! kubectl -n kube-system get daemonset kube-proxy -o yaml | grep -i _proxy");
}

#[test]
#[ignore = "long"]
fn a_proxy_is_the_only_way_out_and_sees_nothing_of_the_cluster() {
    let lab = Lab::start("proxy", &format!("{MIXED}\nendpoint: {{vip: 192.0.2.10}}\nhosts: {{gate: 192.0.2.31}}"));
    start_proxy(&lab, "gate", "'BasicAuth robot open-sesame.7'");
    for node in NODES {
        lab.on(node, &format!("iptables -I OUTPUT -d {} -j REJECT", lab.mirror()));
    }
    lab.run(&["apply", "-y"]).exits(1).says("`sources.proxy`");
    let proxy = json!({"url": format!("http://{}:3128", lab.address("gate")), "username": "robot", "password": {"command": "echo open-sesame.$((3 + 4))"}});
    lab.variant("own.yaml", &json!({"sources": {"proxy": proxy}}));
    let run = |arguments: &[&str]| lab.kubewright(&[&["-f", "own.yaml"], arguments].concat()).exits(0).all();

    let mut said = run(&["apply", "-y", "--limit", "cp1"]);
    lab.eventually("cp1", "kubectl -n kube-system rollout status deployment coredns --timeout 60s");
    let containerd = || lab.on("cp1", "systemctl show -p InvocationID containerd");
    let before = containerd();
    said += &run(&["apply", "-y"]);

    assert_eq!(containerd(), before);
    assert_works(&lab, &NODES);
    assert_pulls(&lab, &format!("{}:5000/pause:3.10.1", lab.mirror()));
    said += &[run(&["plan"]), run(&["status"]), run(&["backup", "--output", "a.tar"]), run(&["doctor"])].concat();
    assert_only_the_mirror_was_asked_for(&lab, "gate");
    assert!(![said, lab.logs(), lab.on("w1", "systemctl show containerd")].concat().contains("sesame.7"));
}

#[test]
#[ignore = "long"]
fn a_hosts_own_proxy_variables_serve_downloads_and_nothing_else() {
    let lab = Lab::start("environment", "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}");
    start_proxy(&lab, "cp1", "'Listen 127.0.0.1'");
    lab.on(
        "cp1",
        "printf '%s=http://127.0.0.1:3128\\n' http_proxy https_proxy HTTP_PROXY HTTPS_PROXY >>/etc/environment
        echo 'Defaults env_file=/etc/environment' >/etc/sudoers.d/environment",
    );

    lab.apply();

    assert_works(&lab, &["cp1"]);
    lab.run(&["status"]).exits(0);
    lab.run(&["certs", "renew", "-y"]).exits(0);
    assert_only_the_mirror_was_asked_for(&lab, "cp1");
}

#[test]
#[ignore = "long"]
fn the_office_cluster_builds_on_1_23_from_binaries() {
    let lab = Lab::describe_example("binaries", "external-etcd.yaml");
    lab.change("kubernetes: 1.34.3", "kubernetes: 1.23");
    let nodes = ["cp1", "cp2", "cp3", "w1"];

    lab.apply();

    assert_works(&lab, &nodes);
    assert_eq!(nodes.map(|node| kubelet_version(&lab, node)), ["v1.23.6"; 4]);
    lab.run(&["plan"]).exits(0);
    lab.meet("export", "cp1").exits(0).says("install: binaries");
    lab.docker("restart", &["w1"]);
    assert_works(&lab, &nodes);
}

#[test]
#[ignore = "long"]
fn an_upgrade_takes_a_cluster_from_packages_to_binaries_for_good() {
    let lab = Lab::start("switch", &MIXED.replace("1.34.3", "1.34.0"));
    lab.apply();
    lab.append("sources: {install: binaries}");
    lab.run(&["plan"]).exits(0);
    lab.change("1.34.0", "1.34.3");

    lab.run(&["upgrade", "-y"]).exits(0);

    assert_eq!(NODES.map(|node| kubelet_version(&lab, node)), ["v1.34.3"; 2]);
    assert_works(&lab, &NODES);
    lab.change("sources: {install: binaries}", "");
    lab.run(&["plan"]).exits(0);
}
