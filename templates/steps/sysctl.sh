step_sysctl() {
    # The name sorts after /etc/sysctl.conf's link, 99-sysctl.conf, so that this wins at boot.
    write_file "/etc/sysctl.d/99-zz-kubewright-$name.conf" "$name = $value
"
    live=/proc/sys/$(echo "$name" | tr ./ /.)
    if [ -e "$live" ]; then
        read_file "$live"
        # shellcheck disable=SC2086,SC2116 # the kernel separates several numbers with tabs
        [ "$(echo $text)" != "$(echo $value)" ] || return 0
    elif $acting; then
        fail "this kernel has no setting $name"
    fi
    ! change "set $name to $value" || printf '%s\n' "$value" >"$live"
}
