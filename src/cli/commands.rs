//! Each command: load, run one operation, print.

use std::time::Duration;

use serde_json::json;

use super::arguments::{CertsCommand, Command};
use super::session::Session;
use super::{Exit, apply, ask, bundle, import, init, kubeconfig, lab, maintain, meet, roles, show};
use crate::cluster::{self, Catalog, Fleet};
use crate::inventory::{Inventory, Pattern};
use crate::report::{Problem, Result, names};
use crate::ssh::Holder;

pub async fn run(session: &Session, command: Command) -> Result<Exit> {
    let file = &session.options.file;
    match command {
        Command::Init(arguments) => init::run(session, arguments).await,
        Command::Import(arguments) => import::run(session, arguments),
        Command::Export { host, login } => meet::export(session, &host, &login).await,
        Command::Doctor(arguments) => meet::doctor(session, arguments).await,
        Command::Check => check(session),
        Command::Plan(scope) => apply::plan(session, session.begin("plan", file)?, scope).await,
        Command::Apply(scope) => apply::run(session, session.begin("apply", file)?, scope).await,
        Command::Status => status(session, &session.begin("status", file)?).await,
        Command::Kubeconfig { server, merge } => {
            kubeconfig::run(session, &session.begin("kubeconfig", file)?, server.as_deref(), merge).await
        }
        Command::Tunnel { port } => kubeconfig::tunnel(session, &session.begin("tunnel", file)?, port).await,
        Command::Exec { pattern, timeout, command } => {
            exec(session, &session.begin("exec", file)?, &pattern, &command, timeout).await
        }
        Command::Remove { hosts, drain } => {
            maintain::remove(session, &session.begin("remove", file)?, &hosts, &drain).await
        }
        Command::Upgrade { waves, waivers } => {
            maintain::upgrade(session, &waivers.add_to(session.begin("upgrade", file)?), &waves).await
        }
        Command::Migrate { drain, waivers } => {
            maintain::migrate(session, &waivers.add_to(session.begin("migrate", file)?), &drain).await
        }
        Command::Roll(roll) => maintain::roll(session, &session.begin("roll", file)?, roll).await,
        Command::Certs(CertsCommand::Renew) => maintain::renew(session, &session.begin("certs-renew", file)?).await,
        Command::Backup { output } => maintain::backup(session, &session.begin("backup", file)?, output).await,
        Command::Restore { backup, confirm, waivers } => {
            maintain::restore(session, &waivers.add_to(session.begin("restore", file)?), &backup, confirm.as_deref())
                .await
        }
        Command::Reset { confirm } => reset(session, &session.begin("reset", file)?, confirm).await,
        Command::Bundle(arguments) => bundle::run(session, arguments).await,
        Command::Roles(command) => roles::run(session, command),
        Command::Vars { host } => roles::vars(session, &host),
        Command::Lab(command) => lab::run(session, command).await,
    }
}

fn check(session: &Session) -> Result<Exit> {
    let inventory = Inventory::load(&session.options.file)?;
    Catalog::check(&inventory, &session.reporter)?;
    session.print(&inventory, || show::inventory(&inventory));
    Ok(Exit::Done)
}

async fn status(session: &Session, inventory: &Inventory) -> Result<Exit> {
    let fleet = Fleet::new(inventory, inventory.cluster_hosts(), &session.reporter)?;
    let status = session.with(&fleet, cluster::status::read(&fleet)).await?;
    session.print(&status, || show::status(&status));
    Ok(session.complain(&status.problems))
}

async fn exec(
    session: &Session,
    inventory: &Inventory,
    pattern: &Pattern,
    command: &[String],
    seconds: u32,
) -> Result<Exit> {
    let hosts = pattern.select(&inventory.hosts)?;
    if hosts.is_empty() {
        return Err(Problem::input("the pattern leaves no host"));
    }
    let fleet = Fleet::new(inventory, hosts, &session.reporter)?;
    let results = session
        .with(&fleet, async { Ok(cluster::exec::run(&fleet, command, Duration::from_secs(seconds.into())).await) })
        .await?;
    session.print(&results, || show::exec(&results));
    match session.complain(&results.problems) {
        Exit::Done if results.groups.iter().any(|group| group.answer.status != 0) => Ok(Exit::Failed),
        exit => Ok(exit),
    }
}

async fn reset(session: &Session, inventory: &Inventory, confirm: Option<String>) -> Result<Exit> {
    let name = &cluster::described_by(inventory)?.name;
    if confirm.is_some() {
        ask::cluster_name(name, confirm.as_deref(), "").await?;
    }
    let fleet = Fleet::new(inventory, inventory.cluster_hosts(), &session.reporter)?;
    let work = async {
        let doomed = cluster::reset::prepare(&fleet, &Holder::new("reset")).await?;
        let hosts = names(doomed.hosts());
        if !hosts.is_empty() {
            session.tell(&format!(
                "this destroys the cluster on {hosts}: its objects, its pods, its keys and the backups in /var/lib/kubewright. Volumes and other files stay"
            ));
            ask::cluster_name(name, confirm.as_deref(), "").await?;
        }
        let (cleared, problems) = doomed.reset(&fleet).await;
        session.print(&json!({"cluster": name, "reset": cleared, "problems": problems}), || {
            match names(&cleared).as_str() {
                "" => "No host was reset.\n".to_owned(),
                hosts => format!("{name} is gone from {hosts}. Packages and images are kept.\n"),
            }
        });
        Ok(session.complain(&problems))
    };
    session.with(&fleet, work).await
}
