# What a host that is about to join can reach. Changes nothing.
# Takes: repository (the deb or rpm folder, or nothing), key, endpoint, port, spare, and ADDRESS:PORT arguments.

# knock HOST PORT
knock() {
    command -v bash >/dev/null || return 0
    # shellcheck disable=SC2016 # for bash to expand
    timeout 4 bash -c ': </dev/tcp/"$0"/"$1"' "$(echo "$1" | tr -d '[]')" "$2" 2>&1
}

# A refusal shows that packets get through, although nothing listens yet.
for door; do
    (
        said=$(knock "${door%:*}" "${door##*:}") || case $said in
            *refused*) ;;
            *) echo "$door" ;;
        esac
    ) &
done
wait
frame blocked

if [ -n "$endpoint" ] && ! getent ahosts "$endpoint" >/dev/null; then
    echo "it cannot resolve the endpoint's name, $endpoint" && frame endpoint
elif [ -n "$port" ] && ! knock "$endpoint" "$port" >/dev/null; then
    echo "the endpoint $endpoint does not answer it on port $port" && frame endpoint
elif [ -n "$spare" ] && ping -n -q -c 1 -W 1 "$spare" >/dev/null 2>&1; then
    echo "another machine answers at the virtual IP $spare" && frame endpoint
fi

# dnf's own proxy is no use to curl.
if [ -n "$repository" ] && { [ -n "$kw_https" ] || ! grep -qs '^proxy *=' /etc/dnf/dnf.conf /etc/yum.conf; }; then
    case $repository in */deb) index=Packages ;; *) index=repodata/repomd.xml ;; esac
    if ! download "$repository/$index" "$kw_dir/index" 40 2>&1; then
        frame unreachable "$repository/$index"
    elif [ "$index" = Packages ]; then
        cat "$kw_dir/index"
        frame index
        # gpgv says when a key expired, which apt does not.
        if command -v gpgv >/dev/null && download "$key" "$kw_dir/key" 40 && download "$repository/InRelease" "$kw_dir/release" 40; then
            tr -d '\r' <"$kw_dir/key" | sed -n '/^$/,/^[=-]/p' | grep -v '^[=-]' | base64 -d >"$kw_dir/key.gpg" || true
            gpgv --homedir "$kw_dir" --status-fd 1 --keyring "$kw_dir/key.gpg" "$kw_dir/release" 2>/dev/null || true
        fi
        frame signature
    elif download "${repository%/rpm}/deb/Packages" "$kw_dir/index" 40 2>/dev/null; then
        # The two repositories carry the same releases, and this list is the one that is plain text.
        cat "$kw_dir/index"
        frame index
    fi
fi

has_a_way_of_its_own() {
    command -v containerd >/dev/null || return 1
    systemctl show -p Environment containerd | grep -qi '_proxy=' ||
        grep -qsE '^[^#]*(registry\.mirrors\.|config_path *= *.[/])' /etc/containerd/config.toml
}

# ask_registry URL CA: any answer will do, since it may well want a token first.
ask_registry() {
    command -v curl >/dev/null || return 0
    trusting "$kw_authority$2" | curl -q -sS -o /dev/null ${2:+--cacert /dev/stdin} --connect-timeout 5 --max-time 15 "$1/" 2>&1
}

try_registry() {
    has_a_way_of_its_own || ask_registry "$@" || frame unreachable "$1/"
}

try_mirror() {
    said=$(ask_registry "$@") || echo "$1 $(echo "$said" | head -n 1)"
}
