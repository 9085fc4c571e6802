//! A pod network's manifest, as data. An edit fails by name where the manifest lacks what it expects.

use std::fmt::Display;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::inventory::yaml::Document;
use crate::model::Image;
use crate::report::{Problem, Result};

pub struct Manifest {
    /// Where it came from.
    name: String,
    pub objects: Vec<Value>,
}

impl Manifest {
    pub fn parse(document: &Document) -> Result<Self> {
        static SEPARATOR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?mR)^---([ \t].*)?$").expect("this is a regular expression"));
        let has_content =
            |part: &&str| part.lines().any(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let mut objects = Vec::new();
        for (index, part) in SEPARATOR.split(document.text()).filter(has_content).enumerate() {
            let mut object: Value = Document::new(format!("{}, document {}", document.name, index + 1), part)
                .read()
                .map_err(Problem::at_run_time)?;
            match object["kind"].as_str() {
                Some("List") => objects.extend(object["items"].take().as_array().into_iter().flatten().cloned()),
                Some(_) => objects.push(object),
                None => {
                    return Err(Problem::new(format!(
                        "{} is not a manifest: a document in it has no `kind`",
                        document.name
                    )));
                }
            }
        }
        objects.iter_mut().for_each(read_modes);
        Ok(Self { name: document.name.clone(), objects })
    }

    pub fn set_data(&mut self, config_map: &str, key: &str, value: impl Display) -> Result<()> {
        self.edit("ConfigMap", config_map, key, |object| {
            object["data"].get_mut(key).map(|slot| *slot = json!(value.to_string()))
        })
    }

    /// For JSON in a ConfigMap. A bare `__WORD__`, which the plugin fills in later, stays as it is.
    pub fn edit_json(
        &mut self,
        config_map: &str,
        key: &str,
        edit: impl FnOnce(&mut Value) -> Option<()>,
    ) -> Result<()> {
        let [bare, quoted] = [r#"(:\s*)(__\w+__)"#, r#""bare:(__\w+__)""#]
            .map(|pattern| Regex::new(pattern).expect("this is a regular expression"));
        self.edit("ConfigMap", config_map, &format!("{key} with the settings that we know"), |object| {
            let slot = object["data"].get_mut(key)?;
            let mut config = serde_json::from_str(&bare.replace_all(slot.as_str()?, r#"$1"bare:$2""#)).ok()?;
            edit(&mut config)?;
            *slot = json!(quoted.replace_all(&format!("{config:#}\n"), "$1"));
            Some(())
        })
    }

    /// `field` is one that the container must have.
    pub fn edit_container(
        &mut self,
        daemon_set: &str,
        name: &str,
        field: &str,
        edit: impl FnOnce(&mut Value) -> Option<()>,
    ) -> Result<()> {
        self.edit(
            "DaemonSet",
            daemon_set,
            &format!("container {name} with the `{field}` and probes that we know"),
            |object| {
                let containers = object.pointer_mut("/spec/template/spec/containers")?.as_array_mut()?;
                edit(containers.iter_mut().find(|container| container["name"] == name && container[field].is_array())?)
            },
        )
    }

    pub fn edit_images(&mut self, mut edit: impl FnMut(&str) -> String) {
        for pod in
            self.objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/template/spec")?.as_object_mut())
        {
            let lists = pod.iter_mut().filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
            for image in lists
                .filter_map(|(_, list)| list.as_array_mut())
                .flatten()
                .filter_map(|container| container.get_mut("image"))
            {
                *image = json!(edit(image.as_str().unwrap_or_default()));
            }
        }
    }

    pub fn images(&mut self) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        self.edit_images(|image| {
            images.push(image.parse().map_err(Problem::new));
            image.to_owned()
        });
        images.into_iter().collect()
    }

    /// Puts `prefix` in the place of each image's registry.
    pub fn move_images(&mut self, prefix: &str) {
        self.edit_images(|image| {
            let path =
                image.split_once('/').filter(|(first, _)| first.contains(['.', ':'])).map_or(image, |(_, path)| path);
            format!("{prefix}/{path}")
        });
    }

    fn edit(&mut self, kind: &str, name: &str, part: &str, edit: impl FnOnce(&mut Value) -> Option<()>) -> Result<()> {
        let refusal = Problem::new(format!("{} cannot be patched", self.name))
            .hint("use the plugin's own manifest, of a release that `network.version` or `network.manifest` names; or `plugin: none` and a `manifest` step");
        match self.objects.iter_mut().find(|object| object["kind"] == kind && object["metadata"]["name"] == name) {
            None => Err(refusal.cause(format!("it has no {kind} {name}"))),
            Some(object) => edit(object).ok_or_else(|| refusal.cause(format!("its {kind} {name} has no {part}"))),
        }
    }
}

/// Kubernetes reads a file mode such as 0644 as octal, where we would keep it as text.
fn read_modes(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(read_modes),
        Value::Object(entries) => {
            for (key, inner) in entries {
                match inner
                    .as_str()
                    .filter(|text| ["mode", "defaultMode"].contains(&key.as_str()) && text.starts_with('0'))
                {
                    Some(text) => {
                        *inner =
                            u32::from_str_radix(text.trim_start_matches("0o"), 8).map_or(inner.clone(), Value::from)
                    }
                    None => read_modes(inner),
                }
            }
        }
        _ => {}
    }
}

pub fn set_env(container: &mut Value, name: &str, value: impl Display) {
    put_env(container, json!({"name": name, "value": value.to_string()}));
}

/// `field` is one of the pod's own.
pub fn set_env_from(container: &mut Value, name: &str, field: &str) {
    put_env(container, json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}));
}

