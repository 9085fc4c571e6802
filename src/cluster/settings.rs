//! Bringing `kubeadm`, `kubelet` and `control_plane_files` to a cluster that runs, a node at a time.

use futures::future::join_all;
use serde_json::Value;

use super::fleet::Fleet;
use super::layout::Layout;
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::proof;
use super::running::Running;
use crate::host::record::{self, Flag};
use crate::inventory::{Cluster, Host, yaml};
use crate::kube::encryption::Encryption;
use crate::kube::settings::{NodeSettings, Part, Target};
use crate::kube::{Etcd, SharedFile};
use crate::model::Name;
use crate::report::{self, Problem, Result};
use crate::role::Change;

/// What differs from the inventory.
#[derive(Default)]
pub struct Pending {
    control_planes: Vec<ControlPlaneChange>,
    /// Each node, with the lines that differ.
    kubelets: Vec<(Name, String)>,
    uploads: Vec<Part>,
    /// An EncryptionConfiguration that all must have before any has the inventory's.
    bridge: Option<SharedFile>,
    pauses_the_api: bool,
}

struct ControlPlaneChange {
    name: Name,
    old: NodeSettings,
    new: NodeSettings,
    /// Those that differ.
    files: Vec<SharedFile>,
}

/// `control_plane_files`, with their secrets fetched.
pub fn files<'f>(fleet: &Fleet, cluster: &'f Cluster, is_wanted: impl Fn(&'f str) -> bool) -> Result<Vec<SharedFile>> {
    let wanted = cluster.control_plane_files.iter().filter(|(path, _)| is_wanted(path.as_str()));
    wanted
        .map(|(path, content)| {
            Ok(SharedFile {
                path: path.to_string(),
                content: content.read(&fleet.inventory.folder, Some(&fleet.secrets))?,
            })
        })
        .collect()
}

impl Pending {
    /// Fails for a change that would lose data or quorum.
    pub async fn find(
        running: &Running<'_>,
        layout: &Layout<'_>,
        files: &[SharedFile],
        may_change: &dyn Fn(&Host) -> bool,
    ) -> Result<Self> {
        let (mut pending, config) = (Self::default(), &layout.config);
        let looks = running
            .control_planes()
            .filter(|member| may_change(member.host))
            .map(|member| look_at(member, running, layout, files));
        for (change, bridge) in join_all(looks).await.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            pending.control_planes.push(change);
            pending.bridge = pending.bridge.or(bridge);
        }
        for member in running.nodes.iter().filter(|member| may_change(member.host)) {
            let (old, new) =
                (NodeSettings::of(&member.facts.record).kubelet, config.settings(&layout.node_config(member)).kubelet);
            pending.kubelets.extend((old != new).then(|| (member.name().clone(), difference(&old, &new))));
        }
        // An add-on's pods restart on every node.
        let is_whole = running.fleet.inventory.nodes().all(may_change);
        let stale =
            config.digests().into_iter().filter(|(part, digest)| layout.shared.digests.get(part) != Some(digest));
        pending.uploads = stale.map(|(part, _)| part).filter(|part| is_whole || *part == Part::Settings).collect();

