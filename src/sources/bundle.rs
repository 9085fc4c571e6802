//! A bundle: one tar file, whose format docs/sources.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::repository::Repository;
use super::{Blob, Download, ImageTags, Packed, Stock, Voucher};
use crate::inventory::Program;
use crate::model::{Image, Minor, Version, digest};
use crate::report::{Problem, Result, names};

const FORMAT: &str = "1";
const LARGEST_INDEX: u64 = 16 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    pub architectures: BTreeSet<String>,
    pub kubernetes: BTreeMap<Version, ImageTags>,
    pub programs: BTreeMap<Program, BTreeSet<Version>>,
    /// By the names of their downloads.
    pub files: BTreeMap<String, Blob>,
    /// Kubernetes' own.
    pub images: Vec<Packed>,
    /// The pod network's and the user's, which every node gets.
    pub other_images: Vec<Packed>,
    pub repositories: Vec<Repository>,
}

/// A bundle that has been found whole.
pub struct Bundle {
    path: PathBuf,
    index: Index,
    blobs: BTreeMap<Blob, Stock>,
}

/// Writes the file, which appears whole or not at all, and returns its size.
pub fn write(path: &Path, index: &Index, stocks: &[Stock]) -> anyhow::Result<u64> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let staged =
        tempfile::Builder::new().prefix(".bundle").permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, staged.as_file()));
    let mut add = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, content)
    };
    let index = serde_json::to_string_pretty(index)?;
    for (name, text) in [("format", FORMAT), ("index.json", &index), ("index.sha256", &digest(&index))] {
        add(name, text.len() as u64, &mut text.as_bytes())?;
    }
    for (digest, stock) in stocks.iter().map(|stock| (&stock.digest, stock)).collect::<BTreeMap<_, _>>() {
        add(&format!("blobs/{digest}"), stock.size, &mut stock.open()?)?;
    }
    archive.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    Ok(staged.persist(path)?.metadata()?.len())
}

impl Bundle {
    /// Reads it all, and checks every digest.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| {
            Problem::input(format!("cannot read the bundle {}", path.display()))
                .cause(error)
                .hint("`kubewright bundle` writes one")
        })?;
        Self::read(file, path).map_err(|error| {
            Problem::new(format!("{} is damaged, or is no bundle that this kubewright reads", path.display()))
                .cause(format!("{error:#}"))
                .hint("copy it again, or make it anew")
        })
    }

    fn read(file: File, path: &Path) -> anyhow::Result<Self> {
        let (mut texts, mut blobs) = (BTreeMap::new(), BTreeMap::new());
        for entry in tar::Archive::new(file).entries_with_seek()? {
            let entry = entry.ok().context("it is not a whole tar file")?;
            let (name, offset, size) =
                (entry.path()?.to_string_lossy().into_owned(), entry.raw_file_position(), entry.size());
            if let Some(digest) = name.strip_prefix("blobs/") {
                blobs.insert(
                    digest.to_owned(),
                    Stock { path: path.to_owned(), offset, size, digest: digest.to_owned() },
                );
            } else if ["format", "index.json", "index.sha256"].contains(&name.as_str()) {
                texts.insert(name, io::read_to_string(entry.take(LARGEST_INDEX))?);
            }
        }
        let text = |name: &str| texts.get(name).with_context(|| format!("it lacks `{name}`"));
        let format = text("format")?.trim();
        ensure!(format == FORMAT, "it has format {format:.20}, and this kubewright reads format {FORMAT}");
        ensure!(digest(text("index.json")?) == *text("index.sha256")?, "its index has changed");
        let index: Index = serde_json::from_str(text("index.json")?)?;
        ensure!(index.blobs().all(|blob| blobs.contains_key(blob)), "a part of it is missing");
        verify(&blobs)?;
        Ok(Self { path: path.to_owned(), index, blobs })
    }

    pub fn blob(&self, digest: &Blob) -> Stock {
        self.blobs[digest].clone()
    }

    pub fn file(&self, download: &Download) -> Result<Stock> {
        let is_right = |held: &&Blob| !matches!(&download.voucher, Voucher::Digest(wanted) if wanted != *held);
        let held = self.index.files.get(&download.name).filter(is_right);
        held.map(|digest| self.blob(digest)).ok_or_else(|| self.lacks(&download.name, "make it from this inventory"))
    }

    pub fn releases(&self, program: Program) -> BTreeSet<Version> {
        self.index.programs.get(&program).cloned().unwrap_or_default()
    }

    pub fn newest_patch(&self, minor: Minor) -> Result<Version> {
        let held = self.releases(Program::Kubelet).into_iter().filter(|version| version.minor() == minor);
        held.max().ok_or_else(|| self.lacks_kubernetes(minor))
    }

    pub fn tags(&self, kubernetes: Version) -> Result<&ImageTags> {
        self.index.kubernetes.get(&kubernetes).ok_or_else(|| self.lacks_kubernetes(kubernetes))
    }

    pub fn require(&self, arch: &str) -> Result<()> {
        match self.index.architectures.contains(arch) {
            true => Ok(()),
            false => Err(self.lacks(&format!("the architecture {arch}"), &format!("make it with `--arch {arch}`"))),
        }
    }

    /// One of Kubernetes' own, whichever mirror it came from.
    pub fn image(&self, image: &Image, arch: &str) -> Result<&Packed> {
        let held = self.index.images.iter().find(|packed| packed.name.short() == image.short() && packed.arch == arch);
        held.ok_or_else(|| self.lacks(&format!("the image {image}"), "make it from this inventory"))
    }

    pub fn other_images<'b>(&'b self, arch: &str) -> impl Iterator<Item = &'b Packed> {
        self.index.other_images.iter().filter(move |packed| packed.arch == arch)
    }

    pub fn require_other_image(&self, image: &Image) -> Result<()> {
        let held = self.index.other_images.iter().find(|packed| packed.name == *image);
        held.map(drop).ok_or_else(|| self.lacks(&format!("the image {image}"), "make it from this inventory"))
    }

    pub fn repository(&self, system: &str, arch: &str) -> Option<&Repository> {
        self.index.repositories.iter().find(|repository| repository.system == system && repository.arch == arch)
    }

    pub fn lacks(&self, what: &str, hint: &str) -> Problem {
        let Index { kubernetes, architectures, repositories, .. } = &self.index;
        let systems: BTreeSet<_> = repositories.iter().map(|repository| &repository.system).collect();
        Problem::new(format!("the bundle {} lacks {what}", self.path.display()))
            .cause(format!(
                "it was made for Kubernetes {}; {}; {}",
                names(kubernetes.keys()),
                names(architectures),
                names(systems)
            ))
            .hint(hint)
    }

    fn lacks_kubernetes(&self, version: impl std::fmt::Display) -> Problem {
        self.lacks(
            &format!("Kubernetes {version}"),
            &format!("make it from this inventory; `--also {version}` adds a version"),
        )
    }
}

