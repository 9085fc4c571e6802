//! kubeadm's configuration: what we generate, with the user's settings laid over it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::Path;

use serde_json::{Value, json};

use super::dialect::{self, FIRST_WITH_V1BETA4};
use super::node::taint_object;
use super::settings::{NodeSettings, Part};
use super::{API_PORT, ETCD_PORTS};
use crate::host::etcd;
use crate::inventory::KubeadmKind::{self, *};
use crate::inventory::{Cluster, EtcdPlace, ProxyMode, Settings};
use crate::model::{self, Address, CheckName, Name, Taint, Version};
use crate::report::{Problem, Result};
use crate::sources::Sources;

const PATCHES: &str = "/etc/kubewright/patches";

/// Lists to which the user's entries are added, since ours are needed.
const ADDED_TO: [&str; 3] = ["/apiServer/certSANs", "/nodeRegistration/ignorePreflightErrors", "/skipPhases"];

/// Where each API keeps the one timeout that both have.
const OLD_TIMEOUT: &str = "/apiServer/timeoutForControlPlane";
const NEW_TIMEOUT: &str = "controlPlaneComponentHealthCheck";

#[derive(Debug, Clone)]
pub struct ClusterConfig<'a> {
    pub cluster: &'a Cluster,
    pub version: Version,
    pub sources: Sources,
    /// Every name and address by which a control plane may be reached.
    pub certificate_names: BTreeSet<String>,
    /// Those of an external etcd that we run.
    pub etcd_hosts: Vec<Address>,
    /// Not while Nodes lie in two ranges: the controller manager would crash at the first outside its own.
    pub allocates_ranges: bool,
    /// Whether any node runs on cgroup v1 under a waiver.
    pub allows_cgroup_v1: bool,
}

#[derive(Debug, Clone)]
pub struct NodeConfig {
    pub name: Name,
    pub address: IpAddr,
    pub second_address: Option<IpAddr>,
    pub is_control_plane: bool,
    /// Those of the cluster's `certificate_names` that lead to this node.
    pub certificate_names: BTreeSet<String>,
    pub resolver: String,
    pub taints: Vec<Taint>,
    /// The node's own KubeletConfiguration keys.
    pub kubelet: Settings,
    pub waived: BTreeSet<CheckName>,
}

