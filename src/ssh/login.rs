//! What it takes to log in to a host, with its secrets fetched.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Semaphore;

use super::Connection;
use super::askpass::Keyring;
use crate::inventory::{Access, Host};
use crate::model::{Name, Secret, SecretSource, Secrets};
use crate::report::{Reporter, Result};
use crate::sources::Passage;

const HANDSHAKES: usize = 64;
/// sshd starts to drop connections when ten are unauthenticated.
const HANDSHAKES_THROUGH_JUMP_HOSTS: usize = 8;

pub(super) struct Login {
    pub name: Name,
    pub destination: String,
    pub access: Access,
    pub password: Option<Secret>,
    pub sudo_password: Option<Secret>,
    pub passphrase: Option<Secret>,
    pub shared: Arc<Shared>,
    /// Learnt from sudo's first refusal.
    pub needs_terminal: AtomicBool,
    pub reporter: Reporter,
}

/// What the logins of one run have in common.
pub(super) struct Shared {
    pub direct: Semaphore,
    pub jumped: Semaphore,
    pub keyring: Keyring,
    pub passage: Arc<Passage>,
}

/// Opens the connections of one run.
pub struct Dialer<'a> {
    secrets: &'a Secrets,
    reporter: Reporter,
    shared: Arc<Shared>,
}

impl<'a> Dialer<'a> {
    pub fn new(secrets: &'a Secrets, passage: Arc<Passage>, reporter: &Reporter) -> Self {
        let shared = Shared {
            direct: Semaphore::new(HANDSHAKES),
            jumped: Semaphore::new(HANDSHAKES_THROUGH_JUMP_HOSTS),
            keyring: Keyring::default(),
            passage,
        };
        Self { secrets, reporter: reporter.clone(), shared: shared.into() }
    }

    /// Fetches the secrets that `host` needs. Nothing is contacted until the connection is used.
    pub fn prepare(&self, host: &Host) -> Result<Connection> {
        let fetch = |source: &Option<SecretSource>| source.as_ref().map(|source| self.secrets.get(source)).transpose();
        Ok(Connection::new(Login {
            name: host.name.clone(),
            destination: host.ssh.host.as_ref().map_or(host.address.as_str(), |door| door.as_str()).to_owned(),
            access: host.ssh.clone(),
            password: fetch(&host.ssh.password)?,
            sudo_password: fetch(&host.ssh.sudo_password)?,
            passphrase: fetch(&host.ssh.passphrase)?,
            shared: self.shared.clone(),
            needs_terminal: false.into(),
            reporter: self.reporter.clone(),
        }))
    }
}
