description: Puts a file system on a blank disk, and mounts it now and at boot.
takes:
  device: {type: path, description: "A stable name, such as one under /dev/disk/by-id"}
  data_folder: {type: path, default: /data}
  filesystem: {type: string, default: ext4}
steps:
  - filesystem: {device: "{{ device }}", type: "{{ filesystem }}"}
  - capture: {name: uuid, argv: [blkid, -p, -s, UUID, -o, value, "{{ device }}"]}
  - mount: {source: "UUID={{ uuid }}", path: "{{ data_folder }}", type: "{{ filesystem }}", options: "defaults,noatime"}
