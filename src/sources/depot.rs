//! Files that are downloaded once, checked, and kept on this machine for every host that needs them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::model::{digest, folders};
use crate::report::{Problem, Result};

/// A file that a project publishes.
#[derive(Debug, Clone, PartialEq)]
pub struct Download {
    /// Tells it from every other, whatever the mirror.
    pub name: String,
    pub url: String,
    pub voucher: Voucher,
}

/// What says that a download is the right one.
#[derive(Debug, Clone, PartialEq)]
pub enum Voucher {
    /// The URL of its SHA-256 digest, or of a list of them.
    List(String),
    Digest(String),
    /// Its project publishes no digest, so only HTTPS will do.
    Tls,
}

/// Checked bytes on this machine: a file, or a part of one.
#[derive(Debug, Clone)]
pub struct Stock {
    pub path: PathBuf,
    pub offset: u64,
    pub size: u64,
    pub digest: String,
}

#[derive(Default)]
pub struct Depot {
    fetched: Mutex<HashMap<String, Result<Stock>>>,
}

impl Stock {
    pub fn open(&self) -> io::Result<impl Read + use<>> {
        let mut file = File::open(&self.path)?;
        file.seek(io::SeekFrom::Start(self.offset))?;
        Ok(file.take(self.size))
    }

    /// Reads `content`, which lies at `offset` in `path`, to its end.
    pub fn measure(path: &Path, offset: u64, mut content: impl Read) -> io::Result<Self> {
        let (mut hasher, mut buffer, mut size) = (Sha256::new(), vec![0; 256 << 10], 0);
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(Self { path: path.to_owned(), offset, size, digest: hex::encode(hasher.finalize()) }),
                length => {
                    hasher.update(&buffer[..length]);
                    size += length as u64;
                }
            }
        }
    }
}

impl Depot {
    pub async fn get(&self, download: &Download) -> Result<Stock> {
        let mut fetched = self.fetched.lock().await;
        if !fetched.contains_key(&download.url) {
            let (own, folder) = (download.clone(), folders::cache()?.join("downloads"));
            let outcome =
                tokio::task::spawn_blocking(move || fetch(&own, &folder)).await.context("the download died")?;
            let outcome =
                outcome.map_err(|error| Problem::from(error).under(format!("cannot download {}", download.url)));
            fetched.insert(download.url.clone(), outcome);
        }
        fetched[&download.url].clone()
    }
}

fn fetch(download: &Download, cache: &Path) -> anyhow::Result<Stock> {
    let path = cache.join(digest(format!("{} {:?}", download.url, download.voucher)));
    let receipt = path.with_extension("sha256");
    let cached = File::open(&path).and_then(|file| Stock::measure(&path, 0, file)).ok();
    // A URL that nothing vouches for may bring something else each time, unless it names a release.
    let may_keep = download.voucher != Voucher::Tls || download.name != download.url;
    if let Some(stock) =
        cached.filter(|stock| may_keep && fs::read_to_string(&receipt).is_ok_and(|kept| kept == stock.digest))
    {
        return Ok(stock);
    }
    let agent = agent(&download.url);
    let expected = match &download.voucher {
        Voucher::List(url) => {
            let list = agent.get(url).call().and_then(|answer| answer.into_body().read_to_string());
            let list = list.with_context(|| format!("its digest cannot be had from {url}"))?;
            Some(digest_in(&list, &download.url).with_context(|| format!("{url} has no digest for it"))?)
        }
        Voucher::Digest(digest) => Some(digest.clone()),
        Voucher::Tls if download.url.starts_with("https:") => None,
        Voucher::Tls => bail!("it has no published digest, so without HTTPS it needs `network.checksum`"),
    };

    fs::create_dir_all(cache)?;
    let mut staged = tempfile::NamedTempFile::new_in(cache)?;
    io::copy(&mut agent.get(&download.url).call()?.into_body().into_reader(), &mut staged)?;
    let stock = Stock::measure(&path, 0, staged.reopen()?)?;
    if let Some(expected) = expected {
        ensure!(stock.digest == expected, "its SHA-256 is {}, and should be {expected}", stock.digest);
    }
    staged.persist(&path)?;
    fs::write(receipt, &stock.digest)?;
    Ok(stock)
}

fn agent(url: &str) -> Agent {
    let config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        // A redirect may not lead from HTTPS to something less.
        .https_only(url.starts_with("https:"))
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_recv_body(Some(Duration::from_secs(3600)));
    config.build().into()
}

/// A digest stands alone, or before its file's name.
fn digest_in(list: &str, url: &str) -> Option<String> {
    let name = url.rsplit('/').next()?;
    list.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next().filter(|word| word.len() == 64)?;
        words.next().is_none_or(|file| file.rsplit(['/', '*']).next() == Some(name)).then(|| digest.to_lowercase())
    })
}

#[test]
fn a_digest_is_found_in_each_projects_kind_of_list() {
    let (wanted, other) = ("a".repeat(64), "b".repeat(64));
    for list in [wanted.to_uppercase(), format!("Hash: SHA256\n\n{other}  runc.arm64\n{wanted} *./runc.amd64\r\n")] {
        assert_eq!(digest_in(&list, "https://example.com/runc.amd64").as_ref(), Some(&wanted));
    }
    assert_eq!(digest_in(&format!("{other}  runc.arm64"), "https://example.com/runc.amd64"), None);
}
