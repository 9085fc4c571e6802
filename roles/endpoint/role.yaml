description: Balances the endpoint's port over the control planes, on loopback or for the virtual IP.
steps:
  - file: {path: /etc/systemd/system/kubewright-endpoint.service, template: kubewright-endpoint.service.j2}
    restart: kubewright-endpoint
  - file: {path: /usr/local/lib/kubewright/peers.d/endpoint, source: endpoint.sh}
  - service: {name: kubewright-endpoint, enabled: true}
