//! containerd's configuration: ours is a few keys in a file that others may own.

use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::model::{Version, merge};

/// Earlier releases cannot run Kubernetes 1.26, or mishandle some pod networks.
pub const OLDEST: Version = Version(1, 6, 5);

const REGISTRIES: &str = "/etc/containerd/certs.d";
const CNI_PROGRAMS: &str = "/opt/cni/bin";

/// Starts the file's last line, which lists the inventory's keys, so that they can go when they leave it.
const NOTE: &str = "# Set by kubewright's inventory: ";

/// The settings that say where containers are kept. Changed, containerd forgets the ones that run.
const STORES: [&[&str]; 4] = [
    &["root"],
    &["state"],
    &["plugins", "io.containerd.grpc.v1.cri", "containerd", "snapshotter"],
    &["plugins", "io.containerd.cri.v1.images", "snapshotter"],
];

#[derive(Deserialize)]
pub struct Wanted {
    /// For messages.
    pub file: String,
    pub pause_image: String,
    /// As the kubelet has it.
    pub systemd_cgroups: bool,
    pub root: Option<String>,
    /// The user's own keys, which win.
    pub extra: Value,
    /// Whether the node's pods run on it.
    pub in_use: bool,
    /// Whether the inventory has mirrors or CAs, which only the registries' folder can hold.
    #[serde(default)]
    pub needs_the_folder: bool,
    /// Its `registry.configs`: the one place for a login that serves tokens, mirrors and the pause image alike.
    #[serde(default)]
    pub logins: Option<Value>,
}

/// The version in the output of `containerd --version`.
pub fn version(output: &str) -> Option<Version> {
    output.split_whitespace().nth(2)?.parse().ok()
}

/// `existing` with the keys that Kubernetes needs. Every other key and comment stays as it is.
pub fn configure(existing: &str, installed: Version, wanted: &Wanted) -> Result<String, String> {
    if installed < OLDEST {
        return Err(format!("containerd {installed} is too old: Kubernetes needs {OLDEST} or newer"));
    }
    let (rest, earlier) = without_note(existing);
    let parsed = rest.parse::<DocumentMut>();
    let mut document = parsed.map_err(|error| format!("{} is not valid: {}", wanted.file, error.message()))?;
    let layout = match document.get("version").and_then(Item::as_integer) {
        Some(layout @ 2..) => layout,
        _ if document.get("plugins").and_then(Item::as_table_like).is_some_and(|plugins| !plugins.is_empty()) => {
            return Err(format!("{} has plugin settings but no `version = 2`: convert it first", wanted.file));
        }
        _ if installed < Version(2, 0, 0) => 2,
        _ => 3,
    };
    if let Some(disabled) = document.get_mut("disabled_plugins").and_then(Item::as_array_mut) {
        disabled.retain(|plugin| !plugin.as_str().is_some_and(|name| name.split('.').any(|part| part == "cri")));
    }

    let stores = |document: &DocumentMut| {
        STORES.map(|path| {
            path.iter().try_fold(document.as_item(), |item, key| item.get(key))?.as_value().and_then(as_json)
        })
    };
    let (stores_before, mut extra) = (stores(&document), wanted.extra.clone());
    if let Some(root) = &wanted.root {
        extra["root"] = json!(root);
    }
    let images_plugin = plugins(layout).1;
    if let Some(logins) = &wanted.logins {
        merge(&mut extra, &json!({"plugins": {images_plugin: {"registry": {"configs": logins}}}}));
    }
    let keys = leaves(&extra);
    earlier.iter().filter(|path| !keys.contains(path)).for_each(|path| remove(document.as_table_mut(), path));
    let mut settings = needed(&document, layout, installed, wanted);
    merge(&mut settings, &extra);
    lay(document.as_table_mut(), &settings)?;
    let folder = ["plugins", images_plugin, "registry", "config_path"]
        .iter()
        .try_fold(document.as_item(), |item, key| item.get(key));
    if wanted.needs_the_folder && folder.and_then(Item::as_str) != Some(REGISTRIES) {
        return Err(format!(
            "{} has mirrors or a `config_path` of its own, so the registries under `sources` would be ignored",
            wanted.file
        ));
    }

    if let Some(moved) =
        stores(&document).iter().zip(stores_before).position(|(now, before)| wanted.in_use && *now != before)
    {
        return Err(format!("containerd's `{}` cannot be changed under running containers", STORES[moved].join(".")));
    }
    let note = if keys.is_empty() { String::new() } else { format!("{NOTE}{}\n", json!(keys)) };
    Ok(format!("{}\n{note}", document.to_string().trim_end_matches('\n')))
}

