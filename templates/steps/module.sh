step_module() {
    write_file "/etc/modules-load.d/kubewright-$name.conf" "$name
"
    if [ -d "/sys/module/$name" ] || [ -e "${provides:-/nonexistent}" ]; then return 0; fi
    # A module that is built into the kernel may leave no trace in /sys.
    [ -n "$(modprobe --dry-run --verbose "$name" 2>&1)" ] || return 0
    ! change "load the kernel module $name" || modprobe "$name"
}
