# The certificates that kubeadm does not look after: an external etcd's, and a kubelet's that has expired.

etcd_home=/etc/kubewright-etcd

# sign KEY SUBJECT EXTENSIONS DAYS OPTION...: prints a certificate. The options say who signs it.
sign() (
    key=$1 subject=$2 days=$4 extensions=$(mktemp -p /run/kubewright)
    trap 'rm -f "$extensions"' EXIT
    printf '%s\n' "$3" >"$extensions"
    shift 4
    umask 077
    [ -s "$key" ] || { openssl genrsa -out "$key.new" 2048 2>/dev/null && mv "$key.new" "$key"; }
    openssl req -new -key "$key" -subj "$subject" |
        openssl x509 -req -sha256 -days "$days" -set_serial "0x$(openssl rand -hex 15)" -extfile "$extensions" "$@"
)

# issue CA NAME SUBJECT USES [NAMES]: makes NAME.crt, for a year. Its key stays, so that the two always match.
issue() {
    sign "$2.key" "$3" "basicConstraints=critical,CA:FALSE
keyUsage=critical,digitalSignature,keyEncipherment
extendedKeyUsage=$4
authorityKeyIdentifier=keyid
${5:+subjectAltName=$5}" 365 -CA "$1.crt" -CAkey "$1.key" >"$2.new" && mv "$2.new" "$2.crt"
}

make_etcd_ca() {
    mkdir -p "$etcd_home"
    sign "$etcd_home/ca.key" /CN=etcd-ca 'basicConstraints=critical,CA:TRUE
keyUsage=critical,digitalSignature,keyCertSign
subjectKeyIdentifier=hash' 3650 -signkey "$etcd_home/ca.key" >"$etcd_home/ca.new" && mv "$etcd_home/ca.new" "$etcd_home/ca.crt"
}

# etcd reads its certificates at each new connection, so it need not restart.
issue_etcd_certificates() {
    [ -f "$etcd_home/ca.key" ] || return 0
    issue "$etcd_home/ca" "$etcd_home/client" /CN=kube-apiserver-etcd-client clientAuth
    [ ! -f "$etcd_home/names" ] || issue "$etcd_home/ca" "$etcd_home/member" /CN=etcd serverAuth,clientAuth "$(cat "$etcd_home/names")"
}
