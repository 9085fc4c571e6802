step_manifest() {
    make_work
    if [ -n "$url" ]; then
        fetch_checked "$work/objects"
    elif [ -n "$digest" ]; then
        # Too large to go with the batch. The copy is kept, so that it is sent once.
        [ -e "$record/upload.$digest" ] || $acting || { change "apply $title" || return 0; }
        await_upload "$digest"
        cp "$uploaded" "$work/objects"
    else
        printf '%s' "$content" >"$work/objects"
    fi

    if [ "$state" = absent ]; then
        present=$(objects get --ignore-not-found -o name 2>"$work/why") || grep -q 'no matches for kind' "$work/why" || fail "$(cat "$work/why")"
        [ -n "$present" ] && change "delete $title" || return 0
        objects delete --ignore-not-found --timeout "${timeout}s" 2>"$work/why" || ! grep -v 'no matches for kind\|ensure CRDs' "$work/why"
    elif differs; then
        # kubectl masks the values of Secrets.
        $acting || $secret || send diff "$(grep -E '^[-+]' "$work/diff" | grep -vE '^(---|\+\+\+) |^. +(generation|creationTimestamp|uid): ' | head -n 400)"
        change "apply $title" || return 0
        apply_objects
        ! $wait || await_objects "$timeout"
    elif $wait && ! await_objects 1 >/dev/null 2>&1; then
        ! change "wait for $title" || await_objects "$timeout"
    fi
}

# A kind that the manifest itself defines takes a moment to be served, and the API may hiccup.
apply_objects() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        ! objects apply --server-side --force-conflicts --field-manager kubewright >"$work/said" 2>&1 || return 0
        grep -qE 'no matches for kind|namespaces ".*" not found|EOF|connection refused|timeout|failed calling webhook' "$work/said" || break
        sleep 2
    done
    cat "$work/said"
    return 1
}

# await_objects SECONDS
await_objects() {
    objects get --no-headers -o custom-columns=k:.kind,s:.metadata.namespace,n:.metadata.name >"$work/list" || return
    ends=$(($(date +%s) + $1))
    while read -r kind space object; do
        left=$((ends - $(date +%s)))
        set -- --namespace "$space" --timeout "$((left > 1 ? left : 1))s" "$kind/$object"
        case $kind in
            Deployment | DaemonSet | StatefulSet)
                as_admin kubectl rollout status "$@" >"$work/said" 2>&1 || grep -q 'only available for RollingUpdate' "$work/said"
                ;;
            Job) as_admin kubectl wait --for=condition=Complete "$@" ;;
            Pod) as_admin kubectl get --namespace "$space" "pod/$object" -o 'jsonpath={.status.phase}' | grep -q Succeeded || as_admin kubectl wait --for=condition=Ready "$@" ;;
            CustomResourceDefinition) as_admin kubectl wait --for=condition=Established "$3" "$4" "$5" ;;
        esac || { echo "$kind $object is not ready" && return 1; }
    done <"$work/list"
}
