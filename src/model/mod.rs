//! Small values that are valid by construction.

/// Gives a type with `FromStr` and `Display` the same form in YAML and JSON.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.trim().parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// A string type that holds only what `$check` lets through, in the form that it returns.
macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let check: fn(&str) -> Result<String, String> = $check;
                check(text).map(Self)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        serde_as_text!($type);
    };
}

mod address;
mod check_name;
pub mod folders;
mod image;
mod label;
mod name;
mod range;
mod secret;
mod version;

pub use address::{Address, Authority, ImageRepository, ProxyException, RegistryName, Url};
pub use check_name::CheckName;
pub use image::Image;
pub use label::{Effect, LabelKey, LabelValue, Taint};
pub use name::{AbsolutePath, GroupName, Name, RoleName, SshWord};
pub use range::{Cidr, Ranges};
pub use secret::{Secret, SecretSource, Secrets, random_word};
pub use version::{Minor, Version, VersionPrefix, WantedVersion};

/// Lays `over` on `base`: mappings merge key by key, and anything else replaces.
pub fn merge(base: &mut serde_json::Value, over: &serde_json::Value) {
    match (base, over) {
        (serde_json::Value::Object(base), serde_json::Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(serde_json::Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

checked_text!(
    /// A SHA-256 digest, in hex.
    Checksum,
    |text| match text.to_lowercase().trim_start_matches("sha256:") {
        bare if bare.len() == 64 && bare.chars().all(|digit| digit.is_ascii_hexdigit()) => Ok(bare.to_owned()),
        _ => Err(format!("`{text}` is not a SHA-256 digest: 64 hex digits")),
    }
);

/// The SHA-256 of `data`, in hex.
pub fn digest(data: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(data))
}
