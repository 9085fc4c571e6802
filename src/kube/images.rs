//! The images that kubeadm will ask for, worked out without it.

use serde_json::Value;

use crate::inventory::{Cluster, EtcdPlace, KubeadmKind, ProxyMode};
use crate::model::{Image, Version};
use crate::report::{Problem, Result};
use crate::sources::{ImageTags, Sources};

pub fn images(
    cluster: &Cluster,
    sources: &Sources,
    version: Version,
    tags: &ImageTags,
    is_control_plane: bool,
) -> Result<Vec<Image>> {
    let users = Value::Object(cluster.kubeadm.get(&KubeadmKind::ClusterConfiguration).cloned().unwrap_or_default());
    let (prefix, nested) = (sources.images.prefix(), sources.nested_dns_images());
    let numbered = |name: &str| format!("{prefix}/{name}:v{version}");
    let chosen = |settings: &Value, repository: &str, name: &str, tag: &str| {
        let or = |key: &str, usual: &str| settings[key].as_str().unwrap_or(usual).to_owned();
        format!("{}/{name}:{}", or("imageRepository", repository), or("imageTag", tag))
    };
    let all = [
        (format!("{prefix}/pause:{}", tags.pause), true),
        (numbered("kube-proxy"), cluster.network_options.proxy != Some(ProxyMode::None) || is_control_plane),
        (chosen(&users["dns"], nested.as_deref().unwrap_or(prefix), "coredns", &tags.coredns), true),
        (numbered("kube-apiserver"), is_control_plane),
        (numbered("kube-controller-manager"), is_control_plane),
        (numbered("kube-scheduler"), is_control_plane),
        (
            chosen(&users["etcd"]["local"], prefix, "etcd", &tags.etcd),
            is_control_plane && cluster.etcd == EtcdPlace::Stacked,
        ),
    ];
    all.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name.parse().map_err(Problem::input)).collect()
}

#[test]
fn only_upstream_has_a_folder_for_coredns_and_the_users_tags_win() {
    let listed = |more: &str, is_control_plane| {
        let text = format!("name: a\nkubernetes: 1.34\ncontrol_planes: {{cp1: 192.0.2.11}}\n{more}");
        let (inventory, tags) = (crate::inventory::tests::parse(&text).unwrap(), ["v1", "3", "p"].map(String::from));
        let ([coredns, etcd, pause], sources) = (tags, Sources::new(&inventory.sources));
        let all = images(
            &inventory.cluster.unwrap(),
            &sources,
            Version(1, 34, 3),
            &ImageTags { coredns, etcd, pause },
            is_control_plane,
        );
        crate::report::names(all.unwrap())
    };
    assert_eq!(
        listed("", false),
        "registry.k8s.io/pause:p, registry.k8s.io/kube-proxy:v1.34.3, registry.k8s.io/coredns/coredns:v1"
    );
    let own = listed(
        "sources: {images: m.example/k}\nkubeadm: {ClusterConfiguration: {etcd: {local: {imageTag: own}}}}",
        true,
    );
    assert!(own.contains("m.example/k/coredns:v1") && own.ends_with("m.example/k/etcd:own"), "{own}");
}
