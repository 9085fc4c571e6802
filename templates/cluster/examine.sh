# What `doctor` wants to know of a node. It changes nothing, needs no API, and ends within seconds.
# Its arguments are the probes to send: "tcp ADDRESS PORT" or "ping ADDRESS BYTES".
set +e
out=$kw_dir/examination
rm -rf "$out"
mkdir "$out"

# aside LABEL COMMAND...: runs it in the background, for a frame at the end.
aside() {
    label=$1
    shift
    "$@" >"$out/$label" 2>/dev/null &
}

probe() {
    if [ "$1" = tcp ]; then
        # That is time for two tries.
        # shellcheck disable=SC2016 # for bash to expand
        ! command -v bash >/dev/null || timeout 2 bash -c ': </dev/tcp/"$0"/"$1"' "$2" "$3"
    else
        ! command -v ping >/dev/null || ping -n -q -c 1 -i 0.3 -w 2 -M 'do' -s "$3" "$2" >/dev/null
    fi || echo failed
}

# What the kubelet runs with, as NAME=VALUE. Flags come last, because they win.
kubelet_settings() {
    sed -nE 's/^(cgroupDriver|resolvConf|failSwapOn|containerRuntimeEndpoint): *"?([^"]*)"?/\1=\2/p' /var/lib/kubelet/config.yaml
    cat /var/lib/kubelet/kubeadm-flags.env /etc/kubernetes/kubelet.env /etc/default/kubelet /etc/sysconfig/kubelet | grep -v '^ *#' |
        grep -oE -- '--(node-ip|resolv-conf|cgroup-driver|fail-swap-on|container-runtime-endpoint|network-plugin)=[^ "]*' |
        sed 's/^--//; s/^resolv-conf/resolvConf/; s/^cgroup-driver/cgroupDriver/; s/^fail-swap-on/failSwapOn/; s/^container-runtime-endpoint/containerRuntimeEndpoint/'
}

# Only these keys leave the host: the rest may hold a registry's password.
runtime_and_network() {
    dump=$(timeout 10 containerd config dump | tr -d "\"'[]," | sed -nE 's/^ *(sandbox_image|sandbox|SystemdCgroup|bin_dirs?|conf_dir) = (.+)/\1=\2/p')
    echo "$dump"
    conf_dir=$(echo "$dump" | sed -n 's/^conf_dir=//p')
    for file in "${conf_dir:-/etc/cni/net.d}"/*; do
        case $file in *.conf | *.conflist | *.json) echo "config=$file" ;; *) continue ;; esac
        [ -z "${first:-}" ] || continue
        first=$file
        echo "age=$(($(date +%s) - $(stat -c %Y "$file")))"
        grep -oE '"type" *: *"[^"]+"' "$file" | cut -d '"' -f 4 | while read -r program; do
            found=missing
            for folder in $(echo "$dump" | sed -n 's/^bin_dirs\?=//p' | grep . || echo /opt/cni/bin); do [ ! -x "$folder/$program" ] || found=program; done
            echo "$found=$program"
        done
    done
}

# systemd's own UnitFileState is only as new as its last reload.
describe_unit() {
    systemctl show -p ActiveState "$1"
    echo "UnitFileState=$(systemctl is-enabled "$1" 2>/dev/null)"
}

# Whether each has a proxy, and its exceptions. The proxy's own address may hold a password.
proxies() {
    for unit in kubelet containerd; do
        tr '\0' '\n' <"/proc/$(systemctl show -p MainPID "$unit" | cut -d = -f 2)/environ" | sed "s/^/$unit /"
    done
    sed -n '/name: .*_\(proxy\|PROXY\)$/{N; s/.*name: \(.*\)\n *value: *"\?\([^"]*\)"\?/kube-apiserver \1=\2/p}' "$manifests/kube-apiserver.yaml"
}

errors_of() {
    journalctl --no-pager -q -o cat -n 150 -u "$1" | grep -vE '^(Flag |I[0-9]|\s)|level=(info|debug)' | cut -c 1-600 | tail -n 25
}

last_words() {
    # shellcheck disable=SC2012 # these names are plain
    for log in $(ls -t /var/log/pods/kube-system_"$1"-*/*/*.log | head -n 2); do
        # The newest container may have yet to say anything.
        [ -s "$log" ] || continue
        tail -n 400 "$log" | cut -d ' ' -f 4- | grep -vE '^([I ]|$)|"level":"info"' | cut -c 1-600 | tail -n 8
        break
    done
}

server=$(sed -n 's#^ *server: *https://##p' /etc/kubernetes/kubelet.conf 2>/dev/null)
[ -z "$server" ] || aside server-is-silent probe tcp "$(echo "${server%:*}" | tr -d '[]')" "${server##*:}"
# shellcheck disable=SC2086 # three words
for each; do aside "probe $each" probe $each; done
aside runtime runtime_and_network
if systemctl -q is-active containerd; then
    aside cri eval '{ timeout 10 ctr plugins ls && echo answered; } | grep -wE "cri|answered"'
    aside images eval '{ timeout 10 ctr -n k8s.io images ls -q && echo answered; } | grep -v sha256:'
fi
aside proxies eval 'proxies | sed -nE "s/^(\S+) (https_proxy|HTTPS_PROXY)=.+/\1=proxied/p; s/^(\S+) (no_proxy|NO_PROXY)=/\1-exceptions=/p"'
aside forward eval 'iptables -w 2 -S | grep -vE "^-N|^-A (cali|KUBE-|ufw-.*(input|output))" | head -n 1000'
for unit in kubelet containerd; do
    aside "unit $unit" describe_unit "$unit"
    aside "log $unit" errors_of "$unit"
done
for pod in etcd $components; do
    [ ! -f "$manifests/$pod.yaml" ] || aside "log $pod" last_words "$pod"
done

settings=$(kubelet_settings 2>/dev/null)
echo "$settings"
for pair in kube-apiserver:advertise-address kube-apiserver:service-cluster-ip-range kube-controller-manager:cluster-cidr; do
    flag_of "${pair%:*}" "${pair#*:}" | sed "s/^/${pair#*:}=/"
done
frame settings
resolver=$(echo "$settings" | sed -n 's/^resolvConf=//p' | tail -n 1)
! cat "${resolver:-/etc/resolv.conf}" 2>/dev/null || frame resolver
echo "$server"
frame server
tail -n +2 /proc/swaps
frame swaps
(cd /proc/sys/net && grep -Hs '' ipv4/ip_forward bridge/bridge-nf-call-iptables) | tr : =
frame sysctls
ip -o route
frame routes
leaves 2>/dev/null
frame certificates
sed '/^-----END CERTIFICATE/q' "$kubelet_identity" 2>/dev/null
frame certificates kubelet
cat /etc/kubernetes/pki/ca.crt 2>/dev/null
frame certificates ca

wait
for file in "$out"/*; do
    cat "$file"
    frame "${file##*/}"
done
rm -r "$out"
