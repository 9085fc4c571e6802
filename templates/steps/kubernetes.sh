# What `manifest` and `helm` share. They run on a control plane.

as_admin() {
    KUBECONFIG=/etc/kubernetes/admin.conf KUBECACHEDIR=$kw_run/kubectl "$@" 3>&-
}

# Makes $work, a private folder in memory, since what goes in it may be secret.
make_work() {
    work=$(mktemp -d -p "$kw_dir")
    trap 'rm -rf "$work"' EXIT
}

# objects VERB [OPTION...]: kubectl on $work/objects.
objects() {
    as_admin kubectl "$@" ${namespace:+--namespace "$namespace"} -f "$work/objects"
}

# Whether the cluster differs from $work/objects. An object whose kind or namespace is missing does.
differs() {
    ! objects diff --server-side --force-conflicts --field-manager kubewright >"$work/diff" 2>&1
}
