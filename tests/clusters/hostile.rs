//! One cluster on hosts that have everything wrong with them that we can live with or name.

use serde_json::json;

use crate::judge::{assert_works, kubelet_version};
use crate::lab::Lab;
use crate::support::Ran;

const INVENTORY: &str = "kubernetes: 1.34.3
control_planes: {cp1: 192.0.2.11}
workers:
  w1: {address: 192.0.2.21, os: centos}
  w2: 192.0.2.22
hosts:
  # Only so that the mirror has an older patch, and there is somewhere to log in through.
  gate: {address: 192.0.2.31, kubernetes: 1.34.0}";

const NODES: [&str; 3] = ["cp1", "w1", "w2"];

#[test]
fn hosts_as_they_really_are() {
    let lab = Lab::start("hostile", INVENTORY);
    lab.on("gate", "ufw disable; apt-get -qq update; apt-get -qq install socat");

    preflight_names_every_fault_and_changes_nothing(&lab);
    sources_that_cannot_serve_are_refused_before_any_change(&lab);
    ended_centos_releases_are_pointed_at_the_vault(&lab);
    what_can_be_lived_with_is(&lab);
    a_cloud_host_is_found_and_reached_through_a_tunnel(&lab);
}

fn assert_untouched(lab: &Lab) {
    for node in NODES {
        lab.on(node, "test ! -e /var/lib/kubewright");
    }
}

fn preflight_names_every_fault_and_changes_nothing(lab: &Lab) {
    let (id, dropped) = (lab.on("cp1", "cat /etc/machine-id"), "OUTPUT -t raw -p tcp --dport 6443 -j DROP");
    lab.on("cp1", "ufw disable");
    lab.on(
        "w1",
        &format!("cp /etc/machine-id /srv/id; echo {id} >/etc/machine-id; ip route del default; iptables -A {dropped}"),
    );
    lab.on("w1", "mkdir -p /var/lib/containerd; mount -t tmpfs -o size=100m tmpfs /var/lib/containerd");
    lab.on("w1", "mkdir -p /etc/cni/net.d; echo {} >/etc/cni/net.d/00-old.conflist; ip link add cni0 type bridge; ip address add 10.99.7.1/24 dev cni0");
    lab.on("w2", "mkdir -p /etc/kubernetes/manifests; touch /etc/kubernetes/manifests/old.yaml");

    let ran = lab.run(&["apply", "-y"]).exits(1);

    let found = [
        "it has the same /etc/machine-id as cp1",
        "it has no default route",
        "it cannot reach cp1 on TCP port 6443",
        "it has 100 MiB free",
        "00-old.conflist; it also left the link cni0 (10.99.7.1)",
        "such as /etc/kubernetes/manifests/old.yaml",
    ];
    found.into_iter().fold(ran, Ran::says);
    assert_untouched(lab);
    lab.on("w1", &format!("cat /srv/id >/etc/machine-id; ip route add default dev eth0; iptables -D {dropped}; umount /var/lib/containerd; rm /etc/cni/net.d/*"));
    lab.on("w2", "rm -r /etc/kubernetes");
}

fn sources_that_cannot_serve_are_refused_before_any_change(lab: &Lab) {
    let refusal = |changes| {
        lab.variant("variant.yaml", &changes);
        lab.kubewright(&["apply", "-y", "-f", "variant.yaml"]).exits(1)
    };
    let mirror = lab.mirror();
    refusal(json!({"kubernetes": "1.34.99"}))
        .says("does not offer Kubernetes 1.34.99")
        .says("the newest that it has is 1.34.3");
    refusal(json!({"sources": {"images": format!("http://{mirror}:1")}}))
        .says(&format!("it cannot fetch http://{mirror}:1/v2/"));
    refusal(json!({"sources": {"packages": format!("http://{mirror}/nothing")}}))
        .says("/deb/Packages")
        .says("/rpm/repodata/repomd.xml");

    let sign_with_an_old_key = "cd /tmp; export GNUPGHOME=$(mktemp -d); mkdir -p old/deb; cd old/deb
        printf 'Package: kubeadm\nVersion: 1.34.3-1.1\n' >Packages; echo 'Origin: old' >Release
        gpg='gpg -q --batch --faked-system-time 20200101T000000!'
        $gpg --passphrase '' --quick-gen-key old ed25519 sign 1d; $gpg -o InRelease --clearsign Release; gpg -a --export >Release.key; tar -c -C /tmp old";
    let (from, to) = (lab.container("_mirror"), lab.container("gate"));
    Ran::of(lab.command("sh").args([
        "-c",
        &format!("docker exec {from} bash -ec \"$0\" | docker exec -i {to} tar -x -C /srv"),
        sign_with_an_old_key,
    ]))
    .exits(0);
    lab.on(
        "gate",
        "systemd-run python3 -m http.server -d /srv 80; until curl -so /dev/null localhost; do sleep 0.1; done",
    );
    refusal(json!({"sources": {"packages": format!("http://{}/{{minor}}/../old", lab.address("gate"))}}))
        .says("signing key ")
        .says(" expired on 2020-01-02");
    assert_untouched(lab);
}

