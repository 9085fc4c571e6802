step_helm() {
    command -v helm >/dev/null || fail "helm is not installed on this control plane"
    make_work
    export HELM_CACHE_HOME="$work" HELM_NAMESPACE="$namespace"
    said=$(as_admin helm history "$name" --max 1 -o json 2>&1) || case $said in *'not found'*) said= ;; *) fail "$said" ;; esac
    if [ "$state" = absent ]; then
        [ -z "$said" ] || ! change "uninstall the release $name" || as_admin helm uninstall "$name" --wait --timeout "${timeout}s"
        return 0
    fi

    # The release's description says what it was made from, so an unchanged one needs no download.
    made_from=kubewright-$(printf '%s\n' "$chart" "$repository" "$version" "$digest" "$values" | sha256sum | cut -c 1-32)
    case $said in
        '') verb=install ;;
        *'"status":"deployed"'*"$made_from"*)
            as_admin helm get manifest "$name" >"$work/objects"
            has_drifted || return 0
            verb=repair
            ;;
        *) verb=upgrade ;;
    esac
    if [ -n "$digest" ] && $acting; then
        await_upload "$digest"
        chart=$work/chart.tgz
        mv "$uploaded" "$chart"
    fi
    change "$verb the release $name" || return 0
    printf '%s' "$values" >"$work/values"
    ! $wait || set -- --wait
    as_admin helm upgrade --install --create-namespace --reset-values --description "$made_from" --values "$work/values" \
        --timeout "${timeout}s" ${repository:+--repo "$repository"} ${version:+--version "$version"} "$@" -- "$name" "$chart"
}

# A chart's objects may name namespaces of their own, so the release's is given as the default one.
has_drifted() {
    grep -q '^kind:' "$work/objects" || return 1
    cp /etc/kubernetes/admin.conf "$work/kubeconfig"
    kubectl --kubeconfig "$work/kubeconfig" config set-context --current --namespace "$namespace" >/dev/null
    ! as_admin kubectl --kubeconfig "$work/kubeconfig" diff --server-side --force-conflicts -f "$work/objects" >/dev/null 2>&1
}
