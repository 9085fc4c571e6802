# etcd, through its JSON gateway, so that every kind of etcd is reached alike and no etcdctl is needed.

# Sets how it is reached: as this host's API server does, or as its own member.
find_etcd() {
    if [ -f "$manifests/kube-apiserver.yaml" ]; then
        etcd_servers=$(flag_of kube-apiserver etcd-servers) etcd_ca=$(flag_of kube-apiserver etcd-cafile)
        etcd_cert=$(flag_of kube-apiserver etcd-certfile) etcd_key=$(flag_of kube-apiserver etcd-keyfile)
    else
        etcd_servers=https://127.0.0.1:2379 etcd_ca=$etcd_home/ca.crt etcd_cert=$etcd_home/client.crt etcd_key=$etcd_home/client.key
    fi
}

etcd_curl() {
    curl -q -sS --globoff --noproxy '*' --connect-timeout 2 ${etcd_ca:+--cacert "$etcd_ca"} ${etcd_cert:+--cert "$etcd_cert" --key "$etcd_key"} "$@"
}

is_healthy() {
    etcd_curl --max-time "${health_seconds:-5}" "$1/health" 2>/dev/null | grep -q '"health": *"true"'
}

# pick_member [TEST]: sets $etcd to a healthy member, or else to any that answers.
pick_member() {
    for test in "${1:-is_healthy}" etcd_curl; do
        for etcd in $(echo "$etcd_servers" | tr , ' '); do
            ! "$test" "$etcd" >/dev/null || return 0
        done
    done
    return 1
}

# etcd_call PATH BODY
etcd_call() {
    answer=$(etcd_curl --max-time 30 -d "$2" "$etcd/v3/$1") || return
    case $answer in
        '{"header":'*) echo "$answer" ;;
        *) echo "$answer" >&2 && return 1 ;;
    esac
}

# etcd_range PREFIX: the fields of a request for every key under it.
etcd_range() {
    printf '"key": "%s", "range_end": "%s"' "$(printf %s/ "$1" | base64 -w 0)" "$(printf %s0 "$1" | base64 -w 0)"
}

has_keys() {
    found=$(etcd_call kv/range "{$(etcd_range "$1"), \"count_only\": true}") || exit
    echo "$found" | grep -q '"count": *"[1-9]'
}

roster() {
    list=$(etcd_call cluster/member/list '{}')
    echo "$list"
    frame members
    for url in $(echo "$list" | grep -oE '"clientURLs": *\[[^}]*' | grep -oE 'https?://[^"]+'); do
        { ! is_healthy "$url" || echo "$url"; } &
    done
    wait
    frame healthy
}

# value_starts PREFIX: prints the first 90 bytes of each value, in base64, and last how many there should be.
value_starts() {
    etcd_curl --fail --max-time 600 -d "{$(etcd_range "$1")}" "$etcd/v3/kv/range" | tr -d ' ' | tr , '\n' |
        sed -n 's/^"raft_term":"[0-9]*"}}$/count 0/p; s/^"value":"\([A-Za-z0-9+/=]\{4,120\}\).*/\1/p; s/^"count":"\([0-9]*\)".*/count \1/p'
}

# save_snapshot FILE: a snapshot ends in its own digest.
save_snapshot() {
    etcd_curl --fail --max-time 1800 -d '{}' "$etcd/v3/maintenance/snapshot" | sed -n 's/.*"blob": *"\([^"]*\)".*/\1/p' | base64 -d >"$1"
    [ "$(head -c -32 "$1" | sha256sum)" = "$(tail -c 32 "$1" | od -An -v -tx1 | tr -d ' \n')  -" ] && return
    echo "etcd's snapshot is not whole" >&2
    return 1
}
