# Joins this node's pods to those of the nodes in $PEERS, over VXLAN. Written by kubewright.
#
# A node's end of the tunnel has the first address of its pod range, and a MAC address made from
# that, so every node can work out every other's. Nothing is learnt from the wire.
tunnel=kubewright.1
bridge=kubewright0
own_end=${POD_RANGE%/*}

# shellcheck disable=SC2016 # awk's own variables
mac_of='function mac(range, part) {split(range, part, "[./]"); return sprintf("6a:6b:%02x:%02x:%02x:%02x", part[1], part[2], part[3], part[4])}'
own_mac=$(awk -v range="$POD_RANGE" "$mac_of BEGIN {print mac(range)}")

has_tunnel() {
    case $(ip -o -d link show "$tunnel" 2>/dev/null) in
        *[\<,]UP[,\>]*" mtu $POD_MTU "*" $own_mac "*" local $ADDRESS dev $LINK "*" dstport $VXLAN_PORT "*) ;;
        *) return 1 ;;
    esac
    ip -o -4 address show "$tunnel" | grep -qF " $own_end/32 "
}

make_tunnel() {
    ip link delete "$tunnel" 2>/dev/null || true
    ip link add "$tunnel" address "$own_mac" mtu "$POD_MTU" \
        type vxlan id 1 local "$ADDRESS" dev "$LINK" dstport "$VXLAN_PORT" nolearning
    ip address add "$own_end/32" dev "$tunnel"
    ip link set "$tunnel" up
}

# Three entries lead to each peer. Each is a line that `ip` or `bridge` takes after its verb.
wanted_entries() {
    awk -v own="$ADDRESS" "$mac_of"' $2 != own {
        split($3, far, "/")
        print "neighbour", far[1], "lladdr", mac($3)
        print "fdb", mac($3), "dst", $2
        print "route", $3, "via", far[1]
    }' "$PEERS" | sort
}

present_entries() {
    {
        ip -4 neighbour show dev "$tunnel" nud permanent | awk '{print "neighbour", $1, $2, $3}'
        bridge fdb show dev "$tunnel" | awk '$2 == "dst" {print "fdb", $1, $2, $3}'
        ip -4 route show dev "$tunnel" | awk '$2 == "via" {print "route", $1, $2, $3}'
    } | sort
}

# edit_entries delete|replace ENTRIES
edit_entries() {
    echo "$2" | sed -n "s/^fdb \(.*\)/fdb $1 \1 dev $tunnel self permanent/p" | bridge -batch -
    echo "$2" | sed -n -e "s/^neighbour \(.*\)/neighbour $1 \1 dev $tunnel nud permanent/p" \
        -e "s/^route \(.*\)/route $1 \1 dev $tunnel onlink/p" | ip -batch -
}

# Each of our chains hangs from the built-in one of the same name.
chains='filter:INPUT filter:FORWARD nat:POSTROUTING'

# Spelt as `iptables -S` spells them, so that they can be compared.
wanted_rules() {
    case $1 in
        INPUT)
            awk '{print "-s", $2 "/32 -p udp -m udp --dport", ENVIRON["VXLAN_PORT"], "-j RETURN"}' "$PEERS"
            echo "-p udp -m udp --dport $VXLAN_PORT -j DROP"
            ;;
        FORWARD)
            echo "-s $PODS -j ACCEPT"
            echo "-d $PODS -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT"
            ;;
        POSTROUTING) echo "-s $PODS ! -d $PODS -j MASQUERADE" ;;
    esac | sed "s/^/-A KUBEWRIGHT-$1 /"
}

is_hooked() { iptables -w -t "$1" -C "$2" -j "KUBEWRIGHT-$2" 2>/dev/null; }

has_chain() {
    is_hooked "$1" "$2" && [ "$(iptables -w -t "$1" -S "KUBEWRIGHT-$2" 2>/dev/null | grep '^-A')" = "$(wanted_rules "$2")" ]
}

make_chain() {
    printf '*%s\n:KUBEWRIGHT-%s - [0:0]\n%s\nCOMMIT\n' "$1" "$2" "$(wanted_rules "$2")" | iptables-restore -w --noflush
    is_hooked "$1" "$2" || iptables -w -t "$1" -I "$2" -j "KUBEWRIGHT-$2"
}

case $1 in
    check)
        has_tunnel && [ "$(present_entries)" = "$(wanted_entries)" ] || echo "route pod traffic to the other nodes"
        for chain in $chains; do
            has_chain "${chain%:*}" "${chain#*:}" || { echo "set the pod network's packet rules" && break; }
        done
        ;;
    apply)
        # The rules come first, so that the tunnel is never open to strangers.
        for chain in $chains; do
            has_chain "${chain%:*}" "${chain#*:}" || make_chain "${chain%:*}" "${chain#*:}"
        done
        has_tunnel || make_tunnel
        wanted=$(wanted_entries) present=$(present_entries)
        [ "$wanted" != "$present" ] || exit 0
        edit_entries delete "$(echo "$present" | grep -vxF "${wanted:-none}")"
        edit_entries replace "$(echo "$wanted" | grep -vxF "${present:-none}")"
        ;;
    undo)
        for link in "$tunnel" "$bridge"; do ip link delete "$link" 2>/dev/null || true; done
        for chain in $chains; do
            table=${chain%:*} hook=${chain#*:}
            ! is_hooked "$table" "$hook" || iptables -w -t "$table" -D "$hook" -j "KUBEWRIGHT-$hook"
            ! iptables -w -t "$table" -F "KUBEWRIGHT-$hook" 2>/dev/null || iptables -w -t "$table" -X "KUBEWRIGHT-$hook"
        done
        rm -rf /etc/cni/net.d/10-kubewright.conflist /run/kubewright-leases
        ;;
esac
