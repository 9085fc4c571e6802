//! The built-in roles that make a host fit for its part in the cluster, and the values that they are given.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use minijinja::value::{Serde, merge_maps};
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::context::Context;
use super::fleet::{Fleet, Survey};
use super::layout::Layout;
use super::member::Member;
use crate::host::etcd::MemberState;
use crate::inventory::{Cluster, EtcdPlace, Host};
use crate::kube::certificates;
use crate::model::{self, Cidr, Ranges, Version};
use crate::network::{self, PodNetwork};
use crate::report::Result;
use crate::role::{self, Call, Change, Mode, Target};

const BEFORE_THE_NETWORK: [&str; 16] = [
    "swap",
    "kernel",
    "selinux",
    "network-manager",
    "vault",
    "packages",
    "etcd",
    "time-sync",
    "containerd",
    "images",
    "kubelet",
    "kubectl",
    "certificates",
    "endpoint",
    "vip",
    "firewall",
];

/// The last role, and the only one that a node needs when another joins.
const PEERS: &str = "peers";

pub fn role_names(cluster: &Cluster) -> impl Iterator<Item = &'static str> + use<> {
    BEFORE_THE_NETWORK
        .into_iter()
        .chain(PodNetwork::of(cluster.network.plugin).is_installed().then_some("pod-network"))
        .chain([PEERS])
}

fn runs_on(role: &str, host: &Host, cluster: &Cluster) -> bool {
    match role {
        "vault" | "time-sync" | "firewall" | PEERS => true,
        "etcd" => host.runs_etcd,
        "certificates" => host.runs_etcd || host.is_control_plane(),
        "endpoint" => cluster.endpoint.port_on(host).is_some(),
        "vip" => host.is_control_plane() && cluster.endpoint.vip().is_some(),
        _ => host.is_node(),
    }
}

/// The last byte that tells one node's share of the pod range from the next.
fn share_number(share: Cidr) -> u8 {
    match share.first() {
        IpAddr::V4(address) => address.octets()[2],
        IpAddr::V6(address) => address.octets()[7],
    }
}

/// How far the roles go on a host.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// A host that may not be changed still hears of its peers.
    Peers,
    /// Only what holds the pod range.
    Network,
    /// What a joined node has installed stays.
    Whole,
    /// Only the new kubeadm and its images, ahead of the kubelet.
    Kubeadm,
    Upgrade,
}

/// Makes each host's `Setup`.
pub struct Kit<'k, 'a> {
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    pub layout: &'k Layout<'a>,
    context: Context,
    etcd_addresses: Vec<IpAddr>,
}

/// The roles for one host, ready to be planned and applied.
pub struct Setup<'a> {
    pub calls: Vec<Call<'a>>,
    folder: &'a Path,
    context: minijinja::Value,
}

impl Setup<'_> {
    pub async fn run(&self, member: &Member<'_>, mode: Mode) -> Result<Vec<Change>> {
        let (connection, context) = (member.connection, self.context.clone());
        let target = Target {
            connection,
            family: Some(member.family),
            control_plane: None,
            folder: self.folder,
            context,
            doubt: Default::default(),
        };
        let outcome = role::run(&target, &self.calls, mode).await;
        connection.reporter().idle(member.name());
        outcome.map(|outcome| outcome.changes).map_err(|problem| {
            problem
                .under(format!("{} could not be set up", member.name()))
                .hint("mend what is named above, then run the command again")
        })
    }
}

impl<'k, 'a> Kit<'k, 'a> {
    pub fn new(fleet: &'a Fleet<'a>, catalog: &'a Catalog<'a>, survey: &Survey<'a>, layout: &'k Layout<'a>) -> Self {
        let resolved = |host: &Host| Some(survey.machine(&host.name)?.facts.interface.as_ref()?.address);
        let etcd_addresses =
            fleet.inventory.etcd_hosts().filter_map(|host| host.address.ip().or_else(|| resolved(host)));
        let context = Context::new(fleet.inventory, &survey.machines, Some(layout.config.version));
        Self { fleet, catalog, layout, context, etcd_addresses: etcd_addresses.collect() }
    }

    /// `kubelet` is the node's own version.
    pub fn setup(&self, member: &Member<'a>, kubelet: Version, extent: Extent) -> Result<Setup<'a>> {
        let is_within = |role: &str| match extent {
            Extent::Peers => role == PEERS,
            Extent::Network => ["pod-network", PEERS].contains(&role),
            Extent::Kubeadm => ["packages", "images"].contains(&role),
            Extent::Whole | Extent::Upgrade => true,
        };
        // A node that something else set up keeps that set-up.
        let is_ours = |role: &str| match role {
            _ if member.facts.record.adoption.is_none() => true,
            "packages" | "images" => matches!(extent, Extent::Kubeadm | Extent::Upgrade),
            "containerd" => {
                !member.host.containerd.config.is_empty()
                    || (extent == Extent::Upgrade && member.has_another_containerd())
            }
            _ => role == "certificates",
        };
        let roles = self.catalog.setup.iter().filter(|(role, _)| {
            is_within(role) && is_ours(role) && runs_on(role, member.host, self.layout.config.cluster)
        });
        let call = |(_, role): &'a (_, _)| {
            Ok(Call { role, values: self.catalog.assign(role, member.host)?.values(Some(&self.fleet.secrets))? })
        };
        let mut node = self.for_any_host(member);
        if member.host.is_node() {
            model::merge(&mut node, &self.for_a_node(member, kubelet, extent)?);
        }
        Ok(Setup {
            calls: roles.map(call).collect::<Result<_>>()?,
            folder: &self.fleet.inventory.folder,
            // Only these roles see `node`.
            context: merge_maps([self.context.on(member.host, &member.facts), Serde(json!({"node": node})).into()]),
        })
    }

