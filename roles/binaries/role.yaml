description: Writes the units that a package would have brought, for programs that came as plain binaries.
steps:
  - file: {path: /etc/systemd/system/containerd.service, source: containerd.service}
    when: '"containerd" in node.binaries'
  - file: {path: /etc/systemd/system/kubelet.service, source: kubelet.service}
    when: '"kubelet" in node.binaries'
  # It has the name of the package's, and so takes that one's place.
  - file: {path: /etc/systemd/system/kubelet.service.d/10-kubeadm.conf, source: 10-kubeadm.conf}
    when: '"kubelet" in node.binaries'
  - directory: /etc/kubernetes/manifests
    when: '"kubelet" in node.binaries'
