# Given one source twice, with two keys, apt refuses all work. So the host's own entry serves.
apt_has_it_already() (
    set +f
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
        case $file in */kubewright-*) continue ;; esac
        if [ ! -f "$file" ] || grep -qiE '^Enabled: *no' "$file"; then continue; fi
        sed '/^[[:space:]]*#/d; s/[[:space:]]\+/ /g; s/$/ /; s#\([^ ]\)/ #\1 #g' "$file" | case $file in
            *.sources) tr '\n' ' ' | grep -F " ${url%/} " | grep -qF " ${suite:-/} " ;;
            *) grep -qF " ${url%/} ${suite:-/} " ;;
        esac && return
    done
    return 1
)

step_repository() {
    list=/etc/apt/sources.list.d/kubewright-$name.list key_file=/etc/apt/keyrings/kubewright-$name.asc
    case $family:$state in
        debian:absent)
            remove_file "$list"
            remove_file "$key_file"
            ;;
        debian:*)
            if apt_has_it_already; then
                remove_file "$list"
                return
            fi
            [ -s "$key_file" ] || ! change "fetch the signing key of $name" || fetch_key "$key" "$key_file"
            # The package step fetches the key from the comment, afresh, whenever it updates the index.
            write_file "$list" "# key $key${nl}deb [signed-by=$key_file] $url ${suite:-/}${components:+ $components}$nl"
            ;;
        redhat:absent) remove_file "/etc/yum.repos.d/kubewright-$name.repo" ;;
        redhat:*)
            # The host's own dnf may lack the inventory's proxy or CA, and must not fail for that. Ours skips none of these.
            write_file "/etc/yum.repos.d/kubewright-$name.repo" \
                "[kubewright-$name]${nl}name=$name${nl}baseurl=$url${nl}enabled=1${nl}skip_if_unavailable=True${nl}gpgcheck=1${nl}gpgkey=$key$nl${exclude:+exclude=$exclude$nl}"
            ;;
        *) fail "this host has neither apt nor dnf" ;;
    esac
}
