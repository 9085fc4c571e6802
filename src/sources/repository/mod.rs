//! The part of a distribution's repository that some packages need. Hosts check its signatures with their own keys.

mod apt;
mod rpm;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::io::{BufRead, BufReader};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::web::{Cache, Web};
use super::{Blob, Stock};
use crate::inventory::Distribution::{self, *};

/// Each release, with the name of its folder in the repository.
const SYSTEMS: [System; 14] = [
    System(Ubuntu, "20.04", "focal"),
    System(Ubuntu, "22.04", "jammy"),
    System(Ubuntu, "24.04", "noble"),
    System(Ubuntu, "26.04", "resolute"),
    System(Debian, "12", "bookworm"),
    System(Debian, "13", "trixie"),
    System(Centos, "9", "9-stream"),
    System(Centos, "10", "10-stream"),
    System(Rocky, "8", "8"),
    System(Rocky, "9", "9"),
    System(Rocky, "10", "10"),
    System(Almalinux, "8", "8"),
    System(Almalinux, "9", "9"),
    System(Almalinux, "10", "10"),
];

const LARGEST_SIBLING: u64 = 4 << 20;

/// A release of a distribution, such as `ubuntu-24.04`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct System(Distribution, &'static str, &'static str);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Repository {
    pub system: String,
    pub arch: String,
    /// apt's suites. An rpm repository has none.
    pub suites: Vec<String>,
    /// By their paths in the repository.
    pub indexes: BTreeMap<String, Blob>,
    /// Each package's path and content.
    pub packages: BTreeMap<String, (String, Blob)>,
    /// The names that it was made for, and has.
    pub offers: BTreeSet<String>,
}

/// An entry of an index.
#[derive(Debug, Default)]
struct Package {
    name: String,
    provides: Vec<String>,
    /// Any one of each list will do.
    needs: Vec<Vec<String>>,
    /// The source package that it is built from, and the packages that must have its exact version.
    source: String,
    tied_to: Vec<String>,
    size: u64,
    /// The URL that `path` starts from.
    base: String,
    path: String,
    digest: String,
    /// rpm's: when it was built, and the entry as it was written.
    built: u64,
    xml: Vec<u8>,
}

/// The newest of each name.
type Packages = BTreeMap<String, Package>;

/// A repository as it is being put together.
struct Gathering<'a> {
    repository: Repository,
    stocks: Vec<Stock>,
    web: &'a Web,
    cache: &'a Cache,
}

pub(super) fn gather(
    system: System,
    arch: &str,
    root: &str,
    names: &[&str],
    web: &Web,
    cache: &Cache,
) -> Result<(Repository, Vec<Stock>)> {
    let repository = Repository { system: system.to_string(), arch: arch.to_owned(), ..Repository::default() };
    let mut gathering = Gathering { repository, stocks: Vec::new(), web, cache };
    let all = if system.uses_apt() {
        apt::read(&mut gathering, root, system.2)?
    } else {
        rpm::read(&gathering, root, system.2)?
    };
    let offers = closure(&all, names).0;
    let needed =
        with_siblings(&all, closure(&all, &[names, if system.uses_apt() { &[] } else { &rpm::SSH }].concat()).1);
    for package in &needed {
        let is_inside = package.path.split('/').all(|part| !["", ".."].contains(&part))
            && !package.path.contains(char::is_whitespace);
        ensure!(is_inside, "the index puts {} at {}", package.name, package.path);
        let stock = gathering.download(&format!("{}/{}", package.base, package.path), &package.digest)?;
        gathering.repository.packages.insert(package.name.clone(), (package.path.clone(), stock.digest.clone()));
        gathering.stocks.push(stock);
    }
    if !system.uses_apt() {
        rpm::write_index(&mut gathering, &needed)?;
    }
    Ok((Repository { offers, ..gathering.repository }, gathering.stocks))
}

impl Gathering<'_> {
    fn download(&self, url: &str, digest: &str) -> Result<Stock> {
        self.cache.get(digest, || self.web.get(url)).with_context(|| url.to_owned())
    }

    fn add_index(&mut self, path: String, stock: Stock) {
        self.repository.indexes.insert(path, stock.digest.clone());
        self.stocks.push(stock);
    }
}

/// Which of `names` there are, and the packages that a host with nothing installed would need for those.
/// Versions are left to the host's package manager: the newest of each suits the newest of the others.
fn closure<'p>(all: &'p Packages, names: &[&str]) -> (BTreeSet<String>, Vec<&'p Package>) {
    let mut providers = HashMap::<&str, &Package>::new();
    for package in all.values() {
        for name in &package.provides {
            // The shortest name is the plainest variant.
            providers
                .entry(name)
                .and_modify(|best| *best = if package.name.len() < best.name.len() { package } else { best })
                .or_insert(package);
        }
    }
    let find = |name: &str| all.get(name).or(providers.get(name).copied());
    let (mut pending, mut chosen): (Vec<_>, _) =
        (names.iter().filter_map(|name| find(name)).collect(), BTreeMap::new());
    while let Some(package) = pending.pop() {
        if chosen.insert(&package.name, package).is_none() {
            pending.extend(package.needs.iter().filter_map(|any| any.iter().find_map(|name| find(name))));
        }
    }
    (
        names.iter().filter(|name| find(name).is_some()).map(ToString::to_string).collect(),
        chosen.into_values().collect(),
    )
}

/// A host that has to update a library must also update what it has installed of the same build.
fn with_siblings<'p>(all: &'p Packages, mut chosen: Vec<&'p Package>) -> Vec<&'p Package> {
    let sources: HashMap<_, _> = chosen.iter().map(|package| (&package.name, &package.source)).collect();
    let is_tied = |package: &&Package| package.tied_to.iter().any(|name| sources.get(name) == Some(&&package.source));
    // There are hundreds of languages.
    let is_likely = |package: &&Package| {
        package.size <= LARGEST_SIBLING
            && package.name.split_once("-langpack-").is_none_or(|(_, language)| language == "en")
    };
    chosen
        .extend(all.values().filter(|package| !sources.contains_key(&package.name)).filter(is_tied).filter(is_likely));
    chosen
}

fn unpacked(stock: &Stock, name: &str) -> Result<Box<dyn BufRead>> {
    let file = BufReader::new(stock.open()?);
    Ok(match name.rsplit('.').next() {
        Some("gz") => Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file))),
        Some("xz") => Box::new(BufReader::new(lzma_rust2::XzReader::new(file, true))),
        Some("zst") => Box::new(BufReader::new(ruzstd::decoding::StreamingDecoder::new(file)?)),
        _ => Box::new(file),
    })
}

impl System {
    pub const USUAL: &str = "ubuntu-24.04,centos-9";

    pub fn distribution(self) -> Distribution {
        self.0
    }

    pub fn uses_apt(self) -> bool {
        matches!(self.0, Ubuntu | Debian)
    }
}

impl FromStr for System {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = SYSTEMS.into_iter().find(|system| system.to_string().eq_ignore_ascii_case(text));
        known.ok_or_else(|| format!("a bundle can have the packages of {}", crate::report::names(SYSTEMS)))
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

#[cfg(test)]
fn needed_for(all: &Packages, names: &[&str]) -> Vec<String> {
    with_siblings(all, closure(all, names).1).iter().map(|package| package.path.clone()).collect()
}
