description: Installs everything that a node needs in one transaction, pinned, held and signed.
steps:
  - repository:
      name: kubernetes
      url: "{{ node.packages }}/{{ 'deb/' if host.family == 'debian' else 'rpm/' }}"
      key: &key "{{ node.key_source }}/{{ 'deb/Release.key' if host.family == 'debian' else 'rpm/repodata/repomd.xml.key' }}"
      exclude: &kubernetes [kubelet, kubeadm, kubectl, cri-tools, kubernetes-cni]
  # A node that runs an older minor still joins with the cluster's kubeadm.
  - repository:
      name: kubeadm
      url: "{{ node.kubeadm_packages }}/{{ 'deb/' if host.family == 'debian' else 'rpm/' }}"
      key: *key
      exclude: *kubernetes
      state: "{{ 'absent' if node.kubeadm_packages == node.packages else 'present' }}"
  # The Red Hat family has no containerd of its own.
  - repository:
      name: containerd
      url: "{{ node.containerd_packages }}/linux/{{ 'fedora' if facts.os.id == 'fedora' else 'centos' }}/{{ facts.os.major }}/$basearch/stable"
      key: "{{ node.containerd_packages }}/linux/{{ 'fedora' if facts.os.id == 'fedora' else 'centos' }}/gpg"
      exclude: containerd.io
    when: host.family == "redhat" and node.install_containerd
  - name: install packages
    package:
      name:
        - "{{ node.kubernetes_packages | join(' ') }}"
        - kubernetes-cni
        - "{{ 'haproxy' if node.balancer_port }}"
        - "{{ 'keepalived' if node.vip }}"
        - "{{ node.tools | join(' ') }}"
        - "{{ 'chrony' if not (facts.time_services or node.is_adopted) }}"
        - "{{ 'bash-completion' if host.control_plane and not node.is_adopted }}"
        # For clearing up after kube-proxy.
        - "{{ 'ipset ipvsadm' if node.proxy_mode == 'ipvs' }}"
        - "{{ 'nftables' if node.proxy_mode == 'nftables' and 'nft' not in facts.programs }}"
        # kubeadm stopped asking for these in 1.32.
        - "{{ 'socat ethtool' if cluster.minor < 32 }}"
      debian:
        - ca-certificates conntrack
        - "{{ 'iputils-ping' if 'ping' not in facts.programs }}"
        - "{{ 'containerd' ~ node.containerd_pin if node.install_containerd }}"
      redhat:
        - conntrack-tools
        - "{{ 'iputils' if 'ping' not in facts.programs }}"
        - "{{ 'containerd.io' ~ node.containerd_pin if node.install_containerd }}"
      hold: [kubelet, kubeadm, kubectl, cri-tools, kubernetes-cni, "{{ 'containerd' if node.install_containerd }}"]
  # We run haproxy under a unit of our own. One that was here before is not ours to stop.
  - service: {name: haproxy, state: stopped, enabled: false}
    when: node.balancer_port and "haproxy" not in facts.programs
  - name: list the cluster's images
    script:
      file: list-images.sh
      stdin: "{{ node.kubeadm_configuration }}"
      env: {KEY: "{{ node.images_key }}", STRICT: "{{ host.control_plane or node.has_own_kubelet_settings }}"}
