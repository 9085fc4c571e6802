description: Gives the kubelet its own settings, and starts it at boot.
steps:
  - file: {path: /etc/kubewright/patches/kubeletconfiguration+merge.json, content: "{{ node.kubelet_patch }}"}
    when: node.kubelet_patch
  - service: {name: kubelet, enabled: true}
  - service: {name: kubelet, state: started}
    when: node.joined
