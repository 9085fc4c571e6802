//! The full log of a run, on the user's disk.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const LOGS_KEPT: usize = 100;

pub(super) struct Log {
    pub path: PathBuf,
    file: File,
}

impl Log {
    pub fn create(folder: &Path, command: &str) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut earlier: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
        earlier.sort();
        for old in earlier.iter().rev().skip(LOGS_KEPT - 1) {
            // Another run may be tidying too.
            let _ = fs::remove_file(old);
        }
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let path = folder.join(format!("{time}-{command}-{}.log", std::process::id()));
        Ok(Self { file: File::create(&path)?, path })
    }

    pub fn write(&mut self, line: &str) {
        // A full disk here is no reason to abandon hosts in mid-change.
        let _ = writeln!(self.file, "{line}");
    }
}
