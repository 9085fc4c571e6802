//! Which versions the sources offer, as a host sees them.

use crate::model::{Minor, Version};
use crate::report::{Problem, Result};
use crate::sources::{self, Sources};
use crate::ssh::{Connection, Script, template};

const NOT_FOUND: i32 = 22;

/// The newest patch of `minor`, or `None` if the sources do not have that minor.
pub async fn newest_patch(host: &Connection, sources: &Sources, minor: Minor) -> Result<Option<Version>> {
    let url = sources.package_index(minor);
    let script = Script::to(format!("download {url}")).set("url", &url).code(template!("host/download.sh"));
    let script = script.code(r#"download "$url" "$kw_dir/index" 40; cat "$kw_dir/index""#);
    let reply = host.ask(&script).await?;
    if reply.status == NOT_FOUND {
        return Ok(None);
    }
    let unreachable = |problem: Problem| {
        let problem = problem.under(format!("{} cannot reach the package source", host.name()));
        problem.hint("set `sources.preset: china`, or name a mirror in `sources.packages`")
    };
    Ok(sources::versions_in(&reply.ok().map_err(unreachable)?.stdout())
        .into_iter()
        .filter(|version| version.minor() == minor)
        .max())
}
