description: Mounts what nfs-server shares.
takes:
  mount: {type: path, default: /mnt/nfs}
needs:
  share: {type: string, from: nfs-server}
steps:
  - package: {debian: nfs-common, redhat: nfs-utils}
  - mount: {source: "{{ share }}", path: "{{ mount }}", type: nfs, options: "_netdev,nofail"}
