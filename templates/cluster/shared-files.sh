# The files that every control plane has alike.

# on_the_host POD: turns each path inside the pod, a line each, into the host's.
on_the_host() {
    awk '
        FILENAME != "-" {
            if (sub(/^ *- /, "")) item++
            if ($1 ~ /^(name|mountPath|path):$/) { key = $1; sub(/^ *[^ ]+ +/, ""); gsub(/^"|\/?"?$/, ""); field[item, key] = $0 }
            next
        }
        {
            best = ""
            for (i = 1; i <= item; i++)
                if (length(field[i, "mountPath:"]) > length(best) && index($0 "/", field[i, "mountPath:"] "/") == 1) { best = field[i, "mountPath:"]; name = field[i, "name:"] }
            folder = best
            for (i = 1; i <= item; i++) if (best != "" && field[i, "name:"] == name && field[i, "path:"] != "") folder = field[i, "path:"]
            print folder substr($0, length(best) + 1)
        }' "$manifests/$1.yaml" -
}

# shared_files [PATH...]: the CAs, those, and whatever else a flag names. Leaf certificates name their host.
shared_files() {
    {
        for name in ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key; do
            echo "/etc/kubernetes/pki/$name"
        done
        printf '%s\n' "$etcd_home/ca.crt" "$etcd_home/ca.key" "$@"
        own='pki/(apiserver|apiserver-kubelet-client|front-proxy-client)\.|kubernetes/(controller-manager|scheduler)\.conf$|kubewright-etcd/client\.'
        [ ! -f "$manifests/etcd.yaml" ] || own="$own|pki/apiserver-etcd-client\\."
        for pod in $components; do
            sed -n '/-log-path=\|-log-file=/d; s/^ *- --[^=]*=//p' "$manifests/$pod.yaml" | tr ',:' '\n' | grep '^/' | on_the_host "$pod"
        done | grep -vE "$own"
    } | sort -u | while IFS= read -r path; do
        [ ! -f "$path" ] || printf '%s\n' "$path"
    done
}

# put_file PATH BASE64: it is private, unless it is a certificate.
put_file() {
    mkdir -p "${1%/*}"
    (umask 077 && printf '%s' "$2" | base64 -d >"$1.kubewright")
    case $1 in *.crt | *.pub) chmod 644 "$1.kubewright" ;; esac
    mv -f "$1.kubewright" "$1"
}

# put_users_file PATH BASE64: what it replaces is kept, if that was not ours.
put_users_file() {
    remember "$1"
    grep -qsxF -- "$1" "$record/files" || printf '%s\n' "$1" >>"$record/files"
    put_file "$@"
}

take_users_file_away() {
    grep -qsxF -- "$1" "$record/files" || return 0
    if [ -f "$record/originals$1" ]; then mv -f "$record/originals$1" "$1"; else rm -f "$1"; fi
    note files "$(grep -vxF -- "$1" "$record/files")"
}
