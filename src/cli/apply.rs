//! `plan` and `apply`, and the question between them.

use super::arguments::Scope;
use super::session::Session;
use super::{Exit, ask, show};
use crate::cluster::apply::{Intent, Run};
use crate::cluster::{Catalog, Preview, Selection, Summary};
use crate::inventory::Inventory;
use crate::report::{self, Result};
use crate::ssh::Holder;

pub async fn plan(session: &Session, inventory: Inventory, scope: Scope) -> Result<Exit> {
    let verbose = scope.verbose;
    with_run(session, inventory, scope, None, async |mut run| Ok(leave_undone(session, &run.preview().await?, verbose)))
        .await
}

pub async fn run(session: &Session, inventory: Inventory, scope: Scope) -> Result<Exit> {
    let cluster = inventory.cluster.as_ref().filter(|_| scope.role.is_none());
    let next_steps = cluster.map(|cluster| show::next_steps(&inventory.path, &cluster.name)).unwrap_or_default();
    let outcome = carry_out(session, inventory, scope, session.options.yes).await?;
    Ok(outcome.map_or_else(|exit| exit, |summary| conclude(session, &summary, &next_steps)))
}

/// The summary, or else how the command ends because the plan was not agreed to.
pub async fn carry_out(
    session: &Session,
    inventory: Inventory,
    scope: Scope,
    agreed: bool,
) -> Result<Result<Summary, Exit>> {
    let verbose = scope.verbose;
    if let Some(cluster) = inventory.cluster.as_ref().filter(|_| !scope.reclaim.is_empty()) {
        let warning =
            format!("This wipes {} of any other cluster, with all that it keeps there.", report::names(&scope.reclaim));
        ask::cluster_name(&cluster.name, scope.confirm.as_deref(), &warning).await?;
    }
    let act = async |mut run: Run<'_>| {
        if !agreed && let Some(exit) = object(session, &run.preview().await?, verbose).await {
            return Ok(Err(exit));
        }
        run.apply().await.map(Ok)
    };
    with_run(session, inventory, scope, Some(Holder::new("apply")), act).await
}

pub fn conclude(session: &Session, summary: &Summary, next_steps: &str) -> Exit {
    let exit = session.complain(&summary.problems);
    session.print(summary, || show::summary(summary) + if exit == Exit::Done { next_steps } else { "" });
    exit
}

/// Hands `act` a run whose hosts are connected, and locked if there is a `holder`.
async fn with_run<T>(
    session: &Session,
    inventory: Inventory,
    scope: Scope,
    holder: Option<Holder>,
    act: impl AsyncFnOnce(Run<'_>) -> Result<T>,
) -> Result<T> {
    let inventory = scope.waivers.add_to(inventory);
    let catalog = Catalog::check(&inventory, &session.reporter)?;
    let intent = Intent::new(&catalog, &Selection { limit: scope.limit, role: scope.role, reclaim: scope.reclaim })?;
    let fleet = intent.fleet(&session.reporter)?;
    session.with(&fleet, async { act(intent.begin(&fleet, holder.as_ref()).await?).await }).await
}

/// Shows the plan and asks. Returns how the command ends, unless it may go ahead.
async fn object(session: &Session, preview: &Preview, verbose: bool) -> Option<Exit> {
    // What a failing role would have gone on to do is not in the plan, so that too needs a yes.
    if !preview.has_changes() && preview.problems.is_empty() {
        return None;
    }
    session.reporter.clear();
    let problems: String =
        preview.problems.iter().map(|problem| format!("\nExpect this to fail: {problem}\n")).collect();
    match ask::yes(&report::printable(&format!("\n{}{problems}", show::preview(preview, verbose)))).await {
        Some(true) => None,
        Some(false) => Some(Exit::ChangesNotMade),
        None => {
            let exit = leave_undone(session, preview, verbose);
            session.reporter.note(ask::NO_TERMINAL);
            Some(exit)
        }
    }
}

fn leave_undone(session: &Session, preview: &Preview, verbose: bool) -> Exit {
    session.print(preview, || show::preview(preview, verbose));
    match session.complain(&preview.problems) {
        Exit::Done if preview.has_changes() => Exit::ChangesNotMade,
        exit => exit,
    }
}
