# Images that we bring.

images() {
    timeout 1500 ctr -n k8s.io images "$@"
}

# Each one's name, and its digest if a bundle brought it.
list_images() {
    images ls >"$kw_dir/images"
    awk 'NR > 1 {print $1 (/kubewright=bundle/ ? " " $3 : "")}' "$kw_dir/images"
}

# load INDEX FILE...: each FILE is named by its digest.
load() {
    layout=$record/cargo/layout
    rm -rf "$layout"
    mkdir -p "$layout/blobs/sha256"
    echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
    printf '%s' "$1" >"$layout/index.json"
    shift
    ln "$@" "$layout/blobs/sha256"
    itself=
    ctr --version | grep -qE ' v?1\.' || itself=--local
    tar -cf - -C "$layout" . | images import $itself - >&2
    rm -rf "$layout" "$@"
}

# There is no registry to get them from again, so the kubelet must not collect them.
pin() {
    pinned=$(images ls -q labels.kubewright==bundle)
    for image; do
        echo "$pinned" | grep -qxF "$image" || images label "$image" io.cri-containerd.pinned=pinned kubewright=bundle >/dev/null
    done
}

unpin_all_but() {
    for image in $(images ls -q labels.kubewright==bundle | grep -vxF "$(printf '%s\n' "$@")"); do
        images label "$image" io.cri-containerd.pinned= kubewright= >/dev/null
    done
}
