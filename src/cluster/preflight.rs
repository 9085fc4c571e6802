//! Trying what each newcomer can reach, and holding every check against it.

use std::net::SocketAddr;

use futures::future::{join, join_all};

use super::fleet::Survey;
use super::member::Member;
use super::running::Running;
use super::supply;
use crate::checks::{self, Machine, Subject};
use crate::host::probe::Errand;
use crate::host::{Facts, Family};
use crate::inventory::{Cluster, Endpoint, EtcdPlace, Host};
use crate::kube::{API_PORT, ETCD_PORTS, KUBELET_PORT, Node};
use crate::model::{CheckName, Version};
use crate::report::{Problem, Result};
use crate::sources::{Registries, Sources};

pub struct Preflight<'p, 'a> {
    pub cluster: &'p Cluster,
    pub sources: &'p Sources,
    pub registries: &'p Registries,
    pub members: &'p [Member<'a>],
    /// The one that creates the cluster, or that new nodes will ask.
    pub control_plane: &'p Member<'a>,
    pub running: Option<&'p Running<'a>>,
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
            doors: kubelets.map(|(member, _)| SocketAddr::new(member.address(), KUBELET_PORT)).collect(),
            ..Errand::default()
        };
        let outwards = newcomers.iter().enumerate().map(async |(index, (member, version))| {
            let mut errand = self.errand(member, **version);
            // One host's word is enough for a warning.
            if index == 0 && !self.sources.is_a_bundle() {
                errand.mirrors.extend(self.registries.mirrors());
            }
            errand.run(member.connection).await
        });
        let (inwards, outwards) = join(inwards.run(self.control_plane.connection), join_all(outwards)).await;

        let (inwards, mut failures) = (inwards?, Vec::new());
        let everyone: Vec<(&Host, &Facts)> = self.members.iter().map(|member| (member.host, &member.facts)).collect();
        for ((member, version), reach) in newcomers.into_iter().zip(Problem::gather(outwards)?) {
            let findings = checks::preflight(&Subject {
                machine: Machine {
                    host: member.host,
                    facts: &member.facts,
                    is_control_plane: member.host.is_control_plane(),
                    version: *version,
                    control_plane: &self.control_plane.facts,
                    others: &everyone,
                },
                cluster: self.cluster,
                sources: self.sources,
                reach: &reach,
                blocked_inwards: inwards
                    .blocked
                    .iter()
                    .filter(|door| door.ip() == member.address())
                    .map(SocketAddr::port)
                    .collect(),
            });
            let reporter = member.connection.reporter();
            for (mirror, why) in &reach.silent {
                reporter.warn(format!(
                    "{}: the mirror {mirror} does not answer ({why}); pulls go on to the next",
                    member.name()
                ));
            }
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
        let is_stacked = member.host.is_control_plane() && self.cluster.etcd == EtcdPlace::Stacked;
        let endpoint = &self.cluster.endpoint;
        let is_held =
            |vip: &_| self.members.iter().flat_map(|other| &other.facts.interfaces).any(|link| link.address == *vip);
        let is_founder = self.running.is_none() && member.name() == self.control_plane.name();
        let others = self.members.iter().filter(|other| other.host.is_control_plane() && other.name() != member.name());
        let doors = others.flat_map(|other| {
            let api = (other.has_joined || !other.facts.has_firewall).then_some(API_PORT);
            let etcd = ETCD_PORTS.into_iter().filter(|_| is_stacked && !other.facts.has_firewall);
            api.into_iter().chain(etcd).map(|port| SocketAddr::new(other.address(), port))
        });
        let tries_sources = !member.host.waives(CheckName::Sources) && !self.sources.is_a_bundle();
        let folder = if member.family == Family::Debian { "deb" } else { "rpm" };
        let (minor, sources) = (version.minor(), self.sources);
        let needs_packages = member.facts.kubelet != Some(version) && !supply::takes_binaries(sources, member, version);
        // Where there are mirrors, any one of them may serve.
        let mut doors_to_images = self.registries.doors(sources.images.registry());
        Errand {
            doors: doors.collect(),
            repository: (tries_sources && needs_packages).then(|| {
                (
                    format!("{}/{folder}", sources.packages(minor)),
                    format!("{}/deb/Release.key", sources.key_source(minor)),
                )
            }),
            registry: doors_to_images.pop().filter(|_| tries_sources && doors_to_images.is_empty()),
            mirrors: Vec::new(),
            endpoint: (*endpoint != Endpoint::OnEveryNode).then(|| (endpoint.authority(), self.running.is_some())),
            spare: endpoint.vip().filter(|vip| is_founder && !is_held(vip)),
        }
    }

    /// A new member raises a stacked etcd's quorum, so it joins only a healthy one.
    pub async fn guard_etcd(&self, survey: &Survey<'_>) -> Result<()> {
        let Some(running) = self.running else { return Ok(()) };
        let snapshot = &running.live.snapshot;
        let newcomers: Vec<_> =
            self.members.iter().filter(|member| member.host.is_control_plane() && !member.has_joined).collect();
        let refusal =
            |problem: Problem| problem.under(format!("{} cannot join as a control plane now", newcomers[0].name()));
        // Its firewall and its share in the virtual IP must know of the newcomer.
        let silent =
            survey.unreachable.iter().find(|(host, _)| host.is_control_plane() && snapshot.node(&host.name).is_some());
        if let Some((host, _)) = silent.filter(|_| !newcomers.is_empty()) {
            let hint =
                format!("bring it back first; or, if it is gone for good, run `kubewright remove {}`", host.name);
            return Err(refusal(Problem::new(format!("the control plane {} cannot be reached", host.name)).hint(hint)));
        }
        let unknown: Vec<_> = running
            .control_planes()
            .filter(|member| !running.node(member).is_some_and(Node::is_control_plane))
            .collect();
        if self.cluster.etcd != EtcdPlace::Stacked || (newcomers.is_empty() && unknown.is_empty()) {
            return Ok(());
        }
        let roster = running.roster().await?;
        if let Some(name) =
            unknown.iter().find(|member| roster.at(member.address()).is_none()).map(|member| member.name())
        {
            return Err(Problem::new(format!("{name} was removed from the cluster while it was away"))
                .hint(format!("wipe it with `kubewright remove {name}`; after that, `apply` joins it anew")));
        }
        match newcomers.iter().map(|member| member.address()).collect::<Vec<_>>() {
            lost if lost.is_empty() => Ok(()),
            lost => roster.may_grow(&lost).map_err(refusal),
        }
    }
}
