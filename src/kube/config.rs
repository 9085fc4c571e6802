//! kubeadm's configuration, in the API that a version reads.
//!
//! Documents are JSON, which kubeadm reads as YAML, so that no string can turn into a boolean.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::node::taint_object;
use super::{API_PORT, endpoint};
use crate::inventory::{Cluster, KubeadmKind, Settings};
use crate::model::{self, CheckName, Minor, Name, Taint, Version};
use crate::report::{Problem, Result};
use crate::sources::Sources;

const PATCHES: &str = "/etc/kubewright/patches";
const FIRST_WITH_V1BETA4: Minor = Minor(31);

/// Maps of flags in v1beta3, lists of names and values in v1beta4. Users may write either.
const FLAG_SETS: [&str; 5] = [
    "/apiServer/extraArgs",
    "/controllerManager/extraArgs",
    "/scheduler/extraArgs",
    "/etcd/local/extraArgs",
    "/nodeRegistration/kubeletExtraArgs",
];

/// Lists to which the user's entries are added, since ours are needed.
const ADDED_TO: [&str; 2] = ["/apiServer/certSANs", "/nodeRegistration/ignorePreflightErrors"];

#[derive(Debug, Clone)]
pub struct ClusterConfig<'a> {
    pub cluster: &'a Cluster,
    pub version: Version,
    pub sources: Sources,
    /// Every name and address by which a control plane may be reached.
    pub certificate_names: BTreeSet<String>,
    /// Whether any node runs on cgroup v1 under a waiver.
    pub allows_cgroup_v1: bool,
}

#[derive(Debug, Clone)]
pub struct NodeConfig {
    pub name: Name,
    pub address: Ipv4Addr,
    pub resolver: String,
    pub taints: Vec<Taint>,
    /// The node's own KubeletConfiguration keys.
    pub kubelet: Settings,
    pub waived: BTreeSet<CheckName>,
}

impl ClusterConfig<'_> {
    /// What `kubeadm init` reads. Without a `token`, it serves only to list images and to be checked.
    pub(super) fn for_init(&self, node: &NodeConfig, token: Option<&str>) -> Result<String> {
        let mut init = node.document();
        init["localAPIEndpoint"] = node.api_endpoint();
        if let Some(token) = token {
            init["bootstrapTokens"] = json!([{"token": token, "ttl": "15m", "description": "kubewright init"}]);
        }
        let network = self.cluster.network;
        let mut cluster = json!({
            "clusterName": self.cluster.name,
            "kubernetesVersion": format!("v{}", self.version),
            "imageRepository": self.sources.images.prefix(),
            "controlPlaneEndpoint": endpoint(),
            "networking": {"podSubnet": network.pods, "serviceSubnet": network.services},
            "apiServer": {"certSANs": self.certificate_names},
            // At its default of 20 requests a second, it takes five seconds to start its controllers.
            "controllerManager": {"extraArgs": {"kube-api-qps": 100, "kube-api-burst": 200}},
        });
        if let Some(repository) = self.sources.dns_images(self.version.minor()) {
            cluster["dns"] = json!({"imageRepository": repository});
        }
        // Left unset, the first node's kind of resolver would be forced on every other.
        let mut kubelet = json!({"cgroupDriver": "systemd", "resolvConf": "/etc/resolv.conf"});
        if self.allows_cgroup_v1 {
            kubelet["failCgroupV1"] = json!(false);
        }
        if token.is_none() {
            // kubeadm checks no patch, so this is where a mistyped key of the node's own is caught.
            model::merge(&mut kubelet, &Value::Object(node.kubelet.clone()));
        }
        let documents = [
            (KubeadmKind::InitConfiguration, init),
            (KubeadmKind::ClusterConfiguration, cluster),
            (KubeadmKind::KubeletConfiguration, kubelet),
            (KubeadmKind::KubeProxyConfiguration, json!({})),
        ];
        Ok(Problem::gather(documents.map(|(kind, ours)| self.finish(kind, ours)))?.join("---\n"))
    }

    pub fn for_listing_images(&self, node: &NodeConfig) -> Result<String> {
        self.for_init(node, None)
    }

    pub(super) fn for_join(&self, node: &NodeConfig, discovery: Value, as_control_plane: bool) -> Result<String> {
        let mut join = node.document();
        join["discovery"] = discovery;
        if as_control_plane {
            join["controlPlane"] = json!({"localAPIEndpoint": node.api_endpoint()});
        }
        self.finish(KubeadmKind::JoinConfiguration, join)
    }

    /// A digest of each inventory setting that kubeadm stores in the cluster, by its key.
    pub fn digests(&self) -> BTreeMap<String, String> {
        let stored =
            [KubeadmKind::ClusterConfiguration, KubeadmKind::KubeletConfiguration, KubeadmKind::KubeProxyConfiguration];
        let digest = |kind| {
            let mut settings = self.users(kind);
            settings.sort_all_objects();
            (format!("kubeadm.{kind:?}"), model::digest(settings.to_string()))
        };
        stored
            .map(digest)
            .into_iter()
            .chain([("sources.images".to_owned(), model::digest(self.sources.images.prefix()))])
            .collect()
    }

    /// The user's settings, with each set of flags as a map from a name to its values.
    fn users(&self, kind: KubeadmKind) -> Value {
        let mut settings = Value::Object(self.cluster.kubeadm.get(&kind).cloned().unwrap_or_default());
        for pointer in FLAG_SETS {
            let Some(flags) = settings.pointer_mut(pointer) else { continue };
            let mut by_name = BTreeMap::<_, Vec<_>>::new();
            flags_in(flags).into_iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
            *flags = json!(by_name);
        }
        settings
    }

    fn finish(&self, kind: KubeadmKind, ours: Value) -> Result<String> {
        let is_v1beta4 = self.version.minor() >= FIRST_WITH_V1BETA4;
        let api = match kind {
            KubeadmKind::KubeletConfiguration => "kubelet.config.k8s.io/v1beta1",
            KubeadmKind::KubeProxyConfiguration => "kubeproxy.config.k8s.io/v1alpha1",
            _ if is_v1beta4 => "kubeadm.k8s.io/v1beta4",
            _ => "kubeadm.k8s.io/v1beta3",
        };
        let mut users = self.users(kind);
        for pointer in ADDED_TO {
            if let (Some(Value::Array(theirs)), Some(Value::Array(ours))) =
                (users.pointer_mut(pointer), ours.pointer(pointer))
            {
                theirs.extend(ours.iter().cloned());
            }
        }
        let mut document = json!({"apiVersion": api, "kind": kind});
        model::merge(&mut document, &ours);
        model::merge(&mut document, &users);
        for pointer in FLAG_SETS {
            let Some(slot) = document.pointer_mut(pointer) else { continue };
            let flags = flags_in(slot);
            let as_map: BTreeMap<_, _> = flags.iter().cloned().collect();
            *slot = if is_v1beta4 {
                flags.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
            } else if as_map.len() == flags.len() {
                json!(as_map)
            } else {
                let key = pointer.replace('/', ".");
                return Err(Problem::input(format!(
                    "`{kind:?}{key}` repeats a flag, which kubeadm allows only from {FIRST_WITH_V1BETA4}"
                )));
            };
        }
        Ok(format!("{document:#}\n"))
    }
}

