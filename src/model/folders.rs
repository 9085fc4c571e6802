//! Where things are kept on the user's machine.

use std::path::PathBuf;

use crate::report::{Problem, Result};

/// Logs, and labs' keys.
pub fn state() -> Result<PathBuf> {
    Ok(from("XDG_STATE_HOME", ".local/state")?.join("kubewright"))
}

pub fn cache() -> Result<PathBuf> {
    Ok(from("XDG_CACHE_HOME", ".cache")?.join("kubewright"))
}

/// The file that kubectl writes to.
pub fn kubeconfig() -> Result<PathBuf> {
    let listed: Vec<_> = std::env::split_paths(&std::env::var_os("KUBECONFIG").unwrap_or_default()).collect();
    let named = || listed.iter().filter(|path| !path.as_os_str().is_empty());
    named()
        .find(|path| path.exists())
        .or(named().next_back())
        .cloned()
        .map_or_else(|| Ok(home()?.join(".kube/config")), Ok)
}

fn from(variable: &str, in_home: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.map_or_else(|| Ok(home()?.join(in_home)), Ok)
}

fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Problem::new("you have no home folder").hint("set HOME"))
}
