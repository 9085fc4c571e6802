# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

offline() {
    local count role
    mkdir -p roles
    for role in r{0..9}; do cp -rT "$here/roles/forty-steps" "roles/$role"; done
    for count in 500 5000; do
        printf 'name: a\nkubernetes: 1.34\nnetwork: {pods: 10.128.0.0/9}\ncontrol_planes: {cp1: 192.0.2.1}\nworkers:\n  w[1:%s]: w[1:%s].invalid\nroles:\n' $((count - 1)){,} > "$count.yaml"
        printf '  - {role: %s, on: all}\n' r{0..9} >> "$count.yaml"
    done
    for _ in $(seq "$runs"); do
        briefly '--help' --help
        briefly 'check, 3 hosts' check -f "$root/inventories/mixed.yaml"
        briefly 'check, 500 hosts and ten roles' check -f 500.yaml
        briefly 'check, 5000 hosts and ten roles' check -f 5000.yaml
    done
}

# briefly WORK ARGUMENT...: with nothing around it, since starting `timeout` would count.
briefly() {
    local started=$EPOCHREALTIME
    "$kubewright" "${@:2}" > /dev/null
    note "$1" kubewright "$EPOCHREALTIME - $started"
}
