//! `lab`: a copy of an inventory's cluster in containers.

use anyhow::Context;
use serde_json::json;

use super::arguments::{LabCommand, LabUp, Scope};
use super::session::Session;
use super::{Exit, apply, kubeconfig, show};
use crate::cluster::Catalog;
use crate::inventory::{Inventory, Pattern, yaml};
use crate::lab::{self, Lab, Mode, Switch, Wishes};
use crate::model::folders;
use crate::report::{Result, names, table};

pub async fn run(session: &Session, command: LabCommand) -> Result<Exit> {
    match command {
        LabCommand::Up(options) => up(session, options).await,
        LabCommand::Down => down(session).await,
        LabCommand::List => list(session).await,
        LabCommand::Stop { pattern } => switch(session, &pattern, Switch::Stop).await,
        LabCommand::Cut { pattern } => switch(session, &pattern, Switch::Cut).await,
        LabCommand::Start { pattern } => switch(session, &pattern, Switch::Start).await,
        LabCommand::Shell { host, command } => {
            let original = Inventory::load(&session.options.file)?;
            let has_succeeded =
                Lab::new(&original, &folders::state()?, &session.reporter)?.shell(&host, &command).await?;
            Ok(if has_succeeded { Exit::Done } else { Exit::Failed })
        }
    }
}

async fn up(session: &Session, LabUp { closed, bare, roles, through_docker }: LabUp) -> Result<Exit> {
    let original = Inventory::load(&session.options.file)?;
    Catalog::check(&original, &session.reporter)?;
    session.start_log("lab-up");
    let lab = Lab::new(&original, &folders::state()?, &session.reporter)?;
    let mode = if closed { Mode::Closed } else { Mode::Open };
    let replaced = lab.up(Wishes { mode, with_roles: roles, through_docker }, &folders::cache()?).await?;
    replaced.iter().for_each(|what| session.reporter.note(format!("in the lab, {what}")));

    let path = lab.inventory_path();
    if bare {
        session.print(&json!({"inventory": path, "replaced": replaced}), || {
            format!("The lab's hosts are up, and {} lists them.\n", path.display())
        });
        return Ok(Exit::Done);
    }
    let inventory = Inventory::load(&path)?;
    let summary = match apply::carry_out(session, inventory.clone(), Scope::default(), true).await? {
        Ok(summary) => summary,
        Err(exit) => return Ok(exit),
    };
    let kubeconfig_path = std::path::absolute(lab.kubeconfig_path()).context("cannot find the current folder")?;
    if original.cluster.is_none() {
        return Ok(apply::conclude(
            session,
            &summary,
            &format!("Other commands reach the lab with `-f {}`.\n", show::word(&path)),
        ));
    }
    if summary.problems.is_empty() {
        let kubeconfig = kubeconfig::fetch(session, &inventory, None).await?;
        kubeconfig::write_private(&kubeconfig_path, &yaml::write(&kubeconfig.alone())?)?;
    }
    let next_steps = format!(
        "\nOther commands reach the lab with `-f {}`, and `lab down -f {}` removes it.\n\nUse it with:\n  kubectl --kubeconfig {} get nodes\n",
        show::word(&path),
        show::word(&original.path),
        show::word(&kubeconfig_path),
    );
    Ok(apply::conclude(session, &summary, &next_steps))
}

async fn down(session: &Session) -> Result<Exit> {
    let original = Inventory::load(&session.options.file)?;
    let existed = Lab::new(&original, &folders::state()?, &session.reporter)?.down().await?;
    session.print(&json!({"removed": existed}), || {
        if existed { "The lab is gone.\n" } else { "There is no such lab.\n" }.to_owned()
    });
    Ok(Exit::Done)
}

async fn list(session: &Session) -> Result<Exit> {
    let hosts = lab::list().await?;
    let row =
        |host: &lab::Container| [host.lab.clone(), host.host.clone(), host.address.to_string(), host.state.clone()];
    let rows: Vec<_> =
        [["LAB", "HOST", "ADDRESS", "STATE"].map(String::from)].into_iter().chain(hosts.iter().map(row)).collect();
    session.print(&json!({"hosts": hosts}), || {
        if hosts.is_empty() { "There is no lab.\n".to_owned() } else { table(&rows) }
    });
    Ok(Exit::Done)
}

async fn switch(session: &Session, pattern: &Pattern, switch: Switch) -> Result<Exit> {
    let original = Inventory::load(&session.options.file)?;
    let hosts: Vec<_> = pattern.select(&original.hosts)?.into_iter().map(|host| &host.name).collect();
    Lab::new(&original, &folders::state()?, &session.reporter)?.switch(&hosts, switch).await?;
    let done = match switch {
        Switch::Stop => "Stopped",
        Switch::Cut => "Cut off",
        Switch::Start => "Brought back",
    };
    session.print(&json!({"hosts": hosts}), || format!("{done} {}.\n", names(&hosts)));
    Ok(Exit::Done)
}
