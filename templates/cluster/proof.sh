# What the proof does on a node. The host's own tools run inside the pod's network namespace, so
# the pod needs no image but pause. Takes: pod.

# find_pod SECONDS: waits for the pod's container, and prints its process id and addresses.
find_pod() {
    ends=$(($(date +%s) + $1))
    while [ "$(date +%s)" -lt "$ends" ]; do
        # Looking for its log costs far less than asking containerd.
        for log in /var/log/pods/kube-system_"$pod"_*/*/*.log; do
            [ -e "$log" ] || continue
            container=$(ctr -n k8s.io containers ls -q \
                "labels.\"io.kubernetes.pod.name\"==\"$pod\",labels.\"io.cri-containerd.kind\"==container")
            pid=$(ctr -n k8s.io tasks ls | awk -v id="${container:-none}" '$1 == id && $3 == "RUNNING" {print $2}')
            [ -n "$pid" ] || continue
            echo "$pid $(nsenter -t "$pid" -n ip -o address show scope global | awk '{sub("/.*", "", $4); printf "%s ", $4}')"
            return
        done
        sleep 0.1
    done
    journalctl --no-pager -q -o cat -n 400 -u kubelet | grep '^E' | tail -n 3 >&2
    return 1
}

# reach_pod PID ADDRESS SECONDS: with the largest packet that the pod's link carries, unfragmented.
reach_pod() {
    link=$(nsenter -t "$1" -n ip -o address show scope global | awk '{print $2; exit}')
    mtu=$(nsenter -t "$1" -n ip -o link show "$link" | sed 's/.* mtu \([0-9]*\) .*/\1/')
    ends=$(($(date +%s) + $3)) ping=ping headers=28
    case $2 in *:*) ping=$(command -v ping6 || echo ping) headers=48 ;; esac
    until nsenter -t "$1" -n "$ping" -n -q -c 1 -W 1 -M 'do' -s $((mtu - headers)) "$2" >"$kw_dir/ping" 2>&1; do
        [ "$(date +%s)" -lt "$ends" ] || { cat "$kw_dir/ping" >&2 && return 1; }
        sleep 0.2
    done
}

# as_pod PID COMMAND...: with the pod's network and resolver file, and no other source of names.
as_pod() {
    pid=$1
    shift
    # shellcheck disable=SC2016 # the inner shell expands these
    RES_OPTIONS='timeout:1 attempts:1' nsenter -t "$pid" -n unshare -m sh -ec '
        mount --bind "$0/resolv.conf" /etc/resolv.conf
        mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf
        [ ! -S /run/nscd/socket ] || mount --bind /dev/null /run/nscd/socket
        exec "$@"' "$kw_dir" "$@"
}

# reach_service PID SECONDS URL -4|-6: connects to a Service, with the pod's own names.
reach_service() {
    cat "/proc/$1/root/etc/resolv.conf" >"$kw_dir/resolv.conf"
    echo 'hosts: dns' >"$kw_dir/nsswitch.conf"
    ends=$(($(date +%s) + $2))
    tries=0
    while :; do
        # Until kube-proxy is up, a question goes unanswered. Short tries notice soonest when it
        # is; every tenth is long, for slow networks and for curl's own account of what is wrong.
        tries=$((tries + 1)) limit=0.4
        [ $((tries % 10)) != 0 ] || limit=15
        ! as_pod "$1" timeout "$limit" curl -q "$4" --globoff -sS -o /dev/null --noproxy '*' --connect-timeout 4 \
            --cacert /etc/kubernetes/pki/ca.crt "$3" 2>"$kw_dir/curl" || return 0
        [ "$limit" = 0.4 ] || [ "$(date +%s)" -lt "$ends" ] || { cat "$kw_dir/curl" >&2 && return 1; }
        sleep 0.1
    done
}
