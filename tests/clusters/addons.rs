//! Roles around a cluster: the three phases, `manifest` and `helm`, and the example roles.

use crate::cases::{Case, Ground, plan_then_apply, put_through_paces, write_roles};
use crate::lab::Lab;
use crate::support::{Ran, in_repository};

const INVENTORY: &str = "kubernetes: 1.34.3
control_planes: {cp1: {address: 192.0.2.11, os: centos}}
workers: {w1: 192.0.2.21}
replace: {time-sync: own-clock}
vars: {admins: {oncall: ssh-ed25519 AAAA}, teams: {web: 20}}";

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: REPLICAS
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {containers: [{name: pause, image: IMAGE}]}
";

const CASES: [Case; 2] = [
    Case {
        name: "manifests",
        steps: r#"
  - manifest: {source: kinds.yaml}
  - manifest: {template: app.yaml.j2, namespace: apps}
  - manifest: {url: "http://127.0.0.1:8123/served.yaml", checksum: "http://127.0.0.1:8123/served.sha256"}
  - manifest: {content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted}}", state: absent}"#,
        before: r#"kubectl create configmap unwanted; mkdir /srv/www; cd /srv/www
            kubectl create configmap served --from-literal a=b --dry-run=client -o yaml >served.yaml; sha256sum served.yaml >served.sha256
            systemd-run python3 -m http.server -b 127.0.0.1 -d /srv/www 8123; until curl -so /dev/null 127.0.0.1:8123; do sleep 0.1; done"#,
        judge: r#"test "$(kubectl -n apps get deployment app -o jsonpath={.status.readyReplicas})" = 2
            kubectl get widget first; kubectl get configmap served; not kubectl get configmap unwanted"#,
        drift: "kubectl -n apps scale deployment app --replicas 1; kubectl delete configmap served",
    },
    Case {
        name: "charts",
        steps: r#"
  - helm: {name: web, source: web.tgz, namespace: charted, values: {replicas: 2, image: "{{ cluster.sources.images }}/pause:3.10.1"}}
  - helm: {name: other, chart: web, repository: "http://127.0.0.1:8123", version: 1.0.0, values: {replicas: 0, image: none}}
  - helm: {name: unwanted, state: absent}"#,
        before: "cp /srv/web.tgz /srv/www
            echo '{apiVersion: v1, entries: {web: [{apiVersion: v2, name: web, version: 1.0.0, urls: [web.tgz]}]}}' >/srv/www/index.yaml",
        judge: r#"test "$(kubectl -n charted get deployment web -o jsonpath={.status.readyReplicas})" = 2
            kubectl get deployment other; not helm status unwanted"#,
        drift: "kubectl -n charted scale deployment web --replicas 1; helm install unwanted /srv/web.tgz --set replicas=0,image=none",
    },
];

/// The cases judge by kubectl, which only the control plane has.
struct ControlPlane<'a>(&'a Lab);

impl Ground for ControlPlane<'_> {
    fn run_on_it(&self, arguments: &[&str]) -> Ran {
        self.0.run(arguments)
    }

    fn everywhere(&self, script: &str) {
        self.0.on("cp1", script);
    }
}

#[test]
fn roles_around_a_cluster() {
    let lab = Lab::describe("addons", INVENTORY);
    Ran::of(lab.command("cp").arg("-r").arg(in_repository("inventories/roles")).arg(".")).exits(0);
    lab.write(
        "roles/own-clock/role.yaml",
        "steps:\n  - file: {path: /srv/own-clock, content: '{{ node.pod_ranges[0] }}'}",
    );

    phases_run_in_order_around_the_checks_and_the_cluster(&lab);
    manifests_and_charts_from_either_family(&lab);
    restarts_on_nodes_go_one_at_a_time_and_reboots_not_at_all(&lab);
}

