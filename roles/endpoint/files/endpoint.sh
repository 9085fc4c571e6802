# Keeps this node's balancer pointed at the control planes in $PEERS. Written by kubewright.
config=/etc/kubewright/endpoint.cfg
unit=kubewright-endpoint

wanted() {
    cat <<END
# Written from the list of nodes, every minute. Edits do not last.
global
    maxconn 4000
    user nobody
defaults
    mode tcp
    timeout connect 2s
    timeout check 5s
    # Watches and kubectl's exec sit idle for long.
    timeout client 4h
    timeout server 4h
    option tcpka
    option redispatch
    retries 5
listen api
    bind $BALANCER
    option httpchk GET /readyz
    # When no server calls itself ready, any that answers is better than none.
    option allbackups
    # TLS passes through untouched, and clients verify it. Only the health check goes unverified.
    default-server inter 1s fall 2 rise 1
END
    while read -r name address _ kind _; do
        [ "$kind" = control-plane ] || continue
        echo "    server $name $address:6443 check check-ssl verify none"
        echo "    server $name:unready $address:6443 backup"
    done <"$PEERS"
}

is_current() { [ "$(wanted)" = "$(cat "$config" 2>/dev/null)" ]; }

case $1 in
    check)
        is_current && systemctl -q is-active "$unit" || echo "point the local API endpoint at the control planes"
        ;;
    apply)
        if ! is_current; then
            wanted >"$config.new"
            haproxy -c -q -f "$config.new"
            mv "$config.new" "$config"
            # A reload keeps the connections that are open.
            ! systemctl -q is-active "$unit" || systemctl reload "$unit"
        fi
        systemctl start "$unit"
        ;;
    undo)
        systemctl -q disable --now "$unit" || true
        rm -f "$config" "/etc/systemd/system/$unit.service"
        ;;
esac
