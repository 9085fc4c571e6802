//! Wrappers for what serde cannot say by itself: a value's line, and short forms.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, SeqAccess, Visitor};

use super::Mistake;

/// Names by which these wrappers ask our deserializer for a line, and for a scalar's own text.
pub(super) const WITH_LINE: &str = "with line";
pub(super) const AS_WRITTEN: &str = "as written";

/// A value and the line that it stands on.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[serde(transparent)]
pub struct At<T> {
    #[serde(skip)]
    pub line: usize,
    pub value: T,
}

impl<T> At<T> {
    pub fn mistake(&self, message: impl ToString) -> Mistake {
        Mistake::at(self.line, message)
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for At<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for At<T> {}

impl<T: Hash> Hash for At<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pair<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Pair<T> {
            type Value = At<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value from a YAML document")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<At<T>, A::Error> {
                let both = pair.next_element()?.zip(pair.next_element()?);
                both.map(|(line, value)| At { line, value }).ok_or(de::Error::invalid_length(0, &self))
            }
        }

        deserializer.deserialize_newtype_struct(WITH_LINE, Pair(PhantomData))
    }
}

/// A list or mapping that has a short form in plain text.
#[derive(Debug, Clone)]
pub enum OrText<T> {
    Text(String),
    Full(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OrText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = OrText<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value")
            }

            fn visit_unit<E: de::Error>(self) -> Result<OrText<T>, E> {
                Err(E::custom("a value is missing here"))
            }

            fn visit_str<E>(self, text: &str) -> Result<OrText<T>, E> {
                Ok(OrText::Text(text.to_owned()))
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, full: D) -> Result<OrText<T>, D::Error> {
                T::deserialize(full).map(OrText::Full)
            }
        }

        deserializer.deserialize_newtype_struct(AS_WRITTEN, Either(PhantomData))
    }
}

/// A list, which may be written as its only item.
#[derive(Debug, Clone)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Option::deserialize(deserializer)? {
            None => Vec::new(),
            Some(OrText::Text(only)) => vec![T::deserialize(only.into_deserializer())?],
            Some(OrText::Full(items)) => items,
        }))
    }
}
