description: Points CentOS 7 and 8, whose own mirrors have closed, at the vault.
steps:
  - name: use the vault
    script:
      file: vault.sh
      env: {VAULT: "{{ cluster.sources.vault }}", ARCHITECTURE: "{{ facts.architecture }}", MAJOR: "{{ facts.os.major }}"}
    when: facts.os.id == "centos" and facts.os.major in ["7", "8"]
