# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

# Each of these hosts is only an sshd with a port and mounts of its own, all on one lab host.
crowd() {
    local address count
    hosts 'hosts: {n1: 192.0.2.1}'
    address=$(sed -n 's/^    address: //p' bench.lab.yaml)
    # shellcheck disable=SC2016 # for the host to expand
    quietly "$kubewright" exec -f bench.lab.yaml n1 -- 'mkdir -p /var/lib/kubewright; for n in $(seq 200); do
        systemd-run -q -p TemporaryFileSystem="/run/kubewright /var/lib/kubewright /srv" /usr/sbin/sshd -D -o PidFile=none -p $((3000 + n))
    done; until [ "$(ss -Hltn4 "sport > 3000" | grep -c 0.0.0.0:3)" = 200 ]; do sleep 1; done'
    for _ in $(seq "$runs"); do
        for count in 50 200; do
            list_crowd "$count" "host: $address"
            quietly "$kubewright" exec -f crowd.yaml all -- 'rm -rf /srv/bench /var/lib/kubewright/*'
            clock "40 steps on $count hosts" kubewright "$kubewright" apply -y -f crowd.yaml
        done
        weigh_crowd
        list_crowd 200 "host: 127.0.0.1, jump: root@$address"
        quietly "$kubewright" exec -f crowd.yaml all -- 'rm -rf /srv/bench /var/lib/kubewright/*'
        clock '40 steps on 200 hosts, through a jump host' kubewright "$kubewright" apply -y -f crowd.yaml
    done
    take_down
}

# list_crowd COUNT SSH
list_crowd() {
    local n
    {
        printf 'folder: %s\nroles: [{role: forty-steps, on: all}]\n' "$here"
        sed -n '/^ssh:/,/^  config:/p' bench.lab.yaml
        echo hosts:
        for n in $(seq "$1"); do echo "  n$n: {address: 127.0.1.$n, ssh: {$2, port: $((3000 + n))}}"; done
    } > crowd.yaml
}

# The most that our process has, and that it has with its ssh masters, which share their pages.
weigh_crowd() {
    local run own=0 all=0 now
    "$kubewright" apply -y -f crowd.yaml &> log &
    run=$!
    while now=$(awk '/^VmHWM/ {print $2}' "/proc/$run/status" 2> /dev/null) && [ -n "$now" ]; do
        own=$now
        now=$({ echo "$run"; pgrep -f '^ssh.* /tmp/kubewright-[^ ]*/socket' || true; } | sed 's|.*|/proc/&/smaps_rollup|' |
            { xargs cat 2> /dev/null || true; } | awk '/^Pss:/ {sum += $2} END {print sum + 0}')
        all=$((now > all ? now : all))
        sleep 0.3
    done
    wait "$run"
    note '200 hosts, MiB' kubewright "$own / 1024"
    note '200 hosts, MiB' 'with ssh masters' "$all / 1024"
}
