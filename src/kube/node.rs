//! Node objects: as the API has them, as we want them, and the difference.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Map, Value, json};

use super::Peer;
use crate::model::{LabelKey, LabelValue, Ranges, Taint, Version};

pub(super) const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// Annotations that say what we set, so that it can go when it leaves the inventory.
const OUR_LABELS: &str = "kubewright/labels";
const OUR_TAINTS: &str = "kubewright/taints";
/// A Node that has yet to join reports no address of its own.
const OUR_ADDRESS: &str = "kubewright/address";

/// On a node that we have cordoned, and so are to uncordon.
pub(super) const OUR_CORDON: &str = "kubewright/cordoned";

const NOTE: &str = "note which labels and taints are the inventory's";

#[derive(Debug, Clone, serde::Deserialize)]
pub struct Node(pub(super) Value);

impl Node {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn is_ready(&self) -> bool {
        self.readiness().is_some_and(|condition| condition["status"] == "True")
    }

    /// What Kubernetes says about the node's readiness.
    pub fn why(&self) -> &str {
        self.readiness().and_then(|condition| condition["message"].as_str()).unwrap_or("its kubelet has never reported")
    }

    pub fn lacks_a_pod_network(&self) -> bool {
        !self.is_ready() && self.why().contains("NetworkPluginNotReady")
    }

    /// What Kubernetes says of a condition that holds.
    pub fn condition(&self, kind: &str) -> Option<&str> {
        let holds = |condition: &&Value| condition["type"] == kind && condition["status"] == "True";
        items(&self.0["status"]["conditions"]).find(holds)?["message"].as_str()
    }

    pub fn system(&self) -> &str {
        self.0["status"]["nodeInfo"]["osImage"].as_str().unwrap_or_default()
    }

