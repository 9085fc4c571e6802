//! Serde's view of the tree: the wanted type decides how a scalar reads.

use serde::de::value::{MapAccessDeserializer, UsizeDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::Mistake;
use super::loose::untyped;
use super::shapes::{AS_WRITTEN, WITH_LINE};
use super::tree::{Node, Value};

type Result<T> = std::result::Result<T, Mistake>;

pub fn read<T: DeserializeOwned>(node: &Node) -> Result<T> {
    read_with(std::marker::PhantomData, node)
}

/// Every value is read through here, so that a mistake gets the line of the innermost one.
fn read_with<'de, S: DeserializeSeed<'de>>(seed: S, node: &Node) -> Result<S::Value> {
    seed.deserialize(node).map_err(|mistake| mistake.or_at(node.line))
}

/// What `text` means as a boolean, in any of the spellings that Ansible and Kubernetes take.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

impl Node {
    fn is_not(&self, wanted: &str) -> Mistake {
        // The value is not quoted: it might be a password in the wrong place.
        let found = match &*self.value {
            _ if self.is_empty() => "nothing",
            Value::Scalar { .. } => "text",
            Value::List(_) => "a list",
            Value::Mapping(_) => "a mapping",
        };
        Mistake::at(self.line, format!("expected {wanted}, found {found}"))
    }

    fn text(&self, wanted: &str) -> Result<&str> {
        match &*self.value {
            Value::Scalar { text, .. } if !self.is_empty() => Ok(text),
            _ => Err(self.is_not(wanted)),
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let wanted = format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX);
            let number = self.text(&wanted)?.trim().parse();
            visitor.$visit(number.map_err(|_| Mistake::at(self.line, format!("expected {wanted}")))?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &*self.value {
            _ if self.is_empty() => visitor.visit_unit(),
            Value::Scalar { text, plain: false } => visitor.visit_str(text),
            Value::Scalar { text, plain: true } => untyped(text).deserialize_any(visitor).map_err(de::Error::custom),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Mapping(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let wanted = "true or false";
        visitor.visit_bool(boolean(self.text(wanted)?).ok_or_else(|| self.is_not(wanted))?)
    }

    whole_numbers!(deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.text("text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        match (name, &*self.value) {
            (WITH_LINE, _) => visitor.visit_seq(LineThenValue { line: Some(self.line), node: self }),
            (AS_WRITTEN, _) if self.is_empty() => visitor.visit_unit(),
            (AS_WRITTEN, Value::Scalar { text, plain: true }) => visitor.visit_str(text),
            // A visitor that cares can tell quoted text by its being owned.
            (AS_WRITTEN, Value::Scalar { text, plain: false }) => visitor.visit_string(text.clone()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &*self.value {
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            _ if self.is_empty() => visitor.visit_seq(Items([].iter())),
            _ => Err(self.is_not("a list").hint("write `[first, second]`, or one `- item` a line")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &*self.value {
            Value::Mapping(entries) => visitor.visit_map(Entries(entries)),
            _ if self.is_empty() => visitor.visit_map(Entries(&[])),
            _ => Err(self
                .is_not("a mapping")
                .hint("write one `key: value` a line, with a space after the colon and no dash")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, choices: &[&str], visitor: V) -> Result<V::Value> {
        match &*self.value {
            Value::Scalar { text, .. } if !self.is_empty() => {
                let choice = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text));
                visitor.visit_enum(choice.unwrap_or(text).into_deserializer())
            }
            Value::Mapping(one) if one.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(Entries(one))),
            _ => Err(self.is_not(&format!("exactly one of {}", choices.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|item| read_with(seed, item)).transpose()
    }
}

/// The entries still to be read.
struct Entries<'a>(&'a [(Node, Node)]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mistake;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.first().map(|(key, _)| read_with(seed, key)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (_, value) = self.0.split_off_first().expect("serde asks for a key before its value");
        read_with(seed, value)
    }
}

struct LineThenValue<'a> {
    line: Option<usize>,
    node: &'a Node,
}

impl<'de> de::SeqAccess<'de> for LineThenValue<'_> {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.line.take() {
            Some(line) => seed.deserialize(UsizeDeserializer::new(line)).map(Some),
            None => read_with(seed, self.node).map(Some),
        }
    }
}