impl ClusterConfig<'_> {
    /// What `kubeadm init` and its phases read, with `own` laid over the InitConfiguration.
    pub(super) fn for_init(&self, node: &NodeConfig, own: &Value) -> Result<String> {
        self.documents(node, own, self.kubelet())
    }

    /// kubeadm checks no patch, so this is also where a mistyped key of the node's own kubelet is caught.
    pub fn for_listing_images(&self, node: &NodeConfig) -> Result<String> {
        self.documents(node, &json!({}), self.settings(node).kubelet)
    }

    pub(super) fn for_join(&self, node: &NodeConfig, discovery: Value) -> Result<String> {
        let mut join = json!({"discovery": discovery});
        if node.is_control_plane {
            join["controlPlane"] = json!({"localAPIEndpoint": node.api_endpoint()});
        }
        dialect::write(JoinConfiguration, &self.registration(JoinConfiguration, node, &join), self.version.minor())
    }

    /// What shapes this node. Other control planes' names are left out, so that their coming and going restarts nothing.
    pub fn settings(&self, node: &NodeConfig) -> NodeSettings {
        let mut settings = NodeSettings { kubelet: self.kubelet(), ..NodeSettings::default() };
        model::merge(&mut settings.kubelet, &Value::Object(node.kubelet.clone()));
        if node.is_control_plane {
            settings.cluster = self.control_plane(&node.certificate_names);
            settings.files = self.cluster.control_plane_files.keys().map(ToString::to_string).collect();
        }
        settings
    }

    /// A digest of each part that the cluster itself keeps.
    pub fn digests(&self) -> BTreeMap<Part, String> {
        let cluster = self.control_plane(&self.certificate_names);
        let [images, networking] = ["imageRepository", "networking"].map(|key| &cluster[key]);
        let parts = [
            (Part::Dns, json!([images, cluster["dns"]["imageRepository"], cluster["dns"]["imageTag"]])),
            (Part::Proxy, json!([images, networking["podSubnet"], self.proxy()])),
            (Part::Settings, json!([cluster, self.kubelet()])),
        ];
        let digest = |(part, mut settings): (Part, Value)| {
            settings.sort_all_objects();
            (part, model::digest(settings.to_string()))
        };
        parts.map(digest).into()
    }

    /// Whether kubeadm is told to leave this add-on out.
    pub fn leaves_out(&self, addon: &str) -> bool {
        let skipped = self.users(InitConfiguration)["skipPhases"].take();
        let is_disabled =
            self.users(ClusterConfiguration)[if addon == "coredns" { "dns" } else { "proxy" }]["disabled"] == true;
        is_disabled
            || (addon == "kube-proxy" && self.has_no_proxy())
            || skipped
                .as_array()
                .into_iter()
                .flatten()
                .any(|phase| *phase == "addon" || *phase == format!("addon/{addon}"))
    }

    /// What cannot change on a live cluster, by its key in the inventory.
    pub fn fixed(&self) -> BTreeMap<String, String> {
        let etcd = match self.cluster.etcd {
            EtcdPlace::Stacked => "etcd on the control planes",
            EtcdPlace::External => "hosts of its own for etcd",
            EtcdPlace::Existing => "an existing etcd",
        };
        let fixed = [
            ("endpoint", self.cluster.endpoint.authority().to_string()),
            ("etcd", etcd.to_owned()),
            ("network.proxy", if self.has_no_proxy() { "no kube-proxy" } else { "kube-proxy" }.to_owned()),
            ("ClusterConfiguration.networking.dnsDomain", self.users_text("/networking/dnsDomain", "cluster.local")),
            ("ClusterConfiguration.etcd.local.dataDir", self.etcd_folder()),
            ("ClusterConfiguration.apiServer.extraArgs.etcd-prefix", self.etcd_prefix()),
        ];
        fixed.map(|(key, value)| (key.to_owned(), value)).into()
    }

    /// Where a stacked etcd keeps its data.
    pub fn etcd_folder(&self) -> String {
        self.users_text("/etcd/local/dataDir", "/var/lib/etcd").trim_end_matches('/').to_owned()
    }

    pub fn etcd_prefix(&self) -> String {
        format!("/{}", self.users_text("/apiServer/extraArgs/etcd-prefix/0", "registry").trim_matches('/'))
    }

    /// The path of the API server's EncryptionConfiguration.
    pub fn encryption_file(&self) -> Option<String> {
        dialect::encryption_file(&self.users(ClusterConfiguration))
    }

    /// As kubeadm has it: `endpoints`, `caFile`, `certFile` and `keyFile`.
    pub(super) fn external_etcd(&self) -> Option<Value> {
        let endpoints: BTreeSet<_> =
            self.etcd_hosts.iter().map(|host| format!("https://{}", host.at(ETCD_PORTS[0]))).collect();
        let [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map(|name| format!("{}/{name}", etcd::HOME));
        match self.cluster.etcd {
            EtcdPlace::Stacked => None,
            EtcdPlace::External => {
                Some(json!({"endpoints": endpoints, "caFile": ca, "certFile": cert, "keyFile": key}))
            }
            EtcdPlace::Existing => Some(self.users(ClusterConfiguration)["etcd"]["external"].take()),
        }
    }

    fn documents(&self, node: &NodeConfig, own: &Value, kubelet: Value) -> Result<String> {
        let mut init = json!({"localAPIEndpoint": node.api_endpoint()});
        model::merge(&mut init, own);
        if self.has_no_proxy() {
            let skipped = init["skipPhases"].as_array().into_iter().flatten().cloned();
            init["skipPhases"] = skipped.chain([json!("addon/kube-proxy")]).collect();
        }
        let mut cluster = json!({"kubernetesVersion": format!("v{}", self.version)});
        model::merge(&mut cluster, &self.control_plane(&self.certificate_names));
        if let Some(timeout) = self.timeout().filter(|_| self.version.minor() < FIRST_WITH_V1BETA4) {
            cluster["apiServer"]["timeoutForControlPlane"] = timeout;
        }
        let documents = [
            (InitConfiguration, self.registration(InitConfiguration, node, &init)),
            (ClusterConfiguration, cluster),
            (KubeletConfiguration, kubelet),
            (KubeProxyConfiguration, self.proxy()),
        ];
        let written = documents.map(|(kind, document)| dialect::write(kind, &document, self.version.minor()));
        Ok(Problem::gather(written)?.join("---\n"))
    }

    fn registration(&self, kind: KubeadmKind, node: &NodeConfig, own: &Value) -> Value {
        let mut ours = node.document();
        model::merge(&mut ours, own);
        let mut document = self.lay(kind, ours);
        if self.version.minor() < FIRST_WITH_V1BETA4 {
            dialect::take(&mut document, "/timeouts");
        } else if let Some(timeout) = self.timeout().filter(|_| document["timeouts"][NEW_TIMEOUT].is_null()) {
            document["timeouts"][NEW_TIMEOUT] = timeout;
        }
        document
    }

    fn timeout(&self) -> Option<Value> {
        let old = dialect::take(&mut self.users(ClusterConfiguration), OLD_TIMEOUT);
        old.or_else(|| self.users(InitConfiguration)["timeouts"].get(NEW_TIMEOUT).cloned())
    }

    /// The ClusterConfiguration, without its version.
    fn control_plane(&self, certificate_names: &BTreeSet<String>) -> Value {
        let network = &self.cluster.network;
        let mut ours = json!({
            "clusterName": self.cluster.name,
            "imageRepository": self.sources.images.prefix(),
            "controlPlaneEndpoint": self.cluster.endpoint.authority(),
            "networking": {"podSubnet": network.pods, "serviceSubnet": network.services},
            // Otherwise it lingers for its watchers, half a minute at each restart, while it takes no new request.
            "apiServer": {"certSANs": certificate_names, "extraArgs": {"shutdown-send-retry-after": true}},
            // At its default of 20 requests a second, it takes five seconds to start its controllers.
            "controllerManager": {"extraArgs": {"kube-api-qps": 100, "kube-api-burst": 200}},
        });
        if let Some(repository) = self.sources.dns_images(self.version.minor()) {
            ours["dns"] = json!({"imageRepository": repository});
        }
        if let Some(external) = self.external_etcd() {
            ours["etcd"] = json!({"external": external});
        }
        let mut document = self.lay(ClusterConfiguration, ours);
        dialect::take(&mut document, OLD_TIMEOUT);
        if !self.allocates_ranges {
            document["controllerManager"]["extraArgs"]["allocate-node-cidrs"] = json!(["false"]);
        }
        // Otherwise `kubeadm upgrade` would not know that it is meant to be missing.
        if self.has_no_proxy() && self.version.minor() >= FIRST_WITH_V1BETA4 {
            document["proxy"]["disabled"] = json!(true);
        }
        ["apiServer", "controllerManager", "scheduler"]
            .into_iter()
            .for_each(|component| self.mount_files(&mut document, component));
        document
    }

    /// The API server gets every file, since one may name another. The others get those that their flags name.
    fn mount_files(&self, document: &mut Value, component: &str) {
        let flags = dialect::flags_in(&document[component]["extraArgs"]);
        let mut volumes = document[component]["extraVolumes"].as_array().cloned().unwrap_or_default();
        let mut mounted: Vec<_> =
            volumes.iter().filter_map(|volume| Some(volume["mountPath"].as_str()?.to_owned())).collect();
        mounted.extend((component != "scheduler").then(|| "/etc/kubernetes/pki".to_owned()));
        for path in self.cluster.control_plane_files.keys().map(|path| path.as_str()) {
            let is_wanted = component == "apiServer" || flags.iter().any(|(_, value)| value.contains(path));
            if is_wanted && !mounted.iter().any(|folder| Path::new(path).starts_with(folder)) {
                let name = format!("file-{:.12}", model::digest(path));
                volumes.push(
                    json!({"name": name, "hostPath": path, "mountPath": path, "readOnly": true, "pathType": "File"}),
                );
            }
        }
        if !volumes.is_empty() {
            document[component]["extraVolumes"] = json!(volumes);
        }
    }

    fn kubelet(&self) -> Value {
        // Left unset, the first node's kind of resolver would be forced on every other.
        let mut ours = json!({"cgroupDriver": "systemd", "resolvConf": "/etc/resolv.conf"});
        if self.allows_cgroup_v1 {
            ours["failCgroupV1"] = json!(false);
        }
        self.lay(KubeletConfiguration, ours)
    }

    fn proxy(&self) -> Value {
        let mode = self.cluster.network_options.proxy.filter(|_| !self.has_no_proxy());
        self.lay(KubeProxyConfiguration, mode.map_or(json!({}), |mode| json!({"mode": mode})))
    }

    fn has_no_proxy(&self) -> bool {
        self.cluster.network_options.proxy == Some(ProxyMode::None)
    }

    fn users(&self, kind: KubeadmKind) -> Value {
        dialect::neutral(Value::Object(self.cluster.kubeadm.get(&kind).cloned().unwrap_or_default()))
    }

    fn users_text(&self, pointer: &str, default: &str) -> String {
        self.users(ClusterConfiguration).pointer(pointer).and_then(Value::as_str).unwrap_or(default).to_owned()
    }

    /// The user's settings over `ours`.
    fn lay(&self, kind: KubeadmKind, ours: Value) -> Value {
        let (mut document, mut users) = (dialect::neutral(ours), self.users(kind));
        for pointer in ADDED_TO {
            if let (Some(Value::Array(theirs)), Some(Value::Array(ours))) =
                (users.pointer_mut(pointer), document.pointer(pointer))
            {
                let missing: Vec<_> = ours.iter().filter(|entry| !theirs.contains(entry)).cloned().collect();
                theirs.extend(missing);
            }
        }
        model::merge(&mut document, &users);
        document
    }
}

