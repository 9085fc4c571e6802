//! Steps and roles that need a kernel of their own, on a virtual machine.

use crate::cases::{Case, Ground, plan_then_apply, put_through_paces, write_roles};
use crate::support::{Ran, in_repository};
use crate::vm::Vm;

const CASES: [Case; 4] = [
    Case {
        name: "modules",
        steps: "
  - module: br_netfilter
  - module: {name: dummy, state: absent}
  - sysctl: {name: net.bridge.bridge-nf-call-iptables, value: 0}
  - sysctl: {name: vm.swappiness, value: 7}",
        before: "modprobe dummy",
        judge: "grep -x 0 /proc/sys/net/bridge/bridge-nf-call-iptables; grep -x 7 /proc/sys/vm/swappiness; test ! -d /sys/module/dummy",
        drift: "modprobe -r br_netfilter; echo 60 >/proc/sys/vm/swappiness",
    },
    Case {
        name: "disks",
        steps: "
  - filesystem: {device: /dev/vdc, type: xfs, label: spare}
  - mount: {source: LABEL=spare, path: /mnt/with space, type: xfs, options: noatime}
  - mount: {path: /mnt/old, state: absent}",
        before: "mkdir /mnt/old; echo 'tmpfs /mnt/old tmpfs defaults 0 0' >>/etc/fstab; mount /mnt/old",
        judge: "findmnt -no FSTYPE,OPTIONS '/mnt/with space' | grep '^xfs .*noatime'; not grep /mnt/old /etc/fstab /proc/mounts",
        drift: "umount '/mnt/with space'; sed -i /spare/s/noatime/ro/ /etc/fstab",
    },
    Case {
        name: "data-disk",
        steps: "",
        before: "",
        judge: "findmnt -no SOURCE /data | grep -x /dev/vdb",
        drift: "sed -i /UUID=.*data/d /etc/fstab",
    },
    Case {
        name: "nfs-client",
        steps: "",
        before: "",
        judge: "echo shared >/mnt/nfs/file; grep -x shared /data/shared/file",
        drift: "umount /mnt/nfs",
    },
];

const EXAMPLES: &str = "  - {role: data-disk, on: vm, phase: prepare, with: {device: /dev/vdb}}
  - {role: nfs-client, on: vm}
  - {role: nfs-server, on: vm, with: {folder: /data/shared, clients: all}}
";

impl Ground for Vm {
    fn run_on_it(&self, arguments: &[&str]) -> Ran {
        self.kubewright(arguments)
    }

    fn everywhere(&self, script: &str) {
        self.on(script);
    }
}

#[test]
#[ignore = "long"]
fn modules_disks_and_mounts_hold_across_a_real_reboot() {
    let vm = Vm::start();
    Ran::of(vm.command("cp").arg("-r").arg(in_repository("inventories/roles")).arg(".")).exits(0);
    let use_roles =
        |roles: &str| vm.write("cluster.yaml", format!("hosts:\n  vm: {}\nroles:\n{roles}", vm.host_entry()));
    let roles = write_roles(&vm, &CASES[..2], "on: vm") + EXAMPLES;
    use_roles(&roles);

    put_through_paces(&vm, &CASES);

    // The built-in roles run only on nodes, so copies of them stand in.
    for (built_in, copy) in [("swap", "no-swap"), ("kernel", "pod-kernel")] {
        Ran::of(vm.command("cp").arg("-r").arg(in_repository("roles").join(built_in)).arg(format!("roles/{copy}")))
            .exits(0);
    }
    let node_roles = "  - {role: no-swap, on: vm}\n  - {role: pod-kernel, on: vm}\n";
    let is_fit = "test -z \"$(swapon --show)\"; test -d /sys/module/overlay; grep -x 1 /proc/sys/net/ipv4/ip_forward; grep -x 1 /proc/sys/net/bridge/bridge-nf-call-iptables";
    vm.on("grep /swapfile /proc/swaps; rm /etc/modules-load.d/kubewright-br_netfilter.conf; modprobe -r br_netfilter; echo net.ipv4.ip_forward=0 >>/etc/sysctl.conf");
    use_roles(node_roles);
    plan_then_apply(&vm);
    vm.on(is_fit);

    vm.write("roles/boot/role.yaml", "steps:\n  - reboot: {if_exists: /run/reboot-required}");
    use_roles("  - {role: boot, on: vm}\n");
    vm.on("touch /run/reboot-required");
    plan_then_apply(&vm);
    vm.on(&format!("test ! -e /run/reboot-required; {is_fit}; grep -x 7 /proc/sys/vm/swappiness; timeout 60 systemctl start mnt-nfs.mount"));
    use_roles(&format!("{}{node_roles}", roles.replace("  - {role: modules, on: vm}\n", "")));
    assert_eq!(plan_then_apply(&vm), []);

    a_disk_that_holds_anything_is_never_formatted(&vm, use_roles);
}

fn a_disk_that_holds_anything_is_never_formatted(vm: &Vm, use_roles: impl Fn(&str)) {
    vm.on("modprobe loop; udevadm settle || true; truncate -s 20M /root/disk; echo 'label: gpt' | sfdisk -q /root/disk; losetup /dev/loop5 /root/disk");
    use_roles("  - {role: format, on: vm}\n");
    for (device, found) in [("/dev/vdc", "of the type xfs"), ("/dev/loop5", "a partition table")] {
        vm.write("roles/format/role.yaml", format!("steps:\n  - filesystem: {device}"));
        vm.kubewright(&["apply", "-y"]).exits(1).says("is not blank").says(found);
    }
}
