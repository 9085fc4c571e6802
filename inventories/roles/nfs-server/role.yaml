description: Shares a folder over NFS with the hosts of a group. In a firewall, open TCP 2049 to them.
takes:
  folder: {type: path, default: /srv/nfs}
  clients: {type: string, default: workers, description: The group that may mount it}
gives:
  share: {type: string, description: "What clients mount, as ADDRESS:FOLDER"}
steps:
  - package: {debian: nfs-kernel-server, redhat: nfs-utils}
  - directory: {path: "{{ folder }}", owner: nobody, mode: "0755"}
  - file: {path: /etc/exports.d/kubewright.exports, template: exports.j2}
    reload: nfs-server
  - service: {name: nfs-server, state: started, enabled: true}
  - capture: {name: share, argv: [echo, "{{ host.address }}:{{ folder }}"]}