fn ended_centos_releases_are_pointed_at_the_vault(lab: &Lab) {
    let repository = "[base]\nmirrorlist=http://mirrorlist.centos.org/?release=$releasever\n#baseurl=http://mirror.centos.org/$contentdir/$releasever/os/$basearch/";
    lab.on("w1", "cp /usr/lib/os-release /srv/os-release");
    // The role is copied, to be run by itself: the lab has no packages for these releases.
    Ran::of(
        lab.command("sh")
            .args(["-ec", "mkdir roles; cp -r \"$0\" roles/old"])
            .arg(crate::support::in_repository("roles/vault")),
    )
    .exits(0);
    lab.variant("variant.yaml", &json!({"roles": [{"role": "old", "on": "w1"}]}));
    for (release, tree) in [
        ("NAME=CentOS\nVERSION_ID=7", "7.9.2009"),
        ("NAME=CentOS\nVERSION_ID=8", "8.5.2111"),
        ("NAME='CentOS Stream'\nVERSION_ID=8", "8-stream"),
    ] {
        lab.on("w1", &format!("cat >/usr/lib/os-release <<'A'; cat >/etc/yum.repos.d/old.repo <<'B'\nID=centos\n{release}\nA\n{repository}\nB"));
        lab.kubewright(&["apply", "-y", "-f", "variant.yaml", "--role", "old"]).exits(0);
        let active = lab.on("w1", "grep -v '^#' /etc/yum.repos.d/old.repo");
        assert_eq!(active, format!("[base]\nbaseurl=http://{}/vault/{tree}/os/$basearch/", lab.mirror()));
    }
    lab.on("w1", "cp /srv/os-release /usr/lib/os-release; rm /etc/yum.repos.d/old.repo");
}

