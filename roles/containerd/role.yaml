description: Sets containerd up for Kubernetes, keeping every key in its configuration that is not ours.
steps:
  - capture: {name: pause_image, run: grep '/pause:' /var/lib/kubewright/images}
  - capture: {name: version, run: containerd --version}
  - capture: {name: existing, run: '[ ! -e /etc/containerd/config.toml ] || cat /etc/containerd/config.toml'}
  - name: configure containerd
    file:
      path: /etc/containerd/config.toml
      content: >-
        {{ (existing ~ "\n") | containerd_config(version,
             {"pause_image": pause_image, "root": node.containerd.root, "extra": node.containerd.config, "in_use": node.joined}) }}
      validate: containerd --config "$FILE" config dump >/dev/null
    restart: containerd
  - file:
      path: /etc/containerd/certs.d/{{ node.plain_http_registry }}/hosts.toml
      content: |
        server = "http://{{ node.plain_http_registry }}"

        [host."http://{{ node.plain_http_registry }}"]
        capabilities = ["pull", "resolve"]
    when: node.plain_http_registry
  - service: {name: containerd, state: started, enabled: true}
