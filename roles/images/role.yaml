description: Pulls the images that a node starts with, all at once, before it joins or is upgraded.
steps:
  - name: pull images
    script:
      file: pull.sh
      env: {WANTED: "{{ '.' if host.control_plane else '/(pause|kube-proxy):' }}"}
    when: node.pulls_images
