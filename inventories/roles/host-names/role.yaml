description: Lets every host find every other by name, without DNS.
steps:
  - block: {path: /etc/hosts, template: hosts.j2}
