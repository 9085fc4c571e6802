# Gives a control plane new settings, and puts the old ones back if it does not come up with them.
# Takes: settings, stale (the pods that read a file that changes), remade (the certificates whose names
# change), restarts_etcd, gone (paths, a line each), and the function put_files. Its arguments are the files' paths.

kept=$record/before-change

keep() {
    rm -rf "$kept.part"
    mkdir -m 700 "$kept.part"
    for path in "$@" "$manifests"/etcd.yaml "$manifests"/kube-*.yaml /etc/kubernetes/pki/apiserver.* /etc/kubernetes/pki/etcd/server.* /etc/kubernetes/pki/etcd/peer.*; do
        if [ -f "$path" ]; then cp -p --parents "$path" "$kept.part"; else printf '%s\n' "$path" >>"$kept.part/absent"; fi
    done
    sync -f "$kept.part" 2>/dev/null || sync
    mv "$kept.part" "$kept"
}

copy_back() {
    (cd "$kept" && find . -mindepth 2 -type f) | while IFS= read -r path; do
        [ "$(cksum <"$kept/$path")" != "$(cksum 2>/dev/null <"/$path")" ] || continue
        # The kubelet passes over names that start with a dot.
        cp -p "$kept/$path" "/${path%/*}/.kubewright" && mv -f "/${path%/*}/.kubewright" "/$path" || return
    done
    [ ! -f "$kept/absent" ] || while IFS= read -r path; do rm -f "$path"; done <"$kept/absent"
}

# put_back STALE
put_back() {
    replace_pods "$([ ! -f "$manifests/etcd.yaml" ] || echo etcd) $components" "$1" copy_back && await_control_plane && rm -r "$kept"
}

remake_certificates() {
    for name in $remade; do
        rm -f "/etc/kubernetes/pki/$(echo "$name" | tr - /)".crt "/etc/kubernetes/pki/$(echo "$name" | tr - /)".key
        phase certs "$name" || return
    done
}

write_components() {
    put_files && phase control-plane all
}

change() {
    remake_certificates || return
    ! $restarts_etcd || replace_pods etcd '' phase etcd local || return
    replace_pods "$components" "$stale" write_components && await_control_plane
}

write_configuration
[ ! -d "$kept" ] || put_back "$components" || true
[ -d "$kept" ] || keep "$@"
if ! change; then
    if put_back "$stale" 2>"$kw_dir/putting-back"; then frame put-back; else cat "$kw_dir/putting-back" >&2; fi
    exit 1
fi
note settings "$settings"
rm -r "$kept"
echo "$gone" | while IFS= read -r path; do [ -z "$path" ] || take_users_file_away "$path"; done
