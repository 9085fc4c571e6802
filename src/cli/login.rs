//! How commands that have no inventory log in.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use serde_json::{Value, json};

use crate::inventory::Inventory;
use crate::inventory::yaml::Document;
use crate::model::{Address, SshWord};
use crate::report::Result;

#[derive(Args)]
pub struct Login {
    /// The user to log in as
    #[arg(short, long)]
    user: Option<SshWord>,
    /// The SSH port
    #[arg(short, long)]
    port: Option<u16>,
    /// The private key to log in with
    #[arg(short = 'i', long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A jump host, as ssh takes it
    #[arg(short = 'J', long, value_name = "HOST")]
    jump: Option<SshWord>,
    /// An SSH configuration to use in place of your own
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
}

impl Login {
    /// As an inventory has it under `ssh`.
    pub fn as_written(&self) -> Result<Value> {
        let absolute = |path: &Option<PathBuf>| {
            path.as_deref().map(std::path::absolute).transpose().context("cannot find the current folder")
        };
        Ok(given(
            json!({"user": self.user, "port": self.port, "key": absolute(&self.key)?, "jump": self.jump, "config": absolute(&self.ssh_config)?}),
        ))
    }

    pub fn is_given(&self) -> bool {
        self.as_written().is_ok_and(|written| written != json!({}))
    }

    /// The jump hosts that lead to what lies behind `host`.
    pub fn through(&self, host: &Address) -> String {
        let (before, user) =
            (self.jump.iter().map(|jump| format!("{jump},")), self.user.iter().map(|user| format!("{user}@")));
        before.chain(user).chain([self.port.map_or(host.to_string(), |port| host.at(port).to_string())]).collect()
    }
}

/// One that the command line stands for.
pub fn inventory(written: Value) -> Result<Inventory> {
    Inventory::parse(&Document::new("the command line", &written.to_string()), Path::new(""))
}

pub fn given(mut options: Value) -> Value {
    options.as_object_mut().into_iter().for_each(|options| options.retain(|_, value| !value.is_null()));
    options
}
