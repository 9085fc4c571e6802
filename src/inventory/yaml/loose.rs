//! A value whose type is not known until something asks for it.

use std::fmt;

use indexmap::IndexMap;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::shapes::AS_WRITTEN;
use super::{At, BARE, boolean};

/// Scalars keep their text, so that `no` can still turn out to be Norway.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Loose {
    #[default]
    Nothing,
    /// `plain` means unquoted.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Loose>),
    Mapping(IndexMap<At<String>, Loose>),
}

impl Loose {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The value as YAML would have it with no type to go by.
    pub fn json(&self) -> Value {
        self.convert(&untyped)
    }

    /// For `write`, which then spells it as it was spelt.
    pub fn as_written(&self) -> Value {
        let is_yes_or_no = |text: &str| boolean(text).is_some() && text.to_lowercase().parse::<bool>().is_err();
        self.convert(&|text| if is_yes_or_no(text) { format!("{BARE}{text}").into() } else { untyped(text) })
    }

    fn convert(&self, plain: &dyn Fn(&str) -> Value) -> Value {
        match self {
            Self::Nothing => Value::Null,
            Self::Scalar { text, plain: true } => plain(text),
            Self::Scalar { text, plain: false } => text.as_str().into(),
            Self::List(items) => items.iter().map(|item| item.convert(plain)).collect(),
            Self::Mapping(entries) => {
                Value::Object(entries.iter().map(|(key, value)| (key.value.clone(), value.convert(plain))).collect())
            }
        }
    }
}

/// What unquoted text stands for. A number must read back as the same text, which 1.30 and 0644 do not.
pub(super) fn untyped(text: &str) -> Value {
    let number = text.parse::<serde_json::Number>().ok().filter(|number| number.to_string() == text);
    boolean(text).map(Value::Bool).or(number.map(Value::Number)).unwrap_or_else(|| text.into())
}

impl Serialize for Loose {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Loose {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(AS_WRITTEN, AnyShape)
    }
}

struct AnyShape;

impl<'de> Visitor<'de> for AnyShape {
    type Value = Loose;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Loose, E> {
        Ok(Loose::Nothing)
    }

    fn visit_str<E>(self, text: &str) -> Result<Loose, E> {
        Ok(Loose::Scalar { text: text.to_owned(), plain: true })
    }

    fn visit_string<E>(self, text: String) -> Result<Loose, E> {
        Ok(Loose::Scalar { text, plain: false })
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, collection: D) -> Result<Loose, D::Error> {
        collection.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Loose, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(items)).map(Loose::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Loose, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(entries)).map(Loose::Mapping)
    }
}
