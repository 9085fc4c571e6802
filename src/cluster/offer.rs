//! Which versions the sources offer, as a host sees them.

use super::fleet::Fleet;
use super::member::Member;
use crate::model::{Minor, Version, WantedVersion};
use crate::report::{Problem, Result, names};
use crate::sources::{self, Sources};
use crate::ssh::{Connection, Script, template};

const NOT_FOUND: i32 = 22;

/// The patches of `minor`: none, if the sources do not have that minor.
pub async fn patches(host: &Connection, sources: &Sources, minor: Minor) -> Result<Vec<Version>> {
    let url = sources.package_index(minor);
    let script = Script::to(format!("download {url}")).set("url", &url).code(template!("host/download.sh"));
    let script = script.code(r#"download "$url" "$kw_dir/index" 40; cat "$kw_dir/index""#);
    let reply = host.ask(&script).await?;
    if reply.status == NOT_FOUND {
        return Ok(Vec::new());
    }
    let unreachable = |problem: Problem| {
        let problem = problem.under(format!("{} cannot reach the package source", host.name()));
        problem.hint(sources.way_round("sources.packages"))
    };
    let mut offered = sources::versions_in(&reply.ok().map_err(unreachable)?.stdout());
    offered.retain(|version| version.minor() == minor);
    Ok(offered)
}

/// The newest on offer that `wanted` admits.
pub async fn newest(fleet: &Fleet<'_>, host: &Connection, wanted: WantedVersion) -> Result<Version> {
    let sources = fleet.sources();
    if sources.has_only_binaries(wanted.minor) {
        return fleet.depot.resolve(wanted).await;
    }
    let offered = patches(host, sources, wanted.minor).await?;
    offered.iter().copied().filter(|version| wanted.admits(*version)).max().ok_or_else(|| {
        let problem = Problem::new(format!("the sources do not offer Kubernetes {wanted}"));
        match offered.iter().max() {
            Some(newest) => problem.hint(format!("the newest that they have is {newest}")),
            None => problem
                .cause(format!("{} is missing, or lists no kubeadm", sources.package_index(wanted.minor)))
                .hint("choose another minor, or a source that has this one"),
        }
    })
}

/// Fails if the host's sources list versions of containerd, and not the one that the inventory asks for.
pub async fn containerd(member: &Member<'_>) -> Result<()> {
    let Some(pin) = &member.host.containerd.version else { return Ok(()) };
    let script = Script::to("look for containerd").within(std::time::Duration::from_secs(150));
    let reply = member.connection.ask(&script.code(template!("host/find-containerd.sh"))).await?.ok()?;
    let offered: std::collections::BTreeSet<Version> = reply.stdout().lines().flat_map(str::parse).collect();
    if offered.is_empty() || offered.iter().any(|version| pin.admits(*version)) {
        return Ok(());
    }
    Err(Problem::new(format!("the sources of {} do not offer containerd {pin}", member.name()))
        .hint(format!("they have {}", names(offered))))
}
