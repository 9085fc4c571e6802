//! The built-in roles that make a host fit for its part in the cluster, and the values that they are given.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use futures::future::join;
use minijinja::value::{Serde, merge_maps};
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::context::Context;
use super::fleet::{Fleet, Survey};
use super::layout::Layout;
use super::member::Member;
use super::supply::Supply;
use crate::host::etcd::MemberState;
use crate::inventory::{Cluster, EtcdPlace, Host, KubeadmKind, Program};
use crate::kube::certificates;
use crate::model::{self, Cidr, Ranges, Version};
use crate::network::{self, PodNetwork};
use crate::report::Result;
use crate::role::{self, Call, Change, Mode, Target};

const BEFORE_THE_NETWORK: [&str; 18] = [
    "swap",
    "kernel",
    "selinux",
    "network-manager",
    "vault",
    "packages",
    BINARIES,
    "image-list",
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

/// Plain binaries are installed just before this role, once there is a tar to unpack them.
const BINARIES: &str = "binaries";

/// The roles that bring a node its version.
const INSTALLING: [&str; 4] = ["packages", BINARIES, "image-list", "images"];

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

impl Extent {
    fn is_an_upgrade(self) -> bool {
        matches!(self, Self::Kubeadm | Self::Upgrade)
    }

    /// A node that something else set up gets nothing installed, but by an upgrade.
    pub fn installs(self, member: &Member) -> bool {
        self.is_an_upgrade() || (self == Self::Whole && member.facts.record.adoption.is_none())
    }

    pub fn changes_version(self, member: &Member) -> bool {
        let is_in =
            if member.host.is_node() { member.has_joined } else { member.facts.etcd.state == MemberState::Established };
        self.is_an_upgrade() || (self == Self::Whole && !is_in)
    }

    /// Whether the version that it has of this program stays.
    pub fn keeps(self, member: &Member, program: Program) -> bool {
        let is_ahead = matches!(program, Program::Kubeadm | Program::Kubectl | Program::Crictl);
        member.has_joined && self != Self::Upgrade && !(self == Self::Kubeadm && is_ahead)
    }
}

/// Makes each host's `Setup`.
pub struct Kit<'k, 'a> {
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    pub layout: &'k Layout<'a>,
    context: Context,
    etcd_addresses: BTreeSet<IpAddr>,
}

/// The roles for one host, ready to be planned and applied.
pub struct Setup<'a> {
    pub calls: Vec<Call<'a>>,
    /// How many of those come before plain binaries are installed.
    early: usize,
    supply: Supply<'a>,
    folder: &'a Path,
    context: minijinja::Value,
}

impl Setup<'_> {
    /// Also fetches and checks what the host is to be sent.
    pub async fn plan(&self, member: &Member<'_>) -> Result<Vec<Change>> {
        let supplied = self.supply.check(member).await?;
        let mut changes = blame(member, self.run(member, &self.calls, Mode::Plan).await)?;
        let rank = |change: &Change| self.calls.iter().position(|call| call.role.name == change.role);
        for change in supplied {
            changes.insert(changes.partition_point(|other| rank(other) < rank(&change)), change);
        }
        Ok(changes)
    }

    pub async fn apply(&self, member: &Member<'_>) -> Result<Vec<Change>> {
        let supply = &self.supply;
        let applied = async {
            supply.install_packages(member).await?;
            let (mut changes, mut calls) = (Vec::new(), &self.calls[..]);
            if !supply.programs.is_empty() {
                let (early, releases) =
                    join(self.run(member, &calls[..self.early], Mode::Apply), supply.deliver_programs(member)).await;
                changes.extend(early?);
                changes.push(supply.install_programs(member, &releases?).await?);
                calls = &calls[self.early..];
            }
            changes.extend(self.run(member, calls, Mode::Apply).await?);
            changes.extend(supply.load_images(member).await?);
            Ok(changes)
        };
        blame(member, applied.await)
    }

    async fn run(&self, member: &Member<'_>, calls: &[Call<'_>], mode: Mode) -> Result<Vec<Change>> {
        let target = Target {
            connection: member.connection,
            family: Some(member.family),
            control_plane: None,
            folder: self.folder,
            context: self.context.clone(),
            doubt: Default::default(),
        };
        role::run(&target, calls, mode).await.map(|outcome| outcome.changes)
    }
}

