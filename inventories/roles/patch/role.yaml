description: Updates every package that is not held. Kubernetes' own are.
steps:
  - package: {everything: true}
