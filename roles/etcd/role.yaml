description: Readies a host for a member of the external etcd, under a unit of its own.
steps:
  - package: {name: ["{{ node.system_packages | join(' ') }}"]}
    when: host.kind == "other"
  - file: {path: /etc/systemd/system/kubewright-etcd.service, source: kubewright-etcd.service}
  - service: {name: kubewright-etcd, state: started, enabled: true}
    when: node.is_in_etcd
