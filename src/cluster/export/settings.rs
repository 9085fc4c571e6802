//! `kubeadm` and `control_plane_files` in an exported inventory.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Found;
use crate::cluster::layout;
use crate::host::etcd;
use crate::inventory::KubeadmKind::*;
use crate::kube::settings::NodeSettings;
use crate::kube::{API_PORT, Node, take};
use crate::model::Ranges;
use crate::report::{self, Result};

impl Found<'_, '_> {
    /// Only a file of a kind that holds no secret is read. Of the others, only ours are listed, since `apply` would remove them.
    pub(super) fn files(&mut self) -> Value {
        let ((machine, first), mut files) = (&self.nodes[0], json!({}));
        let (ours, harmless) = (NodeSettings::of(&machine.facts.record).files, first.each("harmless"));
        let is_recorded = machine.facts.record.settings.is_some();
        for path in harmless.keys().chain(first.each("private").keys()).filter(|path| !path.is_empty()) {
            let content = harmless.get(path).filter(|text| report::scrubbed(text) == **text);
            let copy = format!("secrets/{}", path.rsplit('/').next().unwrap_or_default());
            match (content, ours.contains(path)) {
                (Some(content), is_listed) if is_listed || !is_recorded => files[path] = json!({"content": content}),
                (_, true) => {
                    self.notes.push(format!("{path} may hold a secret, and is not read: copy it from {} to {copy}", machine.host.name));
                    files[path] = json!({"file": copy});
                }
                _ if path.starts_with("/etc/kubernetes/pki/") || path.starts_with(etcd::HOME) => {}
                _ => self.notes.push(format!("{path}, which a flag names, stays on the control planes. A lab needs it under `control_plane_files`")),
            }
        }
        files
    }

    pub(super) fn kubeadm(&mut self, files: &Value) -> Result<Value> {
        let chosen = self.stored.chosen(ClusterConfiguration);
        let (machine, first) = &self.nodes[0];
        let mut cluster = first.as_it_runs(chosen.clone())?;
        for (other, description) in
            self.nodes.iter().filter(|(other, _)| other.facts.api_server == machine.facts.api_server)
        {
            if description.as_it_runs(chosen.clone())? != cluster {
                self.obstacles.push(format!(
                    "the control planes {} and {} run with different flags or volumes",
                    machine.host.name, other.host.name
                ));
            }
        }
        let port = first.flag("kube-apiserver", "secure-port").filter(|port| *port != API_PORT.to_string());
        let has_an_odd_etcd = first.each("manifest").contains_key("etcd") && first.etcd_folder().is_none();
        let obstacles = [
            has_an_odd_etcd.then(|| "its etcd has volumes that kubeadm cannot describe".to_owned()),
            take(&mut cluster, "/certificatesDir").map(|folder| format!("its certificates are in {folder}")),
            take(&mut cluster, "/controllerManager/extraArgs/node-cidr-mask-size")
                .map(|size| format!("its nodes' pod ranges have {size} bits, not 24")),
            port.map(|port| format!("its API servers listen on port {port}")),
            (!machine.facts.has_kubernetes_file("pki/ca.key")).then(|| "its CA's key is kept elsewhere".to_owned()),
            self.stored
                .whole(ClusterConfiguration)
                .is_null()
                .then(|| "kubeadm's settings are not in the cluster".to_owned()),
        ];
        self.obstacles.extend(obstacles.into_iter().flatten());

        let elsewhere = [
            "/kubernetesVersion",
            "/clusterName",
            "/imageRepository",
            "/controlPlaneEndpoint",
            "/networking/podSubnet",
            "/networking/serviceSubnet",
            "/proxy",
        ];
        elsewhere.into_iter().for_each(|pointer| drop(take(&mut cluster, pointer)));
        if cluster["etcd"]["external"]["caFile"].as_str().is_some_and(|path| path.starts_with(etcd::HOME)) {
            take(&mut cluster, "/etcd");
        }
        let control_planes = self.nodes.iter().filter(|(machine, _)| machine.facts.api_server.is_some());
        let addresses = self.snapshot.nodes.iter().filter(|node| node.is_control_plane()).filter_map(Node::address);
        let ours: BTreeSet<_> = control_planes
            .flat_map(|(machine, _)| layout::certificate_names(machine.host))
            .chain(addresses.map(|address| address.to_string()))
            .chain(["localhost".to_owned()])
            .collect();
        retain(&mut cluster, "/apiServer/certSANs", |name| !name.as_str().is_some_and(|name| ours.contains(name)));
        let is_for_a_file = |volume: &Value| {
            volume["name"].as_str().is_some_and(|name| name.starts_with("file-"))
                && volume["hostPath"].as_str().is_some_and(|path| files.get(path).is_some())
        };
        for component in ["apiServer", "controllerManager", "scheduler"] {
            retain(&mut cluster, &format!("/{component}/extraVolumes"), |volume| !is_for_a_file(volume));
        }

        let (mut kubelet, mut proxy) =
            (self.stored.chosen(KubeletConfiguration), self.stored.chosen(KubeProxyConfiguration));
        // kubeadm works these out from the ranges and the domain.
        let is_usual_dns = kubelet["clusterDNS"].as_array().is_some_and(|servers| {
            let services =
                first.flag("kube-apiserver", "service-cluster-ip-range").and_then(|text| text.parse::<Ranges>().ok());
            *servers == [json!(services.and_then(|ranges| ranges.first.nth(10)))]
        });
        if is_usual_dns {
            take(&mut kubelet, "/clusterDNS");
        }
        take(&mut kubelet, "/clusterDomain");
        match kubelet["resolvConf"].as_str() {
            Some("/etc/resolv.conf") => drop(take(&mut kubelet, "/resolvConf")),
            Some(_) => {}
            None => kubelet["resolvConf"] = Value::Null,
        }
        ["/clusterCIDR", "/mode"].into_iter().for_each(|pointer| drop(take(&mut proxy, pointer)));
        if proxy["bindAddress"] == "::" {
            take(&mut proxy, "/bindAddress");
        }
        Ok(json!({"ClusterConfiguration": cluster, "KubeletConfiguration": kubelet, "KubeProxyConfiguration": proxy}))
    }
}

