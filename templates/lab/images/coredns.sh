#!/bin/sh
# The entry point of the CoreDNS image. conda-forge's CoreDNS is 1.8.4, which rejects the cache
# plugin's "disable" lines in a newer kubeadm's Corefile, so it is given a copy without them.
set -eu
[ "${1:-}" = -conf ] || exec coredns "$@"
original=$2
copy=/dev/shm/Corefile # the pod's root is read-only
shift 2

refresh() {
    busybox sed '/^[[:space:]]*disable[[:space:]]/d' "$original" > "$copy.new"
    busybox mv "$copy.new" "$copy"
}

refresh
# The reload plugin watches the copy, so edits to the ConfigMap must reach it.
while busybox sleep 10; do refresh; done &
exec coredns -conf "$copy" "$@"