fn put_env(container: &mut Value, variable: Value) {
    let mut variables = container["env"].as_array().cloned().unwrap_or_default();
    variables.retain(|other| other["name"] != variable["name"]);
    variables.push(variable);
    container["env"] = variables.into();
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# a\n---\nkind: ConfigMap\nmetadata: {name: c}\ndata: {j: '{\"mtu\": __MTU__, \"n\": \"__N__\"}'}\n--- # b\n\
        kind: List\nitems: [{kind: DaemonSet, spec: {template: {spec: {volumes: [{secret: {defaultMode: 0644}}], \
        initContainers: [{image: 'ghcr.io/a/b:1'}], containers: [{image: 'a/c:1'}]}}}}]\n---\n";

    fn manifest() -> Manifest {
        Manifest::parse(&Document::new("net.yaml", TEXT)).unwrap()
    }

    #[test]
    fn what_is_not_edited_stays_as_it_was_meant() {
        let mut manifest = manifest();
        manifest
            .edit_json("c", "j", |config| {
                config.as_object_mut()?.insert("a".into(), json!(1)).or(Some(json!(0))).map(drop)
            })
            .unwrap();
        manifest.move_images("mirror:5000/x");

        assert_eq!(manifest.objects[0]["data"]["j"], "{\n  \"mtu\": __MTU__,\n  \"n\": \"__N__\",\n  \"a\": 1\n}\n");
        let pod = &manifest.objects[1]["spec"]["template"]["spec"];
        assert_eq!(
            [&pod["initContainers"][0]["image"], &pod["containers"][0]["image"]],
            ["mirror:5000/x/a/b:1", "mirror:5000/x/a/c:1"]
        );
        assert_eq!(pod["volumes"][0]["secret"]["defaultMode"], 0o644);
    }

    #[test]
    fn a_missing_field_is_named() {
        assert!(manifest().set_data("c", "mtu", 1).unwrap_err().to_string().contains("its ConfigMap c has no mtu"));
        assert!(
            manifest()
                .edit_container("d", "e", "env", |_| Some(()))
                .unwrap_err()
                .to_string()
                .contains("it has no DaemonSet d")
        );
    }
}
