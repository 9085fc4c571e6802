//! `init`: a first inventory.

use std::fs::File;
use std::io::Write;

use anyhow::Context;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::arguments::Init;
use super::login::{self, given};
use super::session::Session;
use super::{Exit, show};
use crate::cluster::Fleet;
use crate::cluster::discover::{self, Discovery};
use crate::inventory::yaml::Document;
use crate::inventory::{Inventory, Preset};
use crate::report::{Problem, Result};
use crate::ssh::template;

pub async fn run(session: &Session, arguments: Init) -> Result<Exit> {
    let path = &session.options.file;
    if path.exists() {
        return Err(Problem::new(format!("{} exists already", path.display())).hint("name another file with -f"));
    }
    let ssh = arguments.login.as_written()?;
    let mut sources =
        given(json!({"packages": arguments.packages, "containerd": arguments.containerd, "images": arguments.images}));

    let mut values = json!({"name": arguments.name, "ssh": ssh});
    if !arguments.addresses.is_empty() {
        let found = look(session, &arguments, &ssh, &sources).await?;
        if found.preset != Preset::Upstream {
            sources["preset"] = json!(found.preset);
        }
        values["kubernetes"] = json!(found.version);
        values["hosts"] = json!(found.hosts);
    }
    values["sources"] = sources;

    let mut templates = minijinja::Environment::new();
    templates.add_filter("flow", flow);
    let text =
        templates.render_str(template!("inventory.yaml.j2"), Serde(values)).context("cannot render the inventory")?
            + "\n";
    Inventory::parse(&Document::new(path.display(), &text), path)?;
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))?;

    let advice = if arguments.addresses.is_empty() { "Put your hosts in it" } else { "Look it over" };
    let text =
        || format!("Wrote {}. {advice}, then run:\n  kubewright apply{}\n", path.display(), show::file_option(path));
    session.print(&json!({"inventory": path}), text);
    Ok(Exit::Done)
}

/// Logs in through an inventory that has only the hosts.
async fn look(session: &Session, arguments: &Init, ssh: &Value, sources: &Value) -> Result<Discovery> {
    let hosts: serde_json::Map<_, _> =
        arguments.addresses.iter().map(|address| (format!("{address:.63}"), json!(address))).collect();
    let mut inventory = login::inventory(json!({"hosts": hosts, "ssh": ssh, "sources": sources}))?;
    session.ask_passwords(&mut inventory)?;
    session.start_log("init");
    let fleet = Fleet::new(&inventory, &inventory.hosts, &session.reporter)?;
    session.with(&fleet, discover::discover(&fleet)).await
}

/// A value for one line of YAML: bare if it is plain, and quoted otherwise.
fn flow(value: minijinja::Value) -> String {
    let text = value.to_string();
    let is_plain =
        text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c)) && !text.eq_ignore_ascii_case("null");
    if is_plain { text } else { json!(text).to_string() }
}
