//! `doctor` and `export`, which also work on a cluster that has no inventory.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use serde_json::{Value, json};

use super::login::{self, Login};
use super::session::Session;
use super::{Exit, show};
use crate::cluster::Fleet;
use crate::cluster::census::{self, Census};
use crate::cluster::doctor::{self, Diagnosis};
use crate::cluster::export::{self, Export};
use crate::inventory::Inventory;
use crate::inventory::yaml::{Document, Loose, emit};
use crate::model::Address;
use crate::report::{self, Problem, Result};

const REPORT_FORMAT: u32 = 1;

#[derive(Args)]
pub struct Doctor {
    /// A node, best a control plane, of a cluster that has no inventory
    host: Option<Address>,
    /// Also write all that was read to a tar archive, without secrets, for a bug report
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    login: Login,
}

pub async fn doctor(session: &Session, Doctor { host, report, login }: Doctor) -> Result<Exit> {
    if let Some(path) = report.as_ref().filter(|path| path.symlink_metadata().is_ok()) {
        return Err(Problem::new(format!("{} exists already", path.display())).hint("name another file"));
    }
    let inventory = match &host {
        Some(host) => around(session, "doctor", host, &login).await?,
        None if login.is_given() => {
            return Err(Problem::input("these options are for `doctor HOST`; an inventory has them under `ssh`"));
        }
        None => session
            .begin("doctor", &session.options.file)
            .map_err(|problem| problem.hint("or name a node: `doctor HOST`"))?,
    };
    let hosts = inventory.hosts.iter().filter(|host| inventory.cluster.is_none() || host.serves_the_cluster());
    let fleet = Fleet::new(&inventory, hosts, &session.reporter)?;
    let diagnosis = session.with(&fleet, doctor::examine(&fleet)).await?;
    session.print(&diagnosis, || show::diagnosis(&diagnosis));
    if let Some(path) = report {
        write_report(&path, &diagnosis).with_context(|| format!("cannot write {}", path.display()))?;
        session.reporter.note(format!(
            "{} names hosts, addresses and pods, and has the ends of logs. Look it over before you share it",
            path.display()
        ));
    }
    Ok(if diagnosis.findings.is_empty() { Exit::Done } else { Exit::ChangesNotMade })
}

pub async fn export(session: &Session, host: &Address, login: &Login) -> Result<Exit> {
    let inventory = around(session, "export", host, login).await?;
    let fleet = Fleet::new(&inventory, &inventory.hosts, &session.reporter)?;
    let mut export = session.with(&fleet, export::run(&fleet)).await?;
    let (ssh, file) = (login.as_written()?, export.inventory.as_object_mut().expect("an inventory is a mapping"));
    if ssh != json!({}) {
        file.shift_insert(2, "ssh".to_owned(), ssh);
    }
    let text = inventory_text(&export)?;
    session.print(&export, || text);
    export.obstacles.iter().for_each(|obstacle| {
        session.reporter.warn(format!("kubewright cannot safely change this cluster: {obstacle}"))
    });
    Ok(Exit::Done)
}

/// The hosts of the cluster that `host` is in, as an inventory of nothing else.
async fn around(session: &Session, command: &str, host: &Address, login: &Login) -> Result<Inventory> {
    let mut first = login::inventory(json!({"hosts": {"host": host}, "ssh": login.as_written()?}))?;
    session.ask_passwords(&mut first)?;
    session.start_log(command);
    let listing = |hosts: Value| {
        let mut inventory = login::inventory(json!({"hosts": hosts, "ssh": login.as_written()?}))?;
        for access in inventory.hosts.iter_mut().map(|host| &mut host.ssh) {
            (access.password, access.sudo_password) =
                (first.hosts[0].ssh.password.clone(), first.hosts[0].ssh.sudo_password.clone());
        }
        Ok::<_, Problem>(inventory)
    };
    let count = async |inventory: &Inventory| {
        let fleet = Fleet::new(inventory, &inventory.hosts, &session.reporter)?;
        session.with(&fleet, census::take(&fleet)).await
    };
    let Census { mut hosts, is_near, lead } =
        count(&listing(json!({format!("{host:.63}").replace(':', "-"): host}))?).await?;
    // From elsewhere, a private address may be another machine.
    let jump = (!is_near).then(|| login.through(host));
    if let Some(lead) = lead {
        match count(&listing(json!({"control-plane": {"address": lead, "ssh": {"jump": jump}}}))?).await {
            Ok(more) => {
                let others = more.hosts.into_iter().filter(|other| other.name != hosts[0].name);
                hosts.extend(
                    others.map(|other| census::Resident { is_the_one_asked: false, ..other }).collect::<Vec<_>>(),
                );
            }
            Err(problem) => {
                session.reporter.warn(format!("the rest of the cluster is not looked at: {}", problem.message()))
            }
        }
    }
    let entry = |each: &census::Resident| {
        let ssh = match (each.is_the_one_asked, &jump) {
            (true, _) if host.ip() != Some(each.address) => json!({"host": host}),
            (false, Some(jump)) => json!({"jump": jump}),
            _ => json!({}),
        };
        (each.name.to_string(), json!({"address": each.address, "ssh": ssh}))
    };
    listing(hosts.iter().map(entry).collect())
}

fn inventory_text(export: &Export) -> Result<String> {
    let obstacles = export
        .obstacles
        .iter()
        .map(|obstacle| format!("kubewright can only read this cluster, and run your roles on it: {obstacle}"));
    let header: String =
        obstacles.chain(export.notes.iter().cloned()).map(|note| emit::comment(&format!("- {note}"))).collect();
    let root: Loose = Document::new("the export", &emit::escaped(&export.inventory.to_string())).read()?;
    Ok(format!("# Exported from the running cluster.\n{header}\n{}", emit::document(&root)))
}

fn write_report(path: &Path, diagnosis: &Diagnosis) -> std::io::Result<()> {
    let mut archive = tar::Builder::new(File::options().write(true).create_new(true).mode(0o600).open(path)?);
    let about = [
        ("format".to_owned(), format!("{REPORT_FORMAT}\n")),
        ("version".to_owned(), format!("{}\n", env!("CARGO_PKG_VERSION"))),
        ("findings.json".to_owned(), report::json(diagnosis)),
    ];
    for (name, text) in about.into_iter().chain(diagnosis.files.clone()) {
        let (text, mut header) = (report::printable(&text), tar::Header::new_gnu());
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, format!("kubewright-report/{name}"), text.as_bytes())?;
    }
    archive.finish()
}
