# The control plane's own pods, seen through containerd, so that none of this needs the API. Takes: node.

manifests=/etc/kubernetes/manifests
components='kube-apiserver kube-controller-manager kube-scheduler'

# flag_of POD FLAG
flag_of() {
    sed -n "s/^ *- --$2=//p" "$manifests/$1.yaml" 2>/dev/null | tail -n 1
}

containers_of() {
    ctr -n k8s.io containers ls -q "labels.\"io.kubernetes.pod.name\"==\"$1-$node\",labels.\"io.cri-containerd.kind\"==container"
}

# running CONTAINERS: those of them that run.
running() {
    ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" {print $1}' | grep -xF "${1:-none}" || true
}

# door_of POD USUAL_PORT
door_of() {
    bound=$(flag_of "$1" bind-address) port=$(flag_of "$1" secure-port)
    case $bound in '' | 0.0.0.0 | ::) bound=127.0.0.1 ;; *:*) bound="[$bound]" ;; esac
    echo "https://$bound:${port:-$2}"
}

answers() {
    case $1 in
        kube-apiserver)
            env no_proxy='*' NO_PROXY='*' kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$(door_of "$1" 6443)" \
                --tls-server-name kubernetes --request-timeout 5s get --raw /readyz >/dev/null 2>&1
            return
            ;;
        etcd) url=$(flag_of etcd listen-metrics-urls | cut -d , -f 1)/health ;;
        kube-controller-manager) url=$(door_of "$1" 10257)/healthz ;;
        kube-scheduler) url=$(door_of "$1" 10259)/healthz ;;
    esac
    # These two make their own certificates, and nothing is sent to them.
    curl -q -fsk --globoff --noproxy '*' --max-time 5 -o /dev/null "$url"
}

# explain POD WHAT: says so, after the end of its last log, and fails.
explain() {
    # shellcheck disable=SC2012 # these names are plain
    for log in $(ls -t /var/log/pods/kube-system_"$1-$node"_*/*/*.log 2>/dev/null | head -n 2); do
        # The newest container may have yet to say anything.
        ! tail -n 400 "$log" | cut -d ' ' -f 4- | grep -v '^[I ]' | tail -n 5 | grep . >&2 || break
    done
    echo "$1 $2" >&2
    return 1
}

# await_pod POD [OLD_CONTAINERS]: until one that is not among those answers.
await_pod() {
    pod_ends=$(($(date +%s) + 240)) seen=
    while :; do
        new=$(containers_of "$1" | grep -vxF "${2:-none}") || true
        [ -z "$(running "$new")" ] || ! answers "$1" || return 0
        seen=$(printf '%s\n' "$seen" "$new" | sort -u)
        [ -z "${2:-}" ] || [ "$(echo "$seen" | grep -c .)" -lt 3 ] || { explain "$1" "keeps crashing" || return; }
        [ "$(date +%s)" -lt "$pod_ends" ] || { explain "$1" "does not answer after 240 s" || return; }
        sleep 0.5
    done
}

await_control_plane() {
    for pod in etcd $components; do
        [ ! -f "$manifests/$pod.yaml" ] || await_pod "$pod" || return
    done
}

# stop CONTAINERS: the kubelet starts others in their place. An API server would wait a minute for its watchers.
stop() {
    for signal in TERM - - - - - - - - - KILL; do
        alive=$(running "$1")
        [ -n "$alive" ] || return 0
        for container in $alive; do
            [ "$signal" = - ] || ctr -n k8s.io tasks kill --signal "SIG$signal" "$container" || true
        done
        sleep 0.5
    done
}

# replace_pods PODS STALE COMMAND...: runs COMMAND, which may rewrite the manifests of PODS. Each whose
# manifest changed, or that STALE names, has then been restarted and answers.
replace_pods() {
    pods=$1 stale=$2 awaited=
    shift 2
    before=$(for pod in $pods; do echo "$pod $(cksum <"$manifests/$pod.yaml")"; done)
    old=$(for pod in $pods; do containers_of "$pod"; done)
    "$@" || return
    for pod in $pods; do
        if echo "$before" | grep -qxF "$pod $(cksum <"$manifests/$pod.yaml")"; then
            case " $stale " in *" $pod "*) stop "$(containers_of "$pod" | grep -xF "${old:-none}")" ;; *) continue ;; esac
        fi
        awaited="$awaited $pod"
    done
    for pod in $awaited; do await_pod "$pod" "$old" || return; done
}
