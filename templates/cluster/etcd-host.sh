# A member of the external etcd, on this host.

etcd_data=/var/lib/kubewright-etcd
etcd_programs=/opt/kubewright-etcd

# unpack_etcd ARCHIVE: a running member keeps its old program until it restarts.
unpack_etcd() {
    rm -rf "$etcd_programs.new"
    mkdir -p "$etcd_programs" "$etcd_programs.new"
    tar -xzf "$1" -C "$etcd_programs.new" --no-same-owner --strip-components 1
    mv -f "$etcd_programs.new"/etcd* "$etcd_programs"
    rm -rf "$etcd_programs.new" "$1"
}

# configure_member CLUSTER NAME HOST NAMES MEMBERS new|existing, where HOST is as a URL has it.
configure_member() {
    rm -f "$etcd_home/settings" "$etcd_home/established"
    echo "$1" >"$etcd_home/cluster"
    echo "$4" >"$etcd_home/names"
    issue_etcd_certificates
    cat >"$etcd_home/settings.new" <<END
# Written by kubewright.
ETCD_NAME=$2
ETCD_DATA_DIR=$etcd_data
ETCD_LISTEN_CLIENT_URLS=https://127.0.0.1:2379,https://$3:2379
ETCD_ADVERTISE_CLIENT_URLS=https://$3:2379
ETCD_LISTEN_PEER_URLS=https://$3:2380
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://$3:2380
ETCD_LISTEN_METRICS_URLS=http://127.0.0.1:2381
ETCD_INITIAL_CLUSTER=$5
ETCD_INITIAL_CLUSTER_STATE=$6
ETCD_INITIAL_CLUSTER_TOKEN=$1
ETCD_SNAPSHOT_COUNT=10000
ETCD_CLIENT_CERT_AUTH=true
ETCD_TRUSTED_CA_FILE=$etcd_home/ca.crt
ETCD_CERT_FILE=$etcd_home/member.crt
ETCD_KEY_FILE=$etcd_home/member.key
ETCD_PEER_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE=$etcd_home/ca.crt
ETCD_PEER_CERT_FILE=$etcd_home/member.crt
ETCD_PEER_KEY_FILE=$etcd_home/member.key
END
    sync "$etcd_home"/*
    mv "$etcd_home/settings.new" "$etcd_home/settings"
}

start_member() {
    systemctl -q enable kubewright-etcd
    systemctl restart kubewright-etcd
}

# await_member VERSION: until it is part of a quorum.
await_member() {
    ends=$(($(date +%s) + 120))
    until curl -q -fs --noproxy '*' --max-time 5 -o /dev/null http://127.0.0.1:2381/health; do
        if [ "$(date +%s)" -ge "$ends" ]; then
            journalctl --no-pager -q -o cat -n 4 -u kubewright-etcd >&2
            echo "etcd has no quorum after 120 s" >&2
            return 1
        fi
        sleep 0.3
    done
    echo "$1" >"$etcd_home/version"
    : >"$etcd_home/established"
}
