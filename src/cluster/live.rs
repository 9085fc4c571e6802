//! Reaching a cluster that exists.

use std::time::Duration;

use super::member::Member;
use crate::kube::certificates::Health;
use crate::kube::{Api, Snapshot};
use crate::model::Version;
use crate::report::{Problem, Result};

/// Long enough for a control plane that has only just restarted.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct Live<'a> {
    pub api: Api<'a>,
    pub snapshot: Snapshot,
    pub version: Version,
}

impl<'a> Live<'a> {
    /// The cluster, through the first control plane that answers. `None` if there is no cluster yet.
    pub async fn reach<'m>(members: impl IntoIterator<Item = &'m Member<'a>>, wait: bool) -> Result<Option<Self>>
    where
        'a: 'm,
    {
        let control_planes: Vec<_> = members.into_iter().filter(|member| member.is_running_control_plane()).collect();
        let Some(version) = control_planes.iter().filter_map(|member| member.facts.api_server).min() else {
            return Ok(None);
        };
        let at_once = control_planes.iter().map(|member| (member, Duration::ZERO));
        let mut last_problem = Problem::default();
        for (member, patience) in
            at_once.chain(control_planes.first().filter(|_| wait).map(|member| (member, PATIENCE)))
        {
            match Api::reach(member.connection, member.address(), patience).await {
                Ok((api, snapshot)) => return Ok(Some(Self { api, snapshot, version })),
                Err(problem) => {
                    last_problem = problem.under(format!("the API server on {} does not answer", member.name()))
                }
            }
        }
        for member in control_planes {
            if let Some(day) = Health::of(member.connection, member.address()).await?.expired() {
                let problem = Problem::new(format!("the cluster's certificates expired on {day}"));
                return Err(problem.cause(last_problem.message()).hint("run `kubewright certs renew`"));
            }
        }
        Err(last_problem.symptom().hint("look at `journalctl -u kubelet` there, and at the logs in /var/log/pods"))
    }
}
