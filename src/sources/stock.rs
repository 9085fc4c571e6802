use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Checked bytes on this machine: a file, or a part of one.
#[derive(Debug, Clone)]
pub struct Stock {
    pub path: PathBuf,
    pub offset: u64,
    pub size: u64,
    pub digest: String,
}

impl Stock {
    pub fn open(&self) -> io::Result<impl Read + use<>> {
        let mut file = File::open(&self.path)?;
        file.seek(io::SeekFrom::Start(self.offset))?;
        Ok(file.take(self.size))
    }

    /// Its first 16 MiB.
    pub fn text(&self) -> io::Result<String> {
        io::read_to_string(self.open()?.take(16 << 20))
    }

    /// Reads `content`, which lies at `offset` in `path`, to its end.
    pub fn measure(path: &Path, offset: u64, content: impl Read) -> io::Result<Self> {
        Self::copy(path, offset, content, io::sink())
    }

    /// The same, while it is written to `to`.
    pub(super) fn copy(path: &Path, offset: u64, mut content: impl Read, mut to: impl Write) -> io::Result<Self> {
        let (mut hasher, mut buffer, mut size) = (Sha256::new(), vec![0; 256 << 10], 0);
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(Self { path: path.to_owned(), offset, size, digest: hex::encode(hasher.finalize()) }),
                length => {
                    hasher.update(&buffer[..length]);
                    to.write_all(&buffer[..length])?;
                    size += length as u64;
                }
            }
        }
    }
}