impl Index {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let images =
            self.images.iter().chain(&self.other_images).flat_map(|image| image.parts.iter().chain([&image.manifest]));
        let repositories = self.repositories.iter();
        let packages =
            repositories.flat_map(|its| its.indexes.values().chain(its.packages.values().map(|(_, blob)| blob)));
        self.files.values().chain(images).chain(packages)
    }
}

fn verify(blobs: &BTreeMap<Blob, Stock>) -> anyhow::Result<()> {
    let pending = Mutex::new(blobs.values());
    let next = || pending.lock().ok()?.next();
    let work = || {
        std::iter::from_fn(next).try_for_each(|stock| {
            let found = Stock::measure(&stock.path, stock.offset, stock.open()?)?;
            ensure!(found.size == stock.size, "it is cut short");
            ensure!(found.digest == stock.digest, "its part {:.12} has changed", stock.digest);
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("hashing does not panic"))
    })
}

#[test]
fn no_changed_or_missing_byte_goes_unnoticed() {
    let folder = tempfile::tempdir().unwrap();
    let (content, path) = ([7; 700], folder.path().join("bundle"));
    let stock = super::web::Cache(folder.path().to_owned()).keep(&content[..], None).unwrap();
    let download = Download { name: "a".to_owned(), url: String::new(), voucher: Voucher::Tls };
    let index = Index { files: [("a".to_owned(), stock.digest.clone())].into(), ..Index::default() };
    write(&path, &index, &[stock]).unwrap();
    let whole = std::fs::read(&path).unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        Bundle::open(&path).ok().map(|bundle| bundle.file(&download).unwrap().text().unwrap().into_bytes())
    };
    assert_eq!(read(&whole).unwrap(), content);
    for position in (0..whole.len()).step_by(13) {
        let mut changed = whole.clone();
        changed[position] ^= 1;
        // Only padding may change, or go.
        assert!([&changed[..], &whole[..position]].into_iter().filter_map(read).all(|found| found == content));
        assert!(whole[position] == 0 || read(&changed).is_none(), "byte {position}");
    }
}
