//! A role's files, embedded in the binary or beside the inventory.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::inventory::yaml::Document;
use crate::report::{Problem, Result};

pub static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/roles");

/// A larger file goes over a channel of its own, and only to hosts that lack it.
const LARGEST_IN_A_BATCH: u64 = 64 << 10;

pub enum Folder {
    BuiltIn(String),
    OnDisk(PathBuf),
}

/// A file that goes to hosts byte for byte.
#[derive(Debug, Clone)]
pub enum Source {
    Text(String),
    Upload(Upload),
}

#[derive(Debug, Clone)]
pub struct Upload {
    pub path: PathBuf,
    pub digest: String,
}

impl Folder {
    pub fn document(&self, path: &str) -> Result<Document> {
        match self {
            Self::OnDisk(folder) => Document::open(&folder.join(path)),
            Self::BuiltIn(role) => {
                let text = BUILT_IN.get_file(format!("{role}/{path}")).and_then(|file| file.contents_utf8());
                let name = format!("built-in roles/{role}/{path}");
                text.map(|text| Document::new(&name, text)).ok_or_else(|| Problem::input(format!("cannot read {name}")))
            }
        }
    }

    pub fn source(&self, name: &str) -> Result<Source> {
        let Self::OnDisk(folder) = self else {
            return Ok(Source::Text(self.document(&format!("files/{name}"))?.text().to_owned()));
        };
        let path = folder.join("files").join(name);
        let read = || {
            let mut start = Vec::new();
            File::open(&path)?.take(LARGEST_IN_A_BATCH).read_to_end(&mut start)?;
            match String::from_utf8(start) {
                Ok(text) if (text.len() as u64) < LARGEST_IN_A_BATCH && !text.contains('\0') => Ok(Source::Text(text)),
                _ => Ok(Source::Upload(Upload { digest: digest_of(&path)?, path: path.clone() })),
            }
        };
        read().map_err(|error: io::Error| Problem::input(format!("cannot read {}", path.display())).cause(error))
    }
}

pub fn digest_of(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 256 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
