description: Pulls the images that a node starts with, all at once, before it joins.
steps:
  - name: pull images
    script:
      file: pull.sh
      env: {WANTED: "{{ '.' if host.control_plane else '/(pause|kube-proxy):' }}"}
    when: not node.joined
