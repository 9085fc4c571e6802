use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::name::{is_dns_name, is_word};

checked_text!(
    /// The key of a node's label or taint.
    LabelKey,
    |text| {
        let (prefix, name) = text.split_once('/').unwrap_or(("none", text));
        if is_dns_name(prefix) && prefix == prefix.to_lowercase() && is_word(name, "-_.", 63) {
            Ok(text.to_owned())
        } else {
            Err(format!("`{text}` is not a key that Kubernetes accepts, such as disk or example.com/disk"))
        }
    }
);

checked_text!(
    /// The value of a node's label or taint.
    LabelValue,
    |text| if text.is_empty() || is_word(text, "-_.", 63) {
        Ok(text.to_owned())
    } else {
        Err(format!("`{text}` is not a value that Kubernetes accepts: use up to 63 letters, digits, `-`, `_` and `.`"))
    }
);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// `key[=value]:Effect`, as kubectl spells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Taint {
    pub key: LabelKey,
    pub value: LabelValue,
    pub effect: Effect,
}

impl Taint {
    /// A node holds at most one taint for each key and effect.
    pub fn same_slot(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

impl FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
        let effect = [Effect::NoSchedule, Effect::PreferNoSchedule, Effect::NoExecute]
            .into_iter()
            .find(|known| format!("{known:?}").eq_ignore_ascii_case(effect))
            .ok_or(format!("the taint `{text}` must end in :NoSchedule, :PreferNoSchedule or :NoExecute"))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self { key: key.parse()?, value: value.parse()?, effect })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.as_str().is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

serde_as_text!(Taint);
