//! The inventory of a cluster that runs, whoever built it. Nothing here changes a host.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{join, join_all};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::fleet::{Fleet, Machine, Survey};
use super::{adoption, layout};
use crate::host::etcd::{self, MemberState};
use crate::host::{Depth, Family, Os, containerd};
use crate::inventory::KubeadmKind::*;
use crate::inventory::{Endpoint, Host, Kind, SourceSettings};
use crate::kube::settings::NodeSettings;
use crate::kube::stored::{Description, Stored};
use crate::kube::{API_PORT, Api, Node, Snapshot, WantedNode, take};
use crate::model::{self, Authority, Minor, Ranges, Version};
use crate::report::{self, Problem, Result, names};
use crate::sources::{self, Sources};

#[derive(Serialize)]
pub struct Export {
    pub inventory: Value,
    /// What the reader should know, or has to add.
    pub notes: Vec<String>,
    /// Why we could not safely change this cluster.
    pub obstacles: Vec<String>,
    #[serde(skip)]
    pub(super) snapshot: Snapshot,
    #[serde(skip)]
    pub(super) version: Version,
}

/// A cluster's own account of itself.
struct Found<'f, 'a> {
    survey: &'f Survey<'a>,
    nodes: Vec<(&'f Machine<'a>, Description)>,
    snapshot: Snapshot,
    stored: Stored,
    version: Version,
    notes: Vec<String>,
    obstacles: Vec<String>,
}

pub async fn run(fleet: &Fleet<'_>) -> Result<Export> {
    let mut export = describe(&fleet.survey_to(Depth::Thorough, None).await?).await?;
    if let Some(settings) = export.inventory.get_mut("kubeadm") {
        let left_out = take_secrets(settings).into_iter();
        export.notes.extend(left_out.map(|name| {
            format!("`{name}` under `kubeadm` holds a secret, and is left out. Put it back, or `apply` takes it away")
        }));
    }
    Ok(export)
}

/// With any secrets that the settings hold.
pub(super) async fn describe(survey: &Survey<'_>) -> Result<Export> {
    let (first, api, snapshot) = reach(survey).await?;
    let mut nodes: Vec<_> = survey.machines.iter().filter(|machine| machine.facts.ca == first.facts.ca).collect();
    nodes.sort_by_key(|machine| machine.host.name != first.host.name);
    let (stored, descriptions) =
        join(api.stored(), join_all(nodes.iter().map(|machine| Description::of(machine.connection)))).await;
    let version =
        nodes.iter().filter_map(|machine| machine.facts.api_server).min().expect("the first is a control plane");
    let nodes = nodes.into_iter().zip(Problem::gather(descriptions)?).collect();
    let mut found = Found {
        survey,
        nodes,
        snapshot,
        stored: stored?,
        version,
        notes: Vec::new(),
        obstacles: adoption::foreign_parts(survey),
    };
    let inventory = found.inventory()?;
    // So that no plan shows them.
    take_secrets(&mut inventory["kubeadm"].clone());
    Ok(Export { inventory, notes: found.notes, obstacles: found.obstacles, snapshot: found.snapshot, version })
}

async fn reach<'s, 'a>(survey: &'s Survey<'a>) -> Result<(&'s Machine<'a>, Api<'a>, Snapshot)> {
    let mut problem =
        Problem::new("none of these hosts is a control plane of a kubeadm cluster").hint("name one that is");
    for machine in survey.machines.iter().filter(|machine| machine.facts.api_server.is_some()) {
        let Some(interface) = &machine.facts.interface else { continue };
        match Api::reach(machine.connection, interface.address, Duration::ZERO).await {
            Ok((api, snapshot)) => return Ok((machine, api, snapshot)),
            Err(silence) => {
                problem = silence.under(format!("the API server on {} does not answer", machine.host.name)).symptom()
            }
        }
    }
    Err(problem)
}

impl Found<'_, '_> {
    fn inventory(&mut self) -> Result<Value> {
        let facts = &self.nodes[0].0.facts;
        let is_ours =
            |machine: &Machine| machine.facts.record.cluster.is_some() && machine.facts.record.adoption.is_none();
        let name = facts.record.cluster.as_deref().or(self.stored.whole(ClusterConfiguration)["clusterName"].as_str());
        let adopt = facts.ca.as_ref().filter(|_| !self.nodes.iter().all(|(machine, _)| is_ours(machine)));
        let mut file = json!({"name": name.unwrap_or("kubernetes"), "kubernetes": self.version, "adopt": adopt.map(|ca| format!("sha256:{}", ca.as_str())), "ssh": null});
        file["sources"] = self.sources();
        file["endpoint"] = self.endpoint();
        file["network"] = self.network();
        file["renew_certificates"] = json!(self.nodes[0].1.text("renewal-is-off").map(|_| false));
        model::merge(&mut file, &self.hosts(is_ours)?);
        let files = self.files();
        file["kubeadm"] = self.kubeadm(&files)?;
        file["control_plane_files"] = files;
        if self.version.minor() < Minor::OLDEST {
            self.obstacles.push(format!(
                "it runs Kubernetes {}, and the oldest that we know is {}",
                self.version,
                Minor::OLDEST
            ));
        }
        let resolver = file.pointer("/kubeadm/KubeletConfiguration/resolvConf").cloned();
        prune(&mut file);
        // Unset, kubeadm picks a resolver file on each node, as it has done on these.
        if resolver == Some(Value::Null) {
            file["kubeadm"]["KubeletConfiguration"]["resolvConf"] = Value::Null;
        }
        Ok(file)
    }

