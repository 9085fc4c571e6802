# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

# A registry of one image, `big`, with a layer of 2 GiB that does not compress.
make_big_image() (
    mkdir -p registry/v2/big/{blobs,manifests}
    cd registry/v2/big || exit
    head -c 2G /dev/urandom > noise && tar --create --remove-files --file layer noise
    layer=sha256:$(sha256sum < layer | cut -c 1-64)
    echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"$layer\"]}}" > config
    config=sha256:$(sha256sum < config | cut -c 1-64)
    types=application/vnd.oci.image
    echo "{\"schemaVersion\": 2, \"config\": {\"mediaType\": \"$types.config.v1+json\", \"digest\": \"$config\", \"size\": $(wc -c < config)},
        \"layers\": [{\"mediaType\": \"$types.layer.v1.tar\", \"digest\": \"$layer\", \"size\": $(wc -c < layer)}]}" > manifests/latest
    ln layer "blobs/$layer" && ln config "blobs/$config"
)

# When the last run's progress first said this, in seconds from its start.
said_at() {
    sed -n "/$1/{s/^\\[ *\\([0-9.]*\\)s.*/\\1/p; q}" log
}

bundle() {
    make_big_image
    for _ in $(seq "$runs"); do
        write_and_push
        take_down
    done
}

write_and_push() {
    cluster_of 2
    quietly "$kubewright" apply -y -f bench.lab.yaml --limit n1
    timeout 600 python -u -m http.server --bind 127.0.0.1 --directory registry 0 &> served &
    local server=$! port
    until port=$(grep -oP 'port \K[0-9]+' served); do sleep 0.1; done
    sed "s|^sources:|&\n  bundle: big.tar\n  mirrors: {bench.test: 'http://127.0.0.1:$port'}|" bench.lab.yaml > offline.yaml
    rm -rf cache big.tar
    XDG_CACHE_HOME=$LAB/cache quietly /usr/bin/time -o used -f '%e %M' "$kubewright" bundle -f offline.yaml --output big.tar --image bench.test/big
    kill "$server"
    note 'Write a 2 GiB bundle' kubewright "$(cut -d ' ' -f 1 used)"
    note 'Write a 2 GiB bundle, MiB' kubewright "$(cut -d ' ' -f 2 used) / 1024"

    # Both start with nothing waiting for the disk.
    sync
    clock 'Push 2 GiB' 'ssh and cat' ssh -F ssh_config n2 'cat > /var/lib/pushed' < registry/v2/big/layer
    quietly ssh -F ssh_config n2 'rm /var/lib/pushed; sync'
    quietly /usr/bin/time -o used -f %M "$kubewright" apply -y -f offline.yaml
    note 'Push 2 GiB' kubewright "$(said_at 'images: load them') - $(said_at 'receive the images')"
    note 'Push 2 GiB, MiB' kubewright "$(cat used) / 1024"
    note 'Check it and plan, before that' kubewright "$(said_at 'Changing the cluster')"
}
