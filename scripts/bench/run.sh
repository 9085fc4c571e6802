#!/bin/bash
# Times whole commands, ours beside the peers' in ../shared/bench, on fresh Ubuntu stand-ins that
# share one mirror. RUNS and JOBS narrow it. Each job is a function, in the file of its name.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=$here/../..
peers=$root/../shared/bench
kubewright=$root/target/release/kubewright
runs=${RUNS:-5}
version=1.34.3

[ -d "$peers" ] || { echo "The peers' playbooks are not in $peers." >&2 && exit 1; }
if [ ! -x "$root/target/peers/bin/pyinfra" ]; then
    micromamba create --quiet --yes --prefix "$root/target/peers" --override-channels --channel conda-forge python=3.12 pip
    "$root/target/peers/bin/pip" install --quiet --root-user-action ignore ansible-core mitogen pyinfra
fi
PATH=$root/target/peers/bin:$PATH

# peer.sh looks for its inventory in $LAB.
LAB=$(mktemp -d)
export LAB
cd "$LAB"
trap 'jobs -p | xargs -r kill; timeout 300 "$kubewright" lab down &> /dev/null; rm -rf "$LAB"' EXIT

quietly() {
    timeout 900 "$@" &> log || { tail -n 30 log >&2 && echo "Failed: $*" >&2 && exit 1; }
}

# hosts INVENTORY: has its hosts running, and describes them to every contender.
hosts() {
    printf 'name: bench\n%s\n' "$1" > cluster.yaml
    quietly "$kubewright" lab up --closed --bare --roles
    # The playbook opens no firewall, and Ubuntu's is off unless someone turns it on. Everyone logs
    # in as root, because sudo slows the peers far more than it does us.
    quietly "$kubewright" exec -f bench.lab.yaml all -- 'test -e /root/.ssh/authorized_keys || {
        ufw disable && install -D -m 600 ~ops/.ssh/authorized_keys /root/.ssh/authorized_keys &&
        echo PermitRootLogin yes > /etc/ssh/sshd_config.d/00-0-bench.conf && systemctl restart ssh; }'
    sed -i 's/^  user: ops/  user: root/' bench.lab.yaml

    local mirror
    mirror=$(sed -n 's|^  images: http://\(.*\):5000|\1|p' bench.lab.yaml)
    sed -n 's/^  key: /IdentityFile /p; s/^  known_hosts: /UserKnownHostsFile /p; s/^  user: /User /p' bench.lab.yaml > ssh_config
    awk '/^control_planes:/ {print "[control_plane]"} /^(workers|hosts):/ {print "[workers]"}
        /^  n[0-9]+:/ {name = substr($1, 1, length($1) - 1)}
        /^    address:/ {print name, "ansible_host=" $2; print "Host", name "\n HostName", $2 >> "ssh_config"}' bench.lab.yaml > hosts.ini
    cat >> hosts.ini << END
[all:vars]
ansible_ssh_common_args=-F $LAB/ssh_config
version=$version
apt_source=deb [trusted=yes] http://$mirror/kubernetes/core:/stable:/v${version%.*}/deb/ /
registry=$mirror:5000
etcd_tag=3.5.16-0
pause_tag=3.10.1
END
}

cluster_of() {
    hosts "$(printf 'kubernetes: %s\ncontrol_planes: {n1: 192.0.2.1}\nworkers:\n  n[2:%s]: 192.0.2.[2:%s]' "$version" "$1" "$1")"
}

take_down() {
    quietly "$kubewright" lab down
}

# note WORK CONTENDER ARITHMETIC
note() {
    awk -v work="$1" -v who="$2" "BEGIN {printf \"%s\\t%s\\t%.4f\\n\", work, who, $3}" | tee -a timings >&2
}

# clock WORK CONTENDER COMMAND...
clock() {
    local started=$EPOCHREALTIME
    quietly "${@:3}"
    note "$1" "$2" "$EPOCHREALTIME - $started"
}

# measure WORK CONTENDER PLAYBOOK
measure() {
    case $2 in
        kubewright) clock "$1" "$2" "$kubewright" apply -y -f bench.lab.yaml ;;
        pyinfra) clock "$1" "$2" bash "$peers/peer.sh" pyinfra "$peers/steps_pyinfra.py" ;;
        ssh) clock "$1" "$2" bash "$here/bare-ssh.sh" ;;
        *) clock "$1" "$2" bash "$peers/peer.sh" "$2" "$peers/$3" ;;
    esac
}

. "$here/clusters.sh"
. "$here/steps.sh"
. "$here/crowd.sh"
. "$here/bundle.sh"
. "$here/offline.sh"
for job in ${JOBS:-offline clusters steps bundle}; do
    "$job"
done

echo
echo "Seconds, or MiB of memory, on $(nproc) cores: the median of $runs runs, the range, and the ratio to kubewright."
sort -t $'\t' -k 3,3n timings | awk -F '\t' -f "$here/table.awk" timings -
