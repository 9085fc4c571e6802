//! What is wrong with containerd, and with the pods that it is asked to run.

use jiff::SignedDuration;

use super::node::LAST_WORDS;
use super::{Case, Patient, Sign};
use crate::kube::examination::PodView;
use crate::model::{Minor, Version};

/// A pod that is younger may simply be starting.
const STARTING: SignedDuration = SignedDuration::from_secs(60);

pub fn stopped(patient: &Patient, _: &Case) -> Option<String> {
    let state = patient.seen.value("unit containerd", "ActiveState").filter(|state| *state != "active")?;
    let why = if state == "inactive" { String::new() } else { patient.quote("containerd", &LAST_WORDS) };
    Some(format!("containerd.service is {state}{why}"))
}

pub fn no_cri(patient: &Patient, _: &Case) -> Option<String> {
    let serves = patient.seen.text("cri").lines().any(|line| line.contains("grpc") && line.trim_end().ends_with("ok"));
    let why = patient.quote("containerd", &["load plugin io.containerd.grpc.v1.cri", "load plugin io.containerd.cri"])
        + &patient.quote("kubelet", &["unknown service"]);
    (has_answered(patient, "cri") && !serves).then(|| format!("containerd runs without its CRI plugin{why}"))
}

pub fn cgroup_driver(patient: &Patient, _: &Case) -> Option<String> {
    let kubelets = patient.setting("cgroupDriver").unwrap_or("cgroupfs");
    let mut own = patient.seen.values("runtime", "SystemdCgroup");
    let containerds = if own.any(|value| value == "true") { "systemd" } else { "cgroupfs" };
    // From these releases on, the kubelet asks containerd.
    let is_asked = patient.facts.kubelet?.minor() >= Minor(31) && patient.facts.containerd? >= Version(2, 0, 0);
    let is_known = sandbox_image_of(patient).is_some() && patient.setting("cgroupDriver").is_some();
    (is_known && !is_asked && kubelets != containerds)
        .then(|| format!("the kubelet uses {kubelets}, and containerd uses {containerds}"))
}

pub fn sandbox_image(patient: &Patient, _: &Case) -> Option<String> {
    let image = sandbox_image_of(patient).filter(|image| !image.contains('@') && has_answered(patient, "images"))?;
    let is_there = patient.seen.text("images").lines().any(|own| own.ends_with(image));
    (!is_there).then(|| {
        format!(
            "containerd starts pods with {image}, which it does not have{}",
            patient.quote("kubelet", &["sandbox image"])
        )
    })
}

/// Silence from a host that is slow, or has no ctr, shows nothing.
fn has_answered(patient: &Patient, question: &str) -> bool {
    patient.seen.text(question).lines().any(|line| line == "answered")
}

fn sandbox_image_of<'p>(patient: &'p Patient) -> Option<&'p str> {
    patient.seen.value("runtime", "sandbox_image").or(patient.seen.value("runtime", "sandbox"))
}

pub fn unpullable(case: &Case) -> Vec<Sign> {
    waiting(case, |pod| {
        is_the_clusters(pod) && ["ErrImagePull", "ImagePullBackOff"].iter().any(|reason| pod.reasons.contains(reason))
    })
}

pub fn stuck(case: &Case) -> Vec<Sign> {
    let is_old = |pod: &PodView| pod.created.is_some_and(|created| case.now.duration_since(created) > STARTING);
    waiting(case, |pod| {
        pod.reasons.contains("ContainerCreating") && is_old(pod) && sandbox_failure(case, pod).is_some()
    })
}

pub fn crashing(case: &Case) -> Vec<Sign> {
    waiting(case, |pod| is_the_clusters(pod) && pod.reasons.contains("CrashLoopBackOff"))
}

/// Its users' programs may fail for reasons of their own.
fn is_the_clusters(pod: &PodView) -> bool {
    ["kube-", "calico-", "tigera-"].iter().any(|start| pod.namespace.starts_with(start))
}

fn sandbox_failure<'c>(case: &'c Case, pod: &PodView) -> Option<&'c str> {
    let events =
        case.view()?.rows("events").filter(|[namespace, name, _]| (*namespace, *name) == (pod.namespace, pod.name));
    events.last().map(|[.., message]| message)
}

fn waiting(case: &Case, is_meant: impl Fn(&PodView) -> bool) -> Vec<Sign> {
    let sign = |pod: PodView| {
        let why = if pod.message.is_empty() { sandbox_failure(case, &pod).unwrap_or_default() } else { pod.message };
        Sign::on(case.host_of(pod.node), format!("the pod {}/{} is in {}: {why}", pod.namespace, pod.name, pod.reasons))
    };
    case.view().into_iter().flat_map(|view| view.pods()).filter(is_meant).map(sign).collect()
}
