# Keeps firewalld or ufw open to the nodes in $PEERS. Written by kubewright.
#
# A rule is a line of words. Only those that we added, which $added lists, are ever removed.
added=/var/lib/kubewright/firewall

# Prints PROTOCOL PORTS SOURCE for each opening. A protocol without ports is a number, and has `any`.
openings() {
    for anyone in 0.0.0.0/0 $(echo "$PODS" | grep -q : && echo ::/0); do
        [ "$KIND" != control-plane ] || echo "tcp 6443 $anyone"
    done
    [ -z "$VIP" ] || echo "tcp ${BALANCER##*:} 0.0.0.0/0"
    {
        while read -r _ address _ kind second; do
            [ "$address" != "$ADDRESS" ] || continue
            ! $HAS_ETCD || [ "$kind" != control-plane ] || echo "tcp 2379:2380 $address"
            [ -z "$VIP" ] || [ "$kind" != control-plane ] || echo "112 any $address"
            [ "$KIND" != etcd ] || continue
            echo "tcp 10250 $address"
            ! $OWN_TUNNEL || second=
            for opening in ${VXLAN_PORT:+udp:$VXLAN_PORT} $OPENINGS; do
                for source in $address $second; do echo "${opening%%:*} ${opening#*:} $source"; done
            done
        done <"$PEERS"
        for address in $ETCD_HOSTS; do echo "tcp 2379:2380 $address"; done
    } | awk -v own="$ADDRESS" '$3 "" != own && !seen[$0]++'
}

# ufw knows few protocols by name, and none by number.
ufw_wanted() {
    openings | sed 's/^[0-9][0-9]* any/any any/; s/^/ufw allow /'
    [ "$KIND" != etcd ] || return 0
    for range in $PODS; do
        echo "ufw allow any any $range"
        echo "ufw route:allow any any $range"
    done
}

# ufw keeps each rule as a comment in its file, which is far quicker to read than ufw is to start.
ufw_present() {
    awk '$2 == "tuple" && $7 ~ /\/0$/ && $8 == "any" && $10 == "in" {print "ufw", $4, $5, $6, $9}' /etc/ufw/user*.rules
}

ufw_edit() {
    while read -r _ action protocol ports source; do
        route='' port=''
        [ "$action" = allow ] || route=route
        [ "$ports" = any ] || port="port $ports proto $protocol"
        # shellcheck disable=SC2086 # plain words, or nothing
        if [ "$1" = add ]; then
            ufw $route allow from "$source" to any $port comment kubewright
        else
            ufw $route delete allow from "$source" to any $port
        fi
    done
}

# A node's packets may be judged by the interface's zone, or by any zone that lists sources.
firewalld_wanted() {
    default=$(sed -n 's/^DefaultZone=//p' /etc/firewalld/firewalld.conf)
    zones=$(echo "$listing" | awk -v link="$LINK" -v fallback="${default:-public}" '
        /^[^ \t]/ {zone = $1}
        $1 == "interfaces:" {for (i = 2; i <= NF; i++) if ($i == link) own = zone}
        $1 == "sources:" && NF > 1 && zone !~ /^(trusted|drop|block)$/ {print zone}
        END {print own ? own : fallback}' | sort -u)
    for zone in $zones; do
        openings | awk '{sub(":", "-", $2); print}' | while read -r protocol ports source; do
            case $source in *:*) family=ipv6 ;; *) family=ipv4 ;; esac
            what="port port=\"$ports\" protocol=\"$protocol\""
            [ "$ports" != any ] || what="protocol value=\"$protocol\""
            echo "firewalld $zone rich-rule rule family=\"$family\" source address=\"$source\" $what accept"
        done
    done
    [ "$KIND" = etcd ] || for range in $PODS; do echo "firewalld trusted source $range"; done
}

firewalld_present() {
    echo "$listing" | awk '
        /^[^ \t]/ {zone = $1}
        $1 == "sources:" {for (i = 2; i <= NF; i++) print "firewalld", zone, "source", $i}
        $1 == "rule" {$1 = $1; print "firewalld", zone, "rich-rule", $0}'
}

# Changes the running and the permanent rules alike: a reload would drop other programs' rules.
firewalld_edit() {
    verb=$1 rules=$(cat)
    for zone in $(echo "$rules" | awk '{print $2}' | sort -u); do
        set -- "--zone=$zone"
        while read -r _ rule_zone type rule; do
            [ "$rule_zone" != "$zone" ] || set -- "$@" "--$verb-$type=$rule"
        done <<END
$rules
END
        firewall-cmd -q --permanent "$@"
        firewall-cmd -q "$@"
    done
}

# without A B: the lines of A that are not in B.
without() {
    echo "$1" | grep -vxF "${2:-none}" || true
}

ufw_is_on() {
    grep -qsx 'ENABLED=yes' /etc/ufw/ufw.conf && command -v ufw >/dev/null
}

firewalld_is_on() {
    command -v firewall-cmd >/dev/null && systemctl -q is-active firewalld
}

for firewall in ufw firewalld; do
    "${firewall}_is_on" || continue
    [ "$firewall" != firewalld ] || listing=$(firewall-cmd --list-all-zones)
    wanted=
    [ "$1" = undo ] || wanted=$("${firewall}_wanted")
    missing=$(without "$wanted" "$("${firewall}_present")")
    stale=$(without "$(grep -s "^$firewall " "$added")" "$wanted")
    if [ "$1" = check ]; then
        [ -z "$missing$stale" ] || echo "open $firewall to the cluster's nodes and pods"
        continue
    fi
    if [ -n "$stale" ]; then
        echo "$stale" | "${firewall}_edit" remove
        without "$(cat "$added")" "$stale" >"$added.new"
        mv "$added.new" "$added"
    fi
    if [ -n "$missing" ]; then
        echo "$missing" >>"$added"
        echo "$missing" | "${firewall}_edit" add
    fi
done
