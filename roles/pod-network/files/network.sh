# Lets only the nodes in $PEERS reach the VXLAN port and, for the built-in network, joins this node's
# pods to theirs. Written by kubewright.
#
# A node's end of the tunnel has the first address of each of its pod ranges, and a MAC address made
# from its own address, so every node can work out every other's. Nothing is learnt from the wire.
tunnel=kubewright.1

# shellcheck disable=SC2016 # awk's own variables
mac_of='function mac(address, i, hash, text) {
    for (i = 1; i <= length(address); i++) hash = (hash * 257 + index("0123456789abcdef.:", substr(address, i, 1))) % 1099511627689
    for (i = 0; i < 5; i++) { text = text sprintf(":%02x", hash % 256); hash = int(hash / 256) }
    return "6a" text
}'
own_mac=$(awk -v address="$ADDRESS" "$mac_of BEGIN {print mac(address)}")

# alone ADDRESS: as a range of one.
alone() {
    case $1 in *:*) echo "$1/128" ;; *) echo "$1/32" ;; esac
}

has_tunnel() {
    case $(ip -o -d link show "$tunnel" 2>/dev/null) in
        *[\<,]UP[,\>]*" mtu $POD_MTU "*" $own_mac "*" local $ADDRESS dev $LINK "*" dstport $VXLAN_PORT "*) ;;
        *) return 1 ;;
    esac
    for range in $POD_RANGES; do
        ip -o address show "$tunnel" | grep -qF " $(alone "${range%/*}") " || return
    done
}

make_tunnel() {
    ip link delete "$tunnel" 2>/dev/null || true
    ip link add "$tunnel" address "$own_mac" mtu "$POD_MTU" \
        type vxlan id 1 local "$ADDRESS" dev "$LINK" dstport "$VXLAN_PORT" nolearning
    for range in $POD_RANGES; do
        case $range in *:*) at_once=nodad ;; *) at_once= ;; esac
        ip address add "$(alone "${range%/*}")" dev "$tunnel" $at_once
    done
    ip link set "$tunnel" up
}

# These entries lead to each peer. Each is a line that `ip` or `bridge` takes after its verb.
wanted_entries() {
    awk -v own="$ADDRESS" "$mac_of"' $2 "" != own {
        print "fdb", mac($2), "dst", $2
        for (i = split($3, ranges, ","); i > 0; i--) {
            split(ranges[i], far, "/")
            print "neighbour", far[1], "lladdr", mac($2)
            print "route", ranges[i], "via", far[1]
        }
    }' "$PEERS" | sort
}

present_entries() {
    {
        ip neighbour show dev "$tunnel" nud permanent | awk '{print "neighbour", $1, $2, $3}'
        bridge fdb show dev "$tunnel" | awk '$2 == "dst" {print "fdb", $1, $2, $3}'
        for family in -4 -6; do ip "$family" route show dev "$tunnel" 2>/dev/null; done | awk '$2 == "via" {print "route", $1, $2, $3}'
    } | sort
}

# edit_entries delete|replace ENTRIES
edit_entries() {
    echo "$2" | sed -n "s/^fdb \(.*\)/fdb $1 \1 dev $tunnel self permanent/p" | bridge -batch -
    lines=$(echo "$2" | sed -n -e "s/^neighbour \(.*\)/neighbour $1 \1 dev $tunnel nud permanent/p" -e "s/^route \(.*\)/route $1 \1 dev $tunnel onlink/p")
    echo "$lines" | grep -E '^[a-z]+ [a-z]+ [0-9]+\.' | ip -4 -batch -
    echo "$lines" | grep -E '^[a-z]+ [a-z]+ [0-9a-f]*:' | ip -6 -batch -
}

# Each of our chains is TOOL:TABLE:HOOK, and hangs from the built-in chain of that name.
chains=
[ -z "$VXLAN_PORT" ] || case $ADDRESS in *:*) chains=ip6tables:filter:INPUT ;; *) chains=iptables:filter:INPUT ;; esac
if $OWN_TUNNEL; then
    case $PODS in *.*) chains="$chains iptables:filter:FORWARD iptables:nat:POSTROUTING" ;; esac
    case $PODS in *:*) chains="$chains ip6tables:filter:FORWARD ip6tables:nat:POSTROUTING" ;; esac
elif [ -n "$chains" ] && [ "$POD_RANGES" != "${POD_RANGES% *}" ]; then
    # The others have a tunnel for each family.
    chains='iptables:filter:INPUT ip6tables:filter:INPUT'
fi

# pick CHAIN: sets $tool, $table, $hook, and $pods, the ranges of that tool's family.
pick() {
    tool=${1%%:*} table=${1#*:} hook=${1##*:} mark=.
    table=${table%:*}
    [ "$tool" = iptables ] || mark=:
    pods=$(echo "$PODS" | tr ' ' '\n' | grep -F "$mark") || true
}

# Spelt as `iptables -S` spells them, so that they can be compared.
wanted_rules() {
    case $hook in
        INPUT)
            awk -v mark="$mark" '{
                for (i = 2; i <= 5; i += 3)
                    if (index($i, mark)) print "-s", $i (mark == ":" ? "/128" : "/32"), "-p udp -m udp --dport", ENVIRON["VXLAN_PORT"], "-j RETURN"
            }' "$PEERS"
            echo "-p udp -m udp --dport $VXLAN_PORT -j DROP"
            ;;
        FORWARD)
            for range in $pods; do
                echo "-s $range -j ACCEPT"
                echo "-d $range -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT"
            done
            ;;
        POSTROUTING)
            for range in $pods; do echo "-d $range -j RETURN"; done
            for range in $pods; do echo "-s $range -j MASQUERADE"; done
            ;;
    esac | sed "s/^/-A KUBEWRIGHT-$hook /"
}

is_hooked() { "$tool" -w -t "$table" -C "$hook" -j "KUBEWRIGHT-$hook" 2>/dev/null; }

has_chain() {
    pick "$1"
    is_hooked && [ "$("$tool" -w -t "$table" -S "KUBEWRIGHT-$hook" 2>/dev/null | grep '^-A')" = "$(wanted_rules)" ]
}

make_chain() {
    printf '*%s\n:KUBEWRIGHT-%s - [0:0]\n%s\nCOMMIT\n' "$table" "$hook" "$(wanted_rules)" | "$tool-restore" -w --noflush
    is_hooked || "$tool" -w -t "$table" -I "$hook" -j "KUBEWRIGHT-$hook"
}

# Some releases of firewalld empty iptables when they reload. kube-proxy writes its rules again, but
# portmap runs only when a pod starts, so it is asked again, with what containerd kept of each pod.
restore_host_ports() {
    grep -ls '"portMappings":\[{' /var/lib/cni/results/kubewright-* | while read -r kept; do
        pod=$(sed 's/.*"containerId":"\([0-9a-f]*\)".*/\1/' "$kept")
        ctr -n k8s.io tasks ls 2>/dev/null | grep -q "^$pod .*RUNNING" || continue
        sed 's/.*\("portMappings":\[[^]]*\]\).*"result":/{"cniVersion":"0.4.0","name":"kubewright","type":"portmap","runtimeConfig":{\1},"prevResult":/' "$kept" |
            CNI_COMMAND=ADD CNI_CONTAINERID=$pod CNI_NETNS=/none CNI_IFNAME=eth0 CNI_PATH=/opt/cni/bin /opt/cni/bin/portmap >/dev/null
    done
}

