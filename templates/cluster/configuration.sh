# What kubeadm reads. Takes: configuration, kubelet_patch.

patches=/etc/kubewright/patches

write_configuration() {
    trap 'rm -f "$kw_dir/kubeadm.yaml"' EXIT
    printf '%s' "$configuration" >"$kw_dir/kubeadm.yaml"
}

write_kubelet_patch() {
    mkdir -p "$patches"
    rm -f "$patches/kubeletconfiguration+merge.json"
    [ -z "$kubelet_patch" ] || printf '%s' "$kubelet_patch" >"$patches/kubeletconfiguration+merge.json"
}

# phase WORD...: one phase of `kubeadm init`.
phase() {
    timeout 300 kubeadm init phase "$@" --config "$kw_dir/kubeadm.yaml" >&2
}

# A kubelet that dislikes its settings exits before it listens, or soon after.
restart_kubelet() {
    systemctl daemon-reload
    systemctl restart kubelet
    pid=$(systemctl show -p MainPID kubelet) listened=0
    for _ in $(seq 240); do
        if [ "$pid" = MainPID=0 ] || [ "$(systemctl show -p MainPID kubelet)" != "$pid" ]; then break; fi
        ! ss -ltnp | grep -q "pid=${pid#*=}," || listened=$((listened + 1))
        [ "$listened" -lt 4 ] || return 0
        sleep 0.5
    done
    journalctl --no-pager -q -o cat -n 60 -u kubelet | grep -v '^Flag\|^I[0-9]' | tail -n 4 >&2
    echo "the kubelet does not stay up" >&2
    return 1
}