fn retain(document: &mut Value, pointer: &str, is_kept: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(items)) = document.pointer_mut(pointer) {
        items.retain(is_kept);
    }
}

/// Takes out each setting that looks like a secret, masks it in all output, and returns their names.
pub fn take_secrets(settings: &mut Value) -> Vec<String> {
    let mut names = Vec::new();
    let mut is_kept = |name: &str, value: &mut Value| {
        let (name, text) =
            value["name"].as_str().map_or((name, value.as_str()), |name| (name, value["value"].as_str()));
        let secret =
            text.filter(|text| matches!(report::scrubbed(&format!("{name}={text}")), std::borrow::Cow::Owned(_)));
        let found = secret.inspect(|secret| report::hide(secret)).map(|_| name.to_owned());
        let is_kept = found.is_none();
        names.extend(found.map_or_else(|| take_secrets(value), |name| vec![name]));
        is_kept
    };
    match settings {
        Value::Object(entries) => entries.retain(|name, value| is_kept(name, value)),
        Value::Array(items) => items.retain_mut(|value| is_kept("", value)),
        _ => {}
    }
    names
}

#[test]
fn secrets_leave_the_settings_and_flags_about_them_stay() {
    let mut settings = json!({"extraArgs": {"token-auth-file": "/a", "oidc-client-secret": "hunter22"}, "extraEnvs": [
        {"name": "HTTPS_PROXY", "value": "http://ops:pw@proxy"}, {"name": "GOGC", "value": "50"}]});
    assert_eq!(take_secrets(&mut settings), ["oidc-client-secret", "HTTPS_PROXY"]);
    assert_eq!(
        settings,
        json!({"extraArgs": {"token-auth-file": "/a"}, "extraEnvs": [{"name": "GOGC", "value": "50"}]})
    );
}
