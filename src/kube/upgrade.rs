//! kubeadm's part in an upgrade, on one node.

use serde_json::Value;

use super::scripts;
use super::settings::Target;
use crate::inventory::KubeadmKind;
use crate::report::{Problem, Result};
use crate::ssh::{Connection, Script, template};

impl Target<'_> {
    /// Returns once all of its pods answer. Its kubelet is as it was.
    pub async fn upgrade_control_plane(self) -> Result<()> {
        scripts::run(self.host, self.upgrading("run `kubeadm upgrade`")?.code("upgrade_control_plane")).await
    }

    /// After the new kubelet has been installed.
    pub async fn upgrade_kubelet(self, with_containerd: bool) -> Result<()> {
        let script = self.upgrading("restart the kubelet")?.code(if with_containerd {
            "systemctl restart containerd"
        } else {
            ""
        });
        scripts::run(self.host, script.code("upgrade_kubelet")).await
    }

    fn upgrading(self, purpose: &str) -> Result<Script> {
        let init = self.cluster.cluster.kubeadm.get(&KubeadmKind::InitConfiguration);
        let users = init.and_then(|init| init.get("nodeRegistration")?["ignorePreflightErrors"].as_array());
        // That check needs a schedulable node and a quick one. The proof asks more, and waits longer.
        let ours = self.node.ignored_checks().into_iter().chain(["CreateJob"]);
        let mut ignored: Vec<_> =
            ours.map(|name| name as &str).chain(users.into_iter().flatten().filter_map(Value::as_str)).collect();
        if ignored.contains(&"all") {
            ignored = vec!["all"];
        }
        let script = self.script(purpose)?.set("version", self.cluster.version);
        Ok(script.set("ignored", ignored.join(",")).code(template!("cluster/upgrade.sh")))
    }
}

/// Fails unless the host's registry has each of `images`. Nothing is pulled.
pub async fn find_images(host: &Connection, images: &[String]) -> Result<()> {
    let script = Script::to("look for the images")
        .within(scripts::LONG)
        .call("set --", images)
        .code(template!("host/find-images.sh"));
    let reply = host.ask(&script).await?.ok()?;
    let missing = reply.frames().filter(|frame| frame.label == "missing");
    Problem::any(missing.take(1).map(|frame| {
        Problem::new(format!("the image {} is not on offer", frame.detail))
            .output(&frame.text())
            .hint("check `sources.images`")
    }))
}

/// Before a reboot, which would end its pods without notice.
pub async fn hand_over(host: &Connection) -> Result<()> {
    scripts::run(host, scripts::on(host, "hand the control plane's work over").code(template!("cluster/hand-over.sh")))
        .await
}

/// After a reboot.
pub async fn await_control_plane(host: &Connection) -> Result<()> {
    scripts::run(host, scripts::on(host, "get the control plane going").code("await_control_plane")).await
}
