//! Named rules over facts. They are pure, so they are tested without hosts.

pub mod doctor;
mod machine;
mod network;
mod reach;
mod runtime;

pub use machine::{CONTROL_PLANE_MEMORY_MIB, newest_that_fits};

use crate::host::probe::Reach;
use crate::host::{Facts, Route};
use crate::inventory::{Cluster, Host};
use crate::model::{CheckName, Ranges, Version};
use crate::report::Problem;
use crate::sources::Sources;

/// A host as a machine for Kubernetes. The rules that need no more than this are `doctor`'s too.
pub struct Machine<'a> {
    pub host: &'a Host,
    pub facts: &'a Facts,
    pub is_control_plane: bool,
    pub version: Version,
    /// The facts of a control plane, to compare with.
    pub control_plane: &'a Facts,
    /// Every node, this one included.
    pub others: &'a [(&'a Host, &'a Facts)],
}

/// A host that is about to join, and what it is joining.
pub struct Subject<'a> {
    pub machine: Machine<'a>,
    pub cluster: &'a Cluster,
    pub sources: &'a Sources,
    pub reach: &'a Reach,
    /// Its ports that the control plane cannot reach.
    pub blocked_inwards: Vec<u16>,
}

impl<'a> std::ops::Deref for Subject<'a> {
    type Target = Machine<'a>;

    fn deref(&self) -> &Machine<'a> {
        &self.machine
    }
}

/// What a rule found wrong.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// With what to do about it.
    Failure {
        found: String,
        hint: String,
    },
    Warning(String),
}

type Verdict = Result<(), Fault>;
type Rule = fn(&Subject) -> Verdict;

fn fault(found: impl ToString, hint: impl ToString) -> Verdict {
    Err(Fault::Failure { found: found.to_string(), hint: hint.to_string() })
}

const RULES: [(CheckName, Rule); 17] = [
    (CheckName::Architecture, |subject| machine::architecture(subject)),
    (CheckName::Cpus, |subject| machine::cpus(subject)),
    (CheckName::Memory, |subject| machine::memory(subject)),
    (CheckName::Disk, |subject| machine::disk(subject)),
    (CheckName::Identity, |subject| machine::identity(subject)),
    (CheckName::Kernel, |subject| machine::kernel(subject)),
    (CheckName::Cgroups, |subject| machine::cgroups(subject)),
    (CheckName::Clock, |subject| machine::clock(subject)),
    (CheckName::Resolver, network::resolver),
    (CheckName::Ports, network::ports),
    (CheckName::Connectivity, reach::connectivity),
    (CheckName::Endpoint, reach::endpoint),
    (CheckName::DefaultRoute, network::default_route),
    (CheckName::Ranges, network::ranges),
    (CheckName::Sources, reach::sources),
    (CheckName::Leftovers, runtime::leftovers),
    (CheckName::Containerd, runtime::containerd_to_come),
];

#[derive(Debug, Default)]
pub struct Findings {
    pub failures: Vec<Problem>,
    /// What is not serious, and failures that were waived.
    pub warnings: Vec<String>,
}

impl Findings {
    fn add(&mut self, host: &Host, name: CheckName, verdict: Verdict) {
        match verdict {
            Ok(()) => {}
            Err(Fault::Warning(found)) => self.warnings.push(format!("{}: {found}", host.name)),
            Err(Fault::Failure { found, .. }) if host.waives(name) => {
                self.warnings.push(format!("{}: {found} (`{name}` is waived)", host.name))
            }
            Err(Fault::Failure { found, hint }) => {
                self.failures
                    .push(Problem::new(format!("{} fails the check `{name}`", host.name)).cause(found).hint(hint));
            }
        }
    }
}

/// Runs every rule, so that one report has all that is wrong.
pub fn preflight(subject: &Subject) -> Findings {
    let mut findings = Findings::default();
    RULES.into_iter().for_each(|(name, rule)| findings.add(subject.host, name, rule(subject)));
    findings
}

/// The rules that depend on the version, for a node that is to run a newer one.
pub fn upgrade(host: &Host, facts: &Facts, version: Version) -> Result<(), Problem> {
    let verdicts = [
        (CheckName::Kernel, machine::kernel_for(facts, version)),
        (CheckName::Cgroups, machine::cgroups_for(facts, version)),
    ];
    let mut findings = Findings::default();
    verdicts.into_iter().for_each(|(name, verdict)| findings.add(host, name, verdict));
    Problem::any(findings.failures)
}

