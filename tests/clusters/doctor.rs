//! Faults put into real clusters, which `doctor` has to name.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::judge::{files, lifetimes};
use crate::lab::Lab;
use crate::support::Ran;

/// A cause, the hosts to run shell on, the shell that makes the fault, and the shell that mends it. Without that, `apply` must.
type Fault = (&'static str, &'static str, &'static str, &'static str);

/// `edit FILE EXPRESSION` keeps a copy, which `back FILE` puts in its place.
const TOOLS: &str = r#"edit() { cp -L "$1" /root/kept; sed -i "$2" "$1"; }; back() { cat /root/kept >"$1"; }
    flags=/var/lib/kubelet/kubeadm-flags.env toml=/etc/containerd/config.toml pki=/etc/kubernetes/pki pods=/etc/kubernetes/manifests
    net=$(ip -o -4 address show eth0 | grep -m 1 -oP 'inet \K[0-9]+.[0-9]+.[0-9]+') images=$(grep /pause: /var/lib/kubewright/images | cut -d / -f 1)
    resign() { cp -L "$1" /root/kept; openssl x509 -in /root/kept -noout -pubkey >/root/public
        subject=$(openssl x509 -in /root/kept -noout -subject -nameopt compat | cut -d = -f 2-)
        openssl x509 -new -force_pubkey /root/public -subj "$subject" -CA "$2.crt" -CAkey "$2.key" -days "$3" -out /root/new; cat /root/new >"$1"; }
    etcdctl() { kubectl -n kube-system exec etcd-cp1 -- etcdctl --cacert $pki/etcd/ca.crt --cert $pki/etcd/peer.crt --key $pki/etcd/peer.key "$@"; }"#;

const QUICK: [Fault; 5] = [
    (
        "cri-disabled",
        "w1",
        r#"sed -i '1i disabled_plugins = ["io.containerd.grpc.v1.cri"]' $toml; systemctl restart containerd"#,
        "",
    ),
    ("cni-programs", "w1", "mv /opt/cni/bin/bridge /root", "mv /root/bridge /opt/cni/bin"),
    (
        "blocked-port",
        "w1",
        "iptables -I INPUT -p tcp --dport 10250 -j DROP",
        "iptables -D INPUT -p tcp --dport 10250 -j DROP",
    ),
    ("old-pod-range", "w1", "ip route add 10.200.1.0/24 dev kubewright.1", "ip route delete 10.200.1.0/24"),
    (
        "unenforced-policies",
        "cp1",
        "echo '{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a}, spec: {podSelector: {}}}' | sed '1i ---' | kubectl apply -f -",
        "kubectl delete networkpolicy a",
    ),
];

