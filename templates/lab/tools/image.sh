# shellcheck shell=bash
# Making images. They are written straight into the registry's storage, which needs no server,
# no port and no change to the machine's Docker engine.

REGISTRY=/cache/mirror/registry/docker/registry/v2

# add_programs ROOT PROGRAM...: puts them on the image's PATH, with the libraries that they load.
add_programs() {
    install -D -t "$1/usr/local/bin" "${@:2}"
    add_libraries "$@"
}

# add_libraries ROOT PROGRAM...
add_libraries() {
    local library
    for library in $(libraries "${@:2}"); do
        install -D -t "$1/lib/x86_64-linux-gnu" "$library"
    done
    # Some of conda-forge's programs load no library, and still need the loader.
    install -D -t "$1/lib64" /lib64/ld-linux-x86-64.so.2
}

# link_blob DIGEST FOLDER: how the registry notes that a repository or a tag has a blob.
link_blob() {
    printf 'sha256:%s' "$1" > blob.link
    publish blob.link "$REGISTRY/repositories/$2/link"
}

# store_blob FILE FOLDER: moves FILE into the registry, links it under FOLDER and prints its digest.
store_blob() {
    local digest
    digest=$(sha256sum < "$1" | cut -d " " -f 1)
    publish "$1" "$REGISTRY/blobs/sha256/${digest:0:2}/$digest/data"
    link_blob "$digest" "$2/sha256/$digest"
    echo "$digest"
}

# make_image ROOT NAME TAG ENTRYPOINT...: one uncompressed layer, which is the quickest to pull.
make_image() {
    local root=$1 name=$2 tag=$3 entrypoint layer layer_size config config_size manifest
    entrypoint=$(printf '"%s",' "${@:4}")
    install -d -m 1777 "$root/tmp"

    # With fixed times, an image that is built again keeps its digest.
    tar --create --file layer.tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -C "$root" .
    layer_size=$(stat -c %s layer.tar)
    layer=$(store_blob layer.tar "$name/_layers")

    sed "s|@ENTRYPOINT@|${entrypoint%,}|; s|@LAYER@|$layer|" /lab/images/config.json.in > config.json
    config_size=$(stat -c %s config.json)
    config=$(store_blob config.json "$name/_layers")

    sed "s|@CONFIG@|$config|; s|@CONFIG_SIZE@|$config_size|; s|@LAYER@|$layer|; s|@LAYER_SIZE@|$layer_size|" \
        /lab/images/manifest.json.in > manifest.json
    manifest=$(store_blob manifest.json "$name/_manifests/revisions")
    link_blob "$manifest" "$name/_manifests/tags/$tag/current"
}
