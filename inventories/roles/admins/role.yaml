description: Gives people accounts with their SSH keys and passwordless sudo, and takes former ones away.
takes:
  admins: {type: map, of: string, description: "Each name with its public keys, one a line"}
  former_admins: {type: list, of: string, default: []}
steps:
  - user: {name: "{{ item.key }}", groups: admins, keys: "{{ item.value.splitlines() }}", only_these_keys: true}
    for_each: admins
  - user: {name: "{{ item }}", state: absent}
    for_each: former_admins
  - file:
      path: /etc/sudoers.d/admins
      content: "%admins ALL=(ALL) NOPASSWD: ALL\n"
      mode: "0440"
      validate: visudo -cf "$FILE"
