//! Moving a live cluster to the inventory's pod range. Each stage looks first, so a run that was cut
//! short is simply run again, and setting the range back is the same move the other way.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::catalog::Catalog;
use super::fleet::{Fleet, Survey};
use super::layout::{self, Layout};
use super::ledger::{Blocker, Fate, Ledger};
use super::member::Member;
use super::plugin::Plugin;
use super::rolling::{Pace, Rolling};
use super::running::{self, Running};
use super::settings::{self, Pending};
use super::setup::{Extent, Kit};
use super::{Operation, Outline, Summary};
use crate::checks;
use crate::inventory::Cluster;
use crate::kube::migration::{self, Abandoned, Leftovers};
use crate::kube::{Api, Foundations, Node, WantedNode};
use crate::model::{Cidr, Ranges};
use crate::network::{self, PodNetwork};
use crate::report::{Problem, Result, names};
use crate::ssh::Holder;

/// The objects that name the range on Kubernetes' or the plugin's behalf, and that we change.
const OURS: [&str; 7] = [
    "Node ",
    "EndpointSlice ",
    "ConfigMap kube-system/kubeadm-config",
    "ConfigMap kube-system/kube-proxy",
    "ConfigMap kube-system/kubewright",
    "ConfigMap kube-flannel/kube-flannel-cfg",
    "DaemonSet kube-system/calico-node",
];

pub struct Migration<'a> {
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    survey: Survey<'a>,
    /// Absent if the cluster has the range already.
    ranges: Option<Abandoned>,
    pace: Pace,
    outline: Outline,
}

/// The move, on the cluster as it is now.
struct Move<'m, 'a> {
    catalog: &'a Catalog<'a>,
    survey: &'m Survey<'a>,
    running: Running<'a>,
    ranges: Abandoned,
    plugin: &'static PodNetwork,
    way: &'static network::Migration,
}

pub async fn prepare<'a>(
    fleet: &'a Fleet<'a>,
    catalog: &'a Catalog<'a>,
    drain: Duration,
    holder: &Holder,
) -> Result<Migration<'a>> {
    let pace = Pace { batch: Some(1), drain };
    let survey = fleet.survey(Some(holder)).await?;
    let running = Running::reach(fleet, &survey).await?;
    let built = running.live.snapshot.shared.as_ref().map(|shared| &shared.foundations);
    let ranges = built.map(|built| ranges(built, running.cluster)).transpose()?.flatten();
    let outline = match ranges {
        Some(ranges) => Move::new(catalog, &survey, running, ranges)?.foresee(pace).await?,
        None => Outline::default(),
    };
    Ok(Migration { fleet, catalog, survey, ranges, pace, outline })
}

fn ranges(built: &Foundations, cluster: &Cluster) -> Result<Option<Abandoned>> {
    let (is, new) = (built.network.pods, cluster.network.pods);
    let old = match built.leaving {
        None if is == new => return Ok(None),
        Some(leaving) if is == new => leaving,
        Some(leaving) if leaving != new => {
            return Err(Problem::new(format!("the move from {leaving} to {is} has not been finished"))
                .hint("set `network.pods` to one of those two first"));
        }
        _ => is,
    };
    if !old.is_like(new) {
        return Err(Problem::new(format!(
            "a cluster cannot gain or lose a family of addresses, and {old} and {new} differ in that"
        )));
    }
    Ok(Some(Abandoned { old, new }))
}

impl Operation for Migration<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    async fn run(mut self) -> Summary {
        let ledger = Ledger::new(&self.fleet.reporter);
        if let Some(ranges) = self.ranges {
            let _in_the_ledger = self.stages(ranges, &ledger).await;
        }
        ledger.into_summary(
            self.fleet.inventory,
            self.survey.machines.iter().find_map(|machine| machine.facts.api_server),
        )
    }
}

