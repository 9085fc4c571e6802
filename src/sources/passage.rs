//! The way from a host to the sources: through a proxy, and trusting the user's own CA.

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use x509_parser::pem::Pem;

use super::Sources;
use crate::inventory::{Host, Inventory, KubeadmKind};
use crate::model::{Authority, Cidr, Secret, Secrets};
use crate::report::{Problem, Result};

/// Linux limits one variable's length, so only the first hosts are listed as exceptions.
const MOST_HOSTS: usize = 2000;

/// It may hold a password, so it has no `Debug`.
pub struct Passage {
    /// A URL with its login, or nothing.
    pub proxy: String,
    /// PEM, or nothing.
    pub authority: String,
    /// The exceptions that do not change as nodes and pod ranges come and go.
    lasting: Vec<String>,
    passing: Vec<String>,
}

impl Passage {
    pub fn new(inventory: &Inventory, secrets: &Secrets) -> Result<Self> {
        let (settings, cluster) = (&inventory.sources, inventory.cluster.as_ref());
        let proxy = match settings.proxy.as_ref().map(|proxy| (proxy.url.as_str(), proxy.login())) {
            None => String::new(),
            Some((url, None)) => url.to_owned(),
            Some((url, Some((username, password)))) => {
                let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
                let password = Secret::new(encode(secrets.get(password)?.expose()));
                url.replacen("://", &format!("://{}:{}@", encode(username), password.expose()), 1)
            }
        };
        let mut lasting = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
        lasting.extend(settings.proxy.iter().flat_map(|proxy| &proxy.except).map(ToString::to_string));
        let mut passing: Vec<_> =
            inventory.hosts.iter().take(MOST_HOSTS).map(|host| host.address.to_string()).collect();
        if let Some(cluster) = cluster {
            let kubeadm = cluster.kubeadm.get(&KubeadmKind::ClusterConfiguration);
            let domain = kubeadm.and_then(|settings| settings.get("networking")?["dnsDomain"].as_str());
            lasting.extend([".svc".to_owned(), format!(".{}", domain.unwrap_or("cluster.local"))]);
            lasting.push(cluster.endpoint.authority().host.to_string());
            lasting.extend(cluster.network.services.iter().map(|range| range.to_string()));
            passing.extend(cluster.network.pods.iter().map(|range| range.to_string()));
        }
        let registries = Sources::new(settings).registry_hosts();
        let serves_images = |host: &&Host| {
            registries.contains(&host.address) || registries.iter().any(|name| name.as_str() == host.name.as_str())
        };
        lasting.extend(
            inventory
                .hosts
                .iter()
                .filter(serves_images)
                .flat_map(|host| [host.address.to_string(), host.name.to_string()]),
        );
        // apt, and curl before 7.86, know no ranges.
        let ranges: Vec<Cidr> = lasting.iter().flat_map(|entry| entry.parse()).collect();
        let urls = [&settings.packages, &settings.containerd, &settings.helm, &settings.vault].into_iter().flatten();
        let servers =
            urls.flat_map(|url| url.authority().parse::<Authority>()).map(|authority| authority.host).chain(registries);
        let excepted =
            servers.filter_map(|host| host.ip()).filter(|address| ranges.iter().any(|range| range.contains(*address)));
        passing.extend(excepted.map(|address| address.to_string()));
        let authority = settings.ca.as_deref().map(read_authority).transpose()?.unwrap_or_default();
        Ok(Self { proxy, authority, lasting, passing })
    }

    /// NO_PROXY for our commands.
    pub fn exceptions(&self) -> String {
        [&self.lasting[..], &self.passing].concat().join(",")
    }

    /// NO_PROXY for containerd, which calls no pod and no other node, and so need not restart for a new one.
    pub fn containerds_exceptions(&self, host: &Host) -> String {
        format!("{},{}", self.lasting.join(","), host.address)
    }
}

/// The certificates in a PEM file, and nothing else that it may hold, such as a key.
pub fn read_authority(path: &Path) -> Result<String> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let refusal = Problem::input(format!("cannot use {} as a CA", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| refusal.clone().cause(error))?;
    let blocks = Pem::iter_from_buffer(text.trim_start_matches('\u{feff}').as_bytes()).map_while(Result::ok);
    let certificates = blocks.filter(|block| block.label == "CERTIFICATE" && block.parse_x509().is_ok()).map(|block| {
        let lines: Vec<_> = block.contents.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    });
    Some(certificates.collect::<String>())
        .filter(|pem| !pem.is_empty())
        .ok_or_else(|| refusal.cause("it holds no certificate in PEM form"))
}

#[test]
fn the_cluster_is_excepted_and_a_new_node_leaves_containerd_alone() {
    let passage = |workers: &str| {
        let inventory = crate::inventory::tests::parse(&format!(
            "name: a\nkubernetes: 1.34\ncontrol_planes: {{cp1: 192.0.2.11}}\nendpoint: {{vip: 192.0.2.10}}\nworkers: {{{workers}}}\n\
             hosts: {{harbor: 192.0.2.50}}\nsources: {{images: '192.0.2.50:5000/k8s', proxy: {{url: 'http://p:3128', except: '*.Corp', \
             username: 'a@b', password: {{command: 'echo p:/@ss-word'}}}}}}"
        ))
        .unwrap();
        let passage = Passage::new(&inventory, &Secrets::new(Path::new("."))).unwrap();
        (passage.containerds_exceptions(&inventory.hosts[0]), passage)
    };
    let ((before, _), (after, grown)) = (passage(""), passage("w1: 192.0.2.21"));
    assert_eq!(
        before,
        "localhost,127.0.0.1,::1,corp,.svc,.cluster.local,192.0.2.10,10.96.0.0/12,192.0.2.50,harbor,192.0.2.11"
    );
    assert_eq!(after, before);
    assert!(grown.exceptions().ends_with(",192.0.2.11,192.0.2.21,192.0.2.50,10.244.0.0/16"));
    assert_eq!(crate::report::printable(&grown.proxy), "http://a%40b:[secret]@p:3128");
}
