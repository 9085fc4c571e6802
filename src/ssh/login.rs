//! What it takes to log in to a host, with its secrets fetched.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Connection;
use crate::inventory::{Access, Host};
use crate::model::{Name, Secret, SecretSource, Secrets};
use crate::report::{Reporter, Result};

/// Set for `ssh`, which runs this program again to be told the password.
pub const ASKPASS_VARIABLE: &str = "KUBEWRIGHT_ASKPASS";

const HANDSHAKES: usize = 64;
/// sshd starts to drop connections when ten are unauthenticated.
const HANDSHAKES_THROUGH_JUMP_HOSTS: usize = 8;

pub(super) struct Login {
    pub name: Name,
    pub destination: String,
    pub access: Access,
    pub password: Option<Secret>,
    pub sudo_password: Option<Secret>,
    pub handshakes: Arc<Semaphore>,
    pub reporter: Reporter,
}

/// Opens the connections of one run.
pub struct Dialer<'a> {
    secrets: &'a Secrets,
    reporter: Reporter,
    direct: Arc<Semaphore>,
    jumped: Arc<Semaphore>,
}

impl<'a> Dialer<'a> {
    pub fn new(secrets: &'a Secrets, reporter: &Reporter) -> Self {
        let (direct, jumped) =
            (Semaphore::new(HANDSHAKES).into(), Semaphore::new(HANDSHAKES_THROUGH_JUMP_HOSTS).into());
        Self { secrets, reporter: reporter.clone(), direct, jumped }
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
            handshakes: if host.ssh.jump.is_some() { &self.jumped } else { &self.direct }.clone(),
            reporter: self.reporter.clone(),
        }))
    }
}