impl<'a> Migration<'a> {
    async fn stages(&mut self, ranges: Abandoned, ledger: &Ledger) -> Result<(), Blocker> {
        let under_way = self.look(ranges, ledger).await?;
        under_way.running.safeguard(under_way.running.live.api, "migrate", ledger).await?;
        under_way.open_the_new_range(ledger).await?;
        under_way.move_the_nodes(self.pace, ledger).await?;
        self.survey.refresh().await;
        self.look(ranges, ledger).await?.close_the_old_range(ledger).await
    }

    async fn look(&self, ranges: Abandoned, ledger: &Ledger) -> Result<Move<'_, 'a>, Blocker> {
        let looked =
            async { Move::new(self.catalog, &self.survey, Running::reach(self.fleet, &self.survey).await?, ranges) };
        ledger.check("the cluster", looked.await)
    }
}

impl<'m, 'a> Move<'m, 'a> {
    fn new(catalog: &'a Catalog<'a>, survey: &'m Survey<'a>, running: Running<'a>, ranges: Abandoned) -> Result<Self> {
        let name = running.cluster.network.plugin;
        let plugin = PodNetwork::of(name);
        let way = plugin.migration.as_ref().ok_or_else(|| {
            Problem::new(format!("`migrate` cannot move the pod network `{name}`"))
                .hint(format!("it covers builtin, flannel and calico. Set `network.pods` back to {}", ranges.old))
        })?;
        survey.require(|host| host.runs_etcd || running.live.snapshot.node(&host.name).is_some())?;
        if let Some(node) = running
            .live
            .snapshot
            .nodes
            .iter()
            .find(|node| !running.nodes.iter().any(|member| member.name().as_str() == node.name()))
        {
            return Err(Problem::new(format!(
                "the node {} is not in the inventory, and every node has to move",
                node.name()
            ))
            .hint("list it, or `remove` it"));
        }
        Ok(Self { catalog, survey, running, ranges, plugin, way })
    }

    async fn foresee(&self, pace: Pace) -> Result<Outline> {
        let (running, api, Abandoned { old, new }) = (&self.running, self.running.live.api, self.ranges);
        running.fleet.reporter.stage("Checking");
        Problem::gather(
            running.nodes.iter().map(|member| checks::migration(member.host, &member.facts, running.cluster, old)),
        )?;
        let (pending, manifest) = (self.pending(&self.layout()?).await?, self.manifest().await?);
        if let Some(pools) = &self.way.pools {
            (pools.switch)(&api.all(pools.resource).await?, old, new)?;
        }
        let (moving, mut outline, name) = (self.moving(), Outline::default(), running.cluster.network.plugin);
        let rolling = Rolling { running, pace, stops_etcd: false };
        rolling.foresee(&moving, &mut outline).await?;

        let order = names(rolling.waves(moving.clone()).iter().flatten().map(|member| member.name()));
        let steps = [
            (!running.is_migrating(), format!("take a backup on {}", api.host())),
            (true, format!("open every node's firewall and packet rules to {new} as well")),
            (
                !moving.is_empty(),
                "restart the controller managers, one at a time, so that they hand out no ranges meanwhile".to_owned(),
            ),
            (self.way.pools.is_some(), format!("give {name} a pool for {new}, and disable the old one")),
            (
                self.way.pools.is_none() && self.plugin.upstream.is_some(),
                format!("put {new} in the settings of {name}, without restarting it"),
            ),
            (
                !moving.is_empty(),
                format!("one at a time, drain, give a new Node, bridge and leases to, prove and uncordon: {order}"),
            ),
            (
                true,
                format!(
                    "put {new} in the controller managers, the ConfigMaps kubeadm-config and kube-proxy, and restart kube-proxy"
                ),
            ),
            (
                self.way.pools.is_some(),
                format!("put {new} in the DaemonSet of {name}, and delete the old pool and its blocks"),
            ),
            (true, format!("take {old} out of every node's routes, rules and files, and search for what is left")),
        ];
        outline.steps = steps.into_iter().filter(|(applies, _)| *applies).map(|(_, step)| step).collect();
        // The inventory may hold other changes besides the range.
        let settings: indexmap::IndexSet<_> = running
            .nodes
            .iter()
            .flat_map(|member| pending.on(member.name()))
            .map(|change| {
                let lines =
                    change.diff.iter().flat_map(|diff| diff.lines()).filter(|line| line.starts_with(['+', '-']));
                format!(
                    "on the way, {}: {}{}",
                    change.role,
                    change.what,
                    lines.map(|line| format!("\n  {line}")).collect::<String>()
                )
            })
            .collect();
        outline
            .steps
            .extend(settings.into_iter().chain(manifest.map(|plugin| format!("on the way, {}", plugin.change()))));
        let disruption = "every pod gets a new address, so each is evicted or restarted, and its connections end. A Service with one replica pauses";
        let untried = self.plugin.upstream.as_ref().map(|_| {
            format!("these changes to the objects of {name} have been run against a real API server, but never with its pods running: try a copy first")
        });
        let cautions = (!moving.is_empty())
            .then_some(disruption)
            .into_iter()
            .chain(self.way.caution)
            .map(String::from)
            .chain(untried);
        let theirs = self.ranges.in_objects(api).await?.into_iter().filter(|object| !is_ours(object));
        outline.cautions.extend(
            cautions.chain(theirs.map(|object| format!("the {object} names the old range, and is yours to change"))),
        );
        Ok(outline)
    }