fn what_can_be_lived_with_is(lab: &Lab) {
    let mirror = lab.mirror();
    for node in NODES {
        // One name for all, and a default route on an interface that is not the cluster's.
        lab.on(
            node,
            "hostname NODE1; ip link add nat0 type veth peer name nat1; ip address add 10.0.2.15/24 dev nat0
            ip link set nat0 up; ip link set nat1 up; ip route replace default via 10.0.2.2 dev nat0
            mount -t tmpfs -o noexec,mode=1777 tmpfs /tmp",
        );
    }
    lab.on("cp1", r#"mkdir -p /etc/containerd /srv/gone; echo 'disabled_plugins = ["cri"]' >/etc/containerd/config.toml
        echo 'deb file:/srv/gone stable main' >/etc/apt/sources.list.d/old.list
        hold='import fcntl, sys, time; f = open(sys.argv[1], "w"); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(900)'
        systemd-run -u holder0 python3 -c "$hold" /var/lib/apt/lists/lock; systemd-run -u holder1 python3 -c "$hold" /var/lib/dpkg/lock-frontend"#);
    let (key, expired) = (
        "/etc/apt/keyrings/kubewright-kubernetes.asc",
        format!("curl -fs {}/old/deb/Release.key", lab.address("gate")),
    );
    lab.on("cp1", &format!("{expired} | install -D -m 644 /dev/stdin {key}; test -s {key}"));
    lab.on(
        "w1",
        r"echo 'exclude=kube*' >>/etc/dnf/dnf.conf; rm $(command -v tar)
        printf '[old]\nname=old\nbaseurl=file:///srv/gone\nskip_if_unavailable=0\n' >/etc/yum.repos.d/old.repo",
    );
    lab.on("w2", &format!(r#"ufw disable; echo 'deb [trusted=yes] http://{mirror}/kubernetes/core:/stable:/v1.34/deb/ /' >/etc/apt/sources.list.d/k.list
        apt-get -qq update; apt-get -qq install containerd kubeadm=1.34.0-1.1 kubelet=1.34.0-1.1; apt-mark hold kubeadm kubelet; rm /etc/apt/sources.list.d/k.list
        mkdir /etc/containerd/conf.d; printf 'version = 2\nimports = ["/etc/containerd/conf.d/*.toml"]\n' >/etc/containerd/config.toml
        printf 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "localhost:1/pause:0"\ncontainerd.runtimes.gpu.runtime_type = "io.containerd.runc.v2"\n' >/etc/containerd/conf.d/gpu.toml
        systemctl restart containerd; apt-get -qq remove curl; rm /usr/bin/python3"#));

    let run = lab.spawn(&["apply", "-y"]);
    for (holder, lock) in ["/var/lib/apt/lists/lock", "/var/lib/dpkg/lock-frontend"].into_iter().enumerate() {
        lab.wait_for_log(&format!("cp1 is waiting: Could not get lock {lock}. It is held by process"));
        lab.on("cp1", &format!("systemctl stop holder{holder}"));
    }
    let ran = Ran::from(run.wait_with_output().unwrap()).exits(0);

    ran.says("warning: cp1: E: The repository 'file:/srv/gone").says("warning: w1: Ignoring repositories: old");
    assert_works(lab, &NODES);
    assert_eq!(NODES.map(|node| kubelet_version(lab, node)), ["v1.34.3"; 3]);
    assert!(
        !format!("{}{}", lab.get("nodes,endpoints"), lab.on("cp1", "cat /etc/kubernetes/manifests/*"))
            .contains("10.0.2.15")
    );
    lab.on(
        "cp1",
        "grep cri /var/lib/kubewright/originals/etc/containerd/config.toml; test -e /etc/apt/sources.list.d/old.list",
    );
    assert_ne!(lab.on("cp1", &format!("cat {key}")), lab.on("cp1", &expired));
    lab.on("w1", "grep -x 'exclude=kube\\*' /etc/dnf/dnf.conf");
    assert_eq!(lab.on("w2", "apt-mark showhold | xargs"), "kubeadm kubelet kubernetes-cni");
    lab.on("w2", "containerd config dump | grep runtimes.gpu; containerd config dump | grep 'SystemdCgroup = true'");
    lab.run(&["plan"]).exits(0);
}

fn a_cloud_host_is_found_and_reached_through_a_tunnel(lab: &Lab) {
    let (public, private, ssh) = (lab.address("gate"), lab.address("cp1"), &lab.written()["ssh"]);
    lab.on(
        "gate",
        &format!(
            "systemd-run socat TCP-LISTEN:2222,fork TCP:{private}:22; until ss -ltn | grep :2222; do sleep 0.1; done"
        ),
    );
    lab.on("cp1", "ip route replace default dev eth0");
    lab.write("ssh_config", format!("UserKnownHostsFile {}", lab.path("new_hosts").display()));
    let (key, packages) = (ssh["key"].as_str().unwrap(), format!("http://{}/kubernetes", lab.mirror()));
    let options = ["-u", "ops", "-p", "2222", "-i", key, "--ssh-config", "ssh_config", "--packages", &packages];
    lab.kubewright(&[&["init", "-f", "cloud.yaml", "--name", &lab.cluster_name(), &public], &options[..]].concat())
        .exits(0);
    lab.edit(
        "cloud.yaml",
        &format!("node1: {{address: {private}, ssh: {{host: {public}}}}}"),
        &format!("cp1: {{address: {private}, ssh: {{host: {public}}}}}"),
    );

    lab.kubewright(&["kubeconfig", "-f", "cloud.yaml"])
        .exits(0)
        .says("while `kubewright tunnel` runs")
        .says("server: https://127.0.0.1:16443");

    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    lab.kubewright(&["kubeconfig", "-f", "cloud.yaml", "--merge", "--server", &format!("127.0.0.1:{port}")]).exits(0);
    let tunnel = lab
        .command(crate::support::KUBEWRIGHT)
        .args(["tunnel", "-f", "cloud.yaml", "--port", &port.to_string()])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let nodes = || {
        Ran::of(
            lab.command("sh")
                .args(["-c", "for _ in $(seq 60); do kubectl get nodes -o name && exit; sleep 0.5; done; exit 1"]),
        )
    };
    let first = nodes();
    lab.on("cp1", "pkill -KILL -u ops -x sshd || true");
    let second = nodes();
    Ran::of(lab.command("kill").arg(tunnel.id().to_string())).exits(0);
    Ran::from(tunnel.wait_with_output().unwrap()).says(&format!("The API is at https://127.0.0.1:{port}"));
    assert_eq!([first.exits(0).stdout, second.exits(0).stdout], ["node/cp1\nnode/w1\nnode/w2\n"; 2]);
}
