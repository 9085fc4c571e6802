//! A lab for one test, and ways into its hosts that do not go through kubewright.

use std::io::Write;
use std::ops::Deref;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cases::Ground;
use crate::support::{Desk, KUBEWRIGHT, Ran, in_repository};

pub struct Lab {
    desk: Desk,
    pub name: String,
}

impl Lab {
    /// Starts bare hosts. `inventory` has everything but a name.
    pub fn start(name: &str, inventory: &str) -> Self {
        let lab = Self::describe(name, inventory);
        lab.sync();
        lab
    }

    /// Only writes the inventory.
    pub fn describe(name: &str, inventory: &str) -> Self {
        let lab = Self { desk: Desk::new(), name: format!("test-{name}-{}", std::process::id()) };
        lab.write("cluster.yaml", format!("name: {}\n{inventory}\n", lab.name));
        lab
    }

    /// The same, from an inventory in `inventories/`.
    pub fn describe_example(name: &str, file: &str) -> Self {
        let example = std::fs::read_to_string(in_repository("inventories").join(file)).unwrap();
        let lines: Vec<_> = example.lines().filter(|line| !line.starts_with("name: ")).collect();
        Self::describe(name, &format!("folder: {}\n{}", in_repository("inventories").display(), lines.join("\n")))
    }

    /// Replaces text in `cluster.yaml`, and carries that into the lab.
    pub fn change(&self, from: &str, to: &str) {
        self.edit("cluster.yaml", from, to);
        self.sync();
    }

    /// Carries a change to `cluster.yaml` into the lab, without applying it.
    pub fn sync(&self) {
        self.kubewright(&["lab", "up", "--closed", "--bare", "--roles"]).exits(0);
    }

    pub fn append(&self, lines: &str) {
        self.write("cluster.yaml", format!("{}{lines}\n", self.read("cluster.yaml")));
        self.sync();
    }

    /// Makes these entries the inventory's only roles.
    pub fn use_roles(&self, entries: &str) {
        let inventory = self.read("cluster.yaml");
        self.write("cluster.yaml", format!("{}\nroles:\n{entries}\n", inventory.split("\nroles:").next().unwrap()));
        self.sync();
    }

    pub fn use_role(&self, name: &str, placement: &str, role: &str) {
        self.write(&format!("roles/{name}/role.yaml"), role);
        self.use_roles(&format!("  - {{role: {name}, {placement}}}"));
    }

    pub fn mirror(&self) -> String {
        self.understood()["sources"]["packages"].as_str().unwrap().split('/').nth(2).unwrap().to_owned()
    }

    /// The lab's inventory as data.
    pub fn written(&self) -> Value {
        serde_yaml::from_str(&self.read(&self.inventory())).unwrap()
    }

    /// Writes the lab's inventory again as `name`, with `changes` laid over it.
    pub fn variant(&self, name: &str, changes: &Value) {
        let mut inventory = self.written();
        kubewright::model::merge(&mut inventory, changes);
        self.write(name, inventory.to_string());
    }

