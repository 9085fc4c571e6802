step_repository() {
    list=/etc/apt/sources.list.d/kubewright-$name.list key_file=/etc/apt/keyrings/kubewright-$name.asc
    case $family:$state in
        debian:absent)
            remove_file "$list"
            remove_file "$key_file"
            ;;
        debian:*)
            [ -s "$key_file" ] || ! change "fetch the signing key of $name" || fetch_key "$key" "$key_file"
            # The package step fetches the key from the comment, afresh, whenever it updates the index.
            write_file "$list" "# key $key${nl}deb [signed-by=$key_file] $url ${suite:-/}${components:+ $components}$nl"
            ;;
        redhat:absent) remove_file "/etc/yum.repos.d/kubewright-$name.repo" ;;
        redhat:*)
            write_file "/etc/yum.repos.d/kubewright-$name.repo" \
                "[kubewright-$name]${nl}name=$name${nl}baseurl=$url${nl}enabled=1${nl}gpgcheck=1${nl}gpgkey=$key$nl${exclude:+exclude=$exclude$nl}"
            ;;
        *) fail "this host has neither apt nor dnf" ;;
    esac
}
