//! Trying what each newcomer can reach, and holding every check against it.

use std::net::SocketAddrV4;

use futures::future::{join, join_all};

use super::member::Member;
use crate::checks::{self, Subject};
use crate::host::probe::Errand;
use crate::host::{Facts, Family};
use crate::inventory::{Cluster, Host};
use crate::kube::{API_PORT, KUBELET_PORT, Node, Snapshot};
use crate::model::{CheckName, Version};
use crate::report::{Problem, Result};
use crate::sources::Sources;

const ETCD_PORTS: [u16; 2] = [2379, 2380];

pub struct Preflight<'p, 'a> {
    pub cluster: &'p Cluster,
    pub sources: &'p Sources,
    pub members: &'p [Member<'a>],
    /// The one that creates the cluster, or that new nodes will ask.
    pub control_plane: &'p Member<'a>,
    /// In a preview: whether `prepare` roles have yet to change a host, and so may mend what fails.
    pub is_unprepared: &'p dyn Fn(&Host) -> bool,
}

impl Preflight<'_, '_> {
    /// Every failure, on every host. `versions` are the members'.
    pub async fn run(&self, versions: &[Version]) -> Result<Vec<Problem>> {
        let newcomers: Vec<_> = self.members.iter().zip(versions).filter(|(member, _)| !member.has_joined).collect();
        let kubelets = newcomers
            .iter()
            .filter(|(member, _)| !member.facts.has_firewall && member.name() != self.control_plane.name());
        let inwards = Errand {
            doors: kubelets.map(|(member, _)| SocketAddrV4::new(member.address(), KUBELET_PORT)).collect(),
            ..Errand::default()
        };
        let outwards =
            newcomers.iter().map(async |(member, version)| self.errand(member, **version).run(member.connection).await);
        let (inwards, outwards) = join(inwards.run(self.control_plane.connection), join_all(outwards)).await;

        let (inwards, mut failures) = (inwards?, Vec::new());
        let everyone: Vec<(&Host, &Facts)> = self.members.iter().map(|member| (member.host, &member.facts)).collect();
        for ((member, version), reach) in newcomers.into_iter().zip(Problem::gather(outwards)?) {
            let findings = checks::preflight(&Subject {
                host: member.host,
                facts: &member.facts,
                version: *version,
                network: self.cluster.network,
                control_plane: &self.control_plane.facts,
                others: &everyone,
                reach: &reach,
                blocked_inwards: inwards
                    .blocked
                    .iter()
                    .filter(|door| *door.ip() == member.address())
                    .map(SocketAddrV4::port)
                    .collect(),
            });
            let reporter = member.connection.reporter();
            findings.warnings.into_iter().for_each(|warning| reporter.warn(warning));
            for failure in findings.failures {
                match (self.is_unprepared)(member.host) {
                    true => {
                        reporter.warn(format!("{}; it is checked again after the `prepare` roles", failure.message()))
                    }
                    false => failures.push(failure),
                }
            }
        }
        Ok(failures)
    }

    /// A port behind a firewall that we have yet to open says nothing, so it is not tried. Nor
    /// is the package source, if the host already has this version.
    fn errand(&self, member: &Member, version: Version) -> Errand {
        let others = self.members.iter().filter(|other| other.host.is_control_plane() && other.name() != member.name());
        let doors = others.flat_map(|other| {
            let api = (other.has_joined || !other.facts.has_firewall).then_some(API_PORT);
            let etcd = ETCD_PORTS.into_iter().filter(|_| member.host.is_control_plane() && !other.facts.has_firewall);
            api.into_iter().chain(etcd).map(|port| SocketAddrV4::new(other.address(), port))
        });
        let tries_sources = !member.host.waives(CheckName::Sources);
        let folder = if member.family == Family::Debian { "deb" } else { "rpm" };
        let (minor, sources) = (version.minor(), self.sources);
        Errand {
            doors: doors.collect(),
            repository: (tries_sources && member.facts.kubelet != Some(version)).then(|| {
                (
                    format!("{}/{folder}", sources.packages(minor)),
                    format!("{}/deb/Release.key", sources.key_source(minor)),
                )
            }),
            registry: tries_sources.then(|| sources.images.api()),
        }
    }

    /// A new etcd member raises the quorum, so it joins only a healthy etcd that has no trace of it.
    pub fn guard_etcd(&self, silent: &[&Host], snapshot: &Snapshot) -> Option<Problem> {
        let newcomer = self.members.iter().find(|member| member.host.is_control_plane() && !member.has_joined)?;
        let refusal = Problem::new(format!("{} cannot join as a control plane now", newcomer.name()));
        if let Some(host) = silent.iter().find(|host| host.is_control_plane()) {
            return Some(
                refusal.cause(format!("the control plane {} cannot be reached", host.name)).hint("bring it back first"),
            );
        }
        let was_one = newcomer.facts.record.unfinished.is_none()
            && snapshot.node(newcomer.name()).is_some_and(Node::is_control_plane);
        let hint = format!("remove its etcd member with etcdctl, then run `kubectl delete node {}`", newcomer.name());
        was_one.then(|| refusal.cause("it was one before, and etcd may still count on it").hint(hint))
    }
}
