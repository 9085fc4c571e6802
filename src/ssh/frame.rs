//! What comes back from a host: labelled frames, and the reply that they add up to.

use std::borrow::Cow;
use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::report::{Problem, Result};

/// The most that one reply may hold, so that no host can exhaust our memory.
pub(super) const LARGEST_REPLY: usize = 64 << 20;

#[derive(Debug, Clone)]
pub struct Frame {
    pub label: String,
    /// What followed the label on its line.
    pub detail: String,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// Reads up to the next line that starts with `mark`, which is random, so that no content can end a frame.
    pub(super) async fn read(from: &mut (impl AsyncBufRead + Unpin), mark: &str) -> io::Result<Self> {
        let mut body = Vec::new();
        loop {
            let start = body.len();
            let room = (LARGEST_REPLY - start) as u64;
            if (&mut *from).take(room).read_until(b'\n', &mut body).await? == 0 || !body.ends_with(b"\n") {
                let is_full = body.len() == LARGEST_REPLY;
                return Err(if is_full { io::ErrorKind::FileTooLarge } else { io::ErrorKind::UnexpectedEof }.into());
            }
            if let Some(line) = body[start..].strip_prefix(mark.as_bytes()) {
                let line = String::from_utf8_lossy(line).trim().to_owned();
                let (label, detail) = line.split_once(' ').unwrap_or((&line, ""));
                body.truncate(start.saturating_sub(1));
                return Ok(Self { label: label.to_owned(), detail: detail.to_owned(), body });
            }
        }
    }
}

/// How a script ended, and the frames that it sent.
#[derive(Debug)]
pub struct Reply {
    pub status: i32,
    /// The end of the script's standard error.
    pub stderr: String,
    pub(super) purpose: String,
    pub(super) frames: Vec<Frame>,
}

impl Reply {
    /// This reply, if the script succeeded.
    pub fn ok(self) -> Result<Self> {
        if self.status == 0 {
            return Ok(self);
        }
        Err(Problem::new(format!("cannot {} (exit status {})", self.purpose, self.status)).output(&self.stderr))
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter()
    }

    pub fn get(&self, label: &str) -> Option<Cow<'_, str>> {
        self.frames().find(|frame| frame.label == label).map(Frame::text)
    }

    /// What the script printed after its last frame.
    pub fn stdout(&self) -> Cow<'_, str> {
        self.get("stdout").unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_keeps_every_byte() {
        let mut stream: &[u8] = b"a\0\xff\n\nMARK file one two\n\nMARK empty\nrest";
        let first = Frame::read(&mut stream, "MARK").await.unwrap();
        assert_eq!((&*first.label, &*first.detail, &*first.body), ("file", "one two", &b"a\0\xff\n"[..]));
        assert!(Frame::read(&mut stream, "MARK").await.unwrap().body.is_empty());
        assert_eq!(Frame::read(&mut stream, "MARK").await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[tokio::test]
    async fn endless_output_is_cut_off() {
        let mut endless = tokio::io::BufReader::with_capacity(1 << 20, tokio::io::repeat(b'x'));
        assert_eq!(Frame::read(&mut endless, "MARK").await.unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
