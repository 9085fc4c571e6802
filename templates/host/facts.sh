# Everything that we need to know about a host, changing nothing. Takes: address, family, record, is_node, is_thorough, containerd_root.

# Starts no process, which matters on every run and every host.
show() {
    [ -f "$2" ] || return 0
    while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$2"
    frame "$1"
}

show os-release /etc/os-release
show os-release /usr/lib/os-release
uname -mnr
frame uname
nproc
frame cpus
read -r total </proc/meminfo && echo "$total"
frame memory
date +%s
frame clock
[ ! -d /run/systemd/system ] || frame systemd
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || frame cgroup2
[ ! -d /etc/NetworkManager/conf.d ] || frame network-manager

show machine-id /etc/machine-id
# Containers share their machine's.
[ -e /run/systemd/container ] || show product-uuid /sys/class/dmi/id/product_uuid

ip -o address
frame addresses
ip -o link
frame links
ip -o -4 route
frame routes
routes=$(ip -o -6 route 2>/dev/null) || true
echo "$routes"
frame ipv6-routes
case $routes in *' proto ra '*)
    for link in $(echo "$routes" | sed -n 's/.* dev \([^ ]*\) proto ra .*/\1/p' | sort -u); do
        grep -qx 0 "/proc/sys/net/ipv6/conf/$link/accept_ra" || frame accepts-advertisements "$link"
    done
    ;;
esac
case $address in
    *:*) echo "$address" ;;
    *[!0-9.]*) getent "ahostsv$family" "$address" || true ;;
    *) echo "$address" ;;
esac
frame resolved
for file in /etc/resolv.conf /run/systemd/resolve/resolv.conf /run/NetworkManager/no-stub-resolv.conf; do
    show "resolver $file" "$file"
done

for program in containerd curl dockerd haproxy kubeadm kubectl kubelet nft openssl ping tar; do
    ! command -v "$program" >/dev/null || frame program "$program"
done
for unit in chronyd chrony systemd-timesyncd ntpd ntpsec ntp; do
    [ ! -e "/lib/systemd/system/$unit.service" ] || frame time-service "$unit"
done

for entry in format cluster node ca former-ca journal unproved peers settings upgrading former-node adopted programs; do
    show "record $entry" "$record/$entry"
done
for ticket in "$record"/tickets/*; do
    [ ! -e "$ticket" ] || frame ticket "${ticket##*/}"
done
[ ! -f /etc/kubernetes/pki/ca.crt ] || { cat /etc/kubernetes/pki/ca.crt && frame ca; }
if [ -f /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
    sed -n 's/^ *image: .*:v//p' /etc/kubernetes/manifests/kube-apiserver.yaml
    frame api-server
fi
[ ! -d "$record/before-change" ] || frame record before-change
for entry in cluster ca.crt version settings established; do
    show "etcd $entry" "/etc/kubewright-etcd/$entry"
done
[ ! -d /var/lib/kubewright-etcd/member ] || frame etcd data

$is_node || return 0
[ ! -e /etc/ufw/ufw.conf ] || ! grep -qx ENABLED=yes /etc/ufw/ufw.conf || frame firewall
! command -v firewall-cmd >/dev/null || ! systemctl -q is-active firewalld || frame firewall

# The rest matters only to a host that has yet to join.
if ! $is_thorough && [ -f "$record/ca" ] && [ -f /etc/kubernetes/kubelet.conf ] && [ ! -f "$record/journal" ]; then
    return 0
fi
for path in /etc/kubernetes/*.conf /etc/kubernetes/manifests/* /etc/kubernetes/pki/* /var/lib/etcd/*; do
    [ ! -e "$path" ] || [ "$path" = /var/lib/etcd/lost+found ] || { printf %s "$path" && frame leftover; }
done
for path in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
    [ ! -e "$path" ] || { printf %s "$path" && frame cni-config; }
done
if [ -f /etc/kubernetes/kubelet.conf ] && [ ! -f "$record/cluster" ]; then
    for path in /etc/kubernetes/kubelet.env /etc/etcd.env /etc/systemd/system/kubelet.service; do
        [ ! -f "$path" ] || frame foreign "$path"
    done
    ! grep -qsE 'crio\.sock|docker(d|shim)\.sock|--network-plugin' /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml || frame foreign runtime
fi
store=$containerd_root
until [ -d "$store/" ]; do store=${store%/*}; done
df -Pk "$store/" /var/lib
frame disks
ss -ltnp
frame listeners
! command -v kubelet >/dev/null || { kubelet --version && frame kubelet; } || true
! command -v containerd >/dev/null || { containerd --version && frame containerd; }
