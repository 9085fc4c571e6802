//! New settings for a node that has joined, and for the cluster's add-ons. What does not come up is put back.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kubeadm::configured;
use super::{Api, ClusterConfig, NodeConfig, SharedFile, dialect, scripts};
use crate::host::record::Record;
use crate::report::Result;
use crate::ssh::{Connection, Script, template};

/// What kubeadm last gave a node, as its record keeps it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeSettings {
    /// A control plane's ClusterConfiguration.
    pub cluster: Value,
    /// The paths of `control_plane_files`.
    pub files: Vec<String>,
    pub kubelet: Value,
}

/// The settings that the cluster itself keeps, in the parts that change together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Settings,
    Proxy,
    Dns,
}

/// A node, and the configuration that it is to have.
#[derive(Clone, Copy)]
pub struct Target<'t> {
    pub host: &'t Connection,
    pub cluster: &'t ClusterConfig<'t>,
    pub node: &'t NodeConfig,
}

impl NodeSettings {
    pub fn of(record: &Record) -> Self {
        record.settings.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Whether going on to `next` restarts a stacked etcd.
    pub fn restarts_etcd(&self, next: &Self) -> bool {
        let differs = |pointer| self.cluster.pointer(pointer) != next.cluster.pointer(pointer);
        next.cluster["etcd"]["external"].is_null() && (differs("/etcd/local") || differs("/imageRepository"))
    }

    pub fn encryption_file(&self) -> Option<String> {
        dialect::encryption_file(&self.cluster)
    }

    /// The pods that read `path`.
    fn readers(&self, path: &str) -> impl Iterator<Item = &'static str> {
        let names_it = move |component: &str| {
            dialect::flags_in(&self.cluster[component]["extraArgs"]).iter().any(|(_, value)| value.contains(path))
        };
        let others = [("controllerManager", "kube-controller-manager"), ("scheduler", "kube-scheduler")];
        others
            .into_iter()
            .filter(move |(component, _)| names_it(component))
            .map(|(_, pod)| pod)
            .chain(["kube-apiserver"])
    }
}

impl fmt::Display for NodeSettings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        json!(self).fmt(f)
    }
}

impl Target<'_> {
    /// `files` are those that differ from the host's.
    pub async fn change_control_plane(self, old: &NodeSettings, files: &[SharedFile]) -> Result<()> {
        let new = NodeSettings { kubelet: old.kubelet.clone(), ..self.cluster.settings(self.node) };
        let names = [
            ("apiserver", "/apiServer/certSANs"),
            ("etcd-server", "/etcd/local/serverCertSANs"),
            ("etcd-peer", "/etcd/local/peerCertSANs"),
        ];
        let remade =
            names.into_iter().filter(|(_, pointer)| old.cluster.pointer(pointer) != new.cluster.pointer(pointer));
        let gone: Vec<_> = old.files.iter().filter(|path| !new.files.contains(path)).map(String::as_str).collect();
        let stale: Vec<_> = files.iter().flat_map(|file| new.readers(&file.path)).collect();
        let script = self
            .script("give the control plane its new settings")?
            .set("settings", &new)
            .set("stale", stale.join(" "))
            .set("remade", remade.map(|(name, _)| name).collect::<Vec<_>>().join(" "))
            .set("restarts_etcd", old.restarts_etcd(&new))
            .set("gone", gone.join("\n"));
        let script = SharedFile::put_all(script.code("put_files() { :"), files, &new.files).code("}");
        let script = script.call("set --", files.iter().map(|file| &file.path));
        self.try_out(script.code(template!("cluster/reconfigure.sh"))).await
    }

    /// The cluster must have been given its own share, which the kubelet's are laid over.
    pub async fn change_kubelet(self) -> Result<()> {
        let unsettled = NodeSettings { kubelet: Value::Null, ..self.cluster.settings(self.node) };
        let script = self.script("give the kubelet its new settings")?.set("unsettled", unsettled);
        self.try_out(script.code(template!("cluster/reconfigure-kubelet.sh"))).await
    }

    /// On a control plane, for the whole cluster.
    pub async fn upload(self, part: Part) -> Result<()> {
        let (purpose, function) = match part {
            Part::Settings => ("store the cluster's settings", "upload_settings"),
            Part::Proxy if !self.cluster.leaves_out("kube-proxy") => {
                ("give kube-proxy its new settings", "update_proxy")
            }
            Part::Dns if !self.cluster.leaves_out("coredns") => ("give CoreDNS its new settings", "update_dns"),
            _ => return Ok(()),
        };
        self.try_out(
            self.script(purpose)?.code(template!("cluster/upload.sh")).code("write_configuration").code(function),
        )
        .await
    }

    pub(super) fn script(self, purpose: &str) -> Result<Script> {
        Ok(configured(self.host, purpose, self.cluster, self.node, &self.cluster.for_init(self.node, &json!({}))?))
    }

    async fn try_out(self, script: Script) -> Result<()> {
        let reply = scripts::attempt(self.host, script).await?;
        let was_put_back = reply.get("put-back").is_some();
        reply.ok().map(drop).map_err(|problem| match was_put_back {
            true => problem.hint("the old settings have been put back, and it runs on them. Mend the new ones, and run the command again"),
            false => problem.hint("look at `journalctl -u kubelet` there. Mend the settings or take them back, and run the command again"),
        })
    }
}

/// The kubelet's settings as the cluster keeps them, to be put back.
pub struct StoredKubeletSettings {
    name: String,
    data: Value,
}

impl Api<'_> {
    pub async fn stored_kubelet_settings(&self) -> Result<StoredKubeletSettings> {
        let name = "kubelet-config".to_owned();
        let data =
            self.kubectl("read the kubelets' settings", &["get", "configmap", &name, "-o", "jsonpath={.data}"]).await?;
        Ok(StoredKubeletSettings { name, data: serde_json::from_str(&data).unwrap_or(json!({})) })
    }

    pub async fn put_back(&self, stored: &StoredKubeletSettings) -> Result<()> {
        let patch = json!({"data": stored.data}).to_string();
        self.kubectl(
            "put the kubelets' settings back",
            &["patch", "configmap", &stored.name, "--type", "merge", "-p", &patch],
        )
        .await
        .map(drop)
    }
}
