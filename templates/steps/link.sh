step_link() {
    if [ -e "$path" ] && [ ! -L "$path" ]; then fail "$path exists, and is not a link"; fi
    if [ "$state" = absent ]; then
        remove_file "$path"
        return 0
    fi
    [ "$(readlink "$path")" != "$to" ] && change "link $path to $to" || return 0
    mkdir -p "${path%/*}/"
    case $path in */systemd/system/*) owe daemon-reload ;; esac
    ln -s -- "$to" "${path%/*}/.kubewright.$nonce"
    mv -fT "${path%/*}/.kubewright.$nonce" "$path"
}
