description: Turns swap off, now and at boot, because the kubelet refuses to start beside it.
steps:
  - name: turn swap off
    script: swap-off.sh
