//! A running cluster's kubeadm settings, less the defaults and what an inventory says in other ways.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Api, dialect, scripts};
use crate::inventory::KubeadmKind::{self, *};
use crate::inventory::yaml::Document;
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Reply, template};

/// Each static pod, and where the ClusterConfiguration has its settings.
const COMPONENTS: [(&str, &str); 4] = [
    ("kube-apiserver", "/apiServer"),
    ("kube-controller-manager", "/controllerManager"),
    ("kube-scheduler", "/scheduler"),
    ("etcd", "/etcd/local"),
];

/// The flags that kubeadm or we set unasked. One without a value depends on the host or on other settings.
const USUAL_FLAGS: &str = "advertise-address advertise-client-urls allocate-node-cidrs=true allow-privileged=true
    authentication-kubeconfig authorization-kubeconfig authorization-mode=Node,RBAC bind-address=127.0.0.1 cert-file
    client-ca-file client-cert-auth=true cluster-cidr cluster-name cluster-signing-cert-file cluster-signing-key-file
    controllers=*,bootstrapsigner,tokencleaner data-dir enable-admission-plugins=NodeRestriction
    enable-bootstrap-token-auth=true etcd-cafile etcd-certfile etcd-keyfile etcd-servers
    experimental-initial-corrupt-check=true experimental-watch-progress-notify-interval=5s
    feature-gates=InitialCorruptCheck=true initial-advertise-peer-urls initial-cluster initial-cluster-state key-file
    kube-api-burst=200 kube-api-qps=100 kubeconfig kubelet-client-certificate kubelet-client-key
    kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname leader-elect=true listen-client-urls
    listen-metrics-urls=http://127.0.0.1:2381 listen-metrics-urls=http://[::1]:2381 listen-peer-urls name
    node-cidr-mask-size=24 peer-cert-file peer-client-cert-auth=true peer-key-file peer-trusted-ca-file port=0
    proxy-client-cert-file proxy-client-key-file requestheader-allowed-names=front-proxy-client
    requestheader-client-ca-file requestheader-extra-headers-prefix=X-Remote-Extra-
    requestheader-group-headers=X-Remote-Group requestheader-username-headers=X-Remote-User root-ca-file secure-port
    service-account-issuer=https://kubernetes.default.svc.cluster.local service-account-key-file
    service-account-private-key-file service-account-signing-key-file service-cluster-ip-range
    shutdown-send-retry-after=true snapshot-count=10000 tls-cert-file tls-private-key-file trusted-ca-file
    use-service-account-credentials=true watch-progress-notify-interval=5s";

const USUAL_FILES: &str = "apiserver apiserver-etcd-client apiserver-kubelet-client ca controller-manager front-proxy-ca \
    front-proxy-client peer sa scheduler server";

const USUAL_VOLUMES: &str =
    "ca-certs etc-ca-certificates etc-pki etc-pki-ca-trust etc-pki-tls-certs etcd-certs etcd-data
    flexvolume-dir k8s-certs kubeconfig usr-local-share-ca-certificates usr-share-ca-certificates";

/// What kubeadm keeps in the cluster.
pub struct Stored {
    documents: BTreeMap<KubeadmKind, Value>,
    defaults: Vec<Value>,
}

/// What a node says of itself: the frames of `describe.sh`.
pub struct Description(Reply);

impl Api<'_> {
    pub async fn stored(&self) -> Result<Stored> {
        let reply = self.run(&self.script("read kubeadm's settings").code(template!("cluster/stored.sh"))).await?;
        let document = |kind: KubeadmKind| {
            Ok((kind, yaml(&format!("the {kind:?}"), &reply.get(&format!("{kind:?}")).unwrap_or_default())?))
        };
        let defaults = reply.get("defaults").unwrap_or_default();
        Ok(Stored {
            documents: [ClusterConfiguration, KubeletConfiguration, KubeProxyConfiguration]
                .map(document)
                .into_iter()
                .collect::<Result<_>>()?,
            defaults: defaults.split("\n---\n").map(|text| yaml("kubeadm's defaults", text)).collect::<Result<_>>()?,
        })
    }
}

impl Stored {
    /// Null if the cluster keeps none.
    pub fn whole(&self, kind: KubeadmKind) -> &Value {
        &self.documents[&kind]
    }

    /// What differs from kubeadm's defaults, with flags as a mapping.
    pub fn chosen(&self, kind: KubeadmKind) -> Value {
        let default = self.defaults.iter().find(|document| document["kind"] == json!(kind)).unwrap_or(&Value::Null);
        let mut chosen = differences(&dialect::neutral(self.whole(kind).clone()), default).unwrap_or(json!({}));
        dialect::take(&mut chosen, "/apiVersion");
        chosen
    }
}

