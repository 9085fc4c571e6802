# shellcheck shell=bash
# Reading and making debs, and apt repositories.

# unpack_deb FOLDER NAME ROOT
unpack_deb() {
    mkdir -p "$3"
    dpkg-deb --extract "$1/$2"_*.deb "$3"
}

# upstream_version FOLDER NAME: 2.6.12 for Debian's 1:2.6.12~ds1-1.
upstream_version() {
    dpkg-deb --field "$1/$2"_*.deb Version | sed -E 's/^([0-9]+:)?([0-9.]*[0-9]).*/\2/'
}

# make_deb ROOT NAME VERSION DEPENDS REPOSITORY
make_deb() {
    local root=$1 name=$2 version=$3 depends=$4 file=$2_$3_amd64.deb
    mkdir -p "$root/DEBIAN"
    sed -e "s/@NAME@/$name/; s/@VERSION@/$version/; s/@DEPENDS@/$depends/; /^Depends: $/d" \
        /lab/packages/control > "$root/DEBIAN/control"
    find "$root" -path "$root/etc/*" -type f -printf '/%P\n' > "$root/DEBIAN/conffiles"
    find "$root/DEBIAN" -name postinst -exec chmod 755 {} +
    dpkg-deb --root-owner-group -Zzstd -z3 --build "$root" "$file"
    publish "$file" "$5/amd64/$file"
}

# index_debs REPOSITORY PACKAGES: lists the repository's debs in the file PACKAGES.
index_debs() {
    (cd "$1" && apt-ftparchive --no-md5 --no-sha1 --no-sha512 packages .) | sed 's|^Filename: \./|Filename: |' > Packages
    publish Packages "$2"
}

# sign_release FOLDER [FIELD=VALUE...]: signs the indexes under FOLDER.
sign_release() {
    local folder=$1 fields=("${@:2}") file
    apt-ftparchive -o APT::FTPArchive::Release::Default-Patterns=false -o APT::FTPArchive::Release::Patterns::=Packages \
        "${fields[@]/#/--option=APT::FTPArchive::Release::}" release "$folder" > Release
    sign --clearsign --output InRelease Release
    sign --detach-sign --output Release.gpg Release
    for file in Release Release.gpg InRelease; do
        publish "$file" "$folder/$file"
    done
}

# index_flat_debs REPOSITORY: indexes and signs a repository without suites, and puts its key beside it.
index_flat_debs() {
    index_debs "$1" "$1/Packages"
    sign_release "$1" "Origin=kubewright lab" Architectures=amd64
    cp /cache/key/public.asc "$1/Release.key"
}