impl NodeConfig {
    /// What init and join have in common.
    fn document(&self) -> Value {
        let addresses: Vec<_> = [self.address].iter().chain(&self.second_address).map(IpAddr::to_string).collect();
        let mut document = json!({"nodeRegistration": {
            "name": self.name,
            "criSocket": "unix:///run/containerd/containerd.sock",
            "taints": self.taints.iter().map(taint_object).collect::<Vec<_>>(),
            "kubeletExtraArgs": {"node-ip": addresses.join(","), "resolv-conf": self.resolver},
            "ignorePreflightErrors": self.ignored_checks(),
        }});
        if !self.kubelet.is_empty() {
            document["patches"] = json!({"directory": PATCHES});
        }
        document
    }

    pub(super) fn ignored_checks(&self) -> BTreeSet<&'static str> {
        self.waived.iter().flat_map(|check| kubeadm_names(*check)).copied().collect()
    }

    /// The node's own kubelet settings, as the patch that kubeadm applies; or nothing.
    pub(super) fn kubelet_patch(&self) -> String {
        if self.kubelet.is_empty() { String::new() } else { format!("{:#}\n", json!(self.kubelet)) }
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
             apiServer: {{certSANs: [k8s.example.com], timeoutForControlPlane: 5m, extraArgs: {extra_args}}}\n\
             etcd: {{e1: 192.0.2.31}}\ncontrol_plane_files: {{/etc/k8s/audit.yaml: {{content: x}}}}\n"
        ))?;
        let config = ClusterConfig {
            cluster: inventory.cluster.as_ref().unwrap(),
            version,
            sources: Sources::new(&inventory.sources),
            certificate_names: ["192.0.2.11".to_owned()].into(),
            etcd_hosts: vec!["192.0.2.31".parse().unwrap()],
            allocates_ranges: true,
            allows_cgroup_v1: false,
        };
        let node = NodeConfig {
            name: "cp1".parse().unwrap(),
            address: [192, 0, 2, 11].into(),
            second_address: None,
            is_control_plane: true,
            certificate_names: BTreeSet::new(),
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
