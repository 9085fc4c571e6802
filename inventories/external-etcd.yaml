# Three control planes behind your own balancer, with etcd on other hosts and an audit log.
name: office
kubernetes: 1.34.3
ssh: {user: ubuntu}
endpoint: {address: "k8s.example.com:6443"}
control_planes:
  cp1: 192.0.2.11
  cp2: {address: 192.0.2.12, ssh: {user: centos}, os: centos}
  cp3: 192.0.2.13
workers:
  w1: {address: 192.0.2.21, ssh: {user: centos}, os: centos}
etcd:
  e1: 192.0.2.31
  e2: {address: 192.0.2.32, ssh: {user: centos}, os: centos}
  cp3:  # a member may be a control plane too
kubeadm:
  ClusterConfiguration:
    apiServer:
      certSANs: [k8s.office.example.com, 198.51.100.10]
      timeoutForControlPlane: 4m0s
      extraArgs:
        audit-policy-file: /etc/kubernetes/files/audit.yaml
        audit-log-path: /var/log/kubernetes/audit.log
        audit-log-maxbackup: 5
        service-node-port-range: 20000-40000
      extraVolumes:
        - {name: audit-log, hostPath: /var/log/kubernetes, mountPath: /var/log/kubernetes, pathType: DirectoryOrCreate}
control_plane_files:
  /etc/kubernetes/files/audit.yaml: {source: files/audit.yaml}
