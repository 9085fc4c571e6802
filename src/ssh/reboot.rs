//! Restarting a host, and finding it again.

use std::time::{Duration, Instant};

use super::{Connection, Script};
use crate::report::{Problem, Result};

const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";

impl Connection {
    /// Returns once the host has booted anew, with its lock taken again.
    pub async fn reboot(&self, deadline: Duration) -> Result<()> {
        if self.login.access.local {
            return Err(Problem::new("cannot reboot the machine that kubewright runs on"));
        }
        let holder = self.holder().await;
        // The delay lets the answer reach us.
        let order = Script::to("reboot")
            .code(BOOT_ID)
            .code("systemd-run -q --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot");
        let old_boot = self.change(&order).await?.ok()?.stdout().into_owned();

        let booted = Script::to("see whether it has booted").within(Duration::from_secs(20)).code(BOOT_ID);
        let booted = booted.code("case $(systemctl is-system-running) in running | degraded) ;; *) exit 1 ;; esac");
        let started = Instant::now();
        loop {
            self.close().await;
            self.reporter().working(self.name(), "waiting for it to boot");
            tokio::time::sleep(Duration::from_secs(1)).await;
            let problem = match self.attempt(&booted).await.and_then(|reply| reply.ok()) {
                Ok(reply) if reply.stdout() != old_boot => break,
                Ok(_) => Problem::new("it never went down"),
                Err(problem) => problem,
            };
            if started.elapsed() > deadline {
                return Err(problem.under(format!("it is not back {} s after the reboot", deadline.as_secs())));
            }
        }
        match holder {
            Some(holder) => self.lock(&holder).await,
            None => Ok(()),
        }
    }
}
