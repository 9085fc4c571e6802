description: Sets containerd up for Kubernetes, keeping every key in its configuration that is not ours.
steps:
  - capture: {name: pause_image, run: grep '/pause:' /var/lib/kubewright/images}
  - capture: {name: version, run: containerd --version}
  - capture: {name: existing, run: '[ ! -e /etc/containerd/config.toml ] || cat /etc/containerd/config.toml'}
  # A drop-in's table for the CRI plugin takes the place of the main file's, so it needs our keys too.
  - capture:
      name: drop_ins
      type: map
      run: |
        printf '{'
        if grep -qsE '^ *imports *= *\[ *([^] ]|$)' /etc/containerd/config.toml; then
          cd /etc/containerd
          for file in $(sed -n '/^ *imports *=/,/\]/p' config.toml | grep -oE "[\"'][^\"']+[\"']" | tr -d "\"'"); do
            file=$(readlink -m "$file")
            if [ "$file" != /etc/containerd/config.toml ] && grep -qsE '^[^#]*io\.containerd\.(grpc\.v1\.cri|cri\.v1)' "$file"; then
              printf '"%s": "%s", ' "$file" "$(base64 -w 0 "$file")"
            fi
          done
        fi
        echo '}'
  - name: configure containerd's drop-ins
    for_each: drop_ins
    file:
      path: "{{ item.key }}"
      content: >-
        {{ item.value | b64decode | containerd_config(version,
             {"file": item.key, "pause_image": pause_image, "systemd_cgroups": node.systemd_cgroups, "extra": {"plugins": node.containerd.config.plugins | default({})}, "in_use": false}) }}
    restart: containerd
  - name: configure containerd
    file:
      path: /etc/containerd/config.toml
      content: >-
        {{ (existing ~ "\n") | containerd_config(version,
             {"file": "/etc/containerd/config.toml", "pause_image": pause_image, "systemd_cgroups": node.systemd_cgroups, "root": node.containerd.root, "extra": node.containerd.config, "in_use": node.joined or "dockerd" in facts.programs}) }}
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
