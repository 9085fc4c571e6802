# Turns a root `sh` into our end of a connection. Takes: kw_mark, kw_proxy, kw_exceptions, kw_authority.
#
# A request is a function, kw_request, so that one cut off in transit runs no part of itself.
# The answer is a series of frames: any bytes, then a line with the mark and a label.

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
HOME=~root
export PATH HOME LC_ALL=C
unset LANGUAGE KUBECONFIG
umask 022
cd / || exit

# No proxy can reach the cluster, and kubeadm would copy one into the control plane's pods. So
# the inventory's, or else the login's, is set only by `go_outwards`.
kw_http=${kw_proxy:-${http_proxy:-${HTTP_PROXY:-}}} kw_https=${kw_proxy:-${https_proxy:-${HTTPS_PROXY:-}}}
kw_exceptions=$kw_exceptions${no_proxy:+,$no_proxy}${NO_PROXY:+,$NO_PROXY}
unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY

# trusting PEM: prints the host's own CAs, and that.
trusting() {
    cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt 2>/dev/null || true
    printf '\n%s' "$1"
}

# For a request that talks to the sources. The inventory's CA is trusted by it alone, and not by the host.
go_outwards() {
    [ -z "$kw_http$kw_https" ] || export http_proxy="$kw_http" HTTP_PROXY="$kw_http" \
        https_proxy="$kw_https" HTTPS_PROXY="$kw_https" no_proxy="$kw_exceptions" NO_PROXY="$kw_exceptions"
    [ -n "$kw_authority" ] || return 0
    # apt reads it as another user.
    export SSL_CERT_FILE="$kw_run-ca.$$" CURL_CA_BUNDLE="$kw_run-ca.$$" APT_CONFIG="$kw_dir/apt.conf"
    trusting "$kw_authority" >"$SSL_CERT_FILE"
    echo "Acquire::https::CaInfo \"$SSL_CERT_FILE\";" >"$APT_CONFIG"
}

kw_run=/run/kubewright
kw_dir=$kw_run/$$
kw_beats=0
[ ! -e "$kw_dir" ] || rm -r "$kw_dir"
(umask 077 && mkdir -p "$kw_dir") || exit
exec 9>>"$kw_run/lock"

# A trapped signal waits for the running request, so a dropped link does not cut one short.
trap 'exit 1' HUP PIPE TERM
trap 'rm -rf "$kw_dir" "$kw_run-ca.$$"' EXIT

frame() {
    printf '\n%s %s\n' "$kw_mark" "$*"
}

kw_beat() {
    kw_beats=$((kw_beats + 1))
    echo "$kw_beats" >"$kw_dir/pulse"
}

kw_answer() {
    echo busy >"$kw_dir/pulse"
    (
        set -eu
        kw_request
    ) </dev/null 2>"$kw_dir/stderr"
    kw_status=$?
    frame stdout
    [ ! -s "$kw_dir/stderr" ] || tail -c 16384 "$kw_dir/stderr"
    frame exit "$kw_status"
    kw_beat
}

# Whatever a request starts must not inherit the lock.
kw_plain() {
    kw_answer 9>&-
}

# tee holds the lock until the request ends, even if this shell is gone, and keeps the answer
# for a reconnection to pick up.
kw_guarded() {
    [ "$1" = 1 ] || rm -f "$kw_run/answer.$(($1 - 1))"
    kw_answer 9>&- | (trap '' PIPE && exec tee "$kw_run/answer.$1" 2>/dev/null)
}

kw_close() {
    [ "$1" = 0 ] || rm -f "$kw_run/answer.$1"
    exit
}

# A link can die without a word. When the beats stop, this shell's input is ended, and its lock goes.
# A signal would not do: a shell that waits for input runs no trap.
kw_beat
(
    last=
    while sleep 20 && [ -d "$kw_dir" ]; do
        read -r pulse <"$kw_dir/pulse"
        [ "$pulse" = busy ] || [ "$pulse" != "$last" ] || break
        last=$pulse
    done
    read -r relay <"$kw_dir/relay" && kill "$relay"
) </dev/null >/dev/null 2>&1 9>&- &

# Requests come through a relay, which notices at once when we have gone, even in mid-request.
# One compound command, so that the shell has read all of it before its input changes.
{
    mkfifo "$kw_dir/requests" || exit
    exec 8<&0
    (
        cat <&8 >"$kw_dir/requests" &
        echo $! >"$kw_dir/relay"
        wait
        : >"$kw_dir/gone"
    ) >/dev/null 2>&1 9>&- &
    exec 8<&- <"$kw_dir/requests"
    frame ready $$
}