fn blame(member: &Member, outcome: Result<Vec<Change>>) -> Result<Vec<Change>> {
    member.connection.reporter().idle(member.name());
    outcome.map_err(|problem| {
        problem
            .under(format!("{} could not be set up", member.name()))
            .hint("mend what is named above, then run the command again")
    })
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
            Extent::Kubeadm => INSTALLING.contains(&role),
            Extent::Whole | Extent::Upgrade => true,
        };
        // A node that something else set up keeps that set-up.
        let is_ours = |role: &str| match role {
            _ if member.facts.record.adoption.is_none() => true,
            _ if INSTALLING.contains(&role) => extent.installs(member),
            "containerd" => {
                !member.host.containerd.config.is_empty()
                    || self.fleet.inventory.sources.concerns_containerd()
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
        let config = &self.layout.config;
        let supply = Supply::new(self.fleet, config.cluster, member, config.version, kubelet, extent);
        let (mut node, mut secrets) = (self.for_any_host(member), json!({}));
        node["system_packages"] = json!(supply.packages);
        if member.host.is_node() {
            let logins = self.fleet.registries()?.logins_for_containerd();
            model::merge(&mut node, &self.for_a_node(member, kubelet, extent, &supply)?);
            node["containerd"]["has_logins"] = json!(logins != json!({}));
            secrets = json!({"logins": logins, "proxy": self.fleet.passage.proxy});
        }
        // Only these roles see these.
        let own = Serde(json!({"node": node, "node_secrets": secrets}));
        Ok(Setup {
            early: roles.clone().take_while(|(role, _)| *role != BINARIES).count(),
            calls: roles.map(call).collect::<Result<_>>()?,
            supply,
            folder: &self.fleet.inventory.folder,
            context: merge_maps([self.context.on(member.host, &member.facts), own.into()]),
        })
    }

    fn for_any_host(&self, member: &Member) -> Value {
        let (host, layout, cluster) = (member.host, self.layout, self.layout.config.cluster);
        let keeps_keys = host.runs_etcd || host.is_control_plane();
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
            "is_adopted": member.facts.record.adoption.is_some(),
            "endpoint": cluster.endpoint.authority(),
            "balancer_port": cluster.endpoint.port_on(host),
            "vip": cluster.endpoint.vip().filter(|_| host.is_control_plane()).map(|_| &cluster.endpoint),
            "has_etcd": host.runs_etcd || (host.is_control_plane() && cluster.etcd == EtcdPlace::Stacked),
            "is_in_etcd": member.facts.etcd.state == MemberState::Established,
            "etcd_hosts": self.etcd_addresses.iter().filter(|_| host.runs_etcd).collect::<Vec<_>>(),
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

    fn for_a_node(&self, member: &Member, kubelet: Version, extent: Extent, supply: &Supply) -> Result<Value> {
        let (host, facts, config) = (member.host, &member.facts, &self.layout.config);
        // Only the minor that made the cluster may join a node to it.
        let kubeadm = kubelet.max(config.version);
        let programs = [(Program::Kubelet, kubelet), (Program::Kubeadm, kubeadm), (Program::Kubectl, kubeadm)];
        let needed =
            programs.into_iter().filter(|(program, _)| host.is_control_plane() || *program != Program::Kubectl);
        let pinned = |(program, version): (Program, _)| match program.to_string() {
            name if extent.keeps(member, program) && facts.has(&name) => name,
            name => format!("{name}={version}"),
        };
        let pin = host.containerd.version.as_ref();
        let binaries = facts.record.programs.keys().chain(supply.programs.iter().map(|(program, _)| program));
        let (passage, registries) = (&self.fleet.passage, self.fleet.registries()?.files_for_containerd());
        let configuration = config.for_listing_images(&self.layout.node_config(member))?;
        let settings = config.settings(&self.layout.node_config(member));
        let systemd_cgroups = settings.kubelet["cgroupDriver"] == "systemd";
        let plugins = host.containerd.config.get("plugins").cloned().unwrap_or(json!({}));

        Ok(json!({
            "joined": member.has_joined,
            "pulls_images": extent.changes_version(member) && !config.sources.is_a_bundle(),
            "takes_binaries": supply.takes_binaries,
            "binaries": binaries.collect::<Vec<_>>(),
            "packages": config.sources.packages(kubelet.minor()),
            "key_source": config.sources.key_source(kubeadm.minor()),
            "kubeadm_packages": config.sources.packages(kubeadm.minor()),
            "kubernetes_packages": needed.map(pinned).collect::<Vec<_>>(),
            "containerd_packages": config.sources.containerd(),
            "install_containerd": supply.needs_containerd,
            "containerd_pin": pin.map(|pin| format!("={pin}")).unwrap_or_default(),
            "containerd": {
                "main": {
                    "file": "/etc/containerd/config.toml",
                    "systemd_cgroups": systemd_cgroups,
                    "root": host.containerd.root,
                    "extra": host.containerd.config,
                    "in_use": member.has_joined || facts.has("dockerd"),
                    "needs_the_folder": registries["named"] != json!([]),
                },
                "drop_in": {"systemd_cgroups": systemd_cgroups, "extra": {"plugins": plugins}, "in_use": false},
            },
            "registries": registries,
            "authority": passage.authority,
            "has_a_proxy": !passage.proxy.is_empty(),
            "proxy_exceptions": passage.containerds_exceptions(host),
            "kubeadm_configuration": configuration,
            "images_key": self.images_key(member),
            "has_own_kubelet_settings": !host.kubelet.is_empty(),
        }))
    }

    /// Changes with what kubeadm is to read. A node that has joined is past the part that only a join reads.
    fn images_key(&self, member: &Member) -> String {
        let config = &self.layout.config;
        let mut settings = config.settings(&self.layout.node_config(member));
        // `migrate` changes the ranges, and no image depends on them.
        settings.cluster["networking"].take();
        let proxy = config.cluster.kubeadm.get(&KubeadmKind::KubeProxyConfiguration);
        let mut lasting = json!([config.version, settings, proxy, config.sources.images]);
        lasting.sort_all_objects();
        let joining = (!member.has_joined).then(|| json!(config.cluster.kubeadm));
        [lasting].iter().chain(&joining).map(|part| model::digest(part.to_string())).collect()
    }
}
