//! Renewing a cluster's certificates under the same CAs. It needs no API, so it works once they have expired.

use futures::future::join_all;

use super::fleet::{Fleet, Survey};
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::running::Running;
use super::{Operation, Outline, Summary, described_by, is_absent};
use crate::kube::certificates::{self, Health};
use crate::report::{Problem, Result, names};
use crate::ssh::Holder;

pub struct Renewal<'a> {
    fleet: &'a Fleet<'a>,
    survey: Survey<'a>,
    /// The control planes, then etcd's other hosts.
    keepers: Vec<Member<'a>>,
    /// The nodes whose kubelet was off until its own certificate had expired.
    lapsed: Vec<Member<'a>>,
    outline: Outline,
}

pub async fn prepare<'a>(fleet: &'a Fleet<'a>, holder: &Holder) -> Result<Renewal<'a>> {
    let (cluster, survey) = (described_by(fleet.inventory)?, fleet.survey(Some(holder)).await?);
    let nodes = Member::joined(cluster, &survey)?;
    let health =
        Problem::gather(join_all(nodes.iter().map(|member| Health::of(member.connection, member.address()))).await)?;
    if health.iter().any(|health| health.ca_days_left < Some(0)) {
        return Err(Problem::new("the cluster's CA has expired, and nothing that it signs is trusted")
            .hint("replace it by hand, as kubeadm's manual describes"));
    }
    let lapsed: Vec<_> = nodes
        .iter()
        .zip(&health)
        .filter(|(_, health)| health.kubelet_has_expired)
        .map(|(member, _)| member.clone())
        .collect();
    let mut keepers: Vec<_> = nodes.into_iter().filter(|member| member.host.is_control_plane()).collect();
    let control_planes = names(keepers.iter().map(Member::name));
    let pause = (keepers.len() == 1).then(|| "the API pauses while the only control plane restarts".to_owned());
    if keepers.is_empty() {
        return Err(is_absent(cluster));
    }
    keepers.extend(Member::of_etcd(cluster, &survey).into_iter().filter(|member| !member.host.is_control_plane()));

    let steps = [
        (names(keepers.iter().map(Member::name)), "renew the certificates, under the same CAs"),
        (names(lapsed.iter().map(Member::name)), "replace the kubelet's certificate, which has expired"),
        (control_planes, "restart the API server, the controller manager and the scheduler, one host at a time"),
    ];
    let steps =
        steps.iter().filter(|(hosts, _)| !hosts.is_empty()).map(|(hosts, step)| format!("{hosts}: {step}")).collect();
    let copies =
        "kubeconfigs that were copied from the cluster keep their old dates: run `kubewright kubeconfig` again"
            .to_owned();
    let outline = Outline { steps, destroys: Vec::new(), cautions: pause.into_iter().chain([copies]).collect() };
    Ok(Renewal { fleet, survey, keepers, lapsed, outline })
}

impl Operation for Renewal<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    async fn run(self) -> Summary {
        let ledger = Ledger::new(&self.fleet.reporter);
        self.survey.unreachable.iter().for_each(|(host, problem)| drop(ledger.skip(host, problem)));
        let _in_the_ledger = self.stages(&ledger).await;
        ledger.into_summary(self.fleet.inventory, self.keepers[0].facts.api_server)
    }
}

impl Renewal<'_> {
    async fn stages(&self, ledger: &Ledger) -> Result<(), Blocker> {
        let reporter = &self.fleet.reporter;
        let settle = |member: &Member, outcome: Result<()>| {
            let headline = format!("the certificates of {} could not be renewed", member.name());
            ledger.settle(member.name(), Fate::Changed, outcome.map_err(|problem| problem.under(headline)))
        };
        reporter.stage("Renewing the certificates");
        // All at once, since members of etcd whose certificates have expired do not talk to each other.
        let renewals = self.keepers.iter().map(async |member| {
            reporter.changing(member.name(), "renew the certificates");
            settle(member, certificates::renew(member.connection).await)
        });
        join_all(renewals).await.into_iter().collect::<Result<(), _>>()?;
        for member in &self.lapsed {
            reporter.changing(member.name(), "replace the kubelet's certificate");
            settle(member, certificates::revive_kubelet(self.keepers[0].connection, member.connection).await)?;
        }
        let control_planes = || self.keepers.iter().filter(|member| member.host.is_control_plane());
        for member in control_planes() {
            reporter.changing(member.name(), "restart the control plane");
            settle(member, certificates::restart(member.connection).await)?;
        }
        let running = ledger.check("the API", Running::reach(self.fleet, &self.survey).await)?;
        let changed: Vec<_> =
            control_planes().chain(self.lapsed.iter().filter(|member| !member.host.is_control_plane())).collect();
        running.prove(running.live.api, &changed, ledger).await
    }
}
