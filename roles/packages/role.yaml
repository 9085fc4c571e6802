description: Installs everything that a node needs in one transaction, pinned, held and signed.
steps:
  - repository:
      name: kubernetes
      url: "{{ node.packages }}/{{ 'deb/' if host.family == 'debian' else 'rpm/' }}"
      key: &key "{{ node.key_source }}/{{ 'deb/Release.key' if host.family == 'debian' else 'rpm/repodata/repomd.xml.key' }}"
      exclude: &kubernetes [kubelet, kubeadm, kubectl, cri-tools, kubernetes-cni]
    when: not node.takes_binaries
  # A node that runs an older minor still joins with the cluster's kubeadm.
  - repository:
      name: kubeadm
      url: "{{ node.kubeadm_packages }}/{{ 'deb/' if host.family == 'debian' else 'rpm/' }}"
      key: *key
      exclude: *kubernetes
      state: "{{ 'absent' if node.kubeadm_packages == node.packages else 'present' }}"
    when: not node.takes_binaries
  # The Red Hat family has no containerd of its own.
  - repository:
      name: containerd
      url: "{{ node.containerd_packages }}/linux/{{ 'fedora' if facts.os.id == 'fedora' else 'centos' }}/{{ facts.os.major }}/$basearch/stable"
      key: "{{ node.containerd_packages }}/linux/{{ 'fedora' if facts.os.id == 'fedora' else 'centos' }}/gpg"
      exclude: containerd.io
    when: host.family == "redhat" and node.install_containerd and not node.takes_binaries
  - name: install packages
    package:
      name: ["{{ node.kubernetes_packages | join(' ') }}", kubernetes-cni, "{{ node.system_packages | join(' ') }}"]
      debian: "{{ 'containerd' ~ node.containerd_pin if node.install_containerd else '' }}"
      redhat: "{{ 'containerd.io' ~ node.containerd_pin if node.install_containerd else '' }}"
      hold: [kubelet, kubeadm, kubectl, cri-tools, kubernetes-cni, "{{ 'containerd' if node.install_containerd }}"]
    when: not node.takes_binaries
  - name: install the distribution's packages
    package: {name: "{{ node.system_packages | join(' ') }}"}
    when: node.takes_binaries
  # We run haproxy under a unit of our own. One that was here before is not ours to stop.
  - service: {name: haproxy, state: stopped, enabled: false}
    when: node.balancer_port and "haproxy" not in facts.programs
