# shellcheck shell=bash
# The lab's one key, which signs every repository.

SIGNER='kubewright lab'

# Each container has a keyring of its own, so that two builds never share an agent.
load_key() {
    gpg --batch --quiet --import /cache/key/secret.asc
}

sign() {
    gpg --batch --yes --armor --digest-algo SHA256 --local-user "$SIGNER" "$@"
}
