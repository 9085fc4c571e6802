# A node's part in moving to a new pod range.

# leave_range LINKS CHAINS FILES: the kubelet gives each pod that it finds dead a new address.
leave_range() {
    systemctl stop kubelet
    ctr -n k8s.io tasks ls | while read -r task pid state; do
        [ "$state" != RUNNING ] || [ "$(readlink "/proc/$pid/ns/net")" = "$(readlink /proc/1/ns/net)" ] || echo "$task"
    done | while read -r task; do
        ctr -n k8s.io tasks kill --all --signal SIGKILL "$task" || true
    done
    drop_links "$1"
    drop_chains "$2"
    # shellcheck disable=SC2086 # globs
    rm -rf $3
}

arrive() {
    systemctl start kubelet
    rm "$record/former-node"
}

# clear_range LINKS RANGES: routes that a pod network left, and copies of files that have since changed.
clear_range() {
    for range in $2; do
        case $range in *:*) family=-6 ;; *) family=-4 ;; esac
        ip "$family" route flush root "$range" proto bird 2>/dev/null || true
        ip "$family" route flush root "$range" type blackhole proto 80 2>/dev/null || true
        for link in $(links_like "$1"); do ip "$family" route flush root "$range" dev "$link" || true; done
        grep -rlsF "$range" /etc/kubernetes/tmp /etc/firewalld/zones/trusted.xml.old | xargs -r rm -f
    done
}

# find_traces OPTION...: prints "PLACE: LINE" for each line that grep passes with those options.
find_traces() {
    {
        { ip -4 route show table all && ip -6 route show table all; } 2>/dev/null | sed 's/^/a route: /'
        ip -o address | sed 's/^/a link: /'
        ip neighbour show nud permanent | sed 's/^/a neighbour: /'
        for tool in iptables-save ip6tables-save; do "$tool" 2>/dev/null || true; done | sed 's/^/a packet rule: /'
        grep -rsIH '' /etc/kubernetes /etc/kubewright /etc/cni /etc/ufw /etc/firewalld /etc/systemd/system /etc/environment /etc/hosts \
            /etc/exports /etc/exports.d /var/lib/kubelet/config.yaml /run/flannel "$record/peers" "$record/settings" | sed 's/:/: /'
    } | grep -F "$@" || true
}
