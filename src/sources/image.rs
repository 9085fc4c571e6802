//! Pulling an image to this machine, with no container engine.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::Body;

use super::registries::Door;
use super::web::{Cache, Web, body_of};
use super::{Registries, Stock};
use crate::model::{Image, Secret};

const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ACCEPTED: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// One architecture of an image.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packed {
    pub name: Image,
    pub arch: String,
    pub media_type: String,
    pub manifest: Blob,
    /// Its configuration and its layers.
    pub parts: Vec<Blob>,
}

/// A SHA-256 digest, in hex.
pub type Blob = String;

/// Tries each mirror, and then the registry itself.
pub(super) fn pull(
    registries: &Registries,
    image: &Image,
    arch: &str,
    web: &Web,
    cache: &Cache,
) -> Result<(Packed, Vec<Stock>)> {
    let mut failures = Vec::new();
    for door in registries.doors(image.parts().0) {
        let web = web.also_trusting(&door.authority);
        let mut visit = Visit { login: registries.basic_login(&door), pass: None, door: &door, image, web, cache };
        match visit.pull(arch) {
            Ok(pulled) => return Ok(pulled),
            Err(error) => failures.push(format!("{}: {error:#}", door.url)),
        }
    }
    bail!(failures.join("; "))
}

struct Visit<'a> {
    door: &'a Door,
    image: &'a Image,
    login: Option<Secret>,
    /// What the registry has last asked to be shown.
    pass: Option<Secret>,
    web: Web,
    cache: &'a Cache,
}

impl Visit<'_> {
    fn pull(&mut self, arch: &str) -> Result<(Packed, Vec<Stock>)> {
        let (mut stock, mut manifest) = self.manifest(self.image.parts().2)?;
        if let Some(all) = manifest["manifests"].as_array() {
            let fits = |entry: &&Value| entry["platform"]["os"] == "linux" && entry["platform"]["architecture"] == arch;
            let entry = all.iter().find(fits).with_context(|| format!("it is not built for {arch}"))?;
            (stock, manifest) = self.manifest(&format!("sha256:{}", digest_of(entry)?))?;
        }
        let layers = manifest["layers"].as_array().context("its manifest lists no layers")?;
        let mut stocks = Vec::new();
        for descriptor in [&manifest["config"]].into_iter().chain(layers) {
            let digest = digest_of(descriptor)?;
            let blob = self.cache.get(digest, || self.get(&format!("blobs/sha256:{digest}")));
            stocks.push(blob.with_context(|| format!("its part {digest:.12}"))?);
        }
        let built_for = &serde_json::from_str::<Value>(&stocks[0].text()?)?["architecture"];
        ensure!(built_for == arch, "it is not built for {arch}");
        let packed = Packed {
            name: self.image.clone(),
            arch: arch.to_owned(),
            media_type: manifest["mediaType"].as_str().unwrap_or(OCI_MANIFEST).to_owned(),
            manifest: stock.digest.clone(),
            parts: stocks.iter().map(|stock| stock.digest.clone()).collect(),
        };
        stocks.push(stock);
        Ok((packed, stocks))
    }

    fn manifest(&mut self, reference: &str) -> Result<(Stock, Value)> {
        let content = self.get(&format!("manifests/{reference}"))?.read_to_vec()?;
        let stock = self.cache.keep(&content[..], reference.strip_prefix("sha256:"))?;
        Ok((stock, serde_json::from_slice(&content).context("its manifest is not JSON")?))
    }

    fn get(&mut self, what: &str) -> Result<Body> {
        let (registry, path, _) = self.image.parts();
        // A mirror of several registries learns from `ns` which is meant.
        let namespace = if self.door.is_a_mirror { format!("?ns={registry}") } else { String::new() };
        let url = format!("{}/{path}/{what}{namespace}", self.door.url);
        let mut answer = self.web.ask(&url, &headers(ACCEPTED, &self.pass))?;
        if let Some(challenge) = answer.headers().get("www-authenticate").filter(|_| answer.status() == 401) {
            self.pass = self.answer(challenge.to_str()?)?;
            answer = self.web.ask(&url, &headers(ACCEPTED, &self.pass))?;
        }
        body_of(answer)
    }

    /// A registry wants the login itself, or a token that its own server gives for it.
    fn answer(&self, challenge: &str) -> Result<Option<Secret>> {
        if !challenge.to_ascii_lowercase().starts_with("bearer ") {
            return Ok(self.login.clone());
        }
        let field = |name: &str| {
            let pattern = Regex::new(&format!(r#"\b{name}="([^"]*)""#)).expect("this is a regular expression");
            Some(pattern.captures(challenge)?[1].to_owned())
        };
        let realm = field("realm").context("it names no server for tokens")?;
        ensure!(
            realm.starts_with("https:") || !self.door.url.starts_with("https:"),
            "it wants a login sent to {realm}, without TLS"
        );
        let scope = field("scope").unwrap_or(format!("repository:{}:pull", self.image.parts().1));
        let [scope, service] = [scope, field("service").unwrap_or_default()]
            .map(|text| utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string());
        let url = format!("{realm}{}scope={scope}&service={service}", if realm.contains('?') { '&' } else { '?' });
        let granted = body_of(self.web.ask(&url, &headers("application/json", &self.login))?);
        let granted: Value =
            serde_json::from_slice(&granted.with_context(|| format!("{realm} gives no token"))?.read_to_vec()?)?;
        Ok(granted["token"]
            .as_str()
            .or(granted["access_token"].as_str())
            .map(|token| Secret::new(format!("Bearer {token}"))))
    }
}

fn headers<'a>(accepted: &'a str, pass: &'a Option<Secret>) -> Vec<(&'a str, &'a str)> {
    [("accept", accepted)].into_iter().chain(pass.iter().map(|pass| ("authorization", pass.expose()))).collect()
}

fn digest_of(descriptor: &Value) -> Result<&str> {
    descriptor["digest"]
        .as_str()
        .and_then(|digest| digest.strip_prefix("sha256:"))
        .context("a part of it has no SHA-256 digest")
}