case $1 in
    check)
        ! $OWN_TUNNEL || { has_tunnel && [ "$(present_entries)" = "$(wanted_entries)" ]; } || echo "route pod traffic to the other nodes"
        for chain in $chains; do
            has_chain "$chain" || { echo "set the pod network's packet rules" && break; }
        done
        ;;
    apply)
        # The rules come first, so that the tunnel is never open to strangers.
        was_emptied=false
        for chain in $chains; do has_chain "$chain" || { is_hooked || was_emptied=true; make_chain; }; done
        $OWN_TUNNEL || exit 0
        has_tunnel || make_tunnel
        ! $was_emptied || restore_host_ports || echo "a pod's hostPort could not be opened again" >&2
        wanted=$(wanted_entries) present=$(present_entries)
        [ "$wanted" != "$present" ] || exit 0
        edit_entries delete "$(echo "$present" | grep -vxF "${wanted:-none}")"
        edit_entries replace "$(echo "$wanted" | grep -vxF "${present:-none}")"
        ;;
    undo)
        for chain in $chains; do
            pick "$chain"
            ! is_hooked || "$tool" -w -t "$table" -D "$hook" -j "KUBEWRIGHT-$hook"
            ! "$tool" -w -t "$table" -F "KUBEWRIGHT-$hook" 2>/dev/null || "$tool" -w -t "$table" -X "KUBEWRIGHT-$hook"
        done
        ;;
esac
