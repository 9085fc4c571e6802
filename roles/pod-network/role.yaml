description: Guards the tunnel's port, and runs the built-in pod network, made of the standard CNI plugins and kernel VXLAN.
steps:
  - file: {path: /usr/local/lib/kubewright/peers.d/network, source: network.sh}
  - file: {path: /etc/cni/net.d/10-kubewright.conflist, template: conflist.json.j2}
    when: cluster.plugin == "builtin"
