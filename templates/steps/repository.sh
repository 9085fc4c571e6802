step_repository() {
    if [ "$family" = debian ]; then
        # The package step fetches the key from the comment, afresh, whenever it updates the index.
        write_file "/etc/apt/sources.list.d/kubewright-$name.list" "# key $key
deb [signed-by=/etc/apt/keyrings/kubewright-$name.asc] $url ${suite:-/}${components:+ $components}
"
    else
        write_file "/etc/yum.repos.d/kubewright-$name.repo" "[kubewright-$name]
name=$name
baseurl=$url
enabled=1
gpgcheck=1
gpgkey=$key
${exclude:+exclude=$exclude
}"
    fi
}
