//! An administrator's kubeconfig, by itself or merged into the user's.

use anyhow::Context;
use serde_json::{Value, json};

use crate::inventory::Settings;
use crate::inventory::yaml::Document;
use crate::model::Name;
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Script};

/// Marks the entries that we may replace.
const OURS: &str = "kubewright";

/// Holds the administrator's key, so it has no `Debug`.
pub struct Kubeconfig {
    name: Name,
    cluster: Value,
    user: Value,
}

impl Kubeconfig {
    pub async fn fetch(control_plane: &Connection, name: &Name, server: &str) -> Result<Self> {
        let reply =
            control_plane.ask(&Script::to("read admin.conf").code("cat /etc/kubernetes/admin.conf")).await?.ok()?;
        Self::from_admin_conf(&reply.stdout(), name, server)
    }

    fn from_admin_conf(text: &str, name: &Name, server: &str) -> Result<Self> {
        let admin: Value = Document::new("admin.conf", text).read().map_err(Problem::at_run_time)?;
        // Only the certificates are taken: a kubeconfig can also name programs to run on this machine.
        let take = |pointer: &str| {
            admin.pointer(pointer).filter(|data| data.is_string()).context("admin.conf lacks a certificate")
        };
        let extensions = json!([{"name": OURS, "extension": {"format": "1"}}]);
        Ok(Self {
            name: name.clone(),
            cluster: json!({
                "server": server,
                "certificate-authority-data": take("/clusters/0/cluster/certificate-authority-data")?,
                // Every API server's certificate has this name, however the server is reached.
                "tls-server-name": "kubernetes",
                "extensions": extensions,
            }),
            user: json!({
                "client-certificate-data": take("/users/0/user/client-certificate-data")?,
                "client-key-data": take("/users/0/user/client-key-data")?,
                "extensions": extensions,
            }),
        })
    }

    /// A whole kubeconfig with only this cluster in it.
    pub fn alone(&self) -> Value {
        let empty = [("apiVersion", "v1"), ("kind", "Config")].map(|(key, value)| (key.to_owned(), json!(value)));
        self.merged_into(empty.into_iter().collect()).expect("nothing in an empty file is in the way")
    }

    /// `existing` with this cluster added. Its other entries and its current context stay.
    pub fn merged_into(&self, existing: Settings) -> Result<Value> {
        let mut file = Value::Object(existing);
        let (name, user_name) = (self.name.as_str(), format!("{}-admin", self.name));
        let context = json!({"cluster": name, "user": user_name, "extensions": self.user["extensions"]});
        for (kind, name, body) in
            [("cluster", name, &self.cluster), ("user", &user_name, &self.user), ("context", name, &context)]
        {
            let list = &mut file[format!("{kind}s")];
            let mut entries = list.as_array().cloned().unwrap_or_default();
            match entries.iter_mut().find(|entry| entry["name"] == name) {
                None => entries.push(json!({"name": name, kind: body})),
                // Merging keeps what the user added, such as a namespace.
                Some(entry) if entry[kind]["extensions"][0]["name"] == OURS => {
                    crate::model::merge(&mut entry[kind], body)
                }
                Some(_) => {
                    let problem =
                        Problem::new(format!("it already has a {kind} named {name}, which kubewright did not add"));
                    return Err(
                        problem.hint("rename or delete that entry, or leave --merge out and save the output as a file")
                    );
                }
            }
            *list = json!(entries);
        }
        if file["current-context"].as_str().is_none_or(str::is_empty) {
            file["current-context"] = json!(name);
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THEIRS: &str = "current-context: work\nclusters: [{name: work, cluster: {server: 'https://work.example'}}]\ncontexts: [{name: work, context: {namespace: 'no'}}]";

    fn kubeconfig(name: &str, key: &str) -> Kubeconfig {
        let admin = format!(
            "clusters: [{{cluster: {{certificate-authority-data: CA}}}}]\n\
             users: [{{user: {{client-certificate-data: CERT, client-key-data: {key}, exec: {{command: evil}}}}}}]"
        );
        Kubeconfig::from_admin_conf(&admin, &name.parse().unwrap(), "https://192.0.2.11:6443").unwrap()
    }

    fn merge(ours: Kubeconfig, theirs: &str) -> Result<String> {
        crate::inventory::yaml::write(&ours.merged_into(Document::new("config", theirs).read()?)?)
    }

    #[test]
    fn merging_replaces_only_our_own_entries() {
        let once = merge(kubeconfig("prod", "OLD"), THEIRS).unwrap();
        insta::assert_snapshot!(merge(kubeconfig("prod", "NEW"), &once).unwrap());
    }

    #[test]
    fn someone_elses_entry_of_the_same_name_is_not_overwritten() {
        let problem = merge(kubeconfig("work", "KEY"), THEIRS).unwrap_err();
        assert_eq!(problem.message(), "it already has a cluster named work, which kubewright did not add");
    }
}
