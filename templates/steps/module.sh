step_module() {
    saved=/etc/modules-load.d/kubewright-$name.conf
    loaded=/sys/module/$(echo "$name" | tr - _)
    if [ "$state" = absent ]; then
        remove_file "$saved"
        [ ! -e "$loaded/initstate" ] || ! change "unload the kernel module $name" || modprobe -r "$name"
        return 0
    fi
    # A module that is built into the kernel may leave no trace in /sys.
    if [ ! -d "$loaded" ] && [ ! -e "${provides:-/nonexistent}" ] && [ -n "$(modprobe --dry-run --verbose "$name" 2>&1)" ]; then
        ! change "load the kernel module $name" || modprobe "$name"
    fi
    write_file "$saved" "$name$nl"
}