/// The rule that depends on the ranges, for a node whose pods are to leave `old`.
pub fn migration(host: &Host, facts: &Facts, cluster: &Cluster, old: Ranges) -> Result<(), Problem> {
    let mut findings = Findings::default();
    let (pods, others) = (cluster.network.pods, network::foreign_routes(facts, cluster));
    let is_a_pods = |route: &Route| {
        old.holds(route.to) && (route.is_from_bird || facts.record.peers.contains(&route.to.to_string()))
    };
    findings.add(
        host,
        CheckName::Ranges,
        network::clear_of(others.filter(|route| !is_a_pods(route)), &[("pods", pods)]),
    );
    Problem::any(findings.failures)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Listener;
    use crate::inventory::tests::parse;

    pub fn healthy() -> Facts {
        Facts {
            architecture: "x86_64".into(),
            kernel: "6.8.0-31-generic".into(),
            cpus: 2,
            memory_mib: 1950,
            cgroup_version: 2,
            resolver: Some("/etc/resolv.conf".into()),
            routes: vec![Route { to: "0.0.0.0/0".parse().unwrap(), device: "eth0".into(), is_from_bird: false }],
            ..Facts::default()
        }
    }

    fn unhealthy() -> Facts {
        Facts {
            architecture: "riscv64".into(),
            kernel: "3.10.0-1160.el7.x86_64".into(),
            cpus: 1,
            memory_mib: 900,
            cgroup_version: 1,
            clock_ahead: -400,
            routes: vec![Route { to: "10.244.8.0/22".parse().unwrap(), device: "tun0".into(), is_from_bird: false }],
            free_mib: Some(300),
            machine_id: Some("cloned".into()),
            listeners: vec![Listener { port: 6443, program: "nginx".into() }],
            cni_configs: vec!["/etc/cni/net.d/00-old.conflist".into()],
            containerd: Some(Version(1, 6, 4)),
            ..Facts::default()
        }
    }

    fn judge(facts: &Facts, minor: u32, waive: &str) -> Findings {
        let hosts = "control_planes: {cp1: 192.0.2.11}\nworkers: {w1: 192.0.2.21}";
        let inventory = parse(&format!("name: a\nkubernetes: 1.34\n{hosts}\nwaive: [{waive}]")).unwrap();
        let reach = match facts.machine_id {
            Some(_) => Reach {
                blocked: vec!["192.0.2.12:2380".parse().unwrap()],
                endpoint: Some("the endpoint 192.0.2.9 does not answer it on port 6443".into()),
                offered: Some(vec![Version(1, 34, 9)]),
                ..Reach::default()
            },
            None => Reach::default(),
        };
        preflight(&Subject {
            machine: Machine {
                host: &inventory.hosts[0],
                facts,
                is_control_plane: true,
                version: Version(1, minor, 0),
                control_plane: &healthy(),
                others: &[(&inventory.hosts[0], facts), (&inventory.hosts[1], &unhealthy())],
            },
            cluster: inventory.cluster.as_ref().unwrap(),
            sources: &Sources::new(&inventory.sources),
            reach: &reach,
            blocked_inwards: Vec::new(),
        })
    }

    #[test]
    fn a_2_gb_machine_that_reports_a_little_less_gets_only_a_warning() {
        let findings = judge(&Facts { memory_mib: 1672, ..healthy() }, 34, "");
        assert_eq!((findings.failures.len(), findings.warnings.len()), (0, 1));
    }

    #[test]
    fn a_healthy_host_passes() {
        assert_eq!(judge(&healthy(), 36, "").failures.len(), 0);
    }

    #[test]
    fn every_fault_is_in_one_report() {
        let failures = [33, 35].map(|minor| judge(&unhealthy(), minor, "").failures);
        let mut report: Vec<_> = failures.iter().flatten().map(ToString::to_string).collect();
        report.sort();
        report.dedup_by_key(|failure| failure.lines().next().map(String::from));
        assert_eq!(report.len(), RULES.len());
        insta::assert_snapshot!(report.join("\n\n"));
    }

    #[test]
    fn a_waiver_turns_a_failure_into_a_warning() {
        let findings = judge(&Facts { cpus: 1, ..healthy() }, 34, "cpus");
        assert_eq!(findings.failures.len(), 0);
        assert_eq!(findings.warnings, ["cp1: it has 1 CPU, and a control plane needs 2 (`cpus` is waived)"]);
    }
}
