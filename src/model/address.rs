use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::name::is_dns_name;

checked_text!(
    /// Where other nodes reach a host: an IP address or a DNS name.
    Address,
    |text| match text.parse::<IpAddr>() {
        Ok(address) => Ok(address.to_string()),
        Err(_) if text.contains([':', '@']) => {
            Err(format!("`{text}` is more than an address: the user and the port are SSH settings of their own"))
        }
        // A name never ends in a number, so this is a mistyped address.
        Err(_) if text.rsplit('.').next().is_some_and(|last| last.parse::<u64>().is_ok()) => {
            Err(format!("`{text}` is not an IP address: it takes four numbers from 0 to 255, without leading zeros"))
        }
        Err(_) if is_dns_name(text) => Ok(text.to_ascii_lowercase()),
        Err(_) => Err(format!("`{text}` is neither an IP address nor a DNS name")),
    }
);

impl Address {
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }

    pub fn at(&self, port: u16) -> Authority {
        Authority { host: self.clone(), port }
    }
}

impl From<IpAddr> for Address {
    fn from(address: IpAddr) -> Self {
        Self(address.to_string())
    }
}

/// A host and a port, as a URL has them.
#[derive(Debug, Clone, PartialEq)]
pub struct Authority {
    pub host: Address,
    pub port: u16,
}

impl Authority {
    /// An API server's, which is what an endpoint without a port is taken to have.
    pub const USUAL_PORT: u16 = 6443;
}

impl FromStr for Authority {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches("https://").trim_end_matches('/');
        let bare = |host: &str| host.trim_matches(['[', ']']).parse::<Address>();
        match (bare(text), text.rsplit_once(':')) {
            (Ok(host), _) => Ok(host.at(Self::USUAL_PORT)),
            (Err(why), None) => Err(why),
            (Err(_), Some((host, port))) => {
                let port = port.parse().ok().filter(|port| *port > 0).ok_or(format!("`{port}` is not a port"))?;
                Ok(bare(host)?.at(port))
            }
        }
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.host.ip() {
            Some(IpAddr::V6(address)) => write!(f, "[{address}]:{}", self.port),
            _ => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

serde_as_text!(Authority);

checked_text!(
    /// An HTTP or HTTPS location, with nothing that could break out of a line in a source list.
    Url,
    |text| {
        let rest = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default();
        if text.contains('@') {
            Err("a URL cannot hold a user name or password: a proxy and a registry have `username` and `password`".to_owned())
        } else if !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/%+{}".contains(c)) {
            Ok(text.trim_end_matches('/').to_owned())
        } else {
            Err(format!("`{text}` is not an http:// or https:// URL"))
        }
    }
);

impl Url {
    /// Its `host[:port]`.
    pub fn authority(&self) -> &str {
        self.0.split('/').nth(2).unwrap_or_default()
    }
}

checked_text!(
    /// A registry as image names spell it: `host[:port]`.
    RegistryName,
    |text| match text.parse::<Authority>() {
        Ok(_) if ["index.docker.io", "registry-1.docker.io"].contains(&text) => Ok("docker.io".to_owned()),
        Ok(_) if !text.contains('/') => Ok(text.to_ascii_lowercase()),
        _ if text.contains('@') => Err("a registry's name cannot hold a user name or password".to_owned()),
        _ => Err(format!("`{text}` is not a registry's name, such as docker.io or registry.example.com:5000")),
    }
);

checked_text!(
    /// An entry of NO_PROXY.
    ProxyException,
    |text| match text.trim_start_matches("*.") {
        bare if !bare.is_empty() && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/".contains(c)) => {
            Ok(bare.to_ascii_lowercase())
        }
        _ => Err(format!("`{text}` is not one name, domain, address or range")),
    }
);

checked_text!(
    /// Where images come from: `host[:port][/path]`, with `http://` before it if it has no TLS.
    ImageRepository,
    |text| {
        let text = text.trim_start_matches("https://").trim_end_matches('/');
        let name = text.trim_start_matches("http://");
        let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._:/".contains(c));
        let registry = name.split('/').next().unwrap_or_default();
        if plain && !registry.contains(['.', ':']) && registry != "localhost" {
            Err(format!("`{text}` would be looked for on Docker Hub: give the registry's port or whole name, or write docker.io/{name}"))
        } else if plain && name.split('/').all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric())) {
            Ok(text.to_owned())
        } else {
            Err(format!("`{text}` is not an image repository, such as registry.example.com/kubernetes"))
        }
    }
);

impl ImageRepository {
    /// What image names start with.
    pub fn prefix(&self) -> &str {
        self.0.trim_start_matches("http://")
    }

    /// The registry's `host[:port]`.
    pub fn registry(&self) -> &str {
        self.prefix().split('/').next().unwrap_or_default()
    }

    /// The registry's `host[:port]`, if it is reached without TLS.
    pub fn plain_http_host(&self) -> Option<&str> {
        self.0.strip_prefix("http://")?.split('/').next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_ip_address_is_not_taken_for_a_name() {
        for bad in ["192.0.2.256", "192.0.2", "192.0.2.010", "192.0.2.1:22", "ops@node", "2001:db8:::1"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
        assert_eq!("Node1.Example.com".parse::<Address>().unwrap().as_str(), "node1.example.com");
    }

    #[test]
    fn only_an_explicit_http_prefix_turns_tls_off() {
        let repository = |text: &str| text.parse::<ImageRepository>().unwrap();
        assert_eq!(repository("http://mirror:5000/k8s/").plain_http_host(), Some("mirror:5000"));
        assert_eq!(repository("http://mirror:5000/k8s/").prefix(), "mirror:5000/k8s");
        assert_eq!(repository("mirror:5000").plain_http_host(), None);
    }
}
