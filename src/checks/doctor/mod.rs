//! The causes of a sick cluster. Rules go in the order in which one fault leads to another, and
//! what follows from a cause that has been found is folded under it.

mod control_plane;
mod node;
mod pod_network;
pub mod probes;
mod rules;
mod runtime;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use jiff::Timestamp;
use serde::Serialize;

pub use rules::RULES;

use super::{Fault, Machine, Verdict};
use crate::host::Facts;
use crate::inventory::{Cluster, Host};
use crate::kube::examination::{ClusterView, Examination};
use crate::kube::{Node, Roster};
use crate::model::{CheckName, Ranges};
use crate::report::{self, Problem};

/// All that is known of a cluster.
pub struct Case<'a> {
    /// Absent without an inventory.
    pub cluster: Option<&'a Cluster>,
    /// Those that answer, and have begun to be nodes or members of etcd.
    pub patients: Vec<Patient<'a>>,
    pub unreachable: Vec<(&'a Host, Problem)>,
    /// Absent if no control plane could be asked.
    pub api: Option<Result<ClusterView, Problem>>,
    pub roster: Option<Roster>,
    pub now: Timestamp,
}

pub struct Patient<'a> {
    pub host: &'a Host,
    pub facts: &'a Facts,
    pub seen: Examination,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub cause: &'static str,
    pub title: &'static str,
    pub hosts: Vec<String>,
    pub evidence: Vec<String>,
    /// What follows from it.
    pub symptoms: Vec<String>,
    pub fix: String,
    pub apply_mends_it: bool,
    #[serde(skip)]
    pub weight: Weight,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Weight {
    /// A cause of trouble on its own hosts.
    Cause,
    /// A cause of trouble anywhere in the cluster.
    WideCause,
    /// Told by itself only if nothing found so far accounts for it.
    Effect,
    /// Nothing is broken by it yet.
    Risk,
}

pub struct Rule {
    pub name: &'static str,
    pub title: &'static str,
    weight: Weight,
    look: Look,
    fix: &'static str,
    /// Of a node that we set up.
    apply_mends: fn(&Patient, &Cluster) -> bool,
}

enum Look {
    /// At each node, for the evidence.
    Node(fn(&Patient, &Case) -> Option<String>),
    /// The same, on those that run containerd.
    Containerd(fn(&Patient, &Case) -> Option<String>),
    /// One of the checks before a join. It has its own fix, and can be waived.
    Check(CheckName, fn(&Machine, &Case) -> Verdict),
    Cluster(fn(&Case) -> Vec<Sign>),
}

/// One piece of evidence.
struct Sign {
    hosts: Vec<String>,
    text: String,
}

impl Sign {
    fn on(host: impl ToString, text: impl std::fmt::Display) -> Self {
        Self { text: format!("{}: {text}", host.to_string()), hosts: vec![host.to_string()] }
    }
}

pub fn diagnose(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for rule in &RULES {
        let (mut signs, fix) = rule.signs(case);
        signs.iter_mut().for_each(|sign| sign.text = report::scrubbed(&sign.text).into());
        signs.retain(|sign| {
            let accounts_for_it = |finding: &&mut Finding| {
                finding.weight == Weight::WideCause || sign.hosts.iter().any(|host| finding.hosts.contains(host))
            };
            let cause = findings.iter_mut().filter(|_| rule.weight == Weight::Effect).find(accounts_for_it);
            cause.map(|cause| cause.symptoms.push(sign.text.clone())).is_none()
        });
        let hosts: indexmap::IndexSet<_> = signs.iter().flat_map(|sign| sign.hosts.clone()).collect();
        let is_mended = |name: &String| {
            case.patient(name)
                .filter(|patient| patient.facts.record.is_our_node())
                .zip(case.cluster)
                .is_some_and(|(patient, cluster)| (rule.apply_mends)(patient, cluster))
        };
        findings.extend((!signs.is_empty()).then(|| Finding {
            cause: rule.name,
            title: rule.title,
            apply_mends_it: !hosts.is_empty() && hosts.iter().all(is_mended),
            hosts: hosts.into_iter().collect(),
            evidence: signs.into_iter().map(|sign| sign.text).collect(),
            symptoms: Vec::new(),
            fix,
            weight: rule.weight,
        }));
    }
    findings
}