    /// The cluster with both ranges.
    fn layout(&self) -> Result<Layout<'a>> {
        let (running, mut snapshot) = (&self.running, self.running.live.snapshot.clone());
        for foundations in snapshot.shared.iter_mut().map(|shared| &mut shared.foundations) {
            (foundations.network.pods, foundations.leaving) = (self.ranges.new, None);
        }
        let mut layout =
            Layout::new(running.fleet.inventory, running.cluster, running.live.version, &running.nodes, &snapshot)?;
        layout.shared.foundations.leaving = Some(self.ranges.old);
        Ok(layout)
    }

    fn moving(&self) -> Vec<&Member<'a>> {
        let is_there =
            |node: &Node| node.pod_range().is_some_and(|own| self.ranges.new.holds(own)) && !node.is_cordoned_by_us();
        self.running
            .nodes
            .iter()
            .filter(|member| {
                member.facts.record.former_node.is_some() || !self.running.node(member).is_some_and(is_there)
            })
            .collect()
    }

    async fn pending(&self, layout: &Layout<'a>) -> Result<Pending> {
        Pending::find(
            &self.running,
            layout,
            &settings::files(self.running.fleet, self.running.cluster, |_| true)?,
            &|_| true,
        )
        .await
    }

    async fn manifest(&self) -> Result<Option<Plugin>> {
        let running = &self.running;
        Plugin::pending(
            running.fleet,
            running.cluster,
            running.live.version.minor(),
            &running.nodes,
            running.live.snapshot.plugin.as_ref(),
        )
        .await
    }

    /// Gives `hosts` the files, rules and routes of `layout`.
    async fn set_up(&self, layout: &Layout<'a>, hosts: &[Member<'a>], ledger: &Ledger) -> Result<(), Blocker> {
        let kit = Kit::new(self.running.fleet, self.catalog, self.survey, layout);
        let set_up =
            async |member| kit.setup(member, layout.config.version, Extent::Network)?.apply(member).await.map(drop);
        join_all(hosts.iter().map(async |member| ledger.settle(member.name(), Fate::Changed, set_up(member).await)))
            .await
            .into_iter()
            .collect()
    }

    async fn open_the_new_range(&self, ledger: &Ledger) -> Result<(), Blocker> {
        let (running, api) = (&self.running, self.running.live.api);
        running.fleet.reporter.stage(format!("Opening {}", self.ranges.new));
        let mut layout = ledger.check("the cluster", self.layout())?;
        ledger.check("the API", api.publish(&layout.shared).await)?;
        self.set_up(&layout, &running.nodes, ledger).await?;
        if !self.moving().is_empty() {
            layout.config.allocates_ranges = false;
            ledger
                .check("the settings", self.pending(&layout).await)?
                .only_control_planes()
                .apply(running, &layout, ledger)
                .await?;
        }
        let opened = async {
            let Some(pools) = &self.way.pools else {
                return if let Some(plugin) = self.manifest().await? { plugin.apply(api).await } else { Ok(()) };
            };
            for pool in (pools.switch)(&api.all(pools.resource).await?, self.ranges.old, self.ranges.new)? {
                api.apply("switch the pod network's pools", vec![pool]).await?;
            }
            Ok(())
        };
        ledger.check("the pod network", opened.await)
    }

    async fn move_the_nodes(&self, pace: Pace, ledger: &Ledger) -> Result<(), Blocker> {
        let (running, layout) = (&self.running, ledger.check("the cluster", self.layout())?);
        // A run may have died between deleting a Node and making it anew.
        for member in running.nodes.iter().filter(|member| running.node(member).is_none()) {
            let wanted =
                WantedNode { former: migration::former_node(&member.facts.record), ..layout.wanted_node(member) };
            ledger.settle(member.name(), Fate::Changed, running.live.api.make_anew(&wanted).await)?;
        }
        let layout = RefCell::new(layout);
        let work = async |api: Api<'a>, wave: &[&Member<'a>]| {
            let now = layout.borrow().clone();
            layout.replace(self.move_node(wave[0], api, now, ledger).await?);
            Ok(())
        };
        Rolling { running, pace, stops_etcd: false }.visit(self.moving(), ledger, work).await
    }

    /// Returns the layout with the node's new range in it.
    async fn move_node(
        &self,
        member: &Member<'a>,
        api: Api<'a>,
        mut layout: Layout<'a>,
        ledger: &Ledger,
    ) -> Result<Layout<'a>, Blocker> {
        let (name, host) = (member.name(), member.connection);
        let settle = |outcome: Result<()>| {
            let explain = |problem: Problem| {
                problem
                    .under(format!("{name} could not be moved"))
                    .hint("mend what is named above; `migrate` then carries on from here")
            };
            ledger.settle(name, Fate::Changed, outcome.map_err(explain))
        };
        let free = layout::free_shares(
            self.running.cluster.network,
            layout.shared.peers.iter().filter(|peer| peer.name != *name).map(|peer| peer.pod_range),
        )
        .next();
        let peer = layout.shared.peers.iter_mut().find(|peer| peer.name == *name).expect("every member is a peer");
        peer.pod_range = Some(peer.pod_range)
            .filter(|own| self.ranges.new.holds(*own))
            .or(free)
            .expect("the inventory's range has room for every node");
        host.reporter().changing(name, format!("move to {}", peer.pod_range));

        let left = async {
            let present = api.nodes().await?.into_iter().find(|node| node.name() == name.as_str());
            let former = migration::former_node(&member.facts.record)
                .or(present)
                .ok_or_else(|| Problem::new("its Node has gone"))?;
            let chains = if self.way.drops_chains { self.plugin.chains } else { "" };
            migration::leave(
                host,
                &former,
                &Leftovers { links: self.plugin.link_pattern(), chains, files: self.plugin.leases },
            )
            .await?;
            api.make_anew(&WantedNode { former: Some(former), ..layout.wanted_node(member) }).await
        };
        settle(left.await)?;
        running::tell(api, &layout.shared, self.running.nodes.iter().filter(|other| other.name() != name), ledger)
            .await?;
        self.set_up(&layout, std::slice::from_ref(member), ledger).await?;
        let arrived = async {
            if let Some((namespace, label)) = self.way.agent {
                let on_it = format!("--field-selector=spec.nodeName={name}");
                api.kubectl(
                    "restart the pod network's pod",
                    &["delete", "pods", "--namespace", namespace, "-l", label, &on_it, "--wait=false"],
                )
                .await?;
            }
            migration::arrive(host).await
        };
        settle(arrived.await).map(|()| layout)
    }

    async fn close_the_old_range(&self, ledger: &Ledger) -> Result<(), Blocker> {
        let (running, api) = (&self.running, self.running.live.api);
        running.fleet.reporter.stage(format!("Closing {}", self.ranges.old));
        let mut layout = ledger.check("the cluster", self.layout())?;
        ledger.check("a pod", self.await_pods(api).await)?;
        ledger.check("the settings", self.pending(&layout).await)?.apply(running, &layout, ledger).await?;
        if let Some(plugin) = ledger.check("the pod network", self.manifest().await)? {
            plugin.roll_out(running, ledger).await?;
        }
        ledger.check("the pod network", self.delete_pools(api).await)?;

        // The cluster says that the move is unfinished until the hosts have forgotten it.
        (layout.shared.foundations.leaving, layout.shared.digests) = (None, layout.config.digests());
        let others = Member::of_etcd(running.cluster, self.survey).into_iter().filter(|member| !member.host.is_node());
        self.set_up(&layout, &running.nodes.iter().cloned().chain(others).collect::<Vec<_>>(), ledger).await?;
        running.prove(api, &running.nodes.iter().collect::<Vec<_>>(), ledger).await?;
        let links = self.plugin.link_pattern();
        let on_hosts = running.nodes.iter().map(async |member| {
            let places =
                ledger.settle(member.name(), Fate::Changed, self.ranges.on_host(member.connection, &links).await)?;
            Ok(places.into_iter().map(|place| format!("{place} on {}", member.name())).collect::<Vec<_>>())
        });
        let on_hosts = join_all(on_hosts).await.into_iter().collect::<Result<Vec<_>, Blocker>>()?.concat();
        ledger.check("the API", api.publish(&layout.shared).await)?;

        let objects = ledger
            .check("the API", self.ranges.in_objects(api).await)?
            .into_iter()
            .map(|object| format!("the {object}"));
        objects
            .chain(on_hosts)
            .for_each(|place| running.fleet.reporter.warn(format!("{place} still names the old range")));
        Ok(())
    }

    /// A pod that was only restarted reports its new address a moment later.
    async fn await_pods(&self, api: Api<'a>) -> Result<()> {
        let started = Instant::now();
        loop {
            let is_given_up =
                |address: &std::net::IpAddr| self.ranges.old.contains(*address) && !self.ranges.new.contains(*address);
            let Some(pod) = api.pods().await?.into_iter().find(|pod| pod.addresses.iter().any(is_given_up)) else {
                return Ok(());
            };
            if started.elapsed().as_secs() > 120 {
                return Err(Problem::new(format!("the pod {pod} still has an address in the old range"))
                    .hint("delete it, and run `migrate` again"));
            }
            self.running.fleet.reporter.working(&pod.node, format!("waiting for the new address of {}", pod.name));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn delete_pools(&self, api: Api<'a>) -> Result<()> {
        for resource in self.way.pools.iter().flat_map(|pools| pools.holders) {
            let is_given_up = |range: Cidr| self.ranges.old.holds(range) && !self.ranges.new.holds(Ranges::from(range));
            let objects = api.all(resource).await?;
            let old = objects.iter().filter(|object| {
                object["spec"]["cidr"].as_str().and_then(|range| range.parse().ok()).is_some_and(is_given_up)
            });
            let old: Vec<_> = old.filter_map(|object| object["metadata"]["name"].as_str()).collect();
            if !old.is_empty() {
                api.kubectl(
                    &format!("delete the old {resource}"),
                    &[&["delete", resource, "--ignore-not-found"], &old[..]].concat(),
                )
                .await?;
            }
        }
        Ok(())
    }
}

fn is_ours(object: &str) -> bool {
    OURS.iter().any(|ours| object == *ours || (ours.ends_with(' ') && object.starts_with(ours)))
}