    fn for_any_host(&self, member: &Member) -> Value {
        let (host, layout, cluster) = (member.host, self.layout, self.layout.config.cluster);
        let keeps_keys = host.runs_etcd || host.is_control_plane();
        let tools = ["curl", "openssl", "tar"].into_iter().take(if keeps_keys { 3 } else { 1 });
        let pod_range = layout.shared.peer(&host.name).map(|peer| peer.pod_range);
        // No two nodes have the same share of the pod range, so no two have the same time.
        let share = || pod_range.map(|own| usize::from(share_number(own.first)));
        let minutes = (180 + 25 * share().filter(|_| host.is_control_plane()).unwrap_or(0)) % (24 * 60);
        let (plugin, backend, foundations) =
            (layout.pod_network(), network::backend(cluster), &layout.shared.foundations);
        let config = plugin.config.map(|name| format!("/etc/cni/net.d/{name}"));
        let files: Vec<_> = config.as_deref().into_iter().chain([plugin.leases, plugin.files].concat()).collect();
        let all_pods: BTreeSet<_> =
            foundations.leaving.into_iter().chain([foundations.network.pods]).flat_map(Ranges::iter).collect();
        json!({
            "tools": tools.filter(|tool| !member.facts.has(tool)).collect::<Vec<_>>(),
            "is_adopted": member.facts.record.adoption.is_some(),
            "endpoint": cluster.endpoint.authority(),
            "balancer_port": cluster.endpoint.port_on(host),
            "vip": cluster.endpoint.vip().filter(|_| host.is_control_plane()).map(|_| &cluster.endpoint),
            "has_etcd": host.runs_etcd || (host.is_control_plane() && cluster.etcd == EtcdPlace::Stacked),
            "is_in_etcd": member.facts.etcd.state == MemberState::Established,
            "etcd_hosts": if host.runs_etcd { &self.etcd_addresses[..] } else { &[] },
            "renewal": keeps_keys.then(|| certificates::timer_script(&host.name)),
            "renews_itself": cluster.renew_certificates,
            "renewal_time": format!("{:02}:{:02}", minutes / 60, minutes % 60),
            "peers": layout.shared.peer_list(),
            "pod_ranges": pod_range.into_iter().flat_map(Ranges::iter).collect::<Vec<_>>(),
            "all_pods": all_pods,
            "pod_mtu": layout.pod_mtu(),
            "vxlan_port": backend.vxlan_port,
            "openings": backend.openings,
            "plugin": {"links": plugin.links, "link_pattern": plugin.link_pattern(), "chains": plugin.chains, "files": files},
            "proxy_mode": cluster.network_options.proxy,
            "links_that_accept_advertisements": if cluster.network.pods.ipv6().is_some() { &member.facts.advertised_links[..] } else { &[] },
        })
    }

    fn for_a_node(&self, member: &Member, kubelet: Version, extent: Extent) -> Result<Value> {
        let (host, facts, config) = (member.host, &member.facts, &self.layout.config);
        // Only the minor that made the cluster may join a node to it.
        let kubeadm = kubelet.max(config.version);
        let programs = [("kubelet", kubelet), ("kubeadm", kubeadm), ("kubectl", kubeadm)];
        let needed = programs.into_iter().filter(|(program, _)| host.is_control_plane() || *program != "kubectl");
        let stays = |program: &str| {
            let is_replaced = extent == Extent::Upgrade
                || (extent == Extent::Kubeadm && program.starts_with("kube") && program != "kubelet");
            member.has_joined && facts.has(program) && !is_replaced
        };
        let pinned =
            |(program, version)| if stays(program) { String::from(program) } else { format!("{program}={version}") };
        let pin = host.containerd.version.as_ref();
        let replaces_containerd = self.fleet.inventory.replace.keys().any(|built_in| built_in.value == "containerd");
        let wants_containerd = !facts.has("containerd") || (member.has_another_containerd() && !stays("containerd"));
        let configuration = config.for_listing_images(&self.layout.node_config(member))?;
        // `migrate` changes the ranges, and no image depends on them.
        let mut settings = config.settings(&self.layout.node_config(member));
        settings.cluster["networking"].take();

        Ok(json!({
            "joined": member.has_joined,
            "is_changing_version": !member.has_joined || matches!(extent, Extent::Kubeadm | Extent::Upgrade),
            "packages": config.sources.packages(kubelet.minor()),
            "key_source": config.sources.key_source(kubeadm.minor()),
            "kubeadm_packages": config.sources.packages(kubeadm.minor()),
            "kubernetes_packages": needed.map(pinned).collect::<Vec<_>>(),
            "containerd_packages": config.sources.containerd,
            "install_containerd": wants_containerd && !replaces_containerd,
            "containerd_pin": pin.map(|pin| format!("={pin}")).unwrap_or_default(),
            "containerd": host.containerd,
            "systemd_cgroups": settings.kubelet["cgroupDriver"] == "systemd",
            "plain_http_registry": config.sources.images.plain_http_host(),
            "kubeadm_configuration": configuration,
            "images_key": model::digest(json!([config.version, settings, config.cluster.kubeadm, config.sources.images]).to_string()),
            "has_own_kubelet_settings": !host.kubelet.is_empty(),
        }))
    }
}
