description: Leaves a greeting on each host.

# Typed parameters. Values come from `with` or `vars` in the inventory, or from the default.
takes:
  greeting: {type: string, default: Hello}

# Each step looks first, and acts only on a difference. Templates are in templates/, and plain files in files/.
steps:
  - directory: /srv/NAME
  - file: {path: /srv/NAME/greeting, template: greeting.j2, mode: "0644"}
