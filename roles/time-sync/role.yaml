description: Keeps the clock in step, with whichever time service the host has.
steps:
  - name: enable a time service
    script: enable.sh