/// The keys of a `config.toml` that an inventory put there, but for registries' logins.
pub fn inventorys_keys(existing: &str) -> Value {
    let (rest, paths) = without_note(existing);
    let (document, mut settings) = (rest.parse::<DocumentMut>().unwrap_or_default(), json!({}));
    for path in paths.into_iter().filter(|path| !path.iter().any(|key| key == "auth")) {
        if let Some(value) = path
            .iter()
            .try_fold(document.as_item(), |item, key| item.get(key))
            .and_then(Item::as_value)
            .and_then(as_json)
        {
            merge(&mut settings, &path.iter().rfold(value, |inner, key| json!({key: inner})));
        }
    }
    settings
}

/// The rest of the file, and the paths that its note lists.
fn without_note(existing: &str) -> (String, Vec<Vec<String>>) {
    let (notes, rest): (Vec<_>, Vec<_>) = existing.split_inclusive('\n').partition(|line| line.starts_with(NOTE));
    (
        rest.concat(),
        notes.iter().flat_map(|note| serde_json::from_str::<Vec<_>>(&note[NOTE.len()..])).flatten().collect(),
    )
}

/// The path to each value that is not a table.
fn leaves(settings: &Value) -> Vec<Vec<String>> {
    let Value::Object(table) = settings else { return vec![Vec::new()] };
    table
        .iter()
        .flat_map(|(key, inner)| leaves(inner).into_iter().map(move |path| [vec![key.clone()], path].concat()))
        .collect()
}

/// Takes a value out, with the tables that held nothing else.
fn remove(table: &mut dyn TableLike, path: &[String]) {
    let [key, rest @ ..] = path else { return };
    let inner = table.get_mut(key).and_then(Item::as_table_like_mut);
    let is_left_empty = inner.map(|inner| {
        remove(inner, rest);
        inner.is_empty()
    });
    if is_left_empty.unwrap_or(rest.is_empty()) {
        table.remove(key);
    }
}

/// Those that run pods, and that pull images.
fn plugins(layout: i64) -> (&'static str, &'static str) {
    match layout {
        2 => ("io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri"),
        _ => ("io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"),
    }
}

fn needed(document: &DocumentMut, layout: i64, installed: Version, wanted: &Wanted) -> Value {
    let (runtime_plugin, images_plugin) = plugins(layout);
    let present = |plugin: &str, table: &str, key: &str| document.get("plugins")?.get(plugin)?.get(table)?.get(key);

    // Setting both spellings is an error, so keep to the one in use.
    let single_folder =
        present(runtime_plugin, "cni", "bin_dir").and_then(Item::as_str).is_some_and(|dir| !dir.is_empty());
    let cni = if layout == 2 || installed < Version(2, 1, 0) || single_folder {
        json!({"bin_dir": CNI_PROGRAMS})
    } else {
        let listed = present(runtime_plugin, "cni", "bin_dirs").and_then(Item::as_array).into_iter().flatten();
        let others = listed.filter_map(|folder| folder.as_str()).filter(|folder| *folder != CNI_PROGRAMS);
        json!({"bin_dirs": ([CNI_PROGRAMS].into_iter().chain(others).collect::<Vec<_>>())})
    };
    let runc = json!({"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": wanted.systemd_cgroups}});
    let mut images = match layout {
        2 => json!({"sandbox_image": wanted.pause_image}),
        _ => json!({"pinned_images": {"sandbox": wanted.pause_image}}),
    };
    // Mirrors in the file rule a folder out, and a list of folders makes some releases ignore them all.
    let has_mirrors =
        present(images_plugin, "registry", "mirrors").and_then(Item::as_table_like).is_some_and(|all| !all.is_empty());
    let folder = present(images_plugin, "registry", "config_path").and_then(Item::as_str).unwrap_or_default();
    if !has_mirrors && (folder.is_empty() || folder.contains(':')) {
        images["registry"] = json!({"config_path": REGISTRIES});
    }

    let mut settings = json!({"version": layout, "plugins": {images_plugin: images}});
    merge(
        &mut settings,
        &json!({"plugins": {runtime_plugin: {"cni": cni, "containerd": {"runtimes": {"runc": runc}}}}}),
    );
    settings
}