impl Description {
    pub async fn of(host: &Connection) -> Result<Self> {
        let script = scripts::on(host, "read how the node is set up").code(template!("cluster/describe.sh"));
        Ok(Self(host.ask(&script).await?.ok()?))
    }

    pub fn text(&self, label: &str) -> Option<String> {
        self.0.get(label).map(String::from)
    }

    /// Each frame of a kind, by its path or name.
    pub fn each(&self, label: &str) -> BTreeMap<String, String> {
        self.0
            .frames()
            .filter(|frame| frame.label == label)
            .map(|frame| (frame.detail.clone(), frame.text().into()))
            .collect()
    }

    /// What its kubelet has beyond the cluster's settings.
    pub fn own_kubelet_settings(&self, stored: &Stored, is_ours: bool) -> Result<Value> {
        let read = |label| yaml("the kubelet's settings", &self.text(label).unwrap_or_default());
        if is_ours {
            return read("kubelet-patch");
        }
        let mut own = differences(&read("kubelet")?, stored.whole(KubeletConfiguration)).unwrap_or_default();
        // kubeadm works these out on each node.
        dialect::take(&mut own, "/containerRuntimeEndpoint");
        if own["resolvConf"] == "/run/systemd/resolve/resolv.conf" {
            dialect::take(&mut own, "/resolvConf");
        }
        Ok(own)
    }

