description: Keeps NetworkManager away from the pod network's links.
steps:
  - file: {path: /etc/NetworkManager/conf.d/kubewright.conf, template: unmanaged.conf.j2}
    when: facts.has_network_manager
    reload: NetworkManager
