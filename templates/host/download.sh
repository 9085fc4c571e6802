go_outwards

# download URL FILE SECONDS: with curl, or else with apt's own client. Returns 22 if the server has no such file.
download() {
    if command -v curl >/dev/null; then
        # A redirect may not lead from HTTPS to something less.
        case $1 in https:*) redirects='=https' ;; *) redirects='=http,https' ;; esac
        curl -q -fsSL --globoff --proto-redir "$redirects" --connect-timeout 10 --max-time "$3" -o "$2" "$1" && return
        failure=$?
        # apt may know a proxy that curl does not.
        grep -qirs '^[^/]*proxy' /etc/apt/apt.conf /etc/apt/apt.conf.d || return "$failure"
    fi
    # apt would take a file that is there for the start of this one. What is there keeps its mode.
    rm -f "$2.apt"
    if why=$(umask 077 && timeout "$3" /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "$1" "$2.apt" 2>&1); then
        cat "$2.apt" >"$2" && rm "$2.apt"
    else
        rm -f "$2.apt"
        echo "$why" >&2
        case $why in *' 40'[34]' '*) return 22 ;; *) return 1 ;; esac
    fi
}
