//! What `init` learns by logging in to bare hosts.

use std::collections::HashSet;
use std::net::IpAddr;

use serde::Serialize;

use super::fleet::{Fleet, Machine};
use super::offer;
use crate::checks;
use crate::inventory::{Preset, SourceSettings};
use crate::model::{Minor, Name, Version};
use crate::report::{Problem, Result};
use crate::sources::Sources;

#[derive(Debug)]
pub struct Discovery {
    pub hosts: Vec<DiscoveredHost>,
    pub version: Version,
    pub preset: Preset,
}

#[derive(Debug, Serialize)]
pub struct DiscoveredHost {
    pub name: Name,
    pub address: IpAddr,
    /// Where we logged in, if that is not `address`.
    pub door: Option<String>,
    pub os: String,
}

pub async fn discover(fleet: &Fleet<'_>) -> Result<Discovery> {
    let survey = fleet.survey(None).await?;
    survey.require(|_| true)?;
    let machines = survey.machines;
    let hostnames: Vec<Name> =
        machines.iter().flat_map(|machine| machine.facts.hostname.split('.').next()?.parse().ok()).collect();
    let usable: HashSet<_> = hostnames.iter().filter(|name| name.as_str() != "localhost").collect();
    let hosts = machines.iter().enumerate().map(|(index, machine)| {
        let numbered = if index == 0 { "cp1".to_owned() } else { format!("w{index}") };
        let name = if usable.len() == machines.len() {
            hostnames[index].clone()
        } else {
            numbered.parse().expect("this is a name")
        };
        describe(machine, name)
    });
    let hosts = Problem::gather(hosts)?;

    fleet.reporter.stage("Looking for sources");
    let newest =
        machines.iter().map(|machine| checks::newest_that_fits(&machine.facts)).min().unwrap_or(Minor::NEWEST_KNOWN);
    let settings = &fleet.inventory.sources;
    let presets: &[_] =
        if settings.packages.is_some() { &[settings.preset] } else { &[Preset::Upstream, Preset::China] };
    let mut problems = Vec::new();
    for preset in presets {
        match newest_on_offer(&machines[0], &SourceSettings { preset: *preset, ..settings.clone() }, newest).await {
            Ok(version) => return Ok(Discovery { hosts, version, preset: *preset }),
            Err(problem) => problems.push(problem),
        }
    }
    Err(problems.swap_remove(0).with_hint("name a mirror with --packages, --containerd and --images"))
}

fn describe(machine: &Machine, name: Name) -> Result<DiscoveredHost> {
    let (facts, given) = (&machine.facts, &machine.host.address);
    if facts.os.family.is_none() {
        return Err(Problem::new(format!("{given} cannot be a node")).cause(format!("it runs {}", facts.os.name)));
    }
    // A cloud host's public address is not on any interface; other nodes reach it by its default one.
    let default = facts.routes.iter().find(|route| route.is_default() && !route.to.is_ipv6());
    let behind_nat = || facts.interfaces.iter().find(|link| default.is_none_or(|route| route.device == link.name));
    let address = facts
        .interface
        .as_ref()
        .or_else(behind_nat)
        .ok_or(Problem::new(format!("{given} has no IPv4 address")))?
        .address;
    let door = (given.ip() != Some(address)).then(|| given.to_string());
    Ok(DiscoveredHost { name, address, door, os: facts.os.name.clone() })
}

async fn newest_on_offer(machine: &Machine<'_>, settings: &SourceSettings, newest: Minor) -> Result<Version> {
    let sources = Sources::new(settings);
    for minor in (Minor::OLDEST_WITH_PACKAGES.0..=newest.0).rev().map(Minor) {
        if let Some(version) = offer::patches(machine.connection, &sources, minor).await?.into_iter().max() {
            return Ok(version);
        }
    }
    Err(Problem::new("the package source offers no Kubernetes that these hosts can run")
        .cause(format!("there is no {}", sources.package_index(newest))))
}