const OTHERS: [Fault; 36] = [
    ("containerd-stopped", "w1", "systemctl stop containerd", ""),
    (
        "cgroup-driver",
        "w1",
        "sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' $toml; systemctl restart containerd",
        "",
    ),
    ("sandbox-image", "w1", "sed -i 's#/pause:#/paws:#' $toml; systemctl restart containerd", ""),
    ("kubelet-stopped", "w1", "systemctl stop kubelet", ""),
    ("kubelet-disabled", "w1", "systemctl disable kubelet", ""),
    (
        "kubelet-crashing",
        "w1",
        "edit $flags 's/--node-ip/--nod-ip/'; systemctl restart kubelet",
        "back $flags; systemctl restart kubelet",
    ),
    (
        "taken-port",
        "w1",
        "systemctl stop kubelet; systemd-run -u web python3 -m http.server 10250; sleep 2; systemctl start kubelet",
        "systemctl stop web; systemctl restart kubelet",
    ),
    (
        "proxy",
        "w1",
        "edit $flags '$a HTTPS_PROXY=http://ops:hunter2@127.0.0.1:9'; systemctl restart kubelet",
        "back $flags; systemctl restart kubelet",
    ),
    (
        "missing-resolver",
        "w1",
        "edit $flags 's#/run/systemd/resolve#/run/none#'; systemctl restart kubelet",
        "back $flags; systemctl restart kubelet",
    ),
    (
        "resolver-loop",
        "w1",
        "edit $flags 's#resolve/resolv.conf#resolve/stub-resolv.conf#'; systemctl restart kubelet",
        "back $flags; systemctl restart kubelet",
    ),
    (
        "changed-address",
        "w1",
        r#"edit $flags "s/node-ip=[0-9.]*/node-ip=$net.200/"; systemctl restart kubelet"#,
        "back $flags; systemctl restart kubelet",
    ),
    (
        "wrong-address",
        "w1",
        r#"ip address add $net.200/24 dev eth0; edit $flags "s/node-ip=[0-9.]*/node-ip=$net.200/"; systemctl restart kubelet"#,
        "back $flags; ip address delete $net.200/24 dev eth0; systemctl restart kubelet",
    ),
    (
        "other-cluster",
        "w1",
        "cp $pki/ca.crt /root/kept; cp /var/lib/kubelet/pki/kubelet.crt $pki/ca.crt",
        "back $pki/ca.crt",
    ),
    (
        "version-skew",
        "w1",
        "mv /usr/bin/kubelet /root; curl -fso /usr/bin/kubelet $net.2/dl.k8s.io/release/v1.30.3/bin/linux/amd64/kubelet; chmod +x /usr/bin/kubelet",
        "mv /root/kubelet /usr/bin",
    ),
    ("default-route", "w1", "ip route delete default", "ip route add default via $net.1"),
    (
        "endpoint",
        "w1",
        "iptables -I OUTPUT -d $net.10 -p tcp --syn -j REJECT",
        "iptables -D OUTPUT -d $net.10 -p tcp --syn -j REJECT",
    ),
    ("no-forwarding", "w1", "sysctl -w net.ipv4.ip_forward=0", ""),
    ("bridge-netfilter", "w1", "sysctl -w net.bridge.bridge-nf-call-iptables=0", ""),
    ("no-pod-network", "w1", "rm /etc/cni/net.d/*", ""),
    (
        "rival-cni",
        "w1",
        "cp /etc/cni/net.d/10-kubewright.conflist /etc/cni/net.d/05-old.conflist",
        "rm /etc/cni/net.d/05-old.conflist",
    ),
    ("ranges", "w1", "ip route add 10.96.5.0/24 dev eth0", "ip route delete 10.96.5.0/24"),
    ("forward-drop", "w1", "systemctl stop kubewright-peers.timer; iptables -P FORWARD DROP; iptables -F FORWARD", ""),
    (
        "blocked-tunnel",
        "w1",
        "iptables -t raw -I PREROUTING -p udp --dport 8472 -j DROP",
        "iptables -t raw -D PREROUTING 1",
    ),
    ("mtu", "w1", "ip link set eth0 mtu 1400", "ip link set eth0 mtu 1500; ip route flush cache"),
    (
        "identity",
        "cp3 w1",
        "cp /etc/machine-id /root/kept; printf '%032d\\n' 1 >/etc/machine-id",
        "back /etc/machine-id",
    ),
    ("unfinished", "w1", "echo node >/var/lib/kubewright/upgrading", "rm /var/lib/kubewright/upgrading"),
    ("deleted-node", "cp1", "kubectl delete node w1", ""),
    (
        "image-pull",
        "cp1",
        "kubectl -n kube-system run a --image $images/none:1",
        "kubectl -n kube-system delete pod a --force",
    ),
    (
        "crashing-pods",
        "cp1",
        "kubectl -n kube-system run a --image $(grep /coredns /var/lib/kubewright/images) --command -- busybox false",
        "kubectl -n kube-system delete pod a --force",
    ),
    (
        "expiring-certificates",
        "cp3",
        "resign $pki/front-proxy-client.crt $pki/front-proxy-ca 5",
        "back $pki/front-proxy-client.crt",
    ),
    (
        "expired-certificates",
        "cp3",
        "resign $pki/front-proxy-client.crt $pki/front-proxy-ca -1",
        "back $pki/front-proxy-client.crt",
    ),
    (
        "expired-kubelet-certificate",
        "cp3",
        "resign /var/lib/kubelet/pki/kubelet-client-current.pem $pki/ca -1",
        "back /var/lib/kubelet/pki/kubelet-client-current.pem",
    ),
    ("expired-ca", "cp3", "resign $pki/ca.crt $pki/ca -1", "back $pki/ca.crt"),
    (
        "stale-etcd-member",
        "cp1",
        "etcdctl member add gone --learner --peer-urls https://127.0.0.9:2380",
        "etcdctl member remove $(etcdctl member list | grep 127.0.0.9 | cut -d , -f 1)",
    ),
    (
        "control-plane-down",
        "cp3",
        "cp $pods/kube-scheduler.yaml /root/kept; sed 's/--leader-elect/--leader-elekt/' /root/kept >$pods/kube-scheduler.yaml",
        "back $pods/kube-scheduler.yaml",
    ),
    (
        "api-down",
        "cp1 cp2 cp3",
        "iptables -I OUTPUT -d 127.0.0.1 -p tcp --syn --dport 6443 -j REJECT",
        "iptables -D OUTPUT -d 127.0.0.1 -p tcp --syn --dport 6443 -j REJECT",
    ),
];

