# shellcheck shell=bash
# Making rpms, and dnf repositories.

# make_rpm ROOT NAME VERSION RELEASE REPOSITORY [TAG...]: a TAG is a line such as 'Requires: iptables'.
make_rpm() {
    local root=$1 name=$2 version=$3 release=$4 file=$2-$3-$4.x86_64.rpm
    printf '%s\n' "Name: $name" "Version: $version" "Release: $release" "${@:6}" > rpm.tags
    find "$root" -mindepth 1 \
        -type d -empty -printf '%%dir "/%P"\n' -o \
        -type f -path "$root/etc/*" -printf '%%config(noreplace) "/%P"\n' -o \
        ! -type d -printf '"/%P"\n' > rpm.files
    rpmbuild --quiet -bb --buildroot "$PWD/$root" --define "work $PWD" /lab/packages/package.spec
    rpmsign --addsign --define '__gpg /usr/bin/gpg' --define "_gpg_name $SIGNER" "x86_64/$file"
    publish "x86_64/$file" "$5/x86_64/$file"
}

# index_rpms REPOSITORY
index_rpms() {
    rm -rf "$1/.repodata" # the lock of an interrupted run
    createrepo_c --quiet --no-database "$1"
    sign --detach-sign "$1/repodata/repomd.xml"
    cp /cache/key/public.asc "$1/repodata/repomd.xml.key"
}