/// Writes `settings` into `table`, leaving a value that is already right as it is spelt.
fn lay(table: &mut dyn TableLike, settings: &Value) -> Result<(), String> {
    for (key, setting) in settings.as_object().into_iter().flatten() {
        if setting.is_object() {
            let mut headless = Table::new();
            headless.set_implicit(true);
            if !table.contains_key(key) {
                table.insert(key, Item::Table(headless));
            }
            let inner = table.get_mut(key).and_then(Item::as_table_like_mut);
            lay(inner.ok_or(format!("`{key}` in containerd's config.toml is not a table"))?, setting)?;
        } else if table.get(key).and_then(Item::as_value).and_then(as_json).as_ref() != Some(setting) {
            let value = serde::Serialize::serialize(setting, toml_edit::ser::ValueSerializer::new());
            let value =
                Item::Value(value.map_err(|error| format!("containerd's setting `{key}` is not TOML: {error}"))?);
            match table.get_mut(key) {
                Some(old) => *old = value,
                None => drop(table.insert(key, value)),
            }
        }
    }
    Ok(())
}

fn as_json(value: &toml_edit::Value) -> Option<Value> {
    Value::deserialize(serde::de::IntoDeserializer::into_deserializer(value.clone())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(existing: &str, installed: Version, extra: Value, in_use: bool) -> Result<String, String> {
        let wanted = Wanted {
            file: "config.toml".into(),
            pause_image: "registry.example/pause:3.10".into(),
            systemd_cgroups: true,
            root: None,
            extra,
            in_use,
            needs_the_folder: false,
            logins: None,
        };
        let once = configure(existing, installed, &wanted)?;
        assert_eq!(configure(&once, installed, &wanted).as_ref(), Ok(&once), "a second run changed the file");
        Ok(once)
    }

    fn configured(existing: &str, installed: Version) -> String {
        with(existing, installed, json!({}), false).unwrap()
    }

    #[test]
    fn a_key_that_leaves_the_inventory_leaves_the_file() {
        let (installed, plain) = (Version(1, 7, 0), configured("oom_score = 5\n", Version(1, 7, 0)));
        let tuned = with(&plain, installed, json!({"debug": {"level": "info"}}), true).unwrap();
        assert!(tuned.contains(r#"level = "info""#));
        assert_eq!(with(&tuned, installed, json!({}), true), Ok(plain));
    }

    #[test]
    fn the_store_does_not_move_under_running_pods() {
        let (installed, moved) = (Version(2, 1, 0), json!({"root": "/data"}));
        assert!(with("", installed, moved.clone(), true).unwrap_err().contains("`root` cannot be changed"));
        let at_birth = with("", installed, moved, false).unwrap();
        assert!(with(&at_birth, installed, json!({}), true).is_err());
    }

    #[test]
    fn a_file_that_disables_cri_gets_the_layout_of_its_version() {
        insta::assert_snapshot!(configured("# theirs\ndisabled_plugins = [\"cri\"]\n", Version(2, 1, 4)));
    }

    #[test]
    fn other_peoples_keys_and_spelling_stay() {
        let theirs = r#"version = 2
[plugins.'io.containerd.grpc.v1.cri']
  sandbox_image = 'registry.example/pause:3.10' # pinned
  [plugins.'io.containerd.grpc.v1.cri'.cni]
    bin_dir = "/usr/lib/cni"
  [plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.gpu]
    runtime_type = "io.containerd.runc.v2"
  [plugins.'io.containerd.grpc.v1.cri'.registry.mirrors."docker.io"]
    endpoint = ["https://mirror.example"]
"#;
        insta::assert_snapshot!(configured(theirs, Version(1, 6, 20)));
    }
}