/// These take a minute to show, or to pass.
const SLOW: [Fault; 5] = [
    ("etcd-member-down", "cp3", "mv $pods/etcd.yaml /root", "mv /root/etcd.yaml $pods"),
    ("lost-quorum", "cp2 cp3", "mv $pods/etcd.yaml /root", "mv /root/etcd.yaml $pods"),
    ("not-ready", "w1", "systemctl kill -s STOP kubelet", "systemctl kill -s CONT kubelet"),
    (
        "stuck-pods",
        "cp3",
        r#"edit /etc/cni/net.d/10-kubewright.conflist 's#0/24#0/32#'; sleep 2; kubectl run a --image $images/none --overrides '{"spec": {"nodeName": "cp3"}}'"#,
        "back /etc/cni/net.d/10-kubewright.conflist; kubectl delete pod a --force",
    ),
    (
        "disk-pressure",
        "w1",
        "edit /var/lib/kubelet/config.yaml '$a evictionHard: {nodefs.available: 99%}'; systemctl restart kubelet",
        "back /var/lib/kubelet/config.yaml; systemctl restart kubelet",
    ),
];

/// Runs `doctor` until its first finding is `cause`, or until it has none.
fn await_first(lab: &Lab, cause: Option<&str>) -> Result<Value, String> {
    let deadline = Instant::now() + Duration::from_secs(150);
    loop {
        let (started, ran) = (Instant::now(), lab.run(&["doctor", "-o", "json"]));
        let first = ran.json()["findings"][0].clone();
        if first["cause"].as_str() == cause {
            cause.inspect(|cause| println!("{cause} in {:.1?}: {}", started.elapsed(), first["evidence"][0]));
            assert!(!ran.exits(if cause.is_some() { 3 } else { 0 }).all().contains("hunter2"));
            return Ok(first);
        }
        if Instant::now() > deadline {
            return Err(format!("expected {cause:?}, and got {}", ran.stdout));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn assert_each_is_named(lab: &Lab, faults: &[Fault]) {
    let mut misses = Vec::new();
    for (cause, hosts, make, mend) in faults {
        let run =
            |script: &str| hosts.split(' ').for_each(|host| drop(lab.eventually(host, &format!("{TOOLS}\n{script}"))));
        run(make);
        match await_first(lab, Some(cause)) {
            Ok(finding) => assert_eq!(finding["apply_mends_it"], mend.is_empty(), "{finding}"),
            Err(miss) => misses.push(miss),
        }
        if mend.is_empty() {
            drop(lab.apply())
        } else {
            run(mend)
        }
        await_first(lab, None).unwrap();
    }
    assert_eq!(misses, [""; 0]);
}

#[test]
fn a_cluster_is_examined_and_exported_without_a_change_or_a_secret() {
    let nodes = ["cp1", "w1"];
    let lab = Lab::start(
        "doctor",
        "kubernetes: 1.34.3\ncontrol_planes: {cp1: {address: 192.0.2.11, os: centos}}\nworkers: {w1: 192.0.2.21}",
    );
    lab.apply();
    let token = lab.on("cp1", "kubeadm token create");
    // As a script that joins a node might leave it.
    lab.on("w1", &format!("mkdir -p /run/systemd/system/kubelet.service.d; cd /run/systemd/system/kubelet.service.d
        printf '[Service]\\nExecStartPost=/bin/sleep 5\\nExecStartPost=/bin/echo cannot join with {token}\\n' >a.conf; systemctl daemon-reload; systemctl restart kubelet"));
    // A CoreDNS from before its rollout may still be ending.
    lab.eventually(
        "cp1",
        "kubectl -n kube-system rollout status deployment coredns --timeout 60s
        kubectl -n kube-system get pods -l k8s-app=kube-dns -o name | wc -l | grep -x 2",
    );
    await_first(&lab, None).unwrap();
    let before = (files(&lab, &nodes), lifetimes(&lab, &nodes));

    lab.run(&["doctor", "--report", "report.tar"]).says("Examined 2 hosts");
    lab.meet("doctor", "w1").says("Examined 2 hosts");
    let exported = lab.meet("export", "cp1").exits(0).stdout;

    assert_eq!((files(&lab, &nodes), lifetimes(&lab, &nodes)), before);
    let report =
        Ran::of(lab.command("tar").args(["-xOf", "report.tar"])).exits(0).says("cannot join with [secret]").stdout;
    let keys = "find /etc/kubernetes /var/lib/kubelet -type f \\( -name '*.key' -o -name '*.pem' -o -name token -o -name '*.conf' \\) -exec sed -s '$a\\' {} + | grep -oE '[A-Za-z0-9+/_-]{48,}'";
    let secrets = nodes.map(|node| lab.on(node, keys)).join("\n");
    assert!(secrets.lines().count() > 200);
    for secret in secrets.lines().filter(|line| !line.starts_with('/')).chain([&token[7..]]) {
        assert!(!report.contains(secret) && !exported.contains(secret), "{secret}");
    }
    lab.write("exported.yaml", exported);
    lab.kubewright(&["plan", "-f", "exported.yaml"]).exits(0);

    assert_each_is_named(&lab, &QUICK);
}

#[test]
#[ignore = "long"]
fn every_cause_that_a_lab_can_have_is_named_first() {
    // The lab offers a version once an inventory has named it.
    Lab::start("older", "kubernetes: 1.30.3\ncontrol_planes: {cp1: 192.0.2.11}");
    let control_planes = "control_planes: {cp1: 192.0.2.11, cp2: {address: 192.0.2.12, os: centos}, cp3: 192.0.2.13}";
    let lab = Lab::start(
        "faults",
        &format!("kubernetes: 1.34.3\nendpoint: {{vip: 192.0.2.10}}\n{control_planes}\nworkers: {{w1: 192.0.2.21}}"),
    );
    lab.apply();
    await_first(&lab, None).unwrap();

    assert_each_is_named(&lab, &[&QUICK[..], &OTHERS, &SLOW].concat());
}

#[test]
#[ignore = "long"]
fn a_failed_run_gives_the_cause_and_the_lab_makes_outages() {
    let lab =
        Lab::describe("outages", "kubernetes: 1.34.3\ncontrol_planes: {cp1: 192.0.2.11}\nworkers: {w1: 192.0.2.21}");
    lab.tend(&["up", "--closed", "--bare", "--through-docker"]).says("in the lab, `sources` is its own mirror");
    lab.on("w1", "iptables -t raw -I PREROUTING -p udp --dport 8472 -j DROP");

    lab.run(&["apply", "-y"]).exits(1).says("caused by: the pod network's packets do not get from node to node");

    lab.on("w1", "iptables -t raw -D PREROUTING 1");
    lab.apply();
    assert_each_is_named(&lab, &[("endpoint", "w1", "systemctl stop kubewright-peers.timer kubewright-endpoint", "")]);
    for (verb, state) in [("cut", "cut off"), ("stop", "exited")] {
        lab.tend(&[verb, "w1"]);
        let hosts = lab.tend(&["list", "-o", "json"]).json();
        let own = hosts["hosts"].as_array().unwrap().iter().filter(|host| host["lab"] == lab.name);
        assert_eq!(own.map(|host| &host["state"]).collect::<Vec<_>>(), ["running", state]);
        assert_ne!(lab.try_on("cp1", "ping -c 1 -w 1 $(awk '/^w1/ {print $2}' /var/lib/kubewright/peers)").code, 0);
        await_first(&lab, Some("unreachable")).unwrap();
        lab.tend(&["start", "w1"]);
        await_first(&lab, None).unwrap();
    }
    lab.tend(&["shell", "cp1", "--", "kubectl", "get", "nodes"]).says("w1");
    assert_each_is_named(
        &lab,
        &[(
            "control-plane-down",
            "cp1",
            "cp $pods/kube-apiserver.yaml /root/kept; sed s/--allow-priv/--alow-priv/ /root/kept >$pods/kube-apiserver.yaml",
            "back $pods/kube-apiserver.yaml",
        )],
    );
}
