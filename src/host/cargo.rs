//! Files that we bring to a host, which wait in its record under their digests until they are used.

use super::record;
use crate::report::Result;
use crate::sources::Stock;
use crate::ssh::{Connection, Script, template};

const MOST_TRIES: usize = 3;

/// Sends what the host lacks of `stock`, and returns its path there.
pub async fn deliver(host: &Connection, stock: &Stock, title: &str) -> Result<String> {
    let path = format!("{}/cargo/{}", record::FOLDER, stock.digest);
    let script = record::script(format!("receive {title}")).within(std::time::Duration::from_secs(600));
    let script = script.set("path", &path).set("size", stock.size).code(template!("host/cargo.sh"));
    let mut tries_left = MOST_TRIES;
    loop {
        let Ok(kept) = ask(host, &script.clone().code("bytes_kept")).await?.parse::<u64>() else { return Ok(path) };
        host.reporter()
            .changing(host.name(), format!("receive {title}{}", if kept > 0 { ", the rest of it" } else { "" }));
        let mut sent = host.upload_rest(&stock.path, stock.offset..stock.offset + stock.size, &path, kept).await;
        // SSH vouches for what it carries, but not for what lay there.
        if sent.is_ok() && kept > 0 {
            sent = ask(host, &script.clone().code("verify")).await.map(drop);
        }
        tries_left -= 1;
        if sent.is_ok() || tries_left == 0 {
            return sent.map(|()| path);
        }
    }
}

async fn ask(host: &Connection, script: &Script) -> Result<String> {
    Ok(host.ask(script).await?.ok()?.stdout().trim().to_owned())
}
