description: Balances 127.0.0.1:6444 over the control planes, so that a cluster can grow without a spare address.
steps:
  - file: {path: /etc/systemd/system/kubewright-endpoint.service, template: kubewright-endpoint.service.j2}
    restart: kubewright-endpoint
  - file: {path: /usr/local/lib/kubewright/peers.d/endpoint, source: endpoint.sh}
  - service: {name: kubewright-endpoint, enabled: true}
