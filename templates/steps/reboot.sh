step_reboot() {
    [ -z "$if_exists" ] || [ -e "$if_exists" ] || return 0
    [ ! -e /etc/kubernetes/kubelet.conf ] || fail "this host is a node of a cluster, and \`apply\` never reboots one: drain it, and reboot it yourself"
    ! change reboot || ask reboot
}
