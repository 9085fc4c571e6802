//! Encryption at rest: which keys an API server reads and writes with, and which etcd's values need.

use serde_json::{Value, json};

use super::{Etcd, SharedFile};
use crate::inventory::yaml::Document;
use crate::report::{Problem, Result};

/// An EncryptionConfiguration. It holds keys, so it has no `Debug`. Without one, everything is in the clear.
#[derive(Clone, Default, PartialEq)]
pub struct Encryption(Vec<Rule>);

#[derive(Clone, PartialEq)]
struct Rule {
    resource: String,
    /// The first one writes.
    keys: Vec<Key>,
}

/// A provider, with just one of its keys.
#[derive(Clone, PartialEq)]
struct Key {
    provider: String,
    body: Value,
}

impl Key {
    fn identity() -> Self {
        Self { provider: "identity".to_owned(), body: json!({}) }
    }

    fn name(&self) -> &str {
        self.body["keys"][0]["name"].as_str().or(self.body["name"].as_str()).unwrap_or_default()
    }

    /// A KMS plugin may move to another socket, and stay the same.
    fn is(&self, other: &Self) -> bool {
        self.provider == other.provider && self.name() == other.name() && self.body["keys"] == other.body["keys"]
    }

    /// `start` is how a value in etcd starts: `k8s:enc:PROVIDER:VERSION:NAME:`, which may have been cut short.
    fn wrote(&self, start: &[u8]) -> bool {
        let parts: Vec<_> = start.splitn(6, |byte| *byte == b':').collect();
        match parts[..] {
            [b"k8s", b"enc", provider, _, name, _] => {
                provider == self.provider.as_bytes() && name == self.name().as_bytes()
            }
            [b"k8s", b"enc", provider, _, cut] => {
                provider == self.provider.as_bytes() && self.name().as_bytes().starts_with(cut)
            }
            _ => self.provider == "identity",
        }
    }

    fn refusal(&self, resource: &str, how: &str) -> Problem {
        let rewrite = format!("rewrite them with `kubectl get {resource} -A -o json | kubectl replace -f -`");
        match self.provider.as_str() {
            "identity" => Problem::new(format!("`identity` cannot be left out of the encryption of {resource}"))
                .cause(format!("{resource} are {how} in the clear"))
                .hint(format!("list `identity: {{}}` after your key and apply that; {rewrite}; then take it out")),
            _ => Problem::new(format!(
                "the encryption key {} cannot be removed or changed: it is still in use",
                self.name()
            ))
            .cause(format!("{resource} are {how} with it"))
            .hint(format!("keep it, after the new key, and apply that; {rewrite}; then take it out")),
        }
    }
}

impl Encryption {
    pub fn parse(file: &SharedFile) -> Result<Self> {
        // The parser's own message might quote a key.
        let bad = || Problem::new(format!("{} is not an EncryptionConfiguration", file.path));
        let document: Value =
            Document::new(&file.path, &String::from_utf8_lossy(&file.content)).read().map_err(|_| bad())?;
        let mut rules = Vec::new();
        for entry in document["resources"].as_array().ok_or_else(bad)? {
            let providers =
                entry["providers"].as_array().ok_or_else(bad)?.iter().filter_map(Value::as_object).flatten();
            let keys = providers.flat_map(|(provider, body)| {
                let bodies = match body["keys"].as_array() {
                    Some(keys) => keys.iter().map(|key| json!({"keys": [key]})).collect(),
                    None if body.is_null() => vec![json!({})],
                    None => vec![body.clone()],
                };
                bodies.into_iter().map(|body| Key { provider: provider.clone(), body })
            });
            let keys = Some(keys.collect::<Vec<_>>()).filter(|keys| !keys.is_empty()).ok_or_else(bad)?;
            let resources = entry["resources"].as_array().ok_or_else(bad)?.iter().filter_map(Value::as_str);
            rules.extend(resources.map(|resource| Rule { resource: resource.to_owned(), keys: keys.clone() }));
        }
        Ok(Self(rules))
    }

    /// Refuses to go on to `next` if that could not read all that this has written, or is writing.
    pub async fn may_become(&self, next: &Self, etcd: Etcd<'_>, prefix: &str) -> Result<()> {
        for (resource, lost) in self.lost_to(next)? {
            // Where other kinds are kept does not follow from their names.
            let is_plain = ["secrets", "configmaps"].contains(&resource);
            let starts =
                etcd.value_starts(&if is_plain { format!("{prefix}/{resource}") } else { prefix.to_owned() }).await?;
            let mut judged = lost.iter().filter(|key| is_plain || key.provider != "identity");
            if let Some(key) = judged.find(|key| starts.iter().any(|start| key.wrote(start))) {
                return Err(key.refusal(resource, "stored"));
            }
        }
        Ok(())
    }

