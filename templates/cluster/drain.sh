# Takes: node, seconds. `--force` lets pods without a controller go. No budget is overridden.

# Only a controller manager that leads takes evicted pods out of their Services, and after a restart none may.
renewed() { kube get lease kube-controller-manager -o 'jsonpath={.spec.renewTime}' 2>/dev/null || true; }
last=$(renewed)
for _ in $(seq 60); do
    if [ -z "$last" ] || [ "$(renewed)" != "$last" ]; then break; fi
    sleep 0.5
done

ends=$(($(date +%s) + seconds))
until kube drain "$node" --ignore-daemonsets --delete-emptydir-data --force --timeout "$((ends - $(date +%s) + 1))s" >"$kw_dir/drain" 2>&1; do
    if [ "$(date +%s)" -ge "$ends" ] || ! grep -qE "$passing" "$kw_dir/drain"; then
        grep -v '^evicting\|^Warning\|^node/\|^pod/' "$kw_dir/drain" | awk '!seen[$0]++' | head -n 8 >&2
        exit 1
    fi
    sleep 1
done
