# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

steps() {
    local contender
    hosts "$(printf 'folder: %s\nroles: [{role: forty-steps, on: all}]\nhosts:\n  n[1:20]: 192.0.2.[1:20]' "$here")"
    for _ in $(seq "$runs"); do
        for contender in ${CONTENDERS:-kubewright ssh pyinfra mitogen}; do
            forty_steps '40 steps on 20 hosts' "$contender"
        done
    done
    add_delay
    for _ in $(seq "$runs"); do
        forty_steps 'The same, 50 ms away' kubewright
        forty_steps 'The same, 50 ms away' ssh
    done
    kill %%
    take_down
}

# forty_steps WORK CONTENDER
forty_steps() {
    quietly "$kubewright" exec -f bench.lab.yaml all -- rm -rf /srv/bench /var/lib/kubewright
    measure "$1, first run" "$2" steps.yml
    measure "$1, second run" "$2" steps.yml
    # Everyone must have done the same work.
    # shellcheck disable=SC2016 # for the hosts to expand
    quietly "$kubewright" exec -f bench.lab.yaml all -- 'test "$(find /srv/bench -type f | wc -l)" = 30 && grep -x n=9 /srv/bench/9/lines'
}

# From here on, our ssh and the bare one go through the relay.
add_delay() {
    local addresses address
    mapfile -t addresses < <(sed -n 's/^    address: //p' bench.lab.yaml)
    python "$here/delay.py" "${addresses[@]}" &> relayed &
    until grep -q ready relayed; do kill -0 $! && sleep 0.1; done
    sed -i 's/^ HostName 172\(.*\)/ HostName 127\1\n Port 2250\n HostKeyAlias 172\1/' ssh_config
    for address in "${addresses[@]}"; do
        printf 'Host %s\n HostName 127%s\n Port 2250\n HostKeyAlias %s\n' "$address" "${address#172}" "$address"
    done >> "$(sed -n 's/^  config: //p' bench.lab.yaml)"
}
