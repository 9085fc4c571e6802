description: Starts the kubelet at boot.
steps:
  - service: {name: kubelet, enabled: true}
  - service: {name: kubelet, state: started}
    when: node.joined
