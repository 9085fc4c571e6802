//! Files of any size, streamed over a channel of their own.

use std::io::SeekFrom;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::shell::Channel;
use super::{Connection, Frame, Script, template};
use crate::report::{Problem, Result};

/// A transfer may take any time, so long as it moves.
const STALL: Duration = Duration::from_secs(120);

impl Connection {
    /// Makes `to`, on the host, a private copy of `from`. It appears whole or not at all.
    pub async fn upload(&self, from: &Path, to: &str) -> Result<()> {
        let size = tokio::fs::metadata(from).await.with_context(|| format!("cannot send {}", from.display()))?.len();
        self.upload_rest(from, 0..size, to, 0).await
    }

    /// The same for a part of `from`, of which `TO.part` has the first `kept` bytes from an earlier try.
    pub async fn upload_rest(&self, from: &Path, part: Range<u64>, to: &str, kept: u64) -> Result<()> {
        let (failed, size) = (|| format!("cannot send {}", from.display()), part.end - part.start - kept);
        let mut file = File::open(from).await.with_context(failed)?;
        file.seek(SeekFrom::Start(part.start + kept)).await.with_context(failed)?;
        let script = Script::to("receive a file").set("path", to).set("kept", kept).set("size", size);
        let script = script.code(template!("shell/receive.sh"));
        let (mut channel, _ready) = self.channel(&script).await?;
        let sent = pour(&mut file, &mut channel.input, size).await;
        drop(channel.input);
        match timeout(STALL, Frame::read(&mut channel.output, &channel.mark)).await {
            Ok(Ok(end)) if end.detail != "0" => Err(Problem::new(failed()).output(&end.text())),
            Ok(Ok(_)) => Ok(sent.with_context(failed)?),
            _ => Err(Problem::new(failed()).cause("the connection dropped")),
        }
    }

    /// Copies `from`, on the host, into `to`.
    pub async fn download(&self, from: &str, to: &mut File) -> Result<()> {
        let script = Script::to(format!("read {from}")).set("path", from).code(template!("shell/send.sh"));
        let (mut channel, header) = self.channel(&script).await?;
        let size = header.detail.parse().context("the host gave no size")?;
        Ok(pour(&mut channel.output, to, size).await.with_context(|| format!("cannot fetch {from}"))?)
    }

    async fn channel(&self, opening: &Script) -> Result<(Channel, Frame)> {
        Channel::open(self.session().await.map_err(|refusal| refusal.problem)?, &self.login, opening).await
    }
}

async fn pour(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    size: u64,
) -> anyhow::Result<()> {
    let (mut from, mut buffer) = (from.take(size), vec![0; 256 << 10]);
    while from.limit() > 0 {
        let length = timeout(STALL, from.read(&mut buffer)).await??;
        ensure!(length > 0, "it ended early");
        timeout(STALL, to.write_all(&buffer[..length])).await??;
    }
    Ok(to.flush().await?)
}
