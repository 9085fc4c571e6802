description: Installs helm in /usr/local/bin. It runs by itself on the control planes when a role has a `helm` step.
takes:
  helm_version: {type: version, default: 3.19.0}
steps:
  - name: install helm
    download:
      url: "{{ cluster.sources.helm }}/helm-v{{ helm_version | trim('v') }}-linux-{{ facts.arch }}.tar.gz"
      checksum: "{{ cluster.sources.helm }}/helm-v{{ helm_version | trim('v') }}-linux-{{ facts.arch }}.tar.gz.sha256sum"
      path: /usr/local/bin
      unpack: true
      only: "linux-{{ facts.arch }}/helm"
      strip: 1
