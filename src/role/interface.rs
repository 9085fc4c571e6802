//! What a role takes from the inventory, needs from other roles, and gives to them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::field::is_identifier;
use super::step::Step;
use super::types::{Base, Type, secret_source};
use super::{CONTEXT, NODE_CONTEXT, NODE_SECRETS};
use crate::inventory::Pattern;
use crate::inventory::yaml::{At, Loose, Mistake};
use crate::model::RoleName;

pub type Declared<T> = IndexMap<At<String>, T>;

#[derive(Debug, Default, Serialize)]
pub struct Interface {
    pub takes: Declared<Parameter>,
    pub needs: Declared<Need>,
    pub gives: Declared<Given>,
}

/// Declares a struct with a type and a description, which serde cannot flatten in without losing lines.
macro_rules! typed {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            #[serde(rename = "type")]
            base: Base,
            #[serde(default)]
            of: Option<Base>,
            #[serde(default)]
            secret: bool,
            #[serde(default)]
            pub description: String,
            $($(#[$meta])* pub $field: $type),*
        }

        impl $name {
            pub fn kind(&self) -> Type {
                Type { base: self.base, of: self.of, holds_secrets: self.secret }
            }
        }
    };
}

typed!(Parameter {
    #[serde(default)]
    default: Option<Loose>,
    /// May be left undefined.
    #[serde(default)]
    optional: bool,
});

typed!(Need {
    from: RoleName,
    /// The giver's name for it, if that is another.
    #[serde(default)]
    name: Option<String>,
    /// Which of the giver's hosts.
    #[serde(default)]
    on: Option<Pattern>,
    /// From every such host, as a map by host name.
    #[serde(default)]
    gather: bool,
});

typed!(Given {});

impl Interface {
    /// The names that templates may use, each with its type.
    pub(super) fn inputs(&self) -> impl Iterator<Item = (&At<String>, Type)> {
        let gathered = |need: &Need| Type { holds_secrets: need.kind().is_secret(), ..Type::plain(Base::Map) };
        let needed = move |need: &Need| if need.gather { gathered(need) } else { need.kind() };
        self.takes
            .iter()
            .map(|(name, taken)| (name, taken.kind()))
            .chain(self.needs.iter().map(move |(name, need)| (name, needed(need))))
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        let needs = self.needs.iter().map(|(name, need)| (name, need.kind()));
        let gives = self.gives.iter().map(|(name, given)| (name, given.kind()));
        for (name, kind) in self.takes.iter().map(|(name, taken)| (name, taken.kind())).chain(needs).chain(gives) {
            check_name(name)?;
            if (kind.of.is_some() || kind.holds_secrets) && !matches!(kind.base, Base::List | Base::Map) {
                return Err(name.mistake("only a list or a map has `of` or `secret`"));
            }
        }
        if let Some(name) = self.needs.keys().find(|name| self.takes.contains_key(*name)) {
            return Err(name.mistake(format!("`{}` is both taken and needed", name.value)));
        }
        for (name, taken) in &self.takes {
            let accepted = taken
                .default
                .as_ref()
                .map(|default| taken.kind().accept(default, &mut |value| secret_source(value).map(|_| String::new())));
            accepted
                .transpose()
                .map_err(|why| name.mistake(format!("the default of `{}` is wrong: {why}", name.value)))?;
        }
        Ok(())
    }

    /// Each given value must come from a step that always runs, and runs once.
    pub(super) fn check_givers(&self, steps: &[Step]) -> Result<(), Mistake> {
        for name in self.gives.keys() {
            let Some(step) = steps.iter().find(|step| step.captures() == Some(name)) else {
                let mistake = name.mistake(format!("no step captures `{}`, which this role gives", name.value));
                return Err(mistake.hint(format!("add a step such as `capture: {{name: {}, run: …}}`", name.value)));
            };
            if step.when.is_some() {
                let mistake = Mistake::at(
                    step.line,
                    format!("this step gives `{}` to other roles, and might be skipped", name.value),
                );
                return Err(mistake.hint("take its `when` away: what a role gives, it always gives"));
            }
        }
        Ok(())
    }
}

pub(super) fn check_name(name: &At<String>) -> Result<(), Mistake> {
    if !is_identifier(name) {
        return Err(name.mistake(format!("`{}` cannot name a value", name.value)).hint("use letters, digits and `_`"));
    }
    if CONTEXT.contains(&name.as_str()) || [NODE_CONTEXT, NODE_SECRETS, "item", "changed"].contains(&name.as_str()) {
        return Err(name.mistake(format!("templates already know `{}`", name.value)).hint("choose another name"));
    }
    Ok(())
}
