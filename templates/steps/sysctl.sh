step_sysctl() {
    # The name sorts after /etc/sysctl.conf's link, 99-sysctl.conf, so that this wins at boot.
    saved=/etc/sysctl.d/99-zz-kubewright-$(echo "$name" | tr / -).conf
    if [ "$state" = absent ]; then
        remove_file "$saved"
        return 0
    fi
    live=/proc/sys/$(echo "$name" | tr ./ /.)
    if [ -f "$live" ]; then
        read_file "$live"
        # shellcheck disable=SC2086 # the kernel separates several numbers with tabs
        [ "$(printf '%s ' $text)" = "$(printf '%s ' $value)" ] || ! change "set $name to $value" || printf '%s\n' "$value" >"$live"
    else
        # In a plan, the module that brings it may have yet to be loaded.
        $acting || [ -e "$saved" ] || change "create $saved" || true
        fail "this kernel has no setting $name"
    fi
    write_file "$saved" "$name = $value$nl"
}