    /// The last value of a flag of a static pod.
    pub fn flag(&self, pod: &str, name: &str) -> Option<String> {
        flags(&self.pod(pod).ok()?).into_iter().rev().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// `chosen`, with the flags and volumes that this control plane really runs with: people edit its manifests by hand.
    pub fn as_it_runs(&self, mut chosen: Value) -> Result<Value> {
        for (name, pointer) in COMPONENTS {
            let pod = self.pod(name)?;
            if pod.is_null() {
                continue;
            }
            let stored = dialect::take(&mut chosen, &format!("{pointer}/extraArgs")).unwrap_or_default();
            let is_chosen = |(name, value): &&(String, String)| {
                let is_usual = |entry: &str| USUAL_FLAGS.split_whitespace().any(|usual| usual == entry);
                let is_a_range = ["cluster-cidr", "service-cluster-ip-range"].contains(&name.as_str());
                match is_usual(name) {
                    true => !is_a_range && (stored.get(name).is_some() || !is_kubeadms(name, value, &chosen)),
                    false => !is_usual(&format!("{name}={value}")),
                }
            };
            // A flag that is given twice is kept whole.
            let all = flags(&pod);
            let kept: Vec<_> = all.iter().filter(is_chosen).map(|(name, _)| name).collect();
            let mut own = Map::new();
            for (name, value) in all.iter().filter(|(name, _)| kept.contains(&name)).cloned() {
                let values = match own.shift_remove(&name) {
                    None => json!(value),
                    Some(Value::Array(earlier)) => earlier.into_iter().chain([json!(value)]).collect(),
                    Some(first) => json!([first, value]),
                };
                own.insert(name, values);
            }
            own.sort_keys();
            let mut volumes =
                chosen.pointer(pointer).and_then(|part| part["extraVolumes"].as_array()).cloned().unwrap_or_default();
            let by_hand: Vec<_> =
                mounts(&pod).filter(|mount| volumes.iter().all(|known| known["name"] != mount["name"])).collect();
            volumes.extend(by_hand.into_iter().filter(|_| name != "etcd"));
            let folder = self.etcd_folder().filter(|folder| name == "etcd" && folder != "/var/lib/etcd");
            let part = json!({"extraArgs": own, "extraVolumes": volumes, "dataDir": folder});
            crate::model::merge(
                &mut chosen,
                &pointer.rsplit('/').filter(|key| !key.is_empty()).fold(part, |inner, key| json!({key: inner})),
            );
        }
        Ok(chosen)
    }

    /// Where on the host its etcd's data is, if kubeadm could describe that pod's volumes.
    pub fn etcd_folder(&self) -> Option<String> {
        let (pod, inside) = (self.pod("etcd").ok()?, self.flag("etcd", "data-dir")?);
        let mount = list(&pod["containers"][0]["volumeMounts"]).find(|mount| mount["mountPath"] == inside.as_str())?;
        let volume =
            list(&pod["volumes"]).find(|volume| volume["name"] == mount["name"] && mounts(&pod).next().is_none())?;
        volume["hostPath"]["path"].as_str().map(String::from)
    }

    /// Its `spec`, or null.
    fn pod(&self, name: &str) -> Result<Value> {
        let text = self.each("manifest").remove(name).unwrap_or_default();
        Ok(yaml(&format!("the manifest of {name}"), &text)?.get_mut("spec").map(Value::take).unwrap_or_default())
    }
}

/// Whether kubeadm would give a usual flag this value, with these settings.
fn is_kubeadms(name: &str, value: &str, settings: &Value) -> bool {
    let is_external = |text: &str| settings["etcd"]["external"].to_string().contains(&json!(text).to_string());
    let file = Path::new(value).file_stem().unwrap_or_default();
    match name {
        "etcd-servers" => value
            .split(',')
            .all(|url| url.ends_with("//127.0.0.1:2379") || url.ends_with("//[::1]:2379") || is_external(url)),
        "data-dir" => true,
        _ => {
            !value.starts_with('/')
                || is_external(value)
                || (value.starts_with("/etc/kubernetes/") && USUAL_FILES.split(' ').any(|usual| file == usual))
        }
    }
}

fn yaml(name: &str, text: &str) -> Result<Value> {
    Ok(Document::new(name, text).read_foreign().map_err(Problem::at_run_time)?.json())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn flags(pod: &Value) -> Vec<(String, String)> {
    let words = ["command", "args"].into_iter().flat_map(|key| list(&pod["containers"][0][key]));
    let flag = |word: &str| {
        word.split_once('=')
            .map_or((word.to_owned(), "true".to_owned()), |(name, value)| (name.to_owned(), value.to_owned()))
    };
    words.filter_map(|word| word.as_str()?.strip_prefix("--")).map(flag).collect()
}

/// As `extraVolumes` has them, but for the usual ones.
fn mounts(pod: &Value) -> impl Iterator<Item = Value> {
    let is_usual = |mount: &&Value| {
        // kubeadm numbers the folders of an external etcd's certificates.
        let name = mount["name"].as_str().unwrap_or_default();
        name.starts_with("etcd-certs-") || USUAL_VOLUMES.split_whitespace().any(|usual| name == usual)
    };
    list(&pod["containers"][0]["volumeMounts"]).filter(move |mount| !is_usual(mount)).filter_map(|mount| {
        let path = list(&pod["volumes"]).find(|volume| volume["name"] == mount["name"])?.get("hostPath")?;
        let volume = json!({"name": mount["name"], "hostPath": path["path"], "mountPath": mount["mountPath"], "readOnly": mount["readOnly"], "pathType": path["type"]});
        differences(&volume, &Value::Null)
    })
}

/// The parts of `actual` that `default` does not have. kubeadm writes out what is unset as a blank.
fn differences(actual: &Value, default: &Value) -> Option<Value> {
    match actual {
        Value::Object(entries) => {
            let differing =
                entries.iter().filter_map(|(key, inner)| Some((key.clone(), differences(inner, &default[key])?)));
            Some(Value::Object(differing.collect())).filter(|differing| *differing != json!({}))
        }
        _ if actual == default || actual.is_null() || (default.is_null() && (actual == "" || actual == "0s")) => None,
        _ => Some(actual.clone()),
    }
}

#[test]
fn a_zero_is_a_choice_and_a_blank_is_not() {
    let default = json!({"conntrack": {"maxPerCore": null}, "mode": "", "port": 1});
    let actual =
        json!({"conntrack": {"maxPerCore": 0, "min": null}, "mode": "ipvs", "port": 1, "gone": "0s", "empty": {}});
    assert_eq!(differences(&actual, &default), Some(json!({"conntrack": {"maxPerCore": 0}, "mode": "ipvs"})));
}

#[test]
fn a_path_or_a_server_that_was_changed_by_hand_is_not_taken_for_kubeadms() {
    let settings = json!({"etcd": {"external": {"endpoints": ["https://db:2379"], "caFile": "/etc/db/ca"}}});
    let flags = [
        ("tls-cert-file", "/etc/kubernetes/pki/apiserver.crt"),
        ("etcd-cafile", "/etc/db/ca"),
        ("etcd-servers", "https://db:2379"),
        ("tls-cert-file", "/etc/kubernetes/pki/own.crt"),
        ("etcd-servers", "https://db:2379,https://db2:2379"),
    ];
    assert_eq!(flags.map(|(name, value)| is_kubeadms(name, value, &settings)), [true, true, true, false, false]);
}
