description: Applies the list of nodes to the endpoint, the firewall and the pod network, now, at boot and every minute.
steps:
  - file: {path: /etc/kubewright/node.env, template: node.env.j2}
  - file: {path: /usr/local/lib/kubewright/peers, source: peers.sh}
  - file: {path: /etc/systemd/system/kubewright-peers.service, source: kubewright-peers.service}
  - file: {path: /etc/systemd/system/kubewright-peers.timer, source: kubewright-peers.timer}
  - file: {path: /var/lib/kubewright/peers, content: "{{ node.peers }}"}
  - service: {name: kubewright-peers.service, enabled: true}
  - name: apply the list of nodes
    script: peers.sh
  - service: {name: kubewright-peers.timer, state: started, enabled: true}
