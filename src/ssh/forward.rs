//! Forwarding a port of this machine to one on a host's loopback.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use openssh::ForwardType;

use super::master::Settings;
use super::{Connection, Script};
use crate::report::{Problem, Result};

impl Connection {
    /// The address at which this machine reaches the host, if nothing stands between them.
    pub async fn direct_address(&self) -> Option<String> {
        if self.login.access.local {
            return Some(self.login.destination.clone());
        }
        let settings = Settings::of(&self.login).await.ok().filter(|settings| !settings.is_indirect)?;
        // A forwarded port on loopback, as Vagrant's, says nothing about the API's.
        Some(settings.hostname).filter(|name| name != "localhost" && !name.starts_with("127."))
    }

    /// Forwards until it is cancelled, across dropped links. Only this machine can use the port.
    pub async fn forward(&self, here: u16, there: u16, on_open: impl Fn()) -> Result<Infallible> {
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        loop {
            // This waits for a host that has dropped out, and its shell keeps the master from falling idle.
            self.ask(&Script::to("keep the tunnel open")).await?;
            let session = self.session().await.map_err(|refusal| refusal.problem)?;
            let session =
                session.ok_or_else(|| Problem::new(format!("{} is this machine, and needs no tunnel", self.name())))?;
            let request = session.request_port_forward(ForwardType::Local, on_loopback(here), on_loopback(there)).await;
            request
                .with_context(|| format!("cannot listen on port {here}"))
                .map_err(|error| Problem::from(error).hint("choose another with --port"))?;
            on_open();
            while session.check().await.is_ok() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
