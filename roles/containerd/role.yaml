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
  # For each registry that has a hosts.toml, whether that is ours. One of the host's own is never replaced.
  - capture:
      name: registries
      type: map
      env: {NAMED: " {{ node.registries.named | join(' ') }} "}
      run: |
        printf '{'
        cd /etc/containerd/certs.d 2>/dev/null && for file in */hosts.toml; do
          case $file in *[!A-Za-z0-9._:/-]*) continue ;; esac
          if grep -q '^# Written by kubewright' "$file"; then ours=true; else ours=false; fi
          case $ours:$NAMED in false:*" ${file%/*} "*)
            echo "$PWD/$file is the host's own: move it away, or take that registry's mirrors and CA out of the inventory" >&2 && exit 1 ;;
          esac
          printf '"%s": %s, ' "${file%/*}" "$ours"
        done
        echo '}'
  # A file with a login in it is a secret, which no plan shows. So each has a step of either kind.
  - name: configure containerd's drop-ins
    for_each: drop_ins
    file:
      path: "{{ item.key }}"
      content: >-
        {{ item.value | b64decode | containerd_config(version, node.containerd.drop_in | combine({"file": item.key, "pause_image": pause_image})) }}
    restart: containerd
    when: not node.containerd.has_logins
  - name: configure containerd's drop-ins, with the logins
    for_each: drop_ins
    file:
      path: "{{ item.key }}"
      content: >-
        {{ item.value | b64decode | containerd_config(version,
             node.containerd.drop_in | combine({"file": item.key, "pause_image": pause_image, "logins": node_secrets.logins})) }}
      mode: "0600"
    restart: containerd
    when: node.containerd.has_logins
  - name: configure containerd
    file:
      path: /etc/containerd/config.toml
      content: >-
        {{ (existing ~ "\n") | containerd_config(version, node.containerd.main | combine({"pause_image": pause_image})) }}
      validate: &valid containerd --config "$FILE" config dump >/dev/null
    restart: containerd
    when: not node.containerd.has_logins
  - name: configure containerd, with the logins
    file:
      path: /etc/containerd/config.toml
      content: >-
        {{ (existing ~ "\n") | containerd_config(version, node.containerd.main | combine({"pause_image": pause_image, "logins": node_secrets.logins})) }}
      mode: "0600"
      validate: *valid
    restart: containerd
    when: node.containerd.has_logins
  - for_each: node.registries.authorities
    file: {path: "{{ item.key }}", content: "{{ item.value }}"}
  - for_each: node.registries.hosts
    file: {path: "/etc/containerd/certs.d/{{ item.key }}/hosts.toml", content: "{{ item.value }}"}
    when: registries.get(item.key, true)
  - for_each: registries
    file: {path: "/etc/containerd/certs.d/{{ item.key }}/hosts.toml", state: absent}
    when: item.value and item.key not in node.registries.hosts
  - file:
      path: /etc/containerd/kubewright/sources/ca.crt
      content: "{{ node.authority }}"
      state: "{{ 'present' if node.authority else 'absent' }}"
    restart: containerd
  # Anyone may read a unit's own Environment, and a proxy may have a password.
  - file:
      path: /etc/containerd/kubewright/environment
      template: environment.j2
      state: &if-needed "{{ 'present' if node.authority or node.has_a_proxy else 'absent' }}"
    restart: containerd
  - file:
      path: /etc/systemd/system/containerd.service.d/kubewright.conf
      content: |
        [Service]
        EnvironmentFile=-/etc/containerd/kubewright/environment
      state: *if-needed
    restart: containerd
  - service: {name: containerd, state: started, enabled: true}
