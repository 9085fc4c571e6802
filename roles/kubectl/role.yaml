description: Gives root on a control plane kubectl's completion and the cluster's kubeconfig.
steps:
  - file: {path: /etc/bash_completion.d/kubewright-kubectl, source: completion.bash}
    when: host.control_plane
  - name: link root's kubeconfig
    script: kubeconfig.sh
    when: host.control_plane