impl Rule {
    /// With the fix.
    fn signs(&self, case: &Case) -> (Vec<Sign>, String) {
        let mut fix = self.fix.to_owned();
        let everyone: Vec<_> = case.nodes().map(|patient| (patient.host, patient.facts)).collect();
        let mut on = |patient: &Patient| match self.look {
            Look::Node(look) => look(patient, case),
            Look::Containerd(look) => look(patient, case).filter(|_| patient.runs_containerd()),
            Look::Check(name, check) if !patient.host.waives(name) => {
                let machine = Machine {
                    host: patient.host,
                    facts: patient.facts,
                    is_control_plane: patient.is_control_plane(),
                    version: patient.facts.kubelet?,
                    control_plane: case.control_planes().next().unwrap_or(patient).facts,
                    others: &everyone,
                };
                let Err(Fault::Failure { found, hint }) = check(&machine, case) else { return None };
                if fix.is_empty() {
                    fix = hint;
                }
                Some(found)
            }
            _ => None,
        };
        let signs = match self.look {
            Look::Cluster(look) => look(case),
            _ => case.nodes().filter_map(|patient| Some(Sign::on(patient.name(), on(patient)?))).collect(),
        };
        (signs, fix)
    }
}

impl<'a> Case<'a> {
    fn nodes(&self) -> impl Iterator<Item = &Patient<'a>> {
        self.patients.iter().filter(|patient| patient.facts.ca.is_some())
    }

    fn control_planes(&self) -> impl Iterator<Item = &Patient<'a>> {
        self.nodes().filter(|patient| patient.is_control_plane())
    }

    fn patient(&self, name: &str) -> Option<&Patient<'a>> {
        self.patients.iter().find(|patient| patient.name() == name)
    }

    fn view(&self) -> Option<&ClusterView> {
        self.api.as_ref()?.as_ref().ok()
    }

    fn node(&self, patient: &Patient) -> Option<&Node> {
        self.view()?.nodes.iter().find(|node| node.name() == patient.node_name())
    }

    /// The inventory's name for a Node.
    fn host_of<'n>(&'n self, node: &'n str) -> &'n str {
        self.nodes().find(|patient| patient.node_name() == node).map_or(node, Patient::name)
    }

    /// The ranges in a flag of the control plane.
    fn ranges(&self, flag: &str) -> Option<Ranges> {
        self.control_planes().find_map(|patient| patient.seen.value("settings", flag)?.parse().ok())
    }
}

impl Patient<'_> {
    fn name(&self) -> &str {
        self.host.name.as_str()
    }

    fn node_name(&self) -> &str {
        self.seen.node.as_deref().unwrap_or(self.name())
    }

    fn is_control_plane(&self) -> bool {
        self.facts.api_server.is_some()
    }

    fn has_address(&self, address: IpAddr) -> bool {
        self.facts.interfaces.iter().chain(&self.facts.ipv6_interfaces).any(|link| link.address == address)
    }

    fn runs_containerd(&self) -> bool {
        let socket = self.setting("containerRuntimeEndpoint").unwrap_or_default();
        self.setting("network-plugin").is_none() && (socket.is_empty() || socket.contains("containerd"))
    }

    fn setting<'p>(&'p self, name: &'p str) -> Option<&'p str> {
        self.seen.value("settings", name)
    }

    fn is_active(&self, unit: &str) -> bool {
        self.seen.value(&format!("unit {unit}"), "ActiveState") == Some("active")
    }

    /// The last line of a log with any of `words`, ready to follow a sentence.
    fn quote(&self, log: &str, words: &[&str]) -> String {
        let line = self
            .seen
            .text(&format!("log {log}"))
            .lines()
            .rev()
            .find(|line| words.iter().any(|word| line.contains(word)));
        line.map(|line| format!("; {log} says: {}", line.trim())).unwrap_or_default()
    }
}
