# Renewing this host's certificates, under the same CAs. It needs no API server.

# Prints every certificate that `renew` renews.
leaves() {
    for leaf in /etc/kubernetes/pki/apiserver.crt /etc/kubernetes/pki/apiserver-kubelet-client.crt /etc/kubernetes/pki/front-proxy-client.crt \
        "$etcd_home/client.crt" "$etcd_home/member.crt"; do
        [ ! -f "$leaf" ] || cat "$leaf"
    done
    [ ! -f "$manifests/etcd.yaml" ] || cat /etc/kubernetes/pki/apiserver-etcd-client.crt /etc/kubernetes/pki/etcd/server.crt /etc/kubernetes/pki/etcd/peer.crt
    for config in /etc/kubernetes/admin.conf /etc/kubernetes/controller-manager.conf /etc/kubernetes/scheduler.conf; do
        [ ! -f "$config" ] || sed -n 's/^ *client-certificate-data: //p' "$config" | base64 -d
    done
}

# Whether one of them is in its last 30 days.
is_due() {
    leaves | (
        while read -r line; do
            pem="${pem:-}$line
"
            [ "$line" = '-----END CERTIFICATE-----' ] || continue
            echo "$pem" | openssl x509 -noout -checkend $((30 * 86400)) >/dev/null || exit 0
            pem=
        done
        exit 1
    )
}

renew() {
    issue_etcd_certificates
    [ ! -f "$manifests/kube-apiserver.yaml" ] || env no_proxy='*' NO_PROXY='*' timeout 300 kubeadm certs renew all >&2
}

# etcd is left running: it reads its certificates at each new connection, and quorum may need it.
restart_after_renewal() {
    [ ! -f "$manifests/kube-apiserver.yaml" ] || replace_pods "$components" "$components" true
}

kubelet_identity=/var/lib/kubelet/pki/kubelet-client-current.pem

# kubelet_identity_for NODE: prints a new certificate and key.
kubelet_identity_for() {
    issue /etc/kubernetes/pki/ca "$kw_dir/kubelet" "/O=system:nodes/CN=system:node:$1" clientAuth
    cat "$kw_dir/kubelet.crt" "$kw_dir/kubelet.key"
    rm "$kw_dir/kubelet.crt" "$kw_dir/kubelet.key"
}

# take_kubelet_identity TEXT
take_kubelet_identity() {
    file=${kubelet_identity%/*}/kubelet-client-$(date +%F-%H-%M-%S).pem
    (umask 077 && printf '%s' "$1" >"$file")
    ln -sfn "$file" "$kubelet_identity"
    systemctl restart kubelet
}