    /// Whether `next` has every key that this has.
    pub fn is_read_by(&self, next: &Self) -> bool {
        self.lost_to(next).is_ok_and(|losses| losses.is_empty())
    }

    /// API servers change one at a time, and may be put back. So before any writes with a new key, all
    /// must read with it: this is `next`, still writing as we do. `None` if there is no new key to write with.
    pub fn on_the_way_to(&self, next: &Self) -> Option<Vec<u8>> {
        let is_known =
            |rule: &Rule| self.keys_for(&rule.resource).iter().any(|key| key.is(&next.keys_for(&rule.resource)[0]));
        if next.0.iter().all(is_known) {
            return None;
        }
        // Our own narrower rules come first, as the API server wants them to.
        let narrower = self
            .0
            .iter()
            .filter(|rule| !rule.resource.contains('*') && next.0.iter().all(|other| other.resource != rule.resource));
        let entry = |rule: &Rule| {
            let writer = self.keys_for(&rule.resource).swap_remove(0);
            let readers = next.keys_for(&rule.resource).into_iter().filter(|key| !key.is(&writer));
            let providers: Vec<_> =
                [writer.clone()].into_iter().chain(readers).map(|key| json!({key.provider: key.body})).collect();
            json!({"resources": [rule.resource], "providers": providers})
        };
        let resources: Vec<_> = narrower.chain(&next.0).map(entry).collect();
        let document = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
        Some(format!("{document:#}\n").into_bytes())
    }

    /// For each resource, the keys that `next` lacks. The one that writes must never be among them.
    fn lost_to<'s>(&'s self, next: &'s Self) -> Result<Vec<(&'s str, Vec<Key>)>> {
        let mut losses = Vec::<(&str, _)>::new();
        for resource in self.0.iter().chain(&next.0).map(|rule| rule.resource.as_str()) {
            let (keys, kept) = (self.keys_for(resource), next.keys_for(resource));
            let lost: Vec<_> = keys.iter().filter(|key| !kept.iter().any(|other| other.is(key))).cloned().collect();
            match lost.first() {
                Some(writer) if writer.is(&keys[0]) => return Err(writer.refusal(resource, "being written")),
                Some(_) if losses.iter().all(|(known, _)| *known != resource) => losses.push((resource, lost)),
                _ => {}
            }
        }
        Ok(losses)
    }

    fn keys_for(&self, resource: &str) -> Vec<Key> {
        let any_of_its_group = format!("*.{}", resource.split_once('.').map_or("", |(_, group)| group));
        let rule = self.0.iter().find(|rule| [resource, &any_of_its_group, "*.*"].contains(&rule.resource.as_str()));
        rule.map_or(vec![Key::identity()], |rule| rule.keys.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `identity`, or NAME=SECRET.
    fn with(keys: &str) -> Encryption {
        let provider = |word: &str| match word.split_once('=') {
            Some((name, secret)) => json!({"aescbc": {"keys": [{"name": name, "secret": secret}]}}),
            None => json!({"identity": {}}),
        };
        let providers: Vec<_> = keys.split(' ').map(provider).collect();
        read(json!({"resources": [{"resources": ["secrets"], "providers": providers}]}).to_string().into())
    }

    fn read(content: Vec<u8>) -> Encryption {
        Encryption::parse(&SharedFile { path: "keys.yaml".into(), content }).unwrap()
    }

    #[test]
    fn a_new_key_is_read_everywhere_before_it_is_written_anywhere() {
        assert!(Encryption::default().on_the_way_to(&with("a=1 identity")).map(read) == Some(with("identity a=1")));
        assert!(with("a=1").on_the_way_to(&with("b=2 a=1")).map(read) == Some(with("a=1 b=2")));
        assert!(with("a=1 b=2").on_the_way_to(&with("b=2 a=1")).is_none());
    }

    #[test]
    fn the_key_that_writes_is_never_lost() {
        for (from, to) in [(with("a=1"), with("b=2")), (with("a=1"), with("a=2")), (with("a=1"), Encryption::default())]
        {
            assert!(from.lost_to(&to).err().unwrap().message().starts_with("the encryption key a cannot be removed"));
        }
        assert!(Encryption::default().lost_to(&with("a=1")).err().unwrap().message().starts_with("`identity` cannot"));
        assert_eq!(with("b=2 a=1").lost_to(&with("b=2")).unwrap()[0].1[0].name(), "a");
    }

    #[test]
    fn a_value_names_its_key() {
        let keys = with("a=1 identity").keys_for("secrets");
        let writers = |start: &[u8]| keys.iter().map(|key| key.wrote(start)).collect::<Vec<_>>();
        assert_eq!(writers(b"k8s:enc:aescbc:v1:a:\xff:"), [true, false]);
        assert_eq!(writers(b"k8s:enc:aescbc:v1:ab:\xff"), [false, false]);
        assert_eq!(writers(b"k8s\0\n:v1"), [false, true]);
    }
}
