# The settings that the cluster itself keeps.

upload_settings() {
    patiently phase upload-config all
}

# try_pod SELECTOR: replaces one pod, and sees that its successor stays up.
try_pod() {
    patiently kube get pods -l "$1" --field-selector status.phase=Running -o 'jsonpath={.items[*].spec.nodeName}' >"$kw_dir/places" || return
    place=$(tr ' ' '\n' <"$kw_dir/places" | grep -xF "$node" || cut -d ' ' -f 1 "$kw_dir/places")
    [ -n "$place" ] || return 0
    set -- -l "$1" --field-selector "spec.nodeName=$place"
    patiently kube delete pods "$@" >&2 || return
    steady=0
    for _ in $(seq 120); do
        case $(kube get pods "$@" -o 'jsonpath={.items[*].status.containerStatuses[*].restartCount} {.items[*].status.containerStatuses[*].ready}') in
            '0 true') steady=$((steady + 1)) ;;
            [1-9]*) break ;;
        esac
        [ "$steady" -lt 3 ] || return 0
        sleep 1
    done
    kube logs "$(kube get pods "$@" -o name)" --tail 4 >&2
    return 1
}

# Each kube-proxy restarts by itself within a minute or two of a change, so a bad one is taken back at once.
update_proxy() {
    old=$(patiently kube get configmap kube-proxy --ignore-not-found -o 'jsonpath={.data}')
    patiently phase addon kube-proxy
    if ! try_pod k8s-app=kube-proxy; then
        [ -z "$old" ] || patiently kube patch configmap kube-proxy --type merge -p "{\"data\": $old}" >&2
        try_pod k8s-app=kube-proxy 2>/dev/null && frame put-back
        return 1
    fi
    patiently kube rollout restart daemonset kube-proxy >&2
    # Pods on a node that is down would hold this up for ever. The proof judges the others.
    kube rollout status daemonset kube-proxy --request-timeout 0 --timeout 60s >&2 || true
}

update_dns() {
    patiently phase addon coredns
    if ! kube rollout status deployment coredns --request-timeout 0 --timeout 180s >&2; then
        patiently kube rollout undo deployment coredns >&2 && frame put-back
        return 1
    fi
}
