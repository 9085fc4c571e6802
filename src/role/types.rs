//! The types of the values that roles take, need and give.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inventory::yaml::{Document, Loose, boolean};
use crate::model::{AbsolutePath, Secret, SecretSource};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Base {
    String,
    Int,
    Bool,
    Path,
    Ip,
    Cidr,
    Version,
    Secret,
    List,
    Map,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Type {
    pub base: Base,
    /// For a list or a map, what it holds. Without this it holds anything.
    pub of: Option<Base>,
    /// For a list or a map of anything: whether there are secrets in it, which makes all of it secret.
    pub holds_secrets: bool,
}

/// What makes a secret of what stands for it.
pub type Unlock<'a> = &'a mut dyn FnMut(&Loose) -> Result<String, String>;

impl Type {
    pub fn plain(base: Base) -> Self {
        Self { base, of: None, holds_secrets: false }
    }

    pub fn is_secret(self) -> bool {
        self.holds_secrets || self.base == Base::Secret || self.of == Some(Base::Secret)
    }

    /// `value` as this type, or what it should have been. The value is never repeated: it may be secret.
    pub fn accept(self, value: &Loose, unlock: Unlock) -> Result<Value, String> {
        let wrong = || format!("expected {}", self.described());
        let mut item = |item: &Loose| match self.of {
            Some(base @ (Base::List | Base::Map | Base::Secret)) => {
                Self { base, of: None, ..self }.accept(item, unlock)
            }
            Some(base) => Self::plain(base).accept(item, unlock).map_err(|_| wrong()),
            None if self.holds_secrets => unlocked(item, unlock),
            None if names_a_secret(item) => {
                Err("it holds a secret, so the role must take it with `secret: true`".to_owned())
            }
            None => Ok(item.json()),
        };
        match (self.base, value) {
            (Base::List, Loose::List(items)) => items.iter().map(item).collect(),
            (Base::Map, Loose::Mapping(entries)) => entries
                .iter()
                .map(|(key, value)| Ok((key.value.clone(), item(value)?)))
                .collect::<Result<_, _>>()
                .map(Value::Object),
            (Base::Secret, _) => unlock(value).map(Value::String),
            (base, Loose::Scalar { text, .. }) => scalar(base, text).ok_or_else(wrong),
            _ => Err(wrong()),
        }
    }

    /// What a command printed, as this type. A list is JSON or one item a line; a map is JSON or YAML.
    pub fn parse(self, output: &str) -> Result<Value, String> {
        let output = output.trim_end_matches('\n');
        let quoted = |text: &str| Loose::Scalar { text: text.to_owned(), plain: false };
        let value = match self.base {
            Base::List if !output.starts_with('[') => Loose::List(output.lines().map(quoted).collect()),
            Base::List | Base::Map => Document::new("", output).read().unwrap_or_default(),
            _ => quoted(output),
        };
        let keep_secret = &mut |value: &Loose| {
            value.text().map(|text| Secret::new(text.to_owned()).expose().to_owned()).ok_or("expected text".into())
        };
        self.accept(&value, keep_secret)
    }

    /// A value to try a template with.
    pub fn sample(self) -> Value {
        match self.base {
            Base::String | Base::Secret => "sample".into(),
            Base::Int => 1.into(),
            Base::Bool => true.into(),
            Base::Path => "/sample".into(),
            Base::Ip => "192.0.2.1".into(),
            Base::Cidr => "192.0.2.0/24".into(),
            Base::Version => "1.0.0".into(),
            Base::List => Value::Array(Vec::new()),
            Base::Map => Value::Object(Default::default()),
        }
    }

    fn described(self) -> String {
        match self.base {
            Base::String | Base::Secret => "text",
            Base::Int => "a whole number",
            Base::Bool => "true or false",
            Base::Path => "an absolute path",
            Base::Ip => "an IP address",
            Base::Cidr => "an address range, such as 10.0.0.0/24",
            Base::Version => "a version, such as 1.2.3",
            Base::List | Base::Map => return format!("a {self}"),
        }
        .to_owned()
    }
}

fn scalar(base: Base, text: &str) -> Option<Value> {
    let trimmed = text.trim();
    let is_version = || {
        let bare = trimmed.trim_start_matches('v');
        bare.starts_with(|c: char| c.is_ascii_digit())
            && bare.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~".contains(c))
    };
    match base {
        Base::String => Some(text.into()),
        // A leading zero may mean octal, so it is not guessed at.
        Base::Int => trimmed.parse::<i64>().ok().filter(|number| number.to_string() == trimmed).map(Value::from),
        Base::Bool => boolean(trimmed).map(Value::from),
        Base::Path => text.parse::<AbsolutePath>().ok().map(|path| path.as_str().into()),
        Base::Ip => trimmed.parse::<IpAddr>().ok().map(|_| trimmed.into()),
        Base::Cidr => trimmed.parse::<ipnet::IpNet>().ok().map(|_| trimmed.into()),
        Base::Version => is_version().then(|| trimmed.into()),
        Base::Secret | Base::List | Base::Map => None,
    }
}

/// `value`, with each secret in it in the place of where it comes from.
fn unlocked(value: &Loose, unlock: Unlock) -> Result<Value, String> {
    match value {
        _ if secret_source(value).is_ok() => unlock(value).map(Value::String),
        Loose::List(items) => items.iter().map(|item| unlocked(item, unlock)).collect(),
        Loose::Mapping(entries) => entries
            .iter()
            .map(|(key, inner)| Ok((key.value.clone(), unlocked(inner, unlock)?)))
            .collect::<Result<_, _>>()
            .map(Value::Object),
        _ => Ok(value.json()),
    }
}

/// Whether there is an `{env: NAME}` in it. `{env: prod}`, `{file: …}` and `{command: …}` may well be data.
pub fn names_a_secret(value: &Loose) -> bool {
    match (secret_source(value), value) {
        (Ok(SecretSource::Env(name)), _) => name == name.to_uppercase(),
        (_, Loose::List(items)) => items.iter().any(names_a_secret),
        (_, Loose::Mapping(entries)) => entries.values().any(names_a_secret),
        _ => false,
    }
}

/// Where a secret comes from, as an inventory or a default says it.
pub fn secret_source(value: &Loose) -> Result<SecretSource, String> {
    let only = match value {
        Loose::Mapping(entries) if entries.len() == 1 => {
            entries.first().and_then(|(key, value)| Some((key.as_str(), value.text()?)))
        }
        _ => None,
    };
    let source = only.and_then(|(key, text)| serde_json::from_value(serde_json::json!({key: text})).ok());
    source.ok_or("a secret is not written out: use {env: NAME}, {file: PATH} or {command: LINE}".to_owned())
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.holds_secrets { "secret " } else { "" })?;
        self.base.serialize(&mut *f)?;
        self.of.iter().try_for_each(|of| f.write_str(" of ").and_then(|()| of.serialize(&mut *f)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn accept(base: Base, of: Option<Base>, yaml: &str) -> Result<Value, String> {
        let value: Loose = Document::new("", yaml).read().unwrap();
        Type { of, ..Type::plain(base) }
            .accept(&value, &mut |value| secret_source(value).map(|source| format!("{source:?}")))
    }

    #[test]
    fn the_type_decides_how_bare_text_reads() {
        assert_eq!(accept(Base::List, Some(Base::String), "[no, 1.10, 007]"), Ok(json!(["no", "1.10", "007"])));
        assert_eq!(accept(Base::Map, Some(Base::Bool), "{a: no, b: 'Yes'}"), Ok(json!({"a": false, "b": true})));
        assert_eq!(accept(Base::Version, None, "1.10"), Ok(json!("1.10")));
        assert_eq!(accept(Base::Int, None, "'42'"), Ok(json!(42)));
    }

    #[test]
    fn a_value_of_another_type_is_refused_without_being_repeated() {
        for (base, yaml) in [
            (Base::Int, "010"),
            (Base::Path, "etc"),
            (Base::Ip, "10.0.0.256"),
            (Base::Cidr, "10.0.0.1"),
            (Base::List, "one"),
            (Base::Secret, "hunter2"),
        ] {
            assert!(!accept(base, None, yaml).unwrap_err().contains(yaml), "{yaml}");
        }
    }

    #[test]
    fn a_secret_inside_a_map_is_fetched_or_refused_but_never_taken_for_data() {
        let yaml = "{user: app, labels: {a: b}, password: {env: DB_PASSWORD}}";
        assert!(accept(Base::Map, None, yaml).unwrap_err().contains("`secret: true`"));

        let (value, holder) =
            (Document::new("", yaml).read().unwrap(), Type { holds_secrets: true, ..Type::plain(Base::Map) });
        let fetched = holder.accept(&value, &mut |_| Ok("hunter2".to_owned()));
        assert_eq!(fetched, Ok(json!({"user": "app", "labels": {"a": "b"}, "password": "hunter2"})));
    }

    #[test]
    fn output_becomes_lists_and_maps() {
        let list = Type { of: Some(Base::Int), ..Type::plain(Base::List) };
        assert_eq!(list.parse("1\n2\n"), Ok(json!([1, 2])));
        assert_eq!(list.parse("[1, 2]\n"), Ok(json!([1, 2])));
        assert_eq!(list.parse(""), Ok(json!([])));
        assert_eq!(Type::plain(Base::Map).parse(r#"{"a": [1]}"#), Ok(json!({"a": [1]})));
    }
}
