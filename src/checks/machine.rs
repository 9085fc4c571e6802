//! Whether the machine can run this version of Kubernetes.

use super::{Fault, Machine, Verdict, fault};
use crate::host::Facts;
use crate::model::{Minor, Version};
use crate::report::count;

const CONTROL_PLANE_CPUS: u32 = 2;
pub const CONTROL_PLANE_MEMORY_MIB: u64 = 1700;
/// What a 2 GB machine reports, at worst, once the kernel and its crash dump have had their share.
const SMALLEST_2_GB_MACHINE_MIB: u64 = 1500;
/// The packages and a control plane's images, with a little to spare.
const DISK_MIB: u64 = 2048;
/// kubeadm backdates its certificates by five minutes.
const LARGEST_CLOCK_SKEW: i64 = 60;
const LAST_WITH_CGROUP_V1: Minor = Minor(34);

pub fn architecture(machine: &Machine) -> Verdict {
    match machine.facts.architecture.as_str() {
        "x86_64" | "aarch64" => Ok(()),
        other => fault(format!("it is a {other} machine"), "use an amd64 or arm64 host"),
    }
}

pub fn cpus(machine: &Machine) -> Verdict {
    if machine.is_control_plane && machine.facts.cpus < CONTROL_PLANE_CPUS {
        let found = format!(
            "it has {}, and a control plane needs {CONTROL_PLANE_CPUS}",
            count(machine.facts.cpus as usize, "CPU")
        );
        return fault(found, "add a CPU, or go ahead with --waive cpus");
    }
    Ok(())
}

pub fn memory(machine: &Machine) -> Verdict {
    if machine.is_control_plane && machine.facts.memory_mib < CONTROL_PLANE_MEMORY_MIB {
        let found =
            format!("it has {} MiB, and a control plane needs {CONTROL_PLANE_MEMORY_MIB}", machine.facts.memory_mib);
        if machine.facts.memory_mib >= SMALLEST_2_GB_MACHINE_MIB {
            return Err(Fault::Warning(format!("{found}; that is a 2 GB machine, which will do for a small cluster")));
        }
        return fault(found, "add memory, or go ahead with --waive memory");
    }
    Ok(())
}

pub fn disk(machine: &Machine) -> Verdict {
    match machine.facts.free_mib.filter(|free| *free < DISK_MIB) {
        Some(free) => fault(
            format!("it has {free} MiB free for images and pods, and needs {DISK_MIB}"),
            "make room in /var/lib, or set `containerd.root`",
        ),
        None => Ok(()),
    }
}

/// Clones of one image get the same DHCP lease, and the same addresses on their virtual links.
pub fn identity(machine: &Machine) -> Verdict {
    let twin = |id: fn(&Facts) -> &Option<String>| {
        let is_twin = |(host, facts): &&(&crate::inventory::Host, &Facts)| {
            host.name != machine.host.name && id(facts).is_some() && id(facts) == id(machine.facts)
        };
        machine.others.iter().find(is_twin).map(|(host, _)| &host.name)
    };
    match (twin(|facts| &facts.machine_id), twin(|facts| &facts.product_uuid)) {
        (Some(twin), _) => {
            fault(format!("it has the same /etc/machine-id as {twin}"), "on the clone, empty that file and reboot")
        }
        (_, Some(twin)) => Err(Fault::Warning(format!(
            "it has the same product_uuid as {twin}, by which some add-ons tell nodes apart"
        ))),
        _ => Ok(()),
    }
}

pub fn kernel(machine: &Machine) -> Verdict {
    kernel_for(machine.facts, machine.version)
}

pub fn kernel_for(facts: &Facts, version: Version) -> Verdict {
    if kernel_fits(facts, version.minor()) {
        return Ok(());
    }
    let found = format!("Kubernetes {} needs Linux 4.19, and it runs {}", version.minor(), facts.kernel);
    fault(found, format!("update the kernel, or use Kubernetes {}", newest_that_fits(facts)))
}

pub fn cgroups(machine: &Machine) -> Verdict {
    cgroups_for(machine.facts, machine.version)
}

pub fn cgroups_for(facts: &Facts, version: Version) -> Verdict {
    if cgroups_fit(facts, version.minor()) {
        return Ok(());
    }
    let hint =
        format!("boot it with systemd.unified_cgroup_hierarchy=1, or use Kubernetes {}", newest_that_fits(facts));
    fault(format!("Kubernetes {} needs cgroup v2, and it has v1", version.minor()), hint)
}

pub fn clock(machine: &Machine) -> Verdict {
    let skew = machine.facts.clock_ahead - machine.control_plane.clock_ahead;
    if skew.abs() > LARGEST_CLOCK_SKEW {
        let side = if skew > 0 { "ahead of" } else { "behind" };
        return fault(
            format!("its clock is {} s {side} the control plane's", skew.abs()),
            "set both clocks, or certificates will be refused",
        );
    }
    Ok(())
}

/// The newest known minor that a host can run without a waiver.
pub fn newest_that_fits(facts: &Facts) -> Minor {
    let minors = (Minor::OLDEST.0..=Minor::NEWEST_KNOWN.0).map(Minor);
    minors.take_while(|minor| kernel_fits(facts, *minor) && cgroups_fit(facts, *minor)).last().unwrap_or(Minor::OLDEST)
}

/// kubeadm 1.32 and 1.33 refuse an old kernel; later ones only warn.
fn kernel_fits(facts: &Facts, minor: Minor) -> bool {
    !matches!(minor, Minor(32 | 33)) || !facts.kernel.parse().is_ok_and(|kernel: Version| kernel < Version(4, 19, 0))
}

fn cgroups_fit(facts: &Facts, minor: Minor) -> bool {
    facts.cgroup_version == 2 || minor <= LAST_WITH_CGROUP_V1
}
