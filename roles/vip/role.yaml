description: Has one control plane at a time hold the virtual IP, with keepalived.
steps:
  - file: {path: /etc/systemd/system/kubewright-vip.service, source: kubewright-vip.service}
  - file: {path: /usr/local/lib/kubewright/peers.d/vip, source: vip.sh}
