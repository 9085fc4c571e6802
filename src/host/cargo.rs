//! Files that we bring to a host, which wait in its record under their digests until they are used.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::record;
use crate::report::{Problem, Result};
use crate::sources::Stock;
use crate::ssh::{Connection, Script, template};

const MOST_TRIES: usize = 3;
/// sshd allows ten channels on a connection.
const AT_ONCE: usize = 3;

/// Where it is on a host, once it has been delivered.
pub fn path(stock: &Stock) -> String {
    format!("{}/cargo/{}", record::FOLDER, stock.digest)
}

/// Sends what the host lacks of `stocks`.
pub async fn deliver(host: &Connection, stocks: &[&Stock], title: &str) -> Result<()> {
    let mut pending: BTreeMap<_, _> = stocks.iter().map(|stock| (stock.digest.as_str(), *stock)).collect();
    let mut failure = Problem::new(format!("{title} arrived damaged"));
    for _ in 0..MOST_TRIES {
        let lacking = lacking(host, pending.values().copied(), title).await?;
        if lacking.is_empty() {
            return Ok(());
        }
        let rest = if lacking.iter().any(|(_, kept)| *kept > 0) { ", the rest of it" } else { "" };
        host.reporter().changing(host.name(), format!("receive {title}{rest}"));
        let sends = stream::iter(lacking).map(async |(stock, kept)| {
            (
                stock,
                kept,
                host.upload_rest(&stock.path, stock.offset..stock.offset + stock.size, &path(stock), kept).await,
            )
        });
        pending.clear();
        for (stock, kept, sent) in sends.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            // SSH vouches for what it carries, but not for what lay there.
            pending.extend((sent.is_err() || kept > 0).then_some((stock.digest.as_str(), stock)));
            failure = sent.err().unwrap_or(failure);
        }
    }
    if lacking(host, pending.into_values(), title).await?.is_empty() { Ok(()) } else { Err(failure) }
}

/// Each that is not whole on the host, with how many of its bytes an earlier try left.
async fn lacking<'s>(
    host: &Connection,
    stocks: impl Iterator<Item = &'s Stock>,
    title: &str,
) -> Result<Vec<(&'s Stock, u64)>> {
    let stocks: Vec<_> = stocks.collect();
    if stocks.is_empty() {
        return Ok(Vec::new());
    }
    let script =
        record::script(format!("receive {title}")).within(Duration::from_secs(600)).code(template!("host/cargo.sh"));
    let ask = |script: Script, stock: &&Stock| script.call("bytes_kept", [path(stock), stock.size.to_string()]);
    let answers = host.ask(&stocks.iter().fold(script, ask)).await?.ok()?.stdout().into_owned();
    Ok(stocks.into_iter().zip(answers.lines()).filter_map(|(stock, kept)| Some((stock, kept.parse().ok()?))).collect())
}
