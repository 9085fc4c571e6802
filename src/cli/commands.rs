//! Each command: load, run one operation, print.

use std::time::Duration;

use serde_json::json;

use super::arguments::{Command, LabCommand, Scope};
use super::session::Session;
use super::{Exit, ask, init, kubeconfig, lab, show};
use crate::cluster::apply::Summary;
use crate::cluster::plan::Plan;
use crate::cluster::{self, BuiltInRoles, Fleet};
use crate::inventory::{Inventory, Pattern};
use crate::report::{self, Problem, Result};
use crate::ssh::Holder;

pub async fn run(session: &Session, command: Command) -> Result<Exit> {
    let file = &session.options.file;
    match command {
        Command::Init(arguments) => init::run(session, arguments).await,
        Command::Check => check(session),
        Command::Plan(scope) => plan(session, session.begin("plan", file)?, &scope).await,
        Command::Apply(scope) => {
            let applied = apply(session, session.begin("apply", file)?, &scope, session.options.yes).await?;
            Ok(applied.map_or_else(
                |exit| exit,
                |summary| conclude(session, &summary, &show::next_steps(file, &summary.cluster)),
            ))
        }
        Command::Status => status(session, &session.begin("status", file)?).await,
        Command::Kubeconfig { server, merge } => {
            kubeconfig::run(session, &session.begin("kubeconfig", file)?, server.as_deref(), merge).await
        }
        Command::Exec { pattern, timeout, command } => {
            exec(session, &session.begin("exec", file)?, &pattern, &command, timeout).await
        }
        Command::Reset { confirm } => reset(session, &session.begin("reset", file)?, confirm).await,
        Command::Lab(LabCommand::Up { closed, bare }) => lab::up(session, closed, bare).await,
        Command::Lab(LabCommand::Down) => lab::down(session).await,
    }
}

fn check(session: &Session) -> Result<Exit> {
    let inventory = Inventory::load(&session.options.file)?;
    cluster::check(&inventory, &session.reporter)?;
    session.print(&inventory, || show::inventory(&inventory));
    Ok(Exit::Done)
}

/// Makes a plan, and hands it to `act` while the hosts are still connected, and locked if there is a `holder`.
async fn with_plan<T>(
    session: &Session,
    mut inventory: Inventory,
    scope: &Scope,
    holder: Option<Holder>,
    act: impl AsyncFnOnce(Plan<'_>) -> Result<T>,
) -> Result<T> {
    inventory.hosts.iter_mut().for_each(|host| host.waive.extend(&scope.waive));
    let roles: BuiltInRoles = cluster::check(&inventory, &session.reporter)?;
    let limit = scope
        .limit
        .as_ref()
        .map_or_else(|| Ok(inventory.hosts.iter().collect()), |pattern| pattern.select(&inventory.hosts))?;
    let fleet = Fleet::new(&inventory, inventory.nodes(), &session.reporter)?;
    session.with(&fleet, async { act(cluster::plan::make(&fleet, &roles, &limit, holder.as_ref()).await?).await }).await
}

async fn plan(session: &Session, inventory: Inventory, scope: &Scope) -> Result<Exit> {
    with_plan(session, inventory, scope, None, async |plan| Ok(leave_undone(session, &plan, scope))).await
}

fn leave_undone(session: &Session, plan: &Plan, scope: &Scope) -> Exit {
    session.print(plan, || show::plan(plan, scope.verbose));
    match session.complain(&plan.skipped) {
        Exit::Done if plan.has_changes() => Exit::ChangesNotMade,
        exit => exit,
    }
}

/// The summary, or else how the command ends because the plan was not agreed to.
pub async fn apply(
    session: &Session,
    inventory: Inventory,
    scope: &Scope,
    agreed: bool,
) -> Result<Result<Summary, Exit>> {
    let act = async |plan: Plan<'_>| {
        if plan.has_changes() && !agreed {
            session.reporter.clear();
            let skipped: String =
                plan.skipped.iter().map(|problem| format!("Left out: {}.\n", problem.message())).collect();
            let question =
                report::printable(&format!("\n{}{skipped}\nGo ahead? [y/N]", show::plan(&plan, scope.verbose)));
            match ask::line(&question).await.map(|answer| answer.to_lowercase()).as_deref() {
                Some("y" | "yes") => {}
                Some(_) => return Ok(Err(Exit::ChangesNotMade)),
                None => {
                    let exit = leave_undone(session, &plan, scope);
                    session.reporter.note("nothing was changed: there is no terminal to ask on. Add -y to go ahead");
                    return Ok(Err(exit));
                }
            }
        }
        Ok(Ok(cluster::apply::apply(plan, &session.reporter).await))
    };
    with_plan(session, inventory, scope, Some(Holder::new("apply")), act).await
}

pub fn conclude(session: &Session, summary: &Summary, next_steps: &str) -> Exit {
    let exit = session.complain(&summary.problems);
    session.print(summary, || show::summary(summary) + if exit == Exit::Done { next_steps } else { "" });
    exit
}

async fn status(session: &Session, inventory: &Inventory) -> Result<Exit> {
    let fleet = Fleet::new(inventory, inventory.nodes(), &session.reporter)?;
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
    let refuse = |why: String| {
        Problem::new("nothing was reset").cause(why).hint(format!("to destroy the cluster, give --confirm {name}"))
    };
    let matches = |given: &str| match given.eq_ignore_ascii_case(name.as_str()) {
        true => Ok(()),
        false => Err(refuse(format!("the cluster is named {name}, not `{given}`"))),
    };
    confirm.as_deref().map(matches).transpose()?;

    let fleet = Fleet::new(inventory, inventory.nodes(), &session.reporter)?;
    let work = async {
        let doomed = cluster::reset::prepare(&fleet, &Holder::new("reset")).await?;
        let hosts = show::names(doomed.hosts());
        if confirm.is_none() && !hosts.is_empty() {
            session.reporter.clear();
            let question =
                format!("This destroys the cluster {name} and everything in it, on {hosts}.\nType its name to go on:");
            matches(
                &ask::line(&question)
                    .await
                    .ok_or_else(|| refuse("`reset` wants the cluster's name; -y is not enough".to_owned()))?,
            )?;
        }
        doomed.reset(&fleet).await?;
        session.print(&json!({"cluster": name, "reset": doomed.hosts()}), || match hosts.as_str() {
            "" => format!("No host has anything of {name}.\n"),
            hosts => format!("{name} is gone from {hosts}. Packages and images are kept.\n"),
        });
        Ok(Exit::Done)
    };
    session.with(&fleet, work).await
}