    fn sources(&self) -> Value {
        let (first, settings) = (&self.nodes[0].1, self.stored.whole(ClusterConfiguration));
        let images = settings["imageRepository"].as_str().unwrap_or_default();
        let plain = format!("http://{}", images.split('/').next().unwrap_or_default());
        let is_plain = first.text("plain-http").is_some_and(|hosts| hosts.lines().any(|host| host == plain));
        let urls: String = self.nodes.iter().filter_map(|(_, node)| node.text("repositories")).collect();
        let urls: Vec<_> = urls.lines().filter(|url| report::scrubbed(url) == *url).collect();
        let mut sources = sources::recognise(&urls, &format!("{}{images}", if is_plain { "http://" } else { "" }));
        let usual = Sources::new(&SourceSettings::default()).etcd_version(self.version.minor());
        sources["versions"]["etcd"] =
            json!(self.etcd_hosts().filter_map(|machine| machine.facts.etcd.version).min().filter(|own| *own != usual));
        sources
    }

    fn endpoint(&mut self) -> Value {
        let (machine, first) = &self.nodes[0];
        let own = first.text("node-env").unwrap_or_default();
        let variable = |name: &str| {
            own.lines().find_map(|line| line.strip_prefix(&format!("export {name}="))).filter(|value| !value.is_empty())
        };
        let written = self.stored.whole(ClusterConfiguration)["controlPlaneEndpoint"]
            .as_str()
            .and_then(|text| text.parse::<Authority>().ok());
        let address = written.unwrap_or_else(|| {
            let advertised = first.flag("kube-apiserver", "advertise-address").and_then(|text| text.parse().ok());
            advertised.unwrap_or(machine.host.address.clone()).at(API_PORT)
        });
        match (variable("VIP"), variable("BALANCER")) {
            (Some(vip), _) => {
                let router_id = variable("ROUTER_ID")
                    .filter(|id| vip.rsplit('.').next() != Some(id))
                    .and_then(|id| id.parse::<u8>().ok());
                json!({"vip": vip, "port": (address.port != Endpoint::PORT).then_some(address.port), "router_id": router_id})
            }
            (None, Some(_)) => Value::Null,
            (None, None) => {
                if address.host.ip().is_some_and(|ip| ip.is_loopback()) || address.host.as_str() == "localhost" {
                    self.obstacles.push(format!(
                        "its nodes find the API at {address}, through a balancer on each that we did not install"
                    ));
                }
                json!({"address": address})
            }
        }
    }

    fn network(&mut self) -> Value {
        let (machine, first) = &self.nodes[0];
        let proxy = match self.stored.whole(KubeProxyConfiguration) {
            Value::Null => json!("none"),
            settings => json!(settings["mode"].as_str().filter(|mode| !mode.is_empty())),
        };
        let mut network = json!({"plugin": "none", "pods": null, "services": null});
        let ranges = [
            ("pods", "kube-controller-manager", "cluster-cidr"),
            ("services", "kube-apiserver", "service-cluster-ip-range"),
        ];
        for (key, pod, flag) in ranges {
            network[key] = match first.flag(pod, flag).and_then(|text| text.parse::<Ranges>().ok()) {
                Some(Ranges { first, second: None }) => json!(first),
                both => json!(both.map(|both| both.iter().collect::<Vec<_>>())),
            };
        }
        if network["pods"].is_null() {
            self.obstacles
                .push("kubeadm was given no pod range, so we cannot tell which its pod network uses".to_owned());
        }
        if let Some(built) = self.snapshot.shared.as_ref().map(|shared| &shared.foundations) {
            network["plugin"] = json!(built.network.plugin);
            network["mtu"] = json!(built.fixed.get("network.mtu").and_then(|mtu| mtu.parse::<u32>().ok()));
            self.snapshot.plugin.iter().for_each(|installed| model::merge(&mut network, &installed.options));
        }
        if let Some(path) = machine.facts.cni_configs.iter().min().filter(|_| network["plugin"] == "none") {
            self.notes.push(format!("its pod network, {path}, is not ours, and is left alone: so `plugin: none`"));
        }
        network["proxy"] = proxy;
        network
    }

