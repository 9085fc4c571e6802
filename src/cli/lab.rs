//! `lab up` and `lab down`.

use anyhow::Context;
use serde_json::json;

use super::arguments::{LabUp, Scope};
use super::session::Session;
use super::{Exit, apply, kubeconfig, show};
use crate::cluster::Catalog;
use crate::inventory::{Inventory, yaml};
use crate::lab::{Lab, Mode};
use crate::model::folders;
use crate::report::Result;

pub async fn up(session: &Session, LabUp { closed, bare, roles }: LabUp) -> Result<Exit> {
    let original = Inventory::load(&session.options.file)?;
    Catalog::check(&original, &session.reporter)?;
    session.start_log("lab-up");
    let lab = Lab::new(&original, &folders::state()?, &session.reporter)?;
    lab.up(if closed { Mode::Closed } else { Mode::Open }, roles, &folders::cache()?).await?;
    if !roles && (!original.roles.is_empty() || !original.replace.is_empty()) {
        session.reporter.note("your roles are left out of the lab; --roles runs them there");
    }

    let path = lab.inventory_path();
    if bare {
        session.print(&json!({"inventory": path}), || {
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

pub async fn down(session: &Session) -> Result<Exit> {
    let original = Inventory::load(&session.options.file)?;
    let existed = Lab::new(&original, &folders::state()?, &session.reporter)?.down().await?;
    session.print(&json!({"removed": existed}), || {
        if existed { "The lab is gone.\n" } else { "There is no such lab.\n" }.to_owned()
    });
    Ok(Exit::Done)
}
