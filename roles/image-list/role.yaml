description: Has kubeadm read the cluster's settings, and say which images it will use.
steps:
  - name: list the cluster's images
    script:
      file: list-images.sh
      stdin: "{{ node.kubeadm_configuration }}"
      env: {KEY: "{{ node.images_key }}", STRICT: "{{ host.control_plane or node.has_own_kubelet_settings }}"}
