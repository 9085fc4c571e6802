//! A virtual machine for one test, for what needs a kernel of its own: modules, sysctls, disks, swap and reboots.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{Desk, Ran, in_repository};

const BOOT_DEADLINE: Duration = Duration::from_secs(300);
const BLANK_DISKS: [&str; 2] = ["vdb", "vdc"];
/// What the guest prints on its console at the end of each boot.
const READY: &str = "vm-is-ready";
/// The timer check fails when the machine is busy. The rest saves time.
const KERNEL_OPTIONS: &str = "root=/dev/vda rw console=ttyS0 net.ifnames=0 no_timer_check \
    quiet mitigations=off cryptomgr.notests apparmor=0 audit=0 tsc=reliable";

/// Debian 12 with active swap, and blank 400 MB disks at /dev/vdb and /dev/vdc. It can reach nothing outside.
pub struct Vm {
    qemu: Qemu,
    desk: Desk,
    port: u16,
}

impl Vm {
    /// Boots a throw-away copy of the image, which is built on first use.
    pub fn start() -> Self {
        let desk = Desk::new();
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("vm");
        let built = Ran::of(desk.command("bash").arg(in_repository("tests/vm/image.sh")).arg(cache)).exits(0);
        let image = PathBuf::from(built.stdout.trim());
        fs::create_dir(desk.path("vm")).unwrap();
        fs::copy(image.join("key"), desk.path("vm/key")).unwrap();
        for disk in BLANK_DISKS {
            File::create(desk.path("vm").join(disk)).unwrap().set_len(400 << 20).unwrap();
        }

        // Another program may take the port before qemu does.
        for _ in 0..3 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut qemu = Qemu::start(&image, &desk.path("vm"), port);
            if qemu.has_booted(1) {
                let host_key = fs::read_to_string(image.join("host.pub")).unwrap();
                desk.write("vm/known_hosts", format!("[127.0.0.1]:{port} {host_key}"));
                return Self { qemu, desk, port };
            }
        }
        panic!("qemu ended:\n{}", desk.read("vm/console"));
    }

    /// This host's value in an inventory, on one line.
    pub fn host_entry(&self) -> String {
        let (port, key, known_hosts) = (self.port, self.path("vm/key"), self.path("vm/known_hosts"));
        format!(
            "{{address: 127.0.0.1, ssh: {{user: ops, port: {port}, key: {key:?}, known_hosts: {known_hosts:?}, \
             config: /dev/null}}}}"
        )
    }

    /// Runs shell as root.
    pub fn try_on(&self, script: &str) -> Ran {
        let mut ssh = self.command("timeout");
        ssh.args(["300", "ssh", "-F", "/dev/null", "-i", "vm/key", "-p", &self.port.to_string()]);
        ssh.args(["-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oUserKnownHostsFile=vm/known_hosts"]);
        ssh.args(["-oConnectTimeout=60", "-oServerAliveInterval=20", "ops@127.0.0.1", "exec sudo bash -es"]);
        let mut child = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(format!("{{\n{script}\n}} </dev/null\n").as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn on(&self, script: &str) -> String {
        self.try_on(script).exits(0).stdout.trim().to_owned()
    }

    /// Reboots from inside, and waits for the end of the next boot.
    pub fn reboot(&mut self) {
        let boots = self.qemu.boots();
        // The connection may drop before the answer comes.
        let ran = self.try_on("reboot");
        assert!(matches!(ran.code, 0 | 255), "{ran:?}");
        assert!(self.qemu.has_booted(boots + 1), "qemu ended:\n{}", self.qemu.console());
    }
}

impl Deref for Vm {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

struct Qemu {
    child: Child,
    console: PathBuf,
    /// Keeps alive the thread that started qemu.
    _parent: mpsc::Sender<()>,
}

impl Qemu {
    fn start(image: &Path, folder: &Path, port: u16) -> Self {
        let console = folder.join("console");
        let output = File::create(&console).unwrap();
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "qemu-system-x86_64", "-nodefaults", "-display", "none"]);
        command.args(["-accel", "tcg", "-cpu", "qemu64,+rdrand,-svm", "-smp", "2", "-m", "768", "-serial", "stdio"]);
        command.args(["-kernel", "kernel", "-initrd", "initrd", "-append", KERNEL_OPTIONS]);
        command.args(["-nic", &format!("user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22")]);
        // A snapshot's writes go to a nameless file in TMPDIR, which lasts as long as qemu.
        command.args(["-drive", "if=virtio,format=raw,snapshot=on,file=disk"]).env("TMPDIR", folder);
        for disk in BLANK_DISKS {
            command
                .args(["-drive", &format!("if=virtio,format=raw,cache=unsafe,file={}", folder.join(disk).display())]);
        }
        command.current_dir(image).stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);

        // The death signal comes when the parent *thread* ends, so qemu gets a thread of its own.
        let (started, child) = mpsc::channel();
        let (parent, dropped) = mpsc::channel();
        thread::spawn(move || {
            started.send(command.spawn()).unwrap();
            let _ = dropped.recv();
        });
        Self { child: child.recv().unwrap().unwrap(), console, _parent: parent }
    }

    fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.console).unwrap()).into_owned()
    }

    fn boots(&self) -> usize {
        self.console().matches(READY).count()
    }

    /// Waits until the guest has booted so many times. False if qemu ends first.
    fn has_booted(&mut self, times: usize) -> bool {
        let deadline = Instant::now() + BOOT_DEADLINE;
        while self.boots() < times {
            if self.child.try_wait().unwrap().is_some() {
                return false;
            }
            assert!(Instant::now() < deadline, "the virtual machine did not boot:\n{}", self.console());
            thread::sleep(Duration::from_millis(100));
        }
        true
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn exec_changes_a_real_kernel_and_disk_and_only_the_disk_outlasts_a_reboot() {
    let mut vm = Vm::start();
    vm.write("cluster.yaml", format!("name: vm\nhosts:\n  vm: {}\n", vm.host_entry()));
    let state = "test -d /sys/module/br_netfilter && echo loaded || echo absent
        blkid -p -o value -s TYPE /dev/vdb /dev/vdc || echo blank
        swapon --noheadings --show=NAME";
    assert_eq!(vm.on(state), "absent\nblank\n/swapfile");

    let change = "modprobe br_netfilter && mkfs.ext4 -q /dev/vdb && mkfs.xfs -q /dev/vdc && swapoff -a";
    vm.kubewright(&["exec", "vm", "--", change]).exits(0);
    assert_eq!(vm.on(state), "loaded\next4\nxfs");

    vm.reboot();
    assert_eq!(vm.on(state), "absent\next4\nxfs\n/swapfile");
}
