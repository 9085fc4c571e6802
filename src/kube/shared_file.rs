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

#[test]
fn a_path_in_a_pod_is_found_on_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = "spec:\n  containers:\n  - name: a\n    livenessProbe:\n      path: /livez\n    volumeMounts:\n    - mountPath: /etc/enc/\n      name: keys\n\
        \x20   - name: one\n      mountPath: \"/etc/enc/one file\"\n  volumes:\n  - hostPath:\n      path: /srv/keys\n    name: keys\n  - name: one\n    hostPath:\n      path: /root/1\n";
    std::fs::write(folder.path().join("pod.yaml"), manifest).unwrap();
    let script = Script::to("map paths")
        .set("manifests", folder.path().display())
        .code(crate::ssh::template!("cluster/shared-files.sh"));
    let paths =
        script.code("printf '%s\\n' /etc/enc/a '/etc/enc/one file' /etc/encore | on_the_host pod").output_here();
    assert_eq!(paths, "/srv/keys/a\n/root/1\n/etc/encore\n");
}
