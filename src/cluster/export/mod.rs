//! The inventory of a cluster that runs, whoever built it. Nothing here changes a host.

mod hosts;
mod settings;

use std::time::Duration;

use futures::future::{join, join_all};
use serde::Serialize;
use serde_json::{Value, json};

use super::adoption;
use super::fleet::{Fleet, Machine, Survey};
use crate::host::Depth;
use crate::inventory::KubeadmKind::*;
use crate::inventory::{Endpoint, Host, Install, Program, SourceSettings};
use crate::kube::stored::{Description, Stored};
use crate::kube::{API_PORT, Api, Snapshot};
use crate::model::{self, Authority, Minor, Ranges, Version};
use crate::report::{self, Problem, Result};
use crate::sources::{self, Sources};
pub(super) use settings::take_secrets;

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
            format!("`{name}` under `kubeadm` holds a secret, and is left out. Put it back before `apply`")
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
        let name = facts.record.cluster.as_deref().or(self.stored.whole(ClusterConfiguration)["clusterName"].as_str());
        let adopt =
            facts.ca.as_ref().filter(|_| !self.nodes.iter().all(|(machine, _)| machine.facts.record.is_our_node()));
        let mut file = json!({"name": name.unwrap_or("kubernetes"), "kubernetes": self.version, "adopt": adopt.map(|ca| format!("sha256:{}", ca.as_str())), "ssh": null});
        file["sources"] = self.sources();
        file["endpoint"] = self.endpoint();
        file["network"] = self.network();
        file["renew_certificates"] = json!(self.nodes[0].1.text("renewal-is-off").map(|_| false));
        model::merge(&mut file, &self.hosts()?);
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
        let usual = Sources::new(&SourceSettings::default()).etcd_version(self.version);
        let has_binaries =
            self.nodes.iter().any(|(machine, _)| machine.facts.record.programs.contains_key(&Program::Kubelet));
        sources["install"] = json!(has_binaries.then_some(Install::Binaries));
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
