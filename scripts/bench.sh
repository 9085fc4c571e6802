#!/bin/bash
# Times whole commands, ours beside the peers' in ../shared/bench, on fresh Ubuntu stand-ins that
# share one mirror. RUNS and JOBS narrow it.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
peers=$root/../shared/bench
kubewright=$root/target/release/kubewright
runs=${RUNS:-3}
read -ra jobs <<< "${JOBS:-$(echo clusters:{kubewright,mitogen,ansible} steps:{kubewright,pyinfra,mitogen} bundle:kubewright)}"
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
trap 'timeout 300 "$kubewright" lab down &> /dev/null; rm -rf "$LAB"' EXIT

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
        echo PermitRootLogin yes > /etc/ssh/sshd_config.d/00-0-bench.conf && systemctl reload ssh; }'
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

# measure WORK CONTENDER PLAYBOOK
measure() {
    local started=$EPOCHREALTIME
    case $2 in
        kubewright) quietly "$kubewright" apply -y -f bench.lab.yaml ;;
        pyinfra) quietly bash "$peers/peer.sh" pyinfra "$peers/steps_pyinfra.py" ;;
        *) quietly bash "$peers/peer.sh" "$2" "$peers/$3" ;;
    esac
    note "$1" "$2" "$EPOCHREALTIME - $started"
}

# note WORK CONTENDER ARITHMETIC
note() {
    awk -v work="$1" -v who="$2" "BEGIN {printf \"%s\\t%s\\t%.2f\\n\", work, who, $3}" | tee -a timings >&2
}

clusters() {
    cluster_of 4
    measure 'New cluster of 4' "$1" cluster.yml
    # Lets the new cluster's own start-up work die down.
    sleep 10
    measure 'Unchanged cluster of 4' "$1" cluster.yml
    cluster_of 5
    measure 'Add a fifth node' "$1" cluster.yml
}

steps() {
    hosts "$(printf 'folder: %s\nroles: [{role: forty-steps, on: all}]\nhosts:\n  n[1:20]: 192.0.2.[1:20]' "$root/scripts")"
    measure '40 steps on 20 hosts, first run' "$1" steps.yml
    measure '40 steps on 20 hosts, second run' "$1" steps.yml
    # Everyone must have done the same work.
    # shellcheck disable=SC2016 # for the hosts to expand
    quietly "$kubewright" exec -f bench.lab.yaml all -- 'test "$(find /srv/bench -type f | wc -l)" = 30 && grep -x n=9 /srv/bench/9/lines'
}

# A registry of one image, `big`, with a layer of 2 GiB that does not compress.
make_big_image() (
    mkdir -p registry/v2/big/{blobs,manifests} && cd registry/v2/big
    head -c 2G /dev/urandom > noise && tar --create --remove-files --file layer noise
    layer=sha256:$(sha256sum < layer | cut -c 1-64)
    echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"$layer\"]}}" > config
    config=sha256:$(sha256sum < config | cut -c 1-64)
    types=application/vnd.oci.image
    echo "{\"schemaVersion\": 2, \"config\": {\"mediaType\": \"$types.config.v1+json\", \"digest\": \"$config\", \"size\": $(wc -c < config)},
        \"layers\": [{\"mediaType\": \"$types.layer.v1.tar\", \"digest\": \"$layer\", \"size\": $(wc -c < layer)}]}" > manifests/latest
    ln layer "blobs/$layer" && ln config "blobs/$config"
)

# When the last run's progress first said this, in seconds from its start.
said_at() {
    sed -n "/$1/{s/^\\[ *\\([0-9.]*\\)s.*/\\1/p; q}" log
}

bundle() {
    [ -d registry ] || make_big_image
    cluster_of 2
    quietly "$kubewright" apply -y -f bench.lab.yaml --limit n1
    timeout 600 python -u -m http.server --bind 127.0.0.1 --directory registry 0 &> served &
    local server=$! port started
    until port=$(grep -oP 'port \K[0-9]+' served); do sleep 0.1; done
    sed "s|^sources:|&\n  bundle: big.tar\n  mirrors: {bench.test: 'http://127.0.0.1:$port'}|" bench.lab.yaml > offline.yaml
    rm -rf cache big.tar
    XDG_CACHE_HOME=$LAB/cache quietly /usr/bin/time -o used -f '%e %M' "$kubewright" bundle -f offline.yaml --output big.tar --image bench.test/big
    kill "$server"
    note 'Write a 2 GiB bundle' "$1" "$(cut -d ' ' -f 1 used)"
    note 'Write a 2 GiB bundle, MiB' "$1" "$(cut -d ' ' -f 2 used) / 1024"

    # Both start with nothing waiting for the disk.
    sync && started=$EPOCHREALTIME
    quietly ssh -F ssh_config n2 'cat > /var/lib/pushed' < registry/v2/big/layer
    note 'Push 2 GiB' 'ssh and cat' "$EPOCHREALTIME - $started"
    quietly ssh -F ssh_config n2 'rm /var/lib/pushed; sync'
    quietly /usr/bin/time -o used -f %M "$kubewright" apply -y -f offline.yaml
    note 'Push 2 GiB' "$1" "$(said_at 'images: load them') - $(said_at 'receive the images')"
    note 'Push 2 GiB, MiB' "$1" "$(cat used) / 1024"
    note 'Check it and plan, before that' "$1" "$(said_at 'Changing the cluster')"
}

for _ in $(seq "$runs"); do
    for job in "${jobs[@]}"; do
        "${job%:*}" "${job#*:}"
        quietly "$kubewright" lab down
    done
done

echo
echo "Seconds, or MiB of memory, on $(nproc) cores: the median of $runs runs, the range, and the ratio to kubewright."
sort -t $'\t' -k 3,3n timings | awk -F '\t' '
    function median(key,    n) { n = count[key]; return (time[key, int((n + 1) / 2)] + time[key, int(n / 2) + 1]) / 2 }
    NR == FNR { if (!seen[$1, $2]++) order[++rows] = $1 SUBSEP $2; next }
    { time[$1, $2, ++count[$1, $2]] = $3 }
    END {
        for (row = 1; row <= rows; row++) {
            key = order[row]
            split(key, part, SUBSEP)
            ours = median(part[1] SUBSEP "kubewright")
            printf "%-33s %-11s %6.2f  (%.2f to %.2f)  %s\n", part[1], part[2], median(key), time[key, 1], time[key, count[key]],
                ours ? sprintf("%.1fx", median(key) / ours) : ""
        }
    }' timings - | sort -s -t '|' -k 1.1,1.33
