# Making room for a backup, and putting its snapshot in place. Takes: stamp.

# move_aside FOLDER PATH...: keeps those of its entries in a folder beside it. It may be a mount point itself.
move_aside() {
    aside=$1-before-$stamp
    shift
    for entry; do
        if [ ! -e "$entry" ] || [ "${entry##*/}" = lost+found ]; then continue; fi
        (umask 077 && mkdir -p "$aside")
        mv "$entry" "$aside"
    done
    [ ! -d "$aside" ] || echo "$aside"
}

# set_control_plane_aside CLUSTER ETCD_FOLDER: prints where the old files are. The node's other pods run on.
set_control_plane_aside() {
    note cluster "$1"
    note journal restore
    systemctl stop kubelet 2>/dev/null || true
    if systemctl -q is-active containerd; then
        stop "$(for pod in $components etcd; do containers_of "$pod"; done)"
    fi
    cluster_files=$(printf '/etc/kubernetes/%s\n' pki admin.conf super-admin.conf kubelet.conf controller-manager.conf scheduler.conf)
    # shellcheck disable=SC2046,SC2086 # plain words
    move_aside /etc/kubernetes $cluster_files $(printf "$manifests/%s.yaml\\n" $components etcd)
    [ -z "$2" ] || move_aside "$2" "$2/member"
    # The kubelet's own certificate is made anew, and so is what it was issued for.
    rm -rf /var/lib/kubelet/pki/kubelet-client-* "$record/before-change" "$record/upgrading" "$record/ca"
}

set_member_aside() {
    systemctl -q disable --now kubewright-etcd 2>/dev/null || true
    rm -f "$etcd_home/settings" "$etcd_home/established"
    move_aside "$etcd_data" "$etcd_data"/*
}

# from_image PROGRAM ARGUMENT...: runs a program of the etcd image, with $record and $folder in reach.
from_image() {
    timeout 900 ctr -n k8s.io run --rm --cgroup '' --mount "type=bind,src=$record/cargo,dst=$record/cargo,options=rbind:ro" \
        --mount "type=bind,src=$folder,dst=$folder,options=rbind:rw" "$(grep /etcd: "$record/images")" "kubewright-restore-$$" "$@"
}

from_release() {
    program=$etcd_programs/$1
    shift
    [ -x "$program" ] && timeout 900 "$program" "$@"
}

# find_restorer FOLDER: sets $restorer. etcd 3.6 left this to etcdutl, which the first images of it lack.
find_restorer() {
    folder=$1
    (umask 077 && mkdir -p "$folder" "$record/cargo")
    for restorer in 'from_release etcdutl' 'from_release etcdctl' 'from_image etcdutl' 'from_image etcdctl'; do
        options=$($restorer snapshot restore --help 2>&1) || continue
        case $options in *--initial-advertise-peer-urls*) return 0 ;; esac
    done
    return 1
}

# restore_snapshot FILE FOLDER NAME PEER_URL MEMBERS
restore_snapshot() {
    find_restorer "$2"
    rm -rf "$2/kubewright-restored"
    # Whoever has watched the old data must see that it has to read everything again.
    case $options in *--bump-revision*) bump='--bump-revision 1000000000 --mark-compacted' ;; *) bump= ;; esac
    # shellcheck disable=SC2086 # plain words
    $restorer snapshot restore "$1" --data-dir "$2/kubewright-restored" --name "$3" --initial-advertise-peer-urls "$4" \
        --initial-cluster "$5" --initial-cluster-token "restored-$stamp" $bump >&2
    mv "$2/kubewright-restored/member" "$2"
    rm -r "$2/kubewright-restored" "$1"
    chmod 700 "$2/member"
}
