//! What hosts are to be given, from the bundle or else downloaded once, checked, and kept on this machine.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::sync::OnceCell;

use super::bundle::Bundle;
use super::image::{self, Packed};
use super::repository::{self, Repository, System};
use super::web::{Cache, Web, patiently};
use super::{ImageTags, Registries, Sources, Stock};
use crate::inventory::Program;
use crate::model::{Image, Version, VersionPrefix, WantedVersion, digest, folders};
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

pub struct Depot {
    pub sources: Sources,
    web: Web,
    bundle: OnceCell<Result<Bundle>>,
    fetched: RefCell<HashMap<String, Rc<OnceCell<Result<Stock>>>>>,
}

impl Depot {
    /// `authority` is the inventory's CA.
    pub fn new(sources: Sources, authority: &str) -> Self {
        let web = Web::trusting(authority.to_owned());
        Self { sources, web, bundle: OnceCell::new(), fetched: RefCell::default() }
    }

    /// The inventory's bundle. The first call reads all of it, so a run that needs nothing of it should make none.
    pub async fn bundle(&self) -> Result<Option<&Bundle>> {
        let Some(path) = self.sources.settings.bundle.clone() else { return Ok(None) };
        let opened = self.bundle.get_or_init(async || aside(move || Ok(Bundle::open(&path))).await?).await;
        opened.as_ref().map(Some).map_err(Clone::clone)
    }

    pub async fn get(&self, download: &Download) -> Result<Stock> {
        if let Some(bundle) = self.bundle().await? {
            return bundle.file(download);
        }
        let once = self.fetched.borrow_mut().entry(download.url.clone()).or_default().clone();
        let own = download.clone();
        let fetched = async || self.online(&download.url, move |web, cache| fetch(&own, web, cache)).await;
        once.get_or_init(fetched).await.clone()
    }

    /// The release of `program` for a Kubernetes. A bundle's serves where ours has changed since it was made.
    pub async fn release(&self, program: Program, kubernetes: Version, pin: Option<&VersionPrefix>) -> Result<Version> {
        let mut releases = self.sources.releases(program, kubernetes);
        let is_settled = program.is_kubernetes() || self.sources.settings.versions.contains_key(&program);
        if let Some(bundle) = self.bundle().await?.filter(|_| !is_settled) {
            let held = bundle.releases(program);
            releases = releases
                .iter()
                .filter(|ours| held.contains(ours))
                .chain(held.iter().rev())
                .chain(&releases)
                .copied()
                .collect();
        }
        let Some(pin) = pin else { return Ok(releases[0]) };
        pin.as_str().parse().ok().or(releases.into_iter().find(|release| pin.admits(*release))).ok_or_else(|| {
            Problem::new(format!("no release of {program} {pin} is known")).hint("give all three numbers of one")
        })
    }

    /// A minor stands for its newest patch that comes as binaries.
    pub async fn resolve(&self, wanted: WantedVersion) -> Result<Version> {
        let minor = wanted.minor;
        if let Some(exact) = wanted.exact() {
            return Ok(exact);
        }
        if let Some(bundle) = self.bundle().await? {
            return bundle.newest_patch(minor);
        }
        let read = |text: &str| text.trim().parse().ok().filter(|version: &Version| version.minor() == minor);
        let url = self.sources.newest_patch(minor);
        self.text(&url).await?.as_deref().and_then(read).ok_or_else(|| {
            Problem::new(format!("the sources do not offer Kubernetes {minor}"))
                .cause(format!("{url} names no such version"))
        })
    }

    pub async fn image_tags(&self, kubernetes: Version) -> Result<ImageTags> {
        let url = self.sources.image_tags(kubernetes);
        self.text(&url).await?.as_deref().and_then(ImageTags::find_in).ok_or_else(|| {
            Problem::new(format!("the sources do not offer Kubernetes {kubernetes}"))
                .cause(format!("{url} is missing, or names no images"))
        })
    }

    pub async fn image(&self, registries: &Arc<Registries>, image: &Image, arch: &str) -> Result<(Packed, Vec<Stock>)> {
        let (registries, own, arch) = (registries.clone(), image.clone(), arch.to_owned());
        self.online(image.as_str(), move |web, cache| image::pull(&registries, &own, &arch, web, cache)).await
    }

    /// Those of `names` that the distribution has, with all that they depend on.
    pub async fn repository(
        &self,
        system: System,
        arch: &str,
        names: Vec<&'static str>,
    ) -> Result<(Repository, Vec<Stock>)> {
        let (root, arch) = (self.sources.distribution(system.distribution(), arch).to_owned(), arch.to_owned());
        let what = format!("the packages of {system} from {root}");
        self.online(&what, move |web, cache| repository::gather(system, &arch, &root, &names, web, cache)).await
    }

    async fn text(&self, url: &str) -> Result<Option<String>> {
        let own = url.to_owned();
        self.online(url, move |web, _| web.text(&own)).await
    }

    async fn online<T: Send + 'static>(
        &self,
        what: &str,
        work: impl Fn(&Web, &Cache) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (web, cache) = (self.web.clone(), Cache(folders::cache()?.join("downloads")));
        aside(move || patiently(|| work(&web, &cache))).await.map_err(|problem| {
            let hint = format!(
                "this machine does the downloading, through its own HTTPS_PROXY; {}",
                self.sources.way_round("sources")
            );
            problem.under(format!("cannot download {what}")).hint(hint)
        })
    }
}

/// On a thread of its own, which an interrupted run does not wait for.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    Ok(receiver.await.context("the work died")??)
}

fn fetch(download: &Download, web: &Web, cache: &Cache) -> anyhow::Result<Stock> {
    let receipt = cache.0.join(format!("{}.receipt", digest(format!("{} {:?}", download.url, download.voucher))));
    // A URL that nothing vouches for may bring something else each time, unless it names a release.
    let may_keep = download.voucher != Voucher::Tls || download.name != download.url;
    if let Some(stock) = fs::read_to_string(&receipt).ok().filter(|_| may_keep).and_then(|kept| cache.find(&kept)) {
        return Ok(stock);
    }
    let content = || web.get(&download.url);
    let stock = match &download.voucher {
        Voucher::List(url) => {
            let list = web.text(url).with_context(|| format!("its digest cannot be had from {url}"))?;
            let list = list.with_context(|| format!("there is no such release: {url} is missing"))?;
            let expected = digest_in(&list, &download.url).with_context(|| format!("{url} has no digest for it"))?;
            cache.keep(content()?.into_reader(), Some(&expected))?
        }
        Voucher::Digest(digest) => cache.get(digest, content)?,
        Voucher::Tls if download.url.starts_with("https:") => cache.keep(content()?.into_reader(), None)?,
        Voucher::Tls => bail!("it has no published digest, so without HTTPS it needs `network.checksum`"),
    };
    fs::write(receipt, &stock.digest)?;
    Ok(stock)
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
