description: Gives each team a namespace with a quota, and lets its group edit what is in it.
takes:
  teams: {type: map, of: int, description: Each team with the number of pods that it may run}
steps:
  - name: the teams' namespaces
    manifest: {template: teams.yaml.j2}