    /// The same, with `sources` in the place of the lab's own.
    pub fn with_sources(&self, name: &str, sources: Value) {
        let mut inventory = self.written();
        inventory["sources"] = sources;
        self.write(name, inventory.to_string());
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        let deadline = Instant::now() + Duration::from_secs(240);
        while !self.logs().contains(words) {
            assert!(Instant::now() < deadline, "no log says `{words}`");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn understood(&self) -> Value {
        self.run(&["check", "-o", "json"]).exits(0).json()
    }

    pub fn inventory(&self) -> String {
        format!("{}.lab.yaml", self.name)
    }

    pub fn cluster_name(&self) -> String {
        format!("{}-lab", self.name)
    }

    /// `cluster.yaml` has example addresses, so no command that contacts hosts may fall back on it.
    #[track_caller]
    pub fn kubewright(&self, arguments: &[&str]) -> Ran {
        let mut options = arguments.iter().take_while(|word| **word != "--");
        assert!(options.any(|word| ["-f", "lab", "--ssh-config"].contains(word)), "{arguments:?} names no inventory");
        self.desk.kubewright(arguments)
    }

    /// Runs kubewright on the lab's inventory.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.kubewright(&[&["-f", &self.inventory()], arguments].concat())
    }

    /// The same, in the background.
    pub fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = self.command(KUBEWRIGHT);
        command
            .args(["-f", &self.inventory()])
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// The same without `timeout` in between, so that the child is kubewright itself, to be signalled.
    pub fn spawn_directly(&self, arguments: &[&str]) -> Child {
        let mut command = std::process::Command::new(KUBEWRIGHT);
        command
            .current_dir(self.path(""))
            .env("XDG_STATE_HOME", self.path("state"))
            .args(["-f", &self.inventory()])
            .args(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    pub fn apply(&self) -> Ran {
        self.apply_with(&[])
    }

    #[track_caller]
    pub fn apply_with(&self, options: &[&str]) -> Ran {
        self.run(&[&["apply", "-y"], options].concat()).exits(0)
    }

    /// Runs a command that takes a host in place of an inventory.
    pub fn meet(&self, command: &str, host: &str) -> Ran {
        let ssh = &self.written()["ssh"];
        self.write(
            "ssh_config",
            format!("User ops\nIdentityFile {}\nUserKnownHostsFile {}\n", ssh["key"], ssh["known_hosts"]),
        );
        self.kubewright(&[command, "--ssh-config", "ssh_config", &self.address(host)])
    }

    /// `lab` with these arguments.
    #[track_caller]
    pub fn tend(&self, arguments: &[&str]) -> Ran {
        self.kubewright(&[&["lab"], arguments].concat()).exits(0)
    }

    pub fn container(&self, host: &str) -> String {
        format!("kubewright_{}_{host}", self.name)
    }

    #[track_caller]
    pub fn docker(&self, verb: &str, hosts: &[&str]) {
        Ran::of(self.command("docker").arg(verb).args(hosts.iter().map(|host| self.container(host)))).exits(0);
    }

    /// To the others it is as if its power had gone. A killed container could leave a frozen cgroup behind.
    pub fn cut_off(&self, host: &str) {
        self.on(host, "ip link set eth0 down");
    }

    /// The next `sync` starts a fresh host in its place.
    pub fn destroy(&self, hosts: &[&str]) {
        self.docker("stop", hosts);
        Ran::of(self.command("docker").args(["rm", "--volumes"]).args(hosts.iter().map(|host| self.container(host))))
            .exits(0);
    }

    /// Runs shell as root on a host.
    pub fn try_on(&self, host: &str, script: &str) -> Ran {
        let mut docker = self.command("docker");
        docker.args([
            "exec",
            "-i",
            "-e",
            "KUBECONFIG=/etc/kubernetes/admin.conf",
            &self.container(host),
            "bash",
            "-es",
        ]);
        let mut child = docker.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(format!("{{\n{script}\n}} </dev/null\n").as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn on(&self, host: &str, script: &str) -> String {
        self.try_on(host, script).exits(0).stdout.trim().to_owned()
    }

    /// kubectl's JSON, from the host named cp1.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.on("cp1", &format!("kubectl get {what} -o json"))).unwrap()
    }

    pub fn address(&self, host: &str) -> String {
        self.on(host, "ip -o -4 address show eth0 | awk 'NR == 1 {print $4}' | cut -d/ -f1")
    }

    /// Waits until shell succeeds on a host.
    #[track_caller]
    pub fn eventually(&self, host: &str, script: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(240);
        loop {
            let ran = self.try_on(host, script);
            if ran.code == 0 || Instant::now() > deadline {
                return ran.exits(0).stdout.trim().to_owned();
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}

impl Ground for Lab {
    fn run_on_it(&self, arguments: &[&str]) -> Ran {
        self.run(arguments)
    }

    fn everywhere(&self, script: &str) {
        for host in self.understood()["hosts"].as_array().unwrap() {
            self.on(host["name"].as_str().unwrap(), script);
        }
    }
}

impl Deref for Lab {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.write("down.yaml", format!("name: {}\nhosts: {{any: 192.0.2.1}}", self.name));
        let ran = self.kubewright(&["lab", "down", "-f", "down.yaml"]);
        if !std::thread::panicking() {
            ran.exits(0);
        }
    }
}