/// The flags in either form, with values as the strings that kubeadm insists on.
fn flags_in(flags: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let flag = |name: &str, value: &Value| (name.trim_start_matches('-').to_owned(), text(value));
    match flags {
        Value::Array(list) => list.iter().map(|entry| flag(&text(&entry["name"]), &entry["value"])).collect(),
        Value::Object(map) => map
            .iter()
            .flat_map(|(name, values)| {
                let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
                values.iter().map(move |value| flag(name, value))
            })
            .collect(),
        _ => Vec::new(),
    }
}

impl NodeConfig {
    /// What init and join have in common.
    fn document(&self) -> Value {
        let ignored: BTreeSet<_> = self.waived.iter().flat_map(|check| kubeadm_names(*check)).collect();
        let mut document = json!({"nodeRegistration": {
            "name": self.name,
            "criSocket": "unix:///run/containerd/containerd.sock",
            "taints": self.taints.iter().map(taint_object).collect::<Vec<_>>(),
            "kubeletExtraArgs": {"node-ip": self.address, "resolv-conf": self.resolver},
            "ignorePreflightErrors": ignored,
        }});
        if !self.kubelet.is_empty() {
            document["patches"] = json!({"directory": PATCHES});
        }
        document
    }

    fn api_endpoint(&self) -> Value {
        json!({"advertiseAddress": self.address, "bindPort": API_PORT})
    }
}

/// kubeadm's own names for what one of our checks covers.
fn kubeadm_names(check: CheckName) -> &'static [&'static str] {
    match check {
        CheckName::Cpus => &["NumCPU"],
        CheckName::Memory => &["Mem"],
        CheckName::Kernel | CheckName::Cgroups => &["SystemVerification"],
        CheckName::Ports => &["Port-6443", "Port-2379", "Port-2380", "Port-10250", "Port-10257", "Port-10259"],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::tests::parse;

    fn init_configuration(version: Version, extra_args: &str) -> Result<String> {
        let inventory = parse(&format!(
            "name: prod\nkubernetes: 1.34\ncontrol_planes: {{cp1: 192.0.2.11}}\nkubeadm:\n  ClusterConfiguration:\n    \
             apiServer: {{certSANs: [k8s.example.com], extraArgs: {extra_args}}}\n"
        ))?;
        let config = ClusterConfig {
            cluster: inventory.cluster.as_ref().unwrap(),
            version,
            sources: Sources::new(&inventory.sources),
            certificate_names: ["192.0.2.11".to_owned()].into(),
            allows_cgroup_v1: false,
        };
        let node = NodeConfig {
            name: "cp1".parse().unwrap(),
            address: [192, 0, 2, 11].into(),
            resolver: "/run/systemd/resolve/resolv.conf".into(),
            taints: Vec::new(),
            kubelet: Settings::new(),
            waived: [CheckName::Memory].into(),
        };
        config.for_listing_images(&node)
    }

    #[test]
    fn one_inventory_serves_both_config_apis() {
        let (as_map, as_list) = ("{profiling: no, v: 2}", "[{name: profiling, value: 'false'}, {name: v, value: '2'}]");
        for (name, version) in [("v1beta3", Version(1, 30, 3)), ("v1beta4", Version(1, 31, 4))] {
            let configuration = init_configuration(version, as_map).unwrap();
            assert_eq!(configuration, init_configuration(version, as_list).unwrap());
            insta::assert_snapshot!(name, configuration);
        }
    }

    #[test]
    fn a_repeated_flag_is_kept_or_refused_but_never_dropped() {
        let repeated = "[{name: issuer, value: a}, {name: issuer, value: b}]";
        assert_eq!(init_configuration(Version(1, 34, 3), repeated).unwrap().matches("\"issuer\"").count(), 2);
        assert!(init_configuration(Version(1, 30, 3), repeated).unwrap_err().message().contains("repeats a flag"));
    }
}
