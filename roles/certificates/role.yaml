description: Renews a control plane's or an etcd member's certificates in their last 30 days.
steps:
  - package: {name: "{{ ['curl', 'openssl', 'tar'] | reject('in', facts.programs) | join(' ') }}"}
    when: node.is_adopted
  - file: {path: /usr/local/lib/kubewright/renew, content: "{{ node.renewal }}"}
  - file: {path: /etc/systemd/system/kubewright-certificates.service, source: kubewright-certificates.service}
  - file: {path: /etc/systemd/system/kubewright-certificates.timer, template: kubewright-certificates.timer.j2}
  - service:
      name: kubewright-certificates.timer
      state: "{{ 'started' if node.renews_itself else 'stopped' }}"
      enabled: "{{ node.renews_itself }}"
