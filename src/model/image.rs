checked_text!(
    /// An image's whole name, as containerd keeps it: `docker.io/library/nginx:latest` for `nginx`.
    Image,
    |text| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/@".contains(c));
        if !is_plain || !text.split(['/', '@', ':']).all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric())) {
            return Err(format!("`{text}` is not an image's name, such as docker.io/library/nginx:1.29"));
        }
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (name, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let has_registry = |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
        let (registry, path) = name.split_once('/').filter(has_registry).unwrap_or(("docker.io", name));
        let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
        Ok(format!("{registry}/{library}{path}{}", digest.map_or(format!(":{tag}"), |digest| format!("@{digest}"))))
    }
);

impl Image {
    /// Its registry, its path there, and its tag or digest.
    pub fn parts(&self) -> (&str, &str, &str) {
        let (registry, rest) = self.0.split_once('/').unwrap_or_default();
        let (path, reference) = rest.split_once('@').or(rest.rsplit_once(':')).unwrap_or_default();
        (registry, path, reference)
    }

    /// Its name without the registry and the folders, which is the same on every mirror.
    pub fn short(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

#[test]
fn a_name_is_completed_as_the_runtime_would() {
    for (written, whole) in [
        ("nginx", "docker.io/library/nginx:latest"),
        ("flannel/flannel:v0.27.4", "docker.io/flannel/flannel:v0.27.4"),
        ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
        ("quay.io/a:1@sha256:ab", "quay.io/a@sha256:ab"),
    ] {
        assert_eq!(written.parse::<Image>().unwrap().as_str(), whole);
    }
    assert_eq!("quay.io/a/b@sha256:ab".parse::<Image>().unwrap().parts(), ("quay.io", "a/b", "sha256:ab"));
    for bad in ["", "a b", "http://a/b", "a/../b", "a:", "-a"] {
        assert!(bad.parse::<Image>().is_err(), "{bad}");
    }
}
