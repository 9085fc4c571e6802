//! The fields of a step: what each type accepts, before rendering and after.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor, value};

use crate::inventory::yaml::OrText;
use crate::model::AbsolutePath;

#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub key: &'static str,
    /// The shell variable that it sets. Fields that share one are alternatives.
    pub variable: &'static str,
    pub kind: Type,
    /// Absent if the field is required.
    pub default: Option<&'static str>,
}

impl Field {
    pub const fn required(key: &'static str, kind: Type) -> Self {
        Self { key, variable: key, kind, default: None }
    }

    pub const fn optional(key: &'static str, kind: Type) -> Self {
        Self::or(key, kind, "")
    }

    pub const fn or(key: &'static str, kind: Type, default: &'static str) -> Self {
        Self { key, variable: key, kind, default: Some(default) }
    }

    pub const fn into_variable(self, variable: &'static str) -> Self {
        Self { variable, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    Text,
    /// Text without a line break.
    Line,
    /// The name of a unit, user, package or the like: no space, slash or leading dash.
    Word,
    /// A list of words. An item that renders to nothing is left out.
    Words,
    /// The name of a template variable. Never rendered.
    Identifier,
    Path,
    Url,
    Mode,
    Number,
    Bool,
    Choice(&'static [&'static str]),
    /// Shell, which is never rendered.
    Shell,
    /// A mapping of environment variables.
    Environment,
    /// A file in the role's `templates/`, rendered.
    TemplateFile,
    /// A file in the role's `files/`, as it is.
    LiteralFile,
}

impl Type {
    /// `text` in the form that the shell expects, or what it should have been.
    pub fn check(self, text: &str) -> Result<String, String> {
        let is_plain = |extra: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let (is_valid, wanted) = match self {
            _ if text.contains('\0') => (false, "text without a NUL character"),
            Self::Text | Self::Shell | Self::Environment | Self::TemplateFile | Self::LiteralFile => (true, ""),
            Self::Line => (!text.contains(['\n', '\r']), "a single line"),
            Self::Word => (is_plain("-_.@:+"), "a name made of letters, digits and - _ . @ : +"),
            Self::Words => (is_plain("-_.:+~="), "names made of letters, digits and - _ . : + ~ ="),
            Self::Identifier => (is_identifier(text), "a name made of letters, digits and _"),
            Self::Url => (text.contains("://") && is_plain("-._~:/?&=%+$@,"), "a URL"),
            Self::Mode => {
                ((3..=4).contains(&text.len()) && text.chars().all(|c| c.is_digit(8)), "an octal mode, such as 0644")
            }
            Self::Number => (text.parse::<u32>().is_ok_and(|number| number.to_string() == text), "a whole number"),
            Self::Path => {
                return text
                    .parse::<AbsolutePath>()
                    .map(|path| path.to_string())
                    .map_err(|_| "an absolute path without `..`".into());
            }
            Self::Bool => {
                return crate::inventory::yaml::boolean(text)
                    .map(|flag| flag.to_string())
                    .ok_or("true or false".into());
            }
            Self::Choice(choices) => {
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
                return choice.map(ToString::to_string).ok_or(format!("one of: {}", choices.join(", ")));
            }
        };
        if is_valid { Ok(text.to_owned()) } else { Err(wanted.to_owned()) }
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A value as it is written, with every scalar as its text.
pub type Written<T> = OrText<Several<T>>;

#[derive(Debug, Clone)]
pub enum Several<T> {
    List(Vec<String>),
    Mapping(IndexMap<crate::inventory::yaml::At<String>, T>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Several<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Shape<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Shape<T> {
            type Value = Several<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a list or a mapping")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(value::SeqAccessDeserializer::new(items)).map(Several::List)
            }

            fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(value::MapAccessDeserializer::new(entries)).map(Several::Mapping)
            }
        }

        deserializer.deserialize_any(Shape(std::marker::PhantomData))
    }
}
