//! The commands that work on a running cluster: each shows what it will do, asks, and does it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::session::Session;
use super::{Exit, apply, ask, show};
use crate::cluster::restore::Seeding;
use crate::cluster::roll::Order;
use crate::cluster::{self, Catalog, Fleet, Operation, Pace};
use crate::inventory::{Inventory, Pattern};
use crate::kube::backup::Backup;
use crate::model::{CheckName, Name, RoleName};
use crate::report::{self, Result};
use crate::ssh::Holder;

#[derive(Args)]
pub struct Drain {
    /// Give up on a node whose pods have not gone after this long, and uncordon it
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    drain_timeout: u32,
}

#[derive(Args)]
pub struct Waves {
    /// How many workers at a time, after the first [default: a fifth of them]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    #[command(flatten)]
    drain: Drain,
}

#[derive(Args, Default)]
pub struct Waivers {
    /// Go ahead although this check fails
    #[arg(long, value_name = "CHECK", value_delimiter = ',', ignore_case = true)]
    waive: Vec<CheckName>,
}

#[derive(Args)]
pub struct Roll {
    /// A name, a group, a glob, `a,b` or `!a`
    #[arg(default_value = "all")]
    pattern: Pattern,
    /// Run this role on each node while it is drained
    #[arg(long, value_name = "NAME")]
    role: Option<RoleName>,
    /// Reboot each node while it is drained
    #[arg(long)]
    reboot: bool,
    #[command(flatten)]
    waves: Waves,
}

impl Drain {
    fn deadline(&self) -> Duration {
        Duration::from_secs(self.drain_timeout.into())
    }
}

impl Waves {
    fn pace(&self) -> Pace {
        Pace { batch: self.batch.map(|batch| batch as usize), drain: self.drain.deadline() }
    }
}

impl Waivers {
    pub fn add_to(&self, mut inventory: Inventory) -> Inventory {
        inventory.hosts.iter_mut().for_each(|host| host.waive.extend(&self.waive));
        inventory
    }
}

pub async fn upgrade(session: &Session, inventory: &Inventory, waves: &Waves) -> Result<Exit> {
    let (catalog, fleet) = (Catalog::check(inventory, &session.reporter)?, whole_cluster(session, inventory)?);
    conduct(session, &fleet, cluster::upgrade::prepare(&fleet, &catalog, waves.pace(), &Holder::new("upgrade"))).await
}

pub async fn roll(
    session: &Session,
    inventory: &Inventory,
    Roll { pattern, role, reboot, waves }: Roll,
) -> Result<Exit> {
    let catalog = Catalog::check(inventory, &session.reporter)?;
    // A role may need values from any host.
    let fleet = if role.is_some() {
        Fleet::new(inventory, &inventory.hosts, &session.reporter)?
    } else {
        whole_cluster(session, inventory)?
    };
    let order = Order { pattern, role, reboot, pace: waves.pace() };
    conduct(session, &fleet, cluster::roll::prepare(&fleet, &catalog, order, &Holder::new("roll"))).await
}

pub async fn migrate(session: &Session, inventory: &Inventory, drain: &Drain) -> Result<Exit> {
    let (catalog, fleet) = (Catalog::check(inventory, &session.reporter)?, whole_cluster(session, inventory)?);
    conduct(session, &fleet, cluster::migrate::prepare(&fleet, &catalog, drain.deadline(), &Holder::new("migrate")))
        .await
}

pub async fn remove(session: &Session, inventory: &Inventory, hosts: &[Name], drain: &Drain) -> Result<Exit> {
    let fleet = whole_cluster(session, inventory)?;
    conduct(session, &fleet, cluster::remove::prepare(&fleet, hosts, drain.deadline(), &Holder::new("remove"))).await
}

pub async fn renew(session: &Session, inventory: &Inventory) -> Result<Exit> {
    let fleet = whole_cluster(session, inventory)?;
    conduct(session, &fleet, cluster::certificates::prepare(&fleet, &Holder::new("certs renew"))).await
}

pub async fn backup(session: &Session, inventory: &Inventory, output: Option<PathBuf>) -> Result<Exit> {
    let name = &cluster::described_by(inventory)?.name;
    let path = output
        .unwrap_or_else(|| format!("{name}-{}.backup.tar", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")).into());
    super::require_absent(&path, "name another file with --output")?;
    let fleet = Fleet::new(inventory, inventory.control_planes(), &session.reporter)?;
    let about = session.with(&fleet, cluster::backup::take(&fleet, &path, &Holder::new("backup"))).await?.about;
    session
        .print(&json!({"backup": path, "cluster": name, "kubernetes": about.kubernetes, "taken": about.taken}), || {
            format!("Wrote {}. It holds the cluster's keys and Secrets, and no volume's data.\n", path.display())
        });
    Ok(Exit::Done)
}

pub async fn restore(session: &Session, inventory: &Inventory, path: &Path, confirm: Option<&str>) -> Result<Exit> {
    let (described, backup) = (cluster::described_by(inventory)?, Backup::open(path)?);
    cluster::restore::check(described, &backup)?;
    if confirm.is_some() {
        ask::cluster_name(&described.name, confirm, "").await?;
    }
    let (catalog, seeding) = (Catalog::for_restoring(inventory, &session.reporter)?, Seeding::new(&backup)?);
    let fleet = whole_cluster(session, inventory)?;
    let work = async {
        let restore = cluster::restore::prepare(&fleet, &catalog, &seeding, &Holder::new("restore")).await?;
        session.tell(&show::outline(restore.outline()));
        ask::cluster_name(&described.name, confirm, "").await?;
        Ok(apply::conclude(session, &restore.run().await, "\nRun `apply` next, for your roles.\n"))
    };
    session.with(&fleet, work).await
}

fn whole_cluster<'a>(session: &Session, inventory: &'a Inventory) -> Result<Fleet<'a>> {
    cluster::described_by(inventory)?;
    Fleet::new(inventory, inventory.cluster_hosts(), &session.reporter)
}

async fn conduct(
    session: &Session,
    fleet: &Fleet<'_>,
    prepared: impl Future<Output = Result<impl Operation>>,
) -> Result<Exit> {
    let work = async {
        let operation = prepared.await?;
        let (outline, text) = (operation.outline(), show::outline(operation.outline()));
        if session.options.yes && !outline.steps.is_empty() {
            session.tell(&text);
        } else if !outline.steps.is_empty() {
            session.reporter.clear();
            match ask::yes(&report::printable(&format!("\n{text}"))).await {
                Some(true) => {}
                Some(false) => return Ok(Exit::ChangesNotMade),
                None => {
                    session.print(outline, || text);
                    session.reporter.note(ask::NO_TERMINAL);
                    return Ok(Exit::ChangesNotMade);
                }
            }
        }
        let mut summary = operation.run().await;
        cluster::doctor::explain(fleet, &mut summary.problems).await;
        Ok(apply::conclude(session, &summary, ""))
    };
    session.with(fleet, work).await
}
