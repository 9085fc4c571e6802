//! A file that every control plane has alike, on its way from one place to another.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scripts;
use crate::model::digest;
use crate::report::Result;
use crate::ssh::{Connection, Reply, Script};

/// Most hold keys, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct SharedFile {
    pub path: String,
    pub content: Vec<u8>,
}

impl SharedFile {
    /// The CAs of a control plane, and the files that its flags name.
    pub(super) async fn all_of(control_plane: &Connection) -> Result<Vec<Self>> {
        let each = r#"shared_files | while IFS= read -r path; do cat "$path"; frame file "$path"; done"#;
        let script = scripts::on(control_plane, "read the cluster's shared files").code(each);
        Ok(Self::in_reply(&control_plane.ask(&script).await?.ok()?))
    }

    /// Those of `paths` that the host has.
    pub async fn read(host: &Connection, paths: impl IntoIterator<Item = impl std::fmt::Display>) -> Result<Vec<Self>> {
        let each = r#"for path; do [ ! -f "$path" ] || { cat "$path" && frame file "$path"; }; done"#;
        Ok(Self::in_reply(
            &host.ask(&Script::to("read the control plane's files").call("set --", paths).code(each)).await?.ok()?,
        ))
    }

    fn in_reply(reply: &Reply) -> Vec<Self> {
        let files = reply.frames().filter(|frame| frame.label == "file");
        files.map(|frame| Self { path: frame.detail.clone(), content: frame.body.clone() }).collect()
    }

    pub fn digest(&self) -> String {
        digest(&self.content)
    }

    /// `script`, which then writes `files`. Those at `users` paths are noted, so that they go with the cluster.
    pub(super) fn put_all<'f>(script: Script, files: impl IntoIterator<Item = &'f Self>, users: &[String]) -> Script {
        files.into_iter().fold(script, |script, file| {
            let function = if users.contains(&file.path) { "put_users_file" } else { "put_file" };
            script.call(function, [&file.path, &BASE64_STANDARD.encode(&file.content)])
        })
    }
}
