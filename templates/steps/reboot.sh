step_reboot() {
    [ -z "$if_exists" ] || [ -e "$if_exists" ] || return 0
    if [ -e /etc/kubernetes/kubelet.conf ] || [ -e /etc/kubewright-etcd/established ]; then
        [ -e "$record/drained" ] || fail "this host is part of a cluster, and \`apply\` never reboots one: run the role with \`roll --role\`"
    fi
    ! change reboot || ask reboot
}
