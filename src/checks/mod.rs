//! Named rules over facts. They are pure, so they are tested without hosts.

mod machine;
mod network;
mod runtime;

pub use machine::newest_that_fits;

use crate::host::Facts;
use crate::inventory::{Host, Network};
use crate::model::{CheckName, Minor};
use crate::report::Problem;

/// A host that is about to join, and what it is joining.
pub struct Subject<'a> {
    pub host: &'a Host,
    pub facts: &'a Facts,
    pub minor: Minor,
    pub network: Network,
    /// The facts of a control plane, to compare with.
    pub control_plane: &'a Facts,
}

/// What a rule found wrong, and what to do about it.
#[derive(Debug, PartialEq)]
pub struct Fault {
    found: String,
    hint: String,
}

type Verdict = Result<(), Fault>;
type Rule = fn(&Subject) -> Verdict;

fn fault(found: impl ToString, hint: impl ToString) -> Verdict {
    Err(Fault { found: found.to_string(), hint: hint.to_string() })
}

const RULES: [(CheckName, Rule); 11] = [
    (CheckName::Architecture, machine::architecture),
    (CheckName::Cpus, machine::cpus),
    (CheckName::Memory, machine::memory),
    (CheckName::Kernel, machine::kernel),
    (CheckName::Cgroups, machine::cgroups),
    (CheckName::Clock, machine::clock),
    (CheckName::Resolver, network::resolver),
    (CheckName::Ports, network::ports),
    (CheckName::Ranges, network::ranges),
    (CheckName::Leftovers, runtime::leftovers),
    (CheckName::Containerd, runtime::containerd),
];

#[derive(Debug, Default)]
pub struct Findings {
    pub failures: Vec<Problem>,
    /// Failures that were waived.
    pub warnings: Vec<String>,
}

/// Runs every rule, so that one report has all that is wrong.
pub fn preflight(subject: &Subject) -> Findings {
    let (mut findings, host) = (Findings::default(), &subject.host.name);
    for (name, rule) in RULES {
        match rule(subject) {
            Ok(()) => {}
            Err(Fault { found, .. }) if subject.host.waives(name) => {
                findings.warnings.push(format!("{host}: {found} (`{name}` is waived)"))
            }
            Err(Fault { found, hint }) => {
                findings
                    .failures
                    .push(Problem::new(format!("{host} fails the check `{name}`")).cause(found).hint(hint));
            }
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Listener, Route};
    use crate::inventory::tests::parse;
    use crate::model::Version;

    fn healthy() -> Facts {
        Facts {
            architecture: "x86_64".into(),
            kernel: "6.8.0-31-generic".into(),
            cpus: 2,
            memory_mib: 1950,
            cgroup_version: 2,
            resolver: Some("/etc/resolv.conf".into()),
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
            routes: vec![Route { to: "10.244.8.0/22".parse().ok(), device: "tun0".into() }],
            listeners: vec![Listener { port: 6443, program: "nginx".into() }],
            cni_configs: vec!["/etc/cni/net.d/00-old.conflist".into()],
            containerd: Some(Version(1, 6, 4)),
            ..Facts::default()
        }
    }

    fn judge(facts: &Facts, minor: u32, waive: &str) -> Findings {
        let inventory =
            parse(&format!("name: a\nkubernetes: 1.34\ncontrol_planes: {{cp1: 192.0.2.11}}\nwaive: [{waive}]"))
                .unwrap();
        let network = inventory.cluster.as_ref().unwrap().network;
        preflight(&Subject {
            host: &inventory.hosts[0],
            facts,
            minor: Minor(minor),
            network,
            control_plane: &healthy(),
        })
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
        report.dedup();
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
