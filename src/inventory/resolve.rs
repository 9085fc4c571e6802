//! From the file as written to an inventory, refusing what cannot be a cluster.

use std::path::Path;

use super::schema::File;
use super::yaml::{At, Document, Mistake};
use super::{
    Cluster, Endpoint, EtcdPlace, Host, Inventory, KubeadmKind, Program, Settings, files, hosts, network, sources,
};

/// kubeadm settings that we derive from another key, which must stay their one source.
const DERIVED: [(KubeadmKind, &str, &str); 12] = [
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/data-dir", "set `etcd.local.dataDir`"),
    (KubeadmKind::ClusterConfiguration, "/apiServer/extraArgs/etcd-servers", "set `etcd`, or `etcd.external`"),
    (KubeadmKind::ClusterConfiguration, "/controlPlaneEndpoint", "set `endpoint`"),
    (KubeadmKind::ClusterConfiguration, "/apiServer/extraArgs/service-cluster-ip-range", "set `network.services`"),
    (KubeadmKind::ClusterConfiguration, "/controllerManager/extraArgs/cluster-cidr", "set `network.pods`"),
    (KubeadmKind::ClusterConfiguration, "/kubernetesVersion", "set `kubernetes`"),
    (KubeadmKind::ClusterConfiguration, "/clusterName", "set `name`"),
    (KubeadmKind::ClusterConfiguration, "/imageRepository", "set `sources.images`"),
    (KubeadmKind::ClusterConfiguration, "/networking/podSubnet", "set `network.pods`"),
    (KubeadmKind::ClusterConfiguration, "/networking/serviceSubnet", "set `network.services`"),
    (KubeadmKind::InitConfiguration, "/nodeRegistration/name", "nodes take their names from the inventory"),
    (KubeadmKind::JoinConfiguration, "/nodeRegistration/name", "nodes take their names from the inventory"),
];

/// kubeadm settings that later stages rely on.
const FIXED: [(KubeadmKind, &str); 12] = [
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/wal-dir"),
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/name"),
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/initial-cluster"),
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/initial-cluster-state"),
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/initial-advertise-peer-urls"),
    (KubeadmKind::ClusterConfiguration, "/etcd/local/extraArgs/force-new-cluster"),
    (KubeadmKind::ClusterConfiguration, "/controllerManager/extraArgs/node-cidr-mask-size"),
    (KubeadmKind::ClusterConfiguration, "/certificatesDir"),
    (KubeadmKind::InitConfiguration, "/bootstrapTokens"),
    (KubeadmKind::InitConfiguration, "/localAPIEndpoint"),
    (KubeadmKind::JoinConfiguration, "/discovery"),
    (KubeadmKind::JoinConfiguration, "/controlPlane"),
];

pub fn inventory(file: File, document: &Document, path: &Path) -> Result<Inventory, Mistake> {
    let beside = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = file.folder.as_ref().map_or(beside.to_owned(), |folder| beside.join(folder));
    let mut hosts = hosts::resolve(&file, &folder)?;
    for containerd in hosts.iter_mut().map(|host| &mut host.containerd) {
        let programs = [Program::Runc].into_iter().chain(containerd.version.is_none().then_some(Program::Containerd));
        containerd.releases =
            programs.filter_map(|program| Some((program, *file.sources.versions.get(&program)?))).collect();
    }
    let only_hosts = !file.hosts.is_empty() && !hosts.iter().any(Host::serves_the_cluster) && file.kubernetes.is_none();
    let cluster = if only_hosts { None } else { Some(cluster(&file, &hosts, &folder)?) };
    Ok(Inventory {
        path: path.to_owned(),
        document: document.clone(),
        name: file.name,
        cluster,
        sources: sources::resolve(file.sources, &folder)?,
        folder,
        hosts,
        roles: file.roles,
        replace: file.replace,
    })
}

fn cluster(file: &File, hosts: &[Host], folder: &Path) -> Result<Cluster, Mistake> {
    let missing = |key: &str, example: &str| {
        Mistake::at(1, format!("a cluster needs `{key}`")).hint(format!("add a line such as `{key}: {example}`"))
    };
    let name = file.name.clone().ok_or_else(|| missing("name", "prod"))?;
    let kubernetes = file.kubernetes.as_ref().ok_or_else(|| missing("kubernetes", "1.34"))?.value;
    if file.control_planes.is_empty() {
        return Err(missing("control_planes", "{cp1: 192.0.2.11}"));
    }
    for (kind, settings) in &file.kubeadm {
        check_kubeadm(*kind, settings)?;
    }
    let network = network::resolve(&file.network, hosts)?;
    Ok(Cluster {
        name,
        kubernetes,
        adopt: file.adopt.clone(),
        endpoint: Endpoint::new(&file.endpoint, hosts, &network)?,
        network,
        network_options: network::options(&file.network, folder)?,
        etcd: etcd_place(file)?,
        renew_certificates: file.renew_certificates.unwrap_or(true),
        control_plane_files: files::resolve(&file.control_plane_files)?,
        schedule_on_control_planes: file.schedule_on_control_planes.unwrap_or(file.workers.is_empty()),
        kubeadm: file.kubeadm.iter().map(|(kind, settings)| (*kind, settings.value.clone())).collect(),
    })
}

fn etcd_place(file: &File) -> Result<EtcdPlace, Mistake> {
    let settings = file.kubeadm.get(&KubeadmKind::ClusterConfiguration);
    let with = |key: &str| settings.filter(|settings| settings.get("etcd").is_some_and(|etcd| etcd.get(key).is_some()));
    match (with("local"), with("external"), file.etcd.is_empty()) {
        (_, None, true) => Ok(EtcdPlace::Stacked),
        (None, None, false) => Ok(EtcdPlace::External),
        (None, Some(_), true) => Ok(EtcdPlace::Existing),
        (Some(settings), ..) | (_, Some(settings), _) => Err(settings.mistake("etcd is described in two ways").hint(
            "keep one of the hosts under `etcd`, `ClusterConfiguration.etcd.local` and `ClusterConfiguration.etcd.external`",
        )),
    }
}

fn check_kubeadm(kind: KubeadmKind, settings: &At<Settings>) -> Result<(), Mistake> {
    let document = serde_json::Value::Object(settings.value.clone());
    let fixed = FIXED.into_iter().chain([(kind, "/apiVersion"), (kind, "/kind")]);
    for (owner, pointer, hint) in DERIVED.into_iter().chain(fixed.map(|(kind, pointer)| (kind, pointer, "remove it"))) {
        // Flags may also be a list of names and values, and may have their dashes.
        let (parent, last) = pointer.rsplit_once('/').unwrap_or_default();
        let siblings = document.pointer(parent).unwrap_or_default();
        let listed = siblings.as_array().into_iter().flatten().filter_map(|flag| flag["name"].as_str());
        let mut names = listed.chain(siblings.as_object().into_iter().flat_map(|keys| keys.keys().map(String::as_str)));
        if owner == kind && names.any(|name| name.trim_start_matches('-') == last) {
            let key = pointer.replace('/', ".");
            return Err(settings.mistake(format!("kubewright sets `{kind:?}{key}` itself")).hint(hint));
        }
    }
    Ok(())
}
