//! The two APIs that kubeadm's configuration comes in. Settings are kept in a neutral form, in which
//! flags are a map from a name to its values, and are put in a version's API last.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::inventory::KubeadmKind;
use crate::model::Minor;
use crate::report::{Problem, Result};

pub const FIRST_WITH_V1BETA4: Minor = Minor(31);

/// Maps of flags in v1beta3, lists of names and values in v1beta4. Users may write either.
const FLAG_SETS: [&str; 5] = [
    "/apiServer/extraArgs",
    "/controllerManager/extraArgs",
    "/scheduler/extraArgs",
    "/etcd/local/extraArgs",
    "/nodeRegistration/kubeletExtraArgs",
];

pub fn neutral(mut document: Value) -> Value {
    for pointer in FLAG_SETS {
        let Some(flags) = document.pointer_mut(pointer) else { continue };
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        flags_in(flags).into_iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
        *flags = json!(by_name);
    }
    document
}

/// JSON, which kubeadm reads as YAML, so that no string can turn into a boolean.
pub fn write(kind: KubeadmKind, neutral: &Value, minor: Minor) -> Result<String> {
    let is_v1beta4 = minor >= FIRST_WITH_V1BETA4;
    let api = match kind {
        KubeadmKind::KubeletConfiguration => "kubelet.config.k8s.io/v1beta1",
        KubeadmKind::KubeProxyConfiguration => "kubeproxy.config.k8s.io/v1alpha1",
        _ if is_v1beta4 => "kubeadm.k8s.io/v1beta4",
        _ => "kubeadm.k8s.io/v1beta3",
    };
    let mut document = json!({"apiVersion": api, "kind": kind});
    crate::model::merge(&mut document, neutral);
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

/// Where the API server's EncryptionConfiguration is on the host. Its flag names the place inside the pod.
pub fn encryption_file(neutral: &Value) -> Option<String> {
    let api_server = &neutral["apiServer"];
    let inside =
        Path::new(api_server["extraArgs"]["encryption-provider-config"][0].as_str().filter(|path| !path.is_empty())?);
    let through = |volume: &Value| {
        Some((inside.strip_prefix(volume["mountPath"].as_str()?).ok()?, PathBuf::from(volume["hostPath"].as_str()?)))
    };
    let volumes = api_server["extraVolumes"].as_array().into_iter().flatten().filter_map(through);
    let nearest = volumes.min_by_key(|(rest, _)| rest.as_os_str().len());
    let path =
        nearest.map_or(inside.to_owned(), |(rest, folder)| folder.components().chain(rest.components()).collect());
    Some(path.to_string_lossy().into_owned())
}

/// Takes the value at `pointer` out of `document`.
pub fn take(document: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    document.pointer_mut(parent)?.as_object_mut()?.shift_remove(key)
}

/// The flags in any form, with values as the strings that kubeadm insists on.
pub fn flags_in(flags: &Value) -> Vec<(String, String)> {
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

#[test]
fn the_keys_are_found_through_the_pods_volumes() {
    let volumes =
        json!([{"hostPath": "/srv", "mountPath": "/etc"}, {"hostPath": "/srv/keys/", "mountPath": "/etc/enc"}]);
    let on_the_host = |flag: &str| {
        encryption_file(&neutral(
            json!({"apiServer": {"extraArgs": {"encryption-provider-config": flag}, "extraVolumes": volumes}}),
        ))
    };
    assert_eq!(
        ["/etc/enc/a", "/etc/encore", "/a"].map(on_the_host).map(Option::unwrap),
        ["/srv/keys/a", "/srv/encore", "/a"]
    );
}
