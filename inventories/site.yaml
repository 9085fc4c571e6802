# A cluster with what usually surrounds one. The roles are in roles/, beside this file.
name: site
kubernetes: 1.34
ssh: {user: ubuntu}
control_planes:
  cp[1:3]: 192.0.2.[11:13]
workers:
  w[1:3]: 192.0.2.[21:23]
hosts:
  files: {address: 192.0.2.31, groups: [storage]}
groups:
  storage:
    vars: {device: /dev/disk/by-id/virtio-data}
vars:
  admins:
    oncall: ssh-ed25519 PUT-THE-PUBLIC-KEY-HERE
roles:
  - {role: data-disk, on: storage, phase: prepare}
  - {role: host-names, on: all, phase: before}
  - {role: admins, on: all}
  - {role: nfs-server, on: storage, with: {folder: /data/shared}}
  - {role: nfs-client, on: workers, with: {mount: /mnt/shared}}
  - {role: teams, once: true, with: {teams: {web: 20, batch: 50}}}
  - {role: patch, on: all, manual: true, batch: 2}
