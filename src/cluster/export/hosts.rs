//! The hosts of an exported inventory.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Found, prune};
use crate::cluster::fleet::Machine;
use crate::host::etcd::MemberState;
use crate::host::{Family, Os, containerd};
use crate::inventory::{Host, Kind};
use crate::kube::{Node, WantedNode, take};
use crate::model;
use crate::report::{Result, names};

impl Found<'_, '_> {
    pub(super) fn hosts(&mut self) -> Result<Value> {
        let (reserved, all) = (WantedNode::control_plane_taint(), &self.snapshot.nodes);
        let are_reserved =
            all.iter().filter(|node| node.is_control_plane()).all(|node| node.chosen_taints().contains(&reserved));
        let is_usual = are_reserved != all.iter().all(Node::is_control_plane);
        let mut file = json!({"schedule_on_control_planes": (!is_usual).then_some(!are_reserved), "control_planes": {}, "workers": {}});
        let mut systems = IndexMap::<_, Vec<_>>::new();
        for node in all {
            let seen = self.nodes.iter().find(|(machine, _)| machine.host.name.as_str() == node.name());
            let mut taints = node.chosen_taints();
            taints.retain(|taint| !(are_reserved && node.is_control_plane() && *taint == reserved));
            let mut entry = entry(json!(node.address()), seen.map(|(machine, _)| *machine), node.system());
            let own_version = node.version().filter(|own| *own != self.version);
            model::merge(
                &mut entry,
                &json!({"kubernetes": own_version, "labels": node.chosen_labels(), "taints": taints}),
            );
            match seen {
                Some((machine, description)) => {
                    entry["kubelet"] =
                        description.own_kubelet_settings(&self.stored, machine.facts.record.is_our_node())?;
                    let mut config = containerd::inventorys_keys(&description.text("containerd").unwrap_or_default());
                    entry["containerd"] = json!({"root": take(&mut config, "/root"), "config": config});
                }
                None => self
                    .notes
                    .push(format!("{} could not be read, so any kubelet settings of its own are missing", node.name())),
            }
            if let Some(own) = own_version {
                self.notes.push(format!("{} stays at {own} for as long as it has its own `kubernetes`", node.name()));
            }
            systems
                .entry(seen.map_or(node.system(), |(machine, _)| &machine.facts.os.name))
                .or_default()
                .push(node.name());
            let kind = if node.is_control_plane() { Kind::ControlPlane } else { Kind::Worker };
            file[kind.section()][node.name()] = shortened(entry);
        }
        self.notes.extend(systems.into_iter().map(|(system, nodes)| format!("{}: {system}", names(nodes))));
        // etcd lists its members by their random ids.
        let mut members: Vec<_> = self.etcd_hosts().collect();
        members.sort_by_key(|machine| &machine.host.name);
        for machine in members {
            let own = json!(machine.facts.interface.as_ref().map(|link| link.address));
            let is_a_node = self.snapshot.node(&machine.host.name).is_some();
            file[Host::ETCD][machine.host.name.as_str()] =
                if is_a_node { Value::Null } else { shortened(entry(own, Some(machine), "")) };
        }
        Ok(file)
    }

    pub(super) fn etcd_hosts(&self) -> impl Iterator<Item = &Machine<'_>> {
        self.survey.machines.iter().filter(|machine| machine.facts.etcd.state == MemberState::Established)
    }
}

/// How a host is reached, and what the lab starts for it. Without a `machine`, its `system` tells.
fn entry(address: Value, machine: Option<&Machine>, system: &str) -> Value {
    let named = || Os::parse(&format!("ID={}", system.split(' ').next().unwrap_or_default())).family;
    let is_red_hat = machine
        .map_or_else(named, |machine| machine.facts.os.family)
        .map_or(system.contains("Linux"), |family| family == Family::RedHat);
    let ssh = machine.map(|machine| json!({"host": machine.host.ssh.host, "jump": machine.host.ssh.jump}));
    json!({"address": address, "os": is_red_hat.then_some("centos"), "ssh": ssh})
}

/// Just the address, if that is all.
fn shortened(mut entry: Value) -> Value {
    prune(&mut entry);
    if entry.as_object().is_some_and(|keys| keys.len() == 1) { entry["address"].take() } else { entry }
}