    fn hosts(&mut self, is_ours: impl Fn(&Machine) -> bool) -> Result<Value> {
        let (reserved, all) = (WantedNode::control_plane_taint(), &self.snapshot.nodes);
        let are_reserved =
            all.iter().filter(|node| node.is_control_plane()).all(|node| node.chosen_taints().contains(&reserved));
        let is_usual = are_reserved != all.iter().all(Node::is_control_plane);
        let mut file = json!({"schedule_on_control_planes": (!is_usual).then_some(!are_reserved), "control_planes": {}, "workers": {}});
        let mut systems = IndexMap::<_, Vec<_>>::new();
        for node in all {
            let seen = self.nodes.iter().find(|(machine, _)| machine.host.name.as_str() == node.name());
            let mut taints = node.chosen_taints();
            taints.retain(|taint| !(are_reserved && node.is_control_plane() && *taint == reserved));
            let mut entry = entry(json!(node.address()), seen.map(|(machine, _)| *machine), node.system());
            let own_version = node.version().filter(|own| *own != self.version);
            model::merge(
                &mut entry,
                &json!({"kubernetes": own_version, "labels": node.chosen_labels(), "taints": taints}),
            );
            match seen {
                Some((machine, description)) => {
                    entry["kubelet"] = description.own_kubelet_settings(&self.stored, is_ours(machine))?;
                    let mut config = containerd::inventorys_keys(&description.text("containerd").unwrap_or_default());
                    entry["containerd"] = json!({"root": take(&mut config, "/root"), "config": config});
                }
                None => self
                    .notes
                    .push(format!("{} could not be read, so any kubelet settings of its own are missing", node.name())),
            }
            if let Some(own) = own_version {
                self.notes.push(format!("{} stays at {own} for as long as it has its own `kubernetes`", node.name()));
            }
            systems
                .entry(seen.map_or(node.system(), |(machine, _)| &machine.facts.os.name))
                .or_default()
                .push(node.name());
            let kind = if node.is_control_plane() { Kind::ControlPlane } else { Kind::Worker };
            file[kind.section()][node.name()] = shortened(entry);
        }
        self.notes.extend(systems.into_iter().map(|(system, nodes)| format!("{}: {system}", names(nodes))));
        for machine in self.etcd_hosts() {
            let own = json!(machine.facts.interface.as_ref().map(|link| link.address));
            let is_a_node = self.snapshot.node(&machine.host.name).is_some();
            file[Host::ETCD][machine.host.name.as_str()] =
                if is_a_node { Value::Null } else { shortened(entry(own, Some(machine), "")) };
        }
        Ok(file)
    }

    fn etcd_hosts(&self) -> impl Iterator<Item = &Machine<'_>> {
        self.survey.machines.iter().filter(|machine| machine.facts.etcd.state == MemberState::Established)
    }

    /// Only a file of a kind that holds no secret is read. Of the others, only ours are listed, since `apply` would remove them.
    fn files(&mut self) -> Value {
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

    fn kubeadm(&mut self, files: &Value) -> Result<Value> {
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
        let obstacles = [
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

/// How a host is reached, and what the lab starts for it. Without a `machine`, its `system` tells.
fn entry(address: Value, machine: Option<&Machine>, system: &str) -> Value {
    let named = || Os::parse(&format!("ID={}", system.split(' ').next().unwrap_or_default())).family;
    let is_red_hat = machine
        .map_or_else(named, |machine| machine.facts.os.family)
        .map_or(system.contains("Linux"), |family| family == Family::RedHat);
    let ssh = machine.map(|machine| json!({"host": machine.host.ssh.host, "jump": machine.host.ssh.jump}));
    json!({"address": address, "os": is_red_hat.then_some("centos"), "ssh": ssh})
}

/// Just the address, if that is all.
fn shortened(mut entry: Value) -> Value {
    prune(&mut entry);
    if entry.as_object().is_some_and(|keys| keys.len() == 1) { entry["address"].take() } else { entry }
}

fn retain(document: &mut Value, pointer: &str, is_kept: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(items)) = document.pointer_mut(pointer) {
        items.retain(is_kept);
    }
}

/// Drops what says nothing. Under `etcd`, a bare name does say something.
fn prune(value: &mut Value) {
    let Value::Object(entries) = value else { return };
    entries.retain(|key, inner| {
        if key != Host::ETCD || inner.get("local").is_some() {
            prune(inner);
        }
        !(inner.is_null() || *inner == json!({}) || *inner == json!([]))
    });
}

/// Takes out each setting that looks like a secret, masks it in all output, and returns their names.
fn take_secrets(settings: &mut Value) -> Vec<String> {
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
