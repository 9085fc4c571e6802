//! HTTP from this machine, which follows its own HTTPS_PROXY.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use ureq::http::Response;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};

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
        Ok(request.config().https_only(url.starts_with("https:")).build().call()?)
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
                .timeout_recv_response(Some(Duration::from_secs(60)))
                .timeout_recv_body(Some(Duration::from_secs(4 * 3600)));
            config.build().into()
        })
    }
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
