version: 0.1
log:
  level: error
http:
  addr: :5000
storage:
  filesystem:
    rootdirectory: /srv/mirror/registry
  maintenance:
    readonly:
      enabled: true
    uploadpurging:
      enabled: false