        let is_left_out = |node: &&crate::kube::Node| {
            !running.control_planes().any(|member| member.name().as_str() == node.name() && may_change(member.host))
        };
        if let Some(node) = running
            .live
            .snapshot
            .nodes
            .iter()
            .filter(|node| node.is_control_plane())
            .find(is_left_out)
            .filter(|_| pending.bridge.is_some())
        {
            return Err(Problem::new(format!(
                "a new encryption key must reach every control plane, and {} is left out",
                node.name()
            ))
            .hint("bring it back, and leave --limit out"));
        }
        if !pending.control_planes.is_empty() {
            let roster = running.roster().await?;
            let restarting = || pending.control_planes.iter().filter(|change| change.old.restarts_etcd(&change.new));
            restarting()
                .filter_map(|change| running.member(&change.name))
                .try_for_each(|member| roster.may_stop(member.address()))?;
            pending.pauses_the_api =
                running.control_planes().count() == 1 || (roster.is_fragile() && restarting().count() > 0);
        }
        Ok(pending)
    }

    pub fn on(&self, node: &Name) -> Vec<Change> {
        let change = |role: &str, what: String, diff: Option<String>| Change {
            role: role.to_owned(),
            what,
            diff,
            certain: true,
            disruptive: true,
        };
        let mut changes = Vec::new();
        for own in self.control_planes.iter().filter(|own| own.name == *node) {
            // Their content may be keys, and is never shown.
            changes.extend(own.files.iter().map(|file| change("control plane", format!("write {}", file.path), None)));
            let gone = own.old.files.iter().filter(|path| !own.new.files.contains(path));
            changes.extend(gone.map(|path| change("control plane", format!("remove {path}"), None)));
            let diff = difference(&own.old.cluster, &own.new.cluster);
            changes.push(change("control plane", "restart what its new settings concern".to_owned(), Some(diff)));
        }
        let kubelet = self.kubelets.iter().find(|(name, _)| name == node);
        changes.extend(
            kubelet
                .map(|(_, diff)| change("kubelet", "restart it with its new settings".to_owned(), Some(diff.clone()))),
        );
        changes
    }

    pub fn on_the_cluster(&self) -> Vec<String> {
        let upload = |part: &Part| match part {
            Part::Settings => "store the new settings for kubeadm",
            Part::Proxy => "restart kube-proxy with its new settings",
            Part::Dns => "restart CoreDNS with its new image",
        };
        let bridge = self
            .bridge
            .as_ref()
            .map(|_| "change the control planes twice, so that all can read a new key before any writes with it");
        let pause = self
            .pauses_the_api
            .then_some("the API pauses while a control plane restarts: there are too few to take over");
        self.uploads.iter().map(upload).chain(bridge).chain(pause).map(String::from).collect()
    }

    pub fn only_control_planes(self) -> Self {
        Self { kubelets: Vec::new(), uploads: Vec::new(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.control_planes.is_empty() && self.kubelets.is_empty() && self.uploads.is_empty()
    }

    pub async fn apply(&self, running: &Running<'_>, layout: &Layout<'_>, ledger: &Ledger) -> Result<(), Blocker> {
        let concerned =
            || self.control_planes.iter().map(|change| &change.name).chain(self.kubelets.iter().map(|(name, _)| name));
        let stages = async {
            concerned().find_map(|name| ledger.blocker(name)).map_or(Ok(()), Err)?;
            self.change_control_planes(running, layout, ledger).await?;
            self.change_the_rest(running, layout, ledger).await
        };
        stages.await.map_err(|blocker| ledger.hold_up(concerned(), blocker))
    }

    async fn change_control_planes(
        &self,
        running: &Running<'_>,
        layout: &Layout<'_>,
        ledger: &Ledger,
    ) -> Result<(), Blocker> {
        if self.control_planes.is_empty() {
            return Ok(());
        }
        running.safeguard(running.live.api, "settings", ledger).await?;
        let is_bridged = |file: &&SharedFile| self.bridge.as_ref().is_some_and(|bridge| bridge.path == file.path);
        for change in &self.control_planes {
            let files: Vec<_> =
                change.files.iter().filter(|file| !is_bridged(file)).chain(&self.bridge).cloned().collect();
            change_control_plane(running, layout, &change.name, &change.old, &files, ledger).await?;
        }
        for change in self.control_planes.iter().filter(|_| self.bridge.is_some()) {
            let files: Vec<_> = change.files.iter().filter(is_bridged).cloned().collect();
            let now = NodeSettings { kubelet: change.old.kubelet.clone(), ..change.new.clone() };
            change_control_plane(running, layout, &change.name, &now, &files, ledger).await?;
        }
        Ok(())
    }

    async fn change_the_rest(
        &self,
        running: &Running<'_>,
        layout: &Layout<'_>,
        ledger: &Ledger,
    ) -> Result<(), Blocker> {
        let (api, mut shared) = (running.live.api, layout.shared.clone());
        let member = running.member(api.host()).expect("the API is a member's");
        let node = layout.node_config(member);
        for (part, digest) in layout.config.digests() {
            let is_stale = self.uploads.contains(&part);
            shared.digests.retain(|own, _| *own != part || !is_stale);
            let upload = async || {
                running
                    .fleet
                    .reporter
                    .changing(api.host(), format!("store the cluster's {}", format!("{part:?}").to_lowercase()));
                api.publish(&shared).await?;
                let stored = api.stored_kubelet_settings().await?;
                Target { host: member.connection, cluster: &layout.config, node: &node }
                    .upload(part)
                    .await
                    .map(|()| stored)
            };
            let stored = if is_stale { Some(ledger.settle(api.host(), Fate::Changed, upload().await)?) } else { None };
            if part == Part::Settings
                && let Err(blocker) = self.change_kubelets(running, layout, ledger).await
            {
                // Otherwise the next node to join would get them.
                if let Some(stored) = stored {
                    ledger.check("the kubelets' settings", api.put_back(&stored).await)?;
                }
                return Err(blocker);
            }
            if is_stale {
                if part != Part::Settings {
                    running.prove(api, &[member], ledger).await?;
                }
                shared.digests.insert(part, digest);
                ledger.settle(api.host(), Fate::Changed, api.publish(&shared).await)?;
            }
        }
        Ok(())
    }

    async fn change_kubelets(
        &self,
        running: &Running<'_>,
        layout: &Layout<'_>,
        ledger: &Ledger,
    ) -> Result<(), Blocker> {
        let members = self.kubelets.iter().filter_map(|(name, _)| running.member(name)).collect();
        for wave in proof::waves(members, |member| member.host.kind, None) {
            let changes = wave.iter().map(async |member| {
                running.fleet.reporter.changing(member.name(), "kubelet: restart it with its new settings");
                let changed = async {
                    record::set(member.connection, Flag::Unproved, true).await?;
                    Target { host: member.connection, cluster: &layout.config, node: &layout.node_config(member) }
                        .change_kubelet()
                        .await
                };
                let headline = format!("the kubelet on {} did not come up with its new settings", member.name());
                ledger.settle(member.name(), Fate::Changed, changed.await.map_err(|problem| problem.under(headline)))
            });
            join_all(changes).await.into_iter().collect::<Result<(), _>>()?;
            running.prove(running.live.api, &wave, ledger).await?;
        }
        Ok(())
    }
}

/// What is to change on one control plane, and the bridge that it needs, if any.
async fn look_at(
    member: &Member<'_>,
    running: &Running<'_>,
    layout: &Layout<'_>,
    files: &[SharedFile],
) -> Result<Option<(ControlPlaneChange, Option<SharedFile>)>> {
    let (record, config) = (&member.facts.record, &layout.config);
    let (old, new) = (NodeSettings::of(record), config.settings(&layout.node_config(member)));
    let is_alike = old.cluster == new.cluster && old.files == new.files && !record.is_unsettled;
    if is_alike && files.is_empty() {
        return Ok(None);
    }
    let keys_paths = [old.encryption_file(), config.encryption_file()];
    let present =
        SharedFile::read(member.connection, files.iter().map(|file| &file.path).chain(keys_paths.iter().flatten()))
            .await?;
    let differing: Vec<_> =
        files.iter().filter(|file| record.is_unsettled || !present.contains(file)).cloned().collect();
    if is_alike && differing.is_empty() {
        return Ok(None);
    }
    let keys = |among: &[&[SharedFile]], path: &Option<String>| {
        among
            .iter()
            .copied()
            .flatten()
            .find(|file| Some(&file.path) == path.as_ref())
            .map(Encryption::parse)
            .transpose()
    };
    // Where either is missing, the API server will not start, or did not.
    let (now, next) = (keys(&[&present], &keys_paths[0])?, keys(&[files, &present], &keys_paths[1])?);
    let (now, next) = (
        now.or(keys_paths[0].is_none().then(Encryption::default)),
        next.or(keys_paths[1].is_none().then(Encryption::default)),
    );
    let mut bridge = None;
    if let Some((now, next)) = now.zip(next) {
        now.may_become(&next, Etcd(running.live.api.connection()), &config.etcd_prefix()).await?;
        let path = keys_paths[1].clone().filter(|path| new.files.contains(path));
        bridge = path.zip(now.on_the_way_to(&next)).map(|(path, content)| SharedFile { path, content });
    }
    Ok(Some((ControlPlaneChange { name: member.name().clone(), old, new, files: differing }, bridge)))
}

async fn change_control_plane(
    running: &Running<'_>,
    layout: &Layout<'_>,
    name: &Name,
    old: &NodeSettings,
    files: &[SharedFile],
    ledger: &Ledger,
) -> Result<(), Blocker> {
    let member = running.member(name).expect("only members have changes");
    let node = layout.node_config(member);
    running.fleet.reporter.changing(name, "control plane: restart what its new settings concern");
    let changed = async {
        if old.restarts_etcd(&layout.config.settings(&node)) {
            running.roster().await?.may_stop(member.address())?;
        }
        Target { host: member.connection, cluster: &layout.config, node: &node }.change_control_plane(old, files).await
    };
    let headline = format!("the control plane {name} did not come up with its new settings");
    ledger.settle(name, Fate::Changed, changed.await.map_err(|problem| problem.under(headline)))?;
    running.prove(running.live.api, &[member], ledger).await
}

fn difference(old: &Value, new: &Value) -> String {
    let [old, new] = [old, new].map(|settings| yaml::write(settings).unwrap_or_default());
    report::diff(&old, &new)
}
