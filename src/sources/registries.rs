//! How each registry is reached: its mirrors, its CA and its login. containerd and `bundle` go the same way.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::presets::DOCKER_HUB;
use super::{Sources, read_authority};
use crate::model::{Address, Authority, Secret, Secrets, digest};
use crate::report::Result;

/// On a host. A CA's file is named by its digest, so a new one needs no restart.
const AUTHORITIES: &str = "/etc/containerd/kubewright/registries";

/// One place to ask for a registry's images.
#[derive(Debug, Clone, PartialEq)]
pub struct Door {
    pub url: String,
    /// PEM, or nothing.
    pub authority: String,
    pub is_a_mirror: bool,
}

/// It holds passwords, so it has no `Debug`.
pub struct Registries {
    mirrors: BTreeMap<String, Vec<String>>,
    plain_http: Option<String>,
    /// These two are by the `host[:port]` that answers.
    authorities: BTreeMap<String, String>,
    logins: BTreeMap<String, (String, Secret)>,
    /// Those that the inventory itself gives mirrors or a CA.
    named: BTreeSet<String>,
}

impl Sources {
    pub fn mirrors(&self) -> BTreeMap<String, Vec<String>> {
        let usual = self.preset.mirrors.iter().map(|(name, url)| (name.to_string(), vec![url.to_string()]));
        let own = self
            .settings
            .mirrors
            .iter()
            .map(|(name, urls)| (name.to_string(), urls.iter().map(ToString::to_string).collect()));
        let mut mirrors: BTreeMap<_, Vec<_>> = usual.chain(own).collect();
        mirrors.retain(|_, urls| !urls.is_empty());
        mirrors
    }

    /// The machines that the inventory pulls images from.
    pub(super) fn registry_hosts(&self) -> BTreeSet<Address> {
        let mirrors = self.settings.mirrors.values().flatten().map(|url| url.authority());
        let all =
            self.settings.registries.keys().map(|name| name.as_str()).chain(mirrors).chain([self.images.registry()]);
        all.flat_map(str::parse::<Authority>).map(|authority| authority.host).collect()
    }

    pub fn registries(&self, secrets: &Secrets) -> Result<Registries> {
        let (mut authorities, mut logins) = (BTreeMap::new(), BTreeMap::new());
        for (name, registry) in &self.settings.registries {
            let host = answers_for(name.as_str()).to_owned();
            if let Some(path) = &registry.ca {
                authorities.insert(host.clone(), read_authority(path)?);
            }
            if let Some((username, password)) = registry.login() {
                logins.insert(host, (username.to_owned(), secrets.get(password)?));
            }
        }
        let plain_http = self.images.plain_http_host().map(String::from);
        let with_a_ca =
            self.settings.registries.iter().filter(|(_, registry)| registry.ca.is_some()).map(|(name, _)| name);
        let with_mirrors = self.settings.mirrors.iter().filter(|(_, urls)| !urls.is_empty()).map(|(name, _)| name);
        let named = with_mirrors.chain(with_a_ca).map(ToString::to_string).collect();
        Ok(Registries { mirrors: self.mirrors(), plain_http, authorities, logins, named })
    }
}

impl Registries {
    /// In the order in which they are tried. The last is the registry itself.
    pub fn doors(&self, registry: &str) -> Vec<Door> {
        let scheme = if self.plain_http.as_deref() == Some(registry) { "http" } else { "https" };
        let mirrors = self.mirrors.get(registry).into_iter().flatten().map(|url| (url.clone(), true));
        let door = |(url, is_a_mirror): (String, bool)| {
            // A mirror's path may go on after `/v2`, as a project's does in Harbor.
            let url = if url.split('/').skip(3).any(|part| part == "v2") { url } else { format!("{url}/v2") };
            Door { authority: self.authorities.get(host_of(&url)).cloned().unwrap_or_default(), url, is_a_mirror }
        };
        mirrors.chain([(format!("{scheme}://{}", answers_for(registry)), false)]).map(door).collect()
    }

    pub fn mirrors(&self) -> impl Iterator<Item = Door> {
        self.mirrors.keys().flat_map(|name| self.doors(name)).filter(|door| door.is_a_mirror)
    }

    /// The value of an Authorization header.
    pub(super) fn basic_login(&self, door: &Door) -> Option<Secret> {
        let (username, password) = self.logins.get(host_of(&door.url))?;
        Some(Secret::new(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{}", password.expose())))))
    }

    /// containerd's `registry.configs`.
    pub fn logins_for_containerd(&self) -> Value {
        let login = |(username, password): &(String, Secret)| json!({"auth": {"username": username, "password": password.expose()}});
        Value::Object(self.logins.iter().map(|(host, its)| (host.clone(), login(its))).collect())
    }

    /// Each registry's `hosts.toml`, and the CAs' files that those name.
    pub fn files_for_containerd(&self) -> Value {
        let path = |pem: &str| format!("{AUTHORITIES}/{:.16}.crt", digest(pem));
        let trust = |door: &Door| {
            if door.authority.is_empty() { String::new() } else { format!("ca = \"{}\"\n", path(&door.authority)) }
        };
        let hosts_file = |name: &String| {
            let mut doors = self.doors(name);
            let own = doors.pop().expect("a registry is its own last door");
            let mirror = |door: &Door| {
                format!(
                    "\n[host.\"{}\"]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n{}",
                    door.url,
                    trust(door)
                )
            };
            // containerd 1.6 reads no file that lacks the table.
            let mirrors = if doors.is_empty() { "\n[host]\n".to_owned() } else { doors.iter().map(mirror).collect() };
            let text = format!(
                "# Written by kubewright.\nserver = \"{}\"\n{}{mirrors}",
                own.url.trim_end_matches("/v2"),
                trust(&own)
            );
            (name.clone(), text)
        };
        json!({
            "hosts": self.mirrors.keys().chain(&self.named).chain(&self.plain_http).map(hosts_file).collect::<BTreeMap<_, _>>(),
            "authorities": self.authorities.values().map(|pem| (path(pem), pem)).collect::<BTreeMap<_, _>>(),
            "named": self.named,
        })
    }
}

fn answers_for(registry: &str) -> &str {
    if registry == DOCKER_HUB.0 { DOCKER_HUB.1 } else { registry }
}

fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

#[test]
fn the_inventorys_mirrors_take_the_place_of_a_presets() {
    let inventory = crate::inventory::tests::parse(
        "hosts: {a: 192.0.2.1}\nsources:\n  preset: china\n  images: http://plain:5000/k8s\n  mirrors:\n    ghcr.io: []\n    \
         Docker.io: [https://harbor.example.com/v2/hub/, 'http://nexus:8081/repository/hub']",
    );
    let registries = Sources::new(&inventory.unwrap().sources).registries(&Secrets::new(".".as_ref())).unwrap();
    let files = registries.files_for_containerd();
    let texts =
        files["hosts"].as_object().unwrap().iter().map(|(name, file)| format!("{name}\n{}", file.as_str().unwrap()));
    insta::assert_snapshot!(texts.collect::<Vec<_>>().join("\n"));
}
