//! What a host has of an external etcd that we installed. It is kept where `kubeadm reset` does not reach.

use super::record::CaDigest;
use crate::model::Version;
use crate::ssh::Reply;

/// The certificates, and a member's settings.
pub const HOME: &str = "/etc/kubewright-etcd";

#[derive(Debug, Clone, Default)]
pub struct EtcdFacts {
    /// The name of the cluster that it serves.
    pub cluster: Option<String>,
    /// Control planes have it too.
    pub ca: Option<CaDigest>,
    pub version: Option<Version>,
    pub state: MemberState,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum MemberState {
    /// It never was a member, or has lost its data.
    #[default]
    Absent,
    /// It has its settings, and has yet to answer for the first time.
    Starting,
    Established,
}

impl EtcdFacts {
    pub(super) fn parse(facts: &Reply) -> Self {
        let entry = |name: &str| {
            let frame = facts.frames().find(|frame| frame.label == "etcd" && frame.detail == name);
            frame.map(|frame| frame.text().trim().to_owned())
        };
        let state = match (entry("established"), entry("data"), entry("settings")) {
            (Some(_), Some(_), _) => MemberState::Established,
            (None, _, Some(_)) => MemberState::Starting,
            _ => MemberState::Absent,
        };
        let (ca, version) =
            (entry("ca.crt").map(|pem| CaDigest::of(&pem)), entry("version").and_then(|text| text.parse().ok()));
        Self { cluster: entry("cluster"), ca, version, state }
    }
}
