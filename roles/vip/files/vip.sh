# Shares the virtual IP with the control planes in $PEERS. Written by kubewright.
config=/etc/kubewright/vip.conf
unit=kubewright-vip

wanted() {
    others=$(awk -v own="$ADDRESS" '$4 == "control-plane" && $2 != own {print "        " $2}' "$PEERS")
    cat <<END
# Written from the list of nodes, every minute. Edits do not last.
global_defs {
    script_user root
    enable_script_security
}
vrrp_script balancer {
    script "/bin/systemctl -q is-active kubewright-endpoint"
    interval 1
    timeout 10
    fall 2
}
vrrp_instance api {
    interface $LINK
    virtual_router_id $ROUTER_ID
    # Every move cuts the open connections, so the address stays with whoever has it.
    state BACKUP
    nopreempt
    advert_int 1
    unicast_src_ip $ADDRESS
    virtual_ipaddress {
        $VIP/32
    }
    track_script {
        balancer
    }
END
    [ -z "$others" ] || printf '    unicast_peer {\n%s\n    }\n' "$others"
    echo '}'
}

is_current() { [ "$(wanted)" = "$(cat "$config" 2>/dev/null)" ]; }

# Until a host starts to join, the others may not know of it, and it would take the address from them.
[ -f /var/lib/kubewright/node ] || [ "$1" = undo ] || exit 0

# One that has been removed hears from no other, and would take it too.
if [ "$1" = apply ] && ! grep -qF " $ADDRESS " "$PEERS"; then
    exec systemctl -q disable --now "$unit"
fi

case $1 in
    check)
        is_current && systemctl -q is-active "$unit" || echo "share the virtual IP with the other control planes"
        ;;
    apply)
        if ! is_current; then
            wanted >"$config.new"
            mv "$config.new" "$config"
            ! systemctl -q is-active "$unit" || systemctl reload "$unit"
        fi
        systemctl -q is-active "$unit" || systemctl -q enable --now "$unit"
        ;;
    undo)
        systemctl -q disable --now "$unit" || true
        ip address delete "$VIP/32" dev "$LINK" 2>/dev/null || true
        rm -f "$config" "/etc/systemd/system/$unit.service"
        ;;
esac
