//! Which variables can be carried over. No secret gets past this stage.

use super::ansible::{Source, Variable};
use super::connection;
use super::notes::Notes;
use super::secrets::{self, Secrets};
use crate::inventory::yaml::{Loose, boolean};

const JINJA: &str = "left out, as kubewright does not render Jinja in an inventory";
const TAGGED: &str = "left out, as their YAML tags are unknown";
const BECOME: &str = "left out, as kubewright always becomes root with sudo";
const ANSIBLES_OWN: &str = "left out, as only Ansible reads them";

/// Takes away the values that would mean something else to us, and puts `{env: NAME}` in the place of secrets.
pub fn screen(source: &mut Source, notes: &mut Notes) {
    let mut secrets = Secrets::default();
    for (name, Variable { value: slot, place }) in source.variables_mut() {
        let Some(mut value) = slot.take().filter(|value| !is_our_way(name, value)) else { continue };
        if connection::is_password(name) {
            let is_set = value != Loose::Nothing && value.text() != Some("");
            *slot = is_set.then(|| secrets.stand_in(name, &value, place, notes));
        } else if let Some(why) = obstacle_in_name(name).or_else(|| obstacle_in(&value)) {
            notes.add(why, name);
        } else {
            untag(&mut value);
            secrets::each(name, &mut value, &mut |path, secret| *secret = secrets.stand_in(path, secret, place, notes));
            *slot = Some(value);
        }
    }
}

/// Whether the variable asks for what kubewright does unasked.
fn is_our_way(name: &str, value: &Loose) -> bool {
    match (name, value.text().unwrap_or_default()) {
        ("ansible_become" | "ansible_sudo", text) => boolean(text) == Some(true) || text == "1",
        ("ansible_become_user" | "ansible_sudo_user", "root") | ("ansible_become_method", "sudo") => true,
        _ => false,
    }
}

fn obstacle_in_name(name: &str) -> Option<&'static str> {
    let setting = name.strip_prefix("ansible_").filter(|_| !connection::reads(name))?;
    Some(if setting.starts_with("become") || setting.starts_with("sudo") { BECOME } else { ANSIBLES_OWN })
}

fn obstacle_in(value: &Loose) -> Option<&'static str> {
    let in_text = |text: &str| {
        let encloses = |(open, close)| text.split_once(open).is_some_and(|(_, rest)| rest.contains(close));
        [("{{", "}}"), ("{%", "%}"), ("{#", "#}")].into_iter().any(encloses).then_some(JINJA)
    };
    match (tagged(value), value) {
        (Some(("!unsafe" | "!vault" | "!vault-encrypted", _)), _) | (_, Loose::Nothing) => None,
        (Some(_), _) => Some(TAGGED),
        (_, Loose::Scalar { text, .. }) => in_text(text),
        (_, Loose::List(items)) => items.iter().find_map(obstacle_in),
        (_, Loose::Mapping(entries)) => entries.iter().find_map(|(key, value)| in_text(key).or(obstacle_in(value))),
    }
}

fn tagged(value: &Loose) -> Option<(&str, &Loose)> {
    let Loose::Mapping(entries) = value else { return None };
    entries.first().filter(|(key, _)| entries.len() == 1 && key.starts_with('!')).map(|(key, value)| (&***key, value))
}

/// To us all text is `!unsafe`, and what is under `!vault` shows by its first word.
fn untag(value: &mut Loose) {
    if let Some((_, inner)) = tagged(value) {
        *value = inner.clone();
    }
    match value {
        Loose::List(items) => items.iter_mut().for_each(untag),
        Loose::Mapping(entries) => entries.values_mut().for_each(untag),
        _ => {}
    }
}
