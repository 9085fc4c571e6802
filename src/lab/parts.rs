//! The images and the mirror that labs are made of: embedded, built on first use, and cached.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use include_dir::{Dir, DirEntry, include_dir};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::{Mode, tool};
use crate::inventory::{Endpoint, Inventory, LabOs};
use crate::model::{self, Version, WantedVersion};
use crate::report::{Problem, Reporter, Result};
use crate::sources;

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/lab");

const BUILD_DEADLINE: Duration = Duration::from_secs(1800);

pub struct Parts<'a> {
    pub mode: Mode,
    tag: String,
    cache: PathBuf,
    /// The images that Docker has under our tag.
    images: BTreeSet<String>,
    reporter: &'a Reporter,
    lock: File,
}

impl<'a> Parts<'a> {
    /// Holds the cache against other runs until `build` is done.
    pub async fn open(cache_root: &Path, mode: Mode, reporter: &'a Reporter) -> Result<Self> {
        // Images trust the signing key of one cache, so its place is part of their name.
        let mut identity = format!("{mode:?} {}", cache_root.display()).into_bytes();
        add_contents(&SOURCE, &mut identity);
        let tag = model::digest(identity)[..12].to_owned();
        let cache = cache_root.join("lab").join(&tag);
        let lock = fs::create_dir_all(cache.join("built")).and_then(|()| File::create(cache.join("lock")));
        let lock = lock.with_context(|| format!("cannot use the cache in {}", cache.display()))?;
        let wait = async {
            while let Err(TryLockError::WouldBlock) = lock.try_lock() {
                reporter.working("lab", "waiting for another run to finish building");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::time::timeout(BUILD_DEADLINE, wait).await.context("another run is still building the lab's parts")?;
        reporter.idle("lab");
        let listing =
            tool::docker(["images", "--format={{.Repository}}:{{.Tag}}", &format!("kubewright-lab-*:{tag}")]).await;
        let listing =
            listing.map_err(|problem| problem.hint("check that Docker is running, and that you may use it"))?;
        Ok(Self { mode, tag, cache, images: listing.lines().map(String::from).collect(), reporter, lock })
    }

    /// Changes with the mode and with any embedded file.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    pub fn mirror_image(&self) -> String {
        format!("kubewright-lab-mirror:{}", self.tag)
    }

    pub fn host_image(&self, os: LabOs) -> String {
        format!("kubewright-lab-{}:{}", os.word(), self.tag)
    }

    pub fn mirror_folder(&self) -> PathBuf {
        self.cache.join("mirror")
    }

    pub fn seccomp_profile(&self) -> PathBuf {
        self.cache.join("source/host/seccomp.json")
    }

    /// Builds whatever `inventory` needs and the cache lacks.
    pub async fn build(&self, inventory: &Inventory) -> Result<()> {
        self.reporter.stage("Getting the lab's parts; the first time takes a few minutes");
        if !self.is_built("source") {
            fs::create_dir_all(self.cache.join("source"))
                .and_then(|()| SOURCE.extract(self.cache.join("source")))
                .context("cannot unpack the lab")?;
            self.mark_built("source")?;
        }
        let mut systems: BTreeSet<_> = inventory.hosts.iter().map(|host| host.os).collect();
        let has_a_balancer =
            inventory.cluster.as_ref().is_some_and(|cluster| matches!(cluster.endpoint, Endpoint::Balancer { .. }));
        systems.extend(has_a_balancer.then_some(LabOs::Ubuntu));
        if self.mode == Mode::Closed {
            self.script("mirror", Some(self.mirror_image()), "mirror-image.sh", None).await?;
            // The distributions' repositories are made to fit both stand-ins.
            systems.extend([LabOs::Ubuntu, LabOs::Centos]);
        }
        Problem::gather(join_all(systems.into_iter().map(|os| self.host(os))).await)?;
        if self.mode == Mode::Closed {
            self.script("packages", None, "distributions.sh", None).await?;
            let cluster = inventory.cluster.iter().map(|cluster| cluster.kubernetes);
            for wanted in cluster.chain(inventory.hosts.iter().filter_map(|host| host.kubernetes)) {
                let version = self.resolve(wanted).await?.to_string();
                self.script(&version, None, "kubernetes.sh", Some(&version)).await?;
            }
        }
        Ok(self.lock.unlock().context("cannot unlock the cache")?)
    }

    /// The two modes differ only in the image that a host starts from.
    async fn host(&self, os: LabOs) -> Result<()> {
        let image = self.host_image(os);
        if self.is_built(os.word()) && self.images.contains(&image) {
            return Ok(());
        }
        let base = match (self.mode, os) {
            (Mode::Open, LabOs::Ubuntu) => sources::UBUNTU_IMAGE.to_owned(),
            (Mode::Open, LabOs::Centos) => sources::CENTOS_IMAGE.to_owned(),
            (Mode::Closed, _) => {
                let base = format!("kubewright-lab-base-{}:{}", os.word(), self.tag);
                self.script(&format!("{}-base", os.word()), Some(base.clone()), "stand-in.sh", Some(os.word())).await?;
                base
            }
        };
        let mut build = tool::command("docker");
        build
            .args(["build", "--force-rm", "--tag", &image, &format!("--build-arg=BASE={base}")])
            .arg(self.cache.join("source/host"));
        build.args((self.mode == Mode::Closed).then_some("--network=none"));
        let offline = |problem: Problem| {
            if self.mode == Mode::Open { problem.hint("without internet access, use --closed") } else { problem }
        };
        self.make(os.word(), &mut build).await.map_err(offline)
    }

    async fn script(&self, part: &str, image: Option<String>, file: &str, argument: Option<&str>) -> Result<()> {
        if self.is_built(part) && image.is_none_or(|image| self.images.contains(&image)) {
            return Ok(());
        }
        tool::require(&["bash", "mmdebstrap", "micromamba"])?;
        let mut bash = tool::command("bash");
        bash.arg(self.cache.join("source/build").join(file))
            .args(argument)
            .env("CACHE", &self.cache)
            .env("TAG", &self.tag);
        self.make(part, &mut bash).await
    }

    /// Runs one build. Its lines that start with `# ` are progress.
    async fn make(&self, part: &str, command: &mut Command) -> Result<()> {
        self.reporter.changing(part, "building");
        let errors = self.cache.join(format!("{part}.log"));
        let build = async {
            let mut child = command.stdout(Stdio::piped()).stderr(File::create(&errors)?).spawn()?;
            let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n');
            while let Some(line) = lines.next_segment().await? {
                match String::from_utf8_lossy(&line).strip_prefix("# ") {
                    Some(milestone) => self.reporter.changing(part, milestone),
                    None => self.reporter.detail(part, String::from_utf8_lossy(&line)),
                }
            }
            child.wait().await
        };
        let headline = format!("cannot build the lab's {part}");
        let status =
            tokio::time::timeout(BUILD_DEADLINE, build).await.context(headline.clone())?.context(headline.clone())?;
        self.reporter.idle(part);
        if !status.success() {
            return Err(Problem::new(headline).output(&String::from_utf8_lossy(&fs::read(&errors).unwrap_or_default())));
        }
        self.mark_built(part)
    }

    /// For a minor alone: a patch that is built already, or else conda-forge's newest.
    async fn resolve(&self, wanted: WantedVersion) -> Result<Version> {
        let built = fs::read_dir(self.cache.join("built")).into_iter().flatten().flatten();
        let built = built
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|version| wanted.admits(*version));
        if let Some(version) = wanted.exact().or(built.max()) {
            return Ok(version);
        }
        tool::require(&["micromamba"])?;
        let query =
            ["search", "--json", "--override-channels", "-c", "conda-forge", &format!("kubernetes-server={wanted}")];
        let answer: serde_json::Value =
            serde_json::from_str(&tool::run(tool::command("micromamba").args(query)).await?).unwrap_or_default();
        let offered = answer["result"]["pkgs"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|package| package["version"].as_str()?.parse().ok());
        offered.filter(|version| wanted.admits(*version)).max().ok_or_else(|| {
            Problem::new(format!("the closed lab has no Kubernetes {wanted}"))
                .cause("it takes Kubernetes from conda-forge, which lacks that minor")
        })
    }

    fn is_built(&self, part: &str) -> bool {
        self.cache.join("built").join(part).exists()
    }

    fn mark_built(&self, part: &str) -> Result<()> {
        Ok(fs::write(self.cache.join("built").join(part), "").context("cannot write to the cache")?)
    }
}

fn add_contents(folder: &Dir, bytes: &mut Vec<u8>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => add_contents(inner, bytes),
            DirEntry::File(file) if file.path().ends_with("README.md") => {}
            DirEntry::File(file) => {
                bytes.extend([file.path().as_os_str().as_encoded_bytes(), file.contents()].concat())
            }
        }
    }
}
