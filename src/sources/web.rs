//! HTTP from this machine, which follows its own HTTPS_PROXY.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::http::Response;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, Proxy};

use super::Stock;

#[derive(Clone)]
pub(super) struct Web {
    /// PEM, trusted beside this machine's own CAs.
    authorities: String,
    agent: Arc<OnceLock<Agent>>,
}

impl Web {
    pub fn trusting(authorities: String) -> Self {
        Self { authorities, agent: Arc::default() }
    }

    pub fn also_trusting(&self, authority: &str) -> Self {
        if authority.is_empty() { self.clone() } else { Self::trusting(format!("{}{authority}", self.authorities)) }
    }

    /// The answer, whatever its status. Headers do not follow a redirect to another host if they hold a login.
    pub fn ask(&self, url: &str, headers: &[(&str, &str)]) -> Result<Response<Body>> {
        let request =
            headers.iter().fold(self.agent().get(url), |request, (name, value)| request.header(*name, *value));
        // A redirect may not lead from HTTPS to something less.
        Ok(request.config().https_only(url.starts_with("https:")).proxy(proxy_for(url)?).build().call()?)
    }

    pub fn get(&self, url: &str) -> Result<Body> {
        body_of(self.ask(url, &[])?)
    }

    /// `None` if the server has no such file.
    pub fn text(&self, url: &str) -> Result<Option<String>> {
        match self.ask(url, &[])? {
            answer if answer.status() == 404 => Ok(None),
            answer => Ok(Some(body_of(answer)?.read_to_string()?)),
        }
    }

    fn agent(&self) -> &Agent {
        self.agent.get_or_init(|| {
            let own = parse_pem(self.authorities.as_bytes()).flatten().filter_map(|item| match item {
                PemItem::Certificate(certificate) => Some(certificate),
                _ => None,
            });
            let usual = rustls_native_certs::load_native_certs().certs;
            let all = usual.iter().map(|der| Certificate::from_der(der).to_owned()).chain(own);
            let config = Agent::config_builder()
                .tls_config(TlsConfig::builder().root_certs(RootCerts::Specific(Arc::new(all.collect()))).build())
                .http_status_as_error(false)
                .timeout_connect(Some(Duration::from_secs(15)))
                .timeout_per_read(Some(Duration::from_secs(60)));
            config.build().into()
        })
    }
}

/// ureq's own choice puts ALL_PROXY first, and goes direct if that is SOCKS.
fn proxy_for(url: &str) -> Result<Option<Proxy>> {
    let variable = |name: &str| {
        [name.to_owned(), name.to_uppercase()].iter().flat_map(std::env::var).find(|text| !text.is_empty())
    };
    let name = if url.starts_with("https:") { "https_proxy" } else { "http_proxy" };
    let Some(address) = variable(name) else { return Ok(None) };
    let named = Proxy::new(&address).ok().filter(|proxy| !address.starts_with("socks") && !proxy.host().is_empty());
    let named = named.with_context(|| format!("{} is not the URL of an HTTP proxy", name.to_uppercase()))?;
    let mut proxy = Proxy::builder(named.protocol()).host(named.host()).port(named.port());
    if let Some((username, password)) = named.username().zip(named.password()) {
        proxy = proxy.username(username).password(password);
    }
    Ok(Some(
        variable("no_proxy")
            .unwrap_or_default()
            .split(',')
            .fold(proxy, |proxy, entry| proxy.no_proxy(entry.trim()))
            .build()?,
    ))
}

/// Tries again after a connection that breaks, or a server that is briefly unwell.
pub(super) fn patiently<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    let may_pass = |error: &anyhow::Error| {
        let said = format!("{error:#}").to_lowercase();
        ["says 502", "says 503", "says 504", "connection reset", "disconnected", "unexpected end"]
            .iter()
            .any(|words| said.contains(words))
    };
    for seconds in [1, 3] {
        match work() {
            Err(error) if may_pass(&error) => std::thread::sleep(Duration::from_secs(seconds)),
            outcome => return outcome,
        }
    }
    work()
}

pub(super) fn body_of(answer: Response<Body>) -> Result<Body> {
    ensure!(answer.status().is_success(), "the server says {}", answer.status());
    Ok(answer.into_body())
}

/// Downloads, each in a file that is named by its digest.
#[derive(Clone)]
pub(super) struct Cache(pub PathBuf);

impl Cache {
    /// One that has been damaged counts as absent.
    pub fn find(&self, digest: &str) -> Option<Stock> {
        let path = self.0.join(digest);
        File::open(&path).and_then(|file| Stock::measure(&path, 0, file)).ok().filter(|stock| stock.digest == digest)
    }

    pub fn keep(&self, content: impl Read, expected: Option<&str>) -> Result<Stock> {
        fs::create_dir_all(&self.0)?;
        let mut staged = tempfile::NamedTempFile::new_in(&self.0)?;
        let stock = Stock::copy(Path::new(""), 0, content, &mut staged)?;
        if let Some(expected) = expected {
            ensure!(stock.digest == expected, "its SHA-256 is {}, and should be {expected}", stock.digest);
        }
        let path = self.0.join(&stock.digest);
        staged.persist(&path)?;
        Ok(Stock { path, ..stock })
    }

    /// What has this digest: from here, or else from `fetch`.
    pub fn get(&self, digest: &str, fetch: impl FnOnce() -> Result<Body>) -> Result<Stock> {
        ensure!(digest.parse::<crate::model::Checksum>().is_ok(), "`{digest:.80}` is not a SHA-256 digest");
        self.find(digest).map_or_else(|| self.keep(fetch()?.into_reader(), Some(digest)), Ok)
    }
}
