description: Opens firewalld or ufw to the cluster's own addresses, and leaves it on.
steps:
  - file: {path: /usr/local/lib/kubewright/peers.d/firewall, source: firewall.sh}
