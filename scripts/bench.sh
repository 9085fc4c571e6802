#!/bin/bash
# Times whole commands, ours beside the peers' in ../shared/bench, on fresh Ubuntu stand-ins that
# share one mirror. RUNS and CONTENDERS narrow it.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
peers=$root/../shared/bench
kubewright=$root/target/release/kubewright
runs=${RUNS:-3}
read -ra contenders <<< "${CONTENDERS:-kubewright mitogen ansible}"
version=1.34.3

[ -d "$peers" ] || { echo "The peers' playbooks are not in $peers." >&2 && exit 1; }
if [ ! -x "$root/target/peers/bin/pyinfra" ]; then
    micromamba create --quiet --yes --prefix "$root/target/peers" --override-channels --channel conda-forge python=3.12 pip
    "$root/target/peers/bin/pip" install --quiet ansible-core mitogen pyinfra
fi
PATH=$root/target/peers/bin:$PATH

# peer.sh looks for its inventory in $LAB.
LAB=$(mktemp -d)
export LAB
cd "$LAB"
trap 'timeout 300 "$kubewright" lab down &> /dev/null; rm -rf "$LAB"' EXIT

quietly() {
    timeout 900 "$@" &> log || { tail -n 30 log >&2 && echo "Failed: $*" >&2 && exit 1; }
}

# hosts N: has hosts n1 to nN running, and describes them to every contender.
hosts() {
    printf 'name: bench\nkubernetes: %s\ncontrol_planes: {n1: 192.0.2.1}\nworkers:\n  n[2:%s]: 192.0.2.[2:%s]\n' "$version" "$1" "$1" > cluster.yaml
    quietly "$kubewright" lab up --closed --bare
    # The playbook opens no firewall, and Ubuntu's is off unless someone turns it on.
    quietly "$kubewright" exec -f bench.lab.yaml all -- 'grep -qx ENABLED=no /etc/ufw/ufw.conf || ufw disable'

    local mirror
    mirror=$(sed -n 's|^  images: http://\(.*\):5000|\1|p' bench.lab.yaml)
    sed -n 's/^  key: /IdentityFile /p; s/^  known_hosts: /UserKnownHostsFile /p; s/^  user: /User /p' bench.lab.yaml > ssh_config
    awk '/^control_planes:/ {print "[control_plane]"} /^workers:/ {print "[workers]"}
        /^  n[0-9]+:/ {name = substr($1, 1, length($1) - 1)}
        /^    address:/ {print name, "ansible_host=" $2; print "Host", name "\n HostName", $2 >> "ssh_config"}' bench.lab.yaml > hosts.ini
    cat >> hosts.ini << END
[all:vars]
ansible_become=true
ansible_ssh_common_args=-F $LAB/ssh_config
version=$version
apt_source=deb [trusted=yes] http://$mirror/kubernetes/core:/stable:/v${version%.*}/deb/ /
registry=$mirror:5000
etcd_tag=3.5.16-0
pause_tag=3.10.1
END
}

# measure WORK CONTENDER
measure() {
    local started=$EPOCHREALTIME
    if [ "$2" = kubewright ]; then
        quietly "$kubewright" apply -y -f bench.lab.yaml
    else
        quietly bash "$peers/peer.sh" "$2" "$peers/cluster.yml"
    fi
    awk -v work="$1" -v who="$2" -v seconds="$EPOCHREALTIME" -v started="$started" \
        'BEGIN {printf "%s\t%s\t%.2f\n", work, who, seconds - started}' | tee -a timings >&2
}

for _ in $(seq "$runs"); do
    for contender in "${contenders[@]}"; do
        hosts 4
        measure 'New cluster of 4' "$contender"
        # Lets the new cluster's own start-up work die down.
        sleep 10
        measure 'Unchanged cluster of 4' "$contender"
        hosts 5
        measure 'Add a fifth node' "$contender"
        quietly "$kubewright" lab down
    done
done

echo
echo "Seconds on $(nproc) cores: the median of $runs runs, the range, and the ratio to kubewright."
sort -t $'\t' -k 3,3n timings | awk -F '\t' '
    function median(key,    n) { n = count[key]; return (time[key, int((n + 1) / 2)] + time[key, int(n / 2) + 1]) / 2 }
    NR == FNR { if (!seen[$1, $2]++) order[++rows] = $1 SUBSEP $2; next }
    { time[$1, $2, ++count[$1, $2]] = $3 }
    END {
        for (row = 1; row <= rows; row++) {
            key = order[row]
            split(key, part, SUBSEP)
            ours = median(part[1] SUBSEP "kubewright")
            printf "%-28s %-11s %6.2f  (%.2f to %.2f)  %s\n", part[1], part[2], median(key), time[key, 1], time[key, count[key]],
                ours ? sprintf("%.1fx", median(key) / ours) : ""
        }
    }' timings - | sort -s -k 1,2