    /// Those that people chose, and not Kubernetes.
    pub fn chosen_labels(&self) -> Map<String, Value> {
        let labels = self.0["metadata"]["labels"].as_object().into_iter().flatten();
        labels
            .filter(|(key, _)| is_chosen(key) && *key != CONTROL_PLANE)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn chosen_taints(&self) -> Vec<Taint> {
        let taint = |entry: &Value| {
            let [key, value, effect] =
                ["key", "value", "effect"].map(|field| entry[field].as_str().unwrap_or_default());
            format!("{key}={value}:{effect}").parse().ok().filter(|_| is_chosen(key))
        };
        items(&self.0["spec"]["taints"]).filter_map(taint).collect()
    }

    pub fn is_cordoned(&self) -> bool {
        self.0["spec"]["unschedulable"] == true
    }

    /// Whether a run drained it, and ended before it was back.
    pub fn is_cordoned_by_us(&self) -> bool {
        !self.annotation(OUR_CORDON).is_empty()
    }

    /// The same node, for a host that has a new address.
    pub fn without_address(mut self) -> Self {
        self.0["status"] = json!({});
        self.0["metadata"]["annotations"][OUR_ADDRESS] = json!("");
        self
    }

    /// Without the bulk that we never read.
    pub(super) fn summary(mut self) -> Value {
        ["/status/images", "/metadata/managedFields"]
            .into_iter()
            .for_each(|bulk| drop(super::dialect::take(&mut self.0, bulk)));
        self.0
    }

    /// What people and add-ons set on it, for a Node that takes its place.
    fn heritage(&self) -> Value {
        let kept = |map: &Value, is_stale: fn(&str) -> bool| -> Map<_, _> {
            map.as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !is_stale(key))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        let labels =
            kept(&self.0["metadata"]["labels"], |key| [CONTROL_PLANE, "node-role.kubernetes.io/master"].contains(&key));
        // These describe tunnels and addresses, and their owners write them anew.
        let annotations = kept(&self.0["metadata"]["annotations"], |key| {
            let is_flannels =
                key.starts_with("flannel.") && !key.ends_with("-overwrite") && !key.contains("/node-public-");
            is_flannels
                || (key.starts_with("projectcalico.org/") && (key.ends_with("Addr") || key.ends_with("Address")))
        });
        let is_a_condition =
            |taint: &&Value| taint["key"].as_str().is_some_and(|key| key.starts_with("node.kubernetes.io/"));
        let taints: Vec<_> = items(&self.0["spec"]["taints"]).filter(|taint| !is_a_condition(taint)).collect();
        let mut spec = json!({"taints": taints, "unschedulable": self.is_cordoned()});
        if let Some(id) = self.0["spec"].get("providerID") {
            spec["providerID"] = id.clone();
        }
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    pub fn is_control_plane(&self) -> bool {
        self.0["metadata"]["labels"].get(CONTROL_PLANE).is_some()
    }

    pub fn version(&self) -> Option<Version> {
        self.0["status"]["nodeInfo"]["kubeletVersion"].as_str()?.parse().ok()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.addresses().next()
    }

    /// The kubelet reports its first family's first.
    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let internal = items(&self.0["status"]["addresses"]).filter(|entry| entry["type"] == "InternalIP");
        internal
            .filter_map(|entry| entry["address"].as_str())
            .chain([self.annotation(OUR_ADDRESS)])
            .flat_map(str::parse)
    }

    pub fn pod_range(&self) -> Option<Ranges> {
        crate::report::names(items(&self.0["spec"]["podCIDRs"]).filter_map(Value::as_str)).parse().ok()
    }

    pub fn peer(&self) -> Option<Peer> {
        let (name, address, pod_range) = (self.name().parse().ok()?, self.address()?, self.pod_range()?);
        let second_address =
            self.addresses().find(|other| pod_range.second.is_some() && other.is_ipv6() != address.is_ipv6());
        Some(Peer { name, address, second_address, pod_range, is_control_plane: self.is_control_plane() })
    }

    fn readiness(&self) -> Option<&Value> {
        items(&self.0["status"]["conditions"]).find(|condition| condition["type"] == "Ready")
    }

    fn annotation(&self, key: &str) -> &str {
        self.0["metadata"]["annotations"][key].as_str().unwrap_or_default()
    }
}

fn is_chosen(key: &str) -> bool {
    let automatic = [
        "kubernetes.io/",
        "beta.kubernetes.io/",
        "node.kubernetes.io/",
        "node.cloudprovider.",
        "feature.node.",
        "node.cilium.io/",
        "karpenter.sh/",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        "node-role.kubernetes.io/master",
    ];
    !automatic.iter().any(|start| key.starts_with(start))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn taint_object(taint: &Taint) -> Value {
    let mut object = json!({"key": taint.key, "effect": taint.effect});
    if !taint.value.as_str().is_empty() {
        object["value"] = json!(taint.value);
    }
    object
}

#[derive(Debug, Clone)]
pub struct WantedNode {
    pub peer: Peer,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub taints: Vec<Taint>,
    /// The Node that this host had before, if it has had one.
    pub former: Option<Node>,
}

/// A merge patch, and what it does in words.
#[derive(Debug)]
pub struct NodeEdit {
    pub changes: Vec<String>,
    pub(super) patch: Value,
}

impl WantedNode {
    /// The taint that keeps ordinary pods off a control plane.
    pub fn control_plane_taint() -> Taint {
        format!("{CONTROL_PLANE}:NoSchedule").parse().expect("this is a taint")
    }

    /// The labels and taints, as the changes that they are to a new node.
    pub fn described(&self) -> Vec<String> {
        self.edit(&Node(json!({"spec": {"podCIDRs": [self.peer.pod_range]}})))
            .changes
            .into_iter()
            .filter(|change| change != NOTE)
            .collect()
    }

    /// The Node to create before the host joins.
    pub(super) fn object(&self) -> Value {
        // A kubelet rejects pods for good while its copy of the Node shows no room for them, and
        // that copy can be seconds behind. The kubelet's first report replaces these figures.
        let room = json!({"pods": "110", "cpu": "2", "memory": "2Gi", "ephemeral-storage": "1Gi"});
        let status = json!({"capacity": room, "allocatable": room});
        let mut object =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.peer.name}, "status": status});
        self.former.iter().for_each(|former| crate::model::merge(&mut object, &former.heritage()));
        let patch = self.edit(&Node(object.clone())).patch;
        crate::model::merge(&mut object, &patch);
        object["metadata"]["labels"]
            .as_object_mut()
            .into_iter()
            .for_each(|labels| labels.retain(|_, value| !value.is_null()));
        object
    }

    /// What would bring `node` in line. Labels and taints that others set are left alone.
    pub fn edit(&self, node: &Node) -> NodeEdit {
        let mut changes = Vec::new();
        let listed = |words: Vec<String>| words.join(",");
        let annotations = [
            (OUR_LABELS, listed(self.labels.keys().map(ToString::to_string).collect())),
            (OUR_TAINTS, listed(self.taints.iter().map(ToString::to_string).collect())),
            (OUR_ADDRESS, self.peer.address.to_string()),
        ];
        let is_noted = annotations.iter().all(|(key, value)| node.annotation(key) == value);
        let annotations: Map<_, _> =
            annotations.into_iter().map(|(key, value)| (key.to_owned(), json!(value))).collect();
        let mut patch =
            json!({"metadata": {"labels": self.label_patch(node, &mut changes), "annotations": annotations}});
        if let Some(taints) = self.taint_list(node, &mut changes) {
            patch["spec"]["taints"] = taints;
            // The list is replaced whole, so it must not have changed since it was read.
            if let Some(seen) = node.0["metadata"].get("resourceVersion") {
                patch["metadata"]["resourceVersion"] = seen.clone();
            }
        }
        if node.pod_range().is_none() {
            patch["spec"]["podCIDR"] = json!(self.peer.pod_range.first);
            patch["spec"]["podCIDRs"] = json!(self.peer.pod_range.iter().collect::<Vec<_>>());
            changes.push(format!("give it the pod range {}", self.peer.pod_range));
        }
        if changes.is_empty() && !is_noted {
            changes.push(NOTE.to_owned());
        }
        NodeEdit { changes, patch }
    }

    fn label_patch(&self, node: &Node, changes: &mut Vec<String>) -> Map<String, Value> {
        let (present, mut patch) = (&node.0["metadata"]["labels"], Map::new());
        for (key, value) in self.labels.iter().filter(|(key, value)| present[key.as_str()] != value.as_str()) {
            changes.push(format!("label {key}={value}"));
            patch.insert(key.to_string(), json!(value));
        }
        for key in node.annotation(OUR_LABELS).split(',') {
            if present.get(key).is_some() && !self.labels.keys().any(|wanted| wanted.as_str() == key) {
                changes.push(format!("remove the label {key}"));
                patch.insert(key.to_owned(), Value::Null);
            }
        }
        patch
    }

    fn taint_list(&self, node: &Node, changes: &mut Vec<String>) -> Option<Value> {
        let before = changes.len();
        let mut list: Vec<Value> = items(&node.0["spec"]["taints"]).cloned().collect();
        let slot_of = |list: &[Value], taint: &Taint| {
            list.iter().position(|entry| entry["key"] == taint.key.as_str() && entry["effect"] == json!(taint.effect))
        };
        let earlier = node.annotation(OUR_TAINTS).split(',').flat_map(str::parse::<Taint>);
        for taint in earlier.filter(|taint| !self.taints.iter().any(|wanted| wanted.same_slot(taint))) {
            if let Some(slot) = slot_of(&list, &taint) {
                changes.push(format!("remove the taint {taint}"));
                list.remove(slot);
            }
        }
        for taint in &self.taints {
            match slot_of(&list, taint) {
                Some(slot) if list[slot]["value"].as_str().unwrap_or_default() == taint.value.as_str() => continue,
                Some(slot) => list[slot] = taint_object(taint),
                None => list.push(taint_object(taint)),
            }
            changes.push(format!("taint {taint}"));
        }
        (changes.len() > before).then(|| json!(list))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(label: &str, taint: &str) -> WantedNode {
        let peer = Peer {
            name: "w1".parse().unwrap(),
            address: [192, 0, 2, 21].into(),
            second_address: None,
            pod_range: "10.244.1.0/24".parse().unwrap(),
            is_control_plane: false,
        };
        WantedNode {
            peer,
            labels: [(label.parse().unwrap(), "x".parse().unwrap())].into(),
            taints: vec![taint.parse().unwrap()],
            former: None,
        }
    }

    #[test]
    fn a_node_made_from_the_inventory_needs_no_edit() {
        let wanted = wanted("disk", "db=yes:NoSchedule");
        assert_eq!(wanted.edit(&Node(wanted.object())).changes, Vec::<String>::new());
    }

    #[test]
    fn a_node_that_is_made_again_keeps_what_others_set() {
        let mut former = wanted("disk", "db=yes:NoSchedule").object();
        former["metadata"]["labels"]["theirs"] = json!("y");
        let annotations = [
            "projectcalico.org/RouteReflectorClusterID",
            "flannel.alpha.coreos.com/public-ip-overwrite",
            "projectcalico.org/IPv4VXLANTunnelAddr",
            "flannel.alpha.coreos.com/backend-data",
        ];
        annotations.iter().for_each(|key| former["metadata"]["annotations"][key] = json!("x"));
        former["metadata"]["uid"] = json!("old");
        former["spec"]["taints"] =
            json!([{"key": "theirs", "effect": "NoExecute"}, {"key": "node.kubernetes.io/unreachable"}]);

        let object = WantedNode { former: Some(Node(former)), ..wanted("zone", "gpu:NoSchedule") }.object();

        assert_eq!(object["metadata"]["labels"], json!({"theirs": "y", "zone": "x"}));
        assert_eq!(
            object["spec"]["taints"],
            json!([{"key": "theirs", "effect": "NoExecute"}, {"key": "gpu", "effect": "NoSchedule"}])
        );
        assert_eq!(annotations.map(|key| object["metadata"]["annotations"][key] == "x"), [true, true, false, false]);
        assert!(object["metadata"]["uid"].is_null());
    }

    #[test]
    fn only_our_own_labels_and_taints_are_taken_away() {
        let mut node = wanted("disk", "db=yes:NoSchedule").object();
        node["metadata"]["labels"]["theirs"] = json!("y");
        node["spec"]["taints"].as_array_mut().unwrap().push(json!({"key": "theirs", "effect": "NoExecute"}));

        let edit = wanted("zone", "gpu:NoSchedule").edit(&Node(node));

        assert_eq!(edit.patch["metadata"]["labels"], json!({"zone": "x", "disk": null}));
        let taints = json!([{"key": "theirs", "effect": "NoExecute"}, {"key": "gpu", "effect": "NoSchedule"}]);
        assert_eq!(edit.patch["spec"]["taints"], taints);
    }
}
