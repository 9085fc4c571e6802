//! Taking one node out of its pod range, and looking for what still names that range.

use std::net::IpAddr;

use super::{Api, Node, WantedNode, scripts};
use crate::host::record::Record;
use crate::model::{Cidr, Ranges};
use crate::report::Result;
use crate::ssh::{Connection, Script, template};

/// The kinds in which people and add-ons write down addresses.
const KINDS: &str =
    "configmaps,networkpolicies,nodes,services,endpointslices,ingresses,deployments,daemonsets,statefulsets,cronjobs";
const OBJECT_LINES: &str = r#"go-template={{range .items}}{{.kind}} {{with .metadata.namespace}}{{.}}/{{end}}{{.metadata.name}} {{printf "%q" (print .data .spec .endpoints .metadata.annotations)}}{{"\n"}}{{end}}"#;

/// What a node forgets of its old range.
pub struct Leftovers<'l> {
    /// A regular expression for links' names.
    pub links: String,
    pub chains: &'l str,
    pub files: &'l [&'l str],
}

/// The addresses that a migration gives up.
#[derive(Clone, Copy)]
pub struct Abandoned {
    pub old: Ranges,
    pub new: Ranges,
}

/// Keeps `node` in the host's record, then stops its kubelet and every pod that has an address of its own.
pub async fn leave(host: &Connection, node: &Node, leftovers: &Leftovers<'_>) -> Result<()> {
    let script = script(host, "leave the old pod range").call("note former-node", [node.clone().summary()]);
    let arguments = [leftovers.links.as_str(), leftovers.chains, &leftovers.files.join(" ")];
    scripts::run(host, script.call("leave_range", arguments)).await
}

pub async fn arrive(host: &Connection) -> Result<()> {
    scripts::run(host, script(host, "start the kubelet in the new pod range").code("arrive")).await
}

/// The Node as `leave` kept it, while the host has yet to `arrive`.
pub fn former_node(record: &Record) -> Option<Node> {
    serde_json::from_str(record.former_node.as_ref()?).ok().map(Node)
}

impl Api<'_> {
    /// A Node's pod range cannot be changed. Its kubelet's certificate and its member of etcd stay good for the new one.
    pub async fn make_anew(&self, node: &WantedNode) -> Result<()> {
        self.delete_node(node.peer.name.as_str()).await?;
        self.apply(&format!("make the Node {} anew", node.peer.name), vec![node.object()]).await
    }
}

impl Abandoned {
    /// The objects that name it, as `KIND NAMESPACE/NAME`.
    pub async fn in_objects(self, api: Api<'_>) -> Result<Vec<String>> {
        let script = api.script("search the cluster's objects").within(scripts::LONG).call("set --", self.starts());
        let script = script.set("kinds", KINDS).set("lines", OBJECT_LINES);
        let search = r#"kube get "$kinds" --all-namespaces --request-timeout 120s -o "$lines" >"$kw_dir/objects"; grep -F "$@" "$kw_dir/objects" || true; rm "$kw_dir/objects""#;
        let reply = api.run(&script.code(search)).await?;
        Ok(self.places(&reply.stdout(), " \""))
    }

    /// The files, routes, links and rules that name it, once what Kubernetes left of it has been cleared.
    pub async fn on_host(self, host: &Connection, links: &str) -> Result<Vec<String>> {
        let gone: Vec<_> =
            self.old.iter().filter(|range| !self.new.overlaps(*range)).map(|range| range.to_string()).collect();
        let script = script(host, "search for the old pod range").call("clear_range", [links, &gone.join(" ")]);
        Ok(self.places(&scripts::attempt(host, script.call("find_traces", self.starts())).await?.ok()?.stdout(), ": "))
    }

    /// Whether it has one of its addresses or ranges. One that merely holds the old range, such as 10.0.0.0/8, is none.
    pub fn is_named_in(self, text: &str) -> bool {
        let text = text.replace("\\n", " ");
        let words = text.split(|character: char| !character.is_ascii_hexdigit() && !".:/".contains(character));
        // A key and its colon may stand before an address, and a port after it.
        let words = words.flat_map(|word| {
            [word.trim_matches(['.', '/']), word.split_once(':').map_or("", |(_, rest)| rest)]
                .into_iter()
                .chain(word.split(':'))
        });
        let mut ranges = words.filter_map(|word| {
            word.parse::<Cidr>().ok().or(word
                .trim_start_matches('/')
                .split('/')
                .next()?
                .parse::<IpAddr>()
                .ok()
                .filter(|_| word.parse::<Cidr>().is_err())
                .map(Cidr::from))
        });
        ranges.any(|range| self.old.holds(range) && !self.new.holds(range))
    }

    /// Options for grep that pass every line that might name it.
    fn starts(self) -> Vec<String> {
        let start = |range: Cidr| range.to_string().split_inclusive(['.', ':']).next().unwrap_or_default().to_owned();
        self.old.iter().flat_map(|range| ["-e".to_owned(), start(range)]).collect()
    }

    fn places(self, lines: &str, separator: &str) -> Vec<String> {
        let named =
            lines.lines().filter_map(|line| line.split_once(separator)).filter(|(_, text)| self.is_named_in(text));
        named.map(|(place, _)| place.to_owned()).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

fn script(host: &Connection, purpose: &str) -> Script {
    scripts::on(host, purpose).code(template!("cluster/wipe.sh")).code(template!("cluster/migrate.sh"))
}

#[test]
fn only_what_is_given_up_counts_as_the_old_range() {
    let moving = |old: &str, new: &str| Abandoned { old: old.parse().unwrap(), new: new.parse().unwrap() };
    let apart = moving("10.244.0.0/16,fd00:1::/56", "10.245.0.0/16,fd00:2::/56");
    for text in [
        "cidr:10.244.0.0/16]",
        r"a\n10.244.3.7",
        "http://10.244.3.7:80/",
        "inet 10.244.1.1/24",
        "[fd00:1::5]:80",
        "cidr:fd00:1::/56",
    ] {
        assert!(apart.is_named_in(text), "{text}");
    }
    for text in ["10.0.0.0/8", "110.244.0.1", "10.245.0.0/16", "v10.244", "fd00:2::5"] {
        assert!(!apart.is_named_in(text), "{text}");
    }
    assert!(!moving("10.244.0.0/16", "10.244.0.0/15").is_named_in("10.244.1.0/24"));
}