fn phases_run_in_order_around_the_checks_and_the_cluster(lab: &Lab) {
    lab.write("roles/clear/role.yaml", "steps:\n  - file: {path: /etc/cni/net.d/00-old.conflist, state: absent}");
    lab.write(
        "roles/early/role.yaml",
        "steps:\n  - command: {run: '! command -v kubeadm && touch /srv/early', creates: /srv/early}",
    );
    lab.use_roles(
        "  - {role: teams, once: true}\n  - {role: admins, on: all}\n  - {role: patch, on: all, manual: true, batch: 1}
  - {role: host-names, on: all, phase: before}\n  - {role: early, on: all, phase: before}\n  - {role: clear, on: all, phase: prepare}",
    );
    lab.on("w1", "mkdir -p /etc/cni/net.d; echo {} >/etc/cni/net.d/00-old.conflist");
    lab.run(&["plan"]).exits(3).says("w1 fails the check `leftovers`; it is checked again after the `prepare` roles");

    plan_then_apply(lab);

    lab.everywhere(
        "test -e /srv/early; grep -q ^10.244. /srv/own-clock; getent hosts cp1 w1; runuser -u oncall -- sudo -n true",
    );
    assert_eq!(lab.get("-n web resourcequota team")["spec"]["hard"]["pods"], "20");
    assert_eq!(plan_then_apply(lab), []);

    lab.on("cp1", "dnf -y install tree-1.8.0");
    lab.apply_with(&["--role", "patch"]);
    let versions = lab.on("cp1", "rpm -q tree kubelet");
    assert!(versions.starts_with("tree-2.") && versions.contains("kubelet-1.34.3"), "{versions}");
}

fn manifests_and_charts_from_either_family(lab: &Lab) {
    let deployment = |name: &str, replicas: &str, image: &str| {
        DEPLOYMENT.replace("NAME", name).replace("REPLICAS", replicas).replace("IMAGE", image)
    };
    lab.write(
        "roles/manifests/templates/app.yaml.j2",
        deployment("app", "2", "'{{ cluster.sources.images }}/pause:3.10.1'"),
    );
    // Large enough to be uploaded, and with an object of a kind that it defines itself.
    let kinds = "{apiVersion: v1, kind: Namespace, metadata: {name: apps}}\n---
apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example.com}
spec: {group: example.com, scope: Cluster, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: first}}\n";
    lab.write("roles/manifests/files/kinds.yaml", format!("{}{kinds}", "# padding\n".repeat(10_000)));
    lab.write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    lab.write(
        "web/templates/web.yaml",
        deployment("'{{ .Release.Name }}'", "{{ .Values.replicas }}", "'{{ .Values.image }}'"),
    );
    let pack = format!(
        "mkdir -p roles/charts/files; tar czf roles/charts/files/web.tgz web; docker exec -i {} sh -c 'cat >/srv/web.tgz' <roles/charts/files/web.tgz",
        lab.container("cp1")
    );
    Ran::of(lab.command("sh").args(["-ec", &pack])).exits(0);

    // The roles run on the Ubuntu worker, and these steps of theirs on the CentOS control plane.
    lab.use_roles(&write_roles(lab, &CASES, "on: w1"));
    put_through_paces(&ControlPlane(lab), &CASES);
}

fn restarts_on_nodes_go_one_at_a_time_and_reboots_not_at_all(lab: &Lab) {
    let instance = || lab.on("cp1", "systemctl show -p InvocationID containerd");
    let before = instance();
    lab.use_role("tune", "on: all", "steps:\n  - {file: {path: /srv/tuned}, restart: containerd}");
    let fault = "OUTPUT -t raw -p udp --dport 8472 -j DROP";
    lab.on("w1", &format!("iptables -A {fault}"));

    lab.run(&["apply", "-y"]).exits(1).says("cannot be reached from w1").says("waiting on the proof  cp1");
    assert_eq!(instance(), before);

    lab.on("w1", &format!("iptables -D {fault}"));
    lab.apply().says("Proved");
    assert_ne!(instance(), before);

    lab.use_role("boot", "on: w1", "steps:\n  - reboot:");
    lab.run(&["apply", "-y"]).exits(1).says("`apply` never reboots one");
}
