# download URL FILE SECONDS: with curl, or else with apt's own client. Returns 22 if the server has no such file.
download() {
    if command -v curl >/dev/null; then
        # A redirect may not lead from HTTPS to something less.
        case $1 in https:*) redirects='=https' ;; *) redirects='=http,https' ;; esac
        curl -q -fsSL --globoff --proto-redir "$redirects" --connect-timeout 10 --max-time "$3" -o "$2" "$1"
    else
        rm -f "$2"
        why=$(timeout "$3" /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "$1" "$2" 2>&1) && return
        echo "$why" >&2
        case $why in *' 40'[34]' '*) return 22 ;; *) return 1 ;; esac
    fi
}
