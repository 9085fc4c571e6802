description: Makes SELinux permissive, as kubeadm's own instructions do.
steps:
  - name: make SELinux permissive
    script: permissive.sh
    when: host.family == "redhat"
