#!/bin/bash
# Makes the signing key, unless the cache has one: the stand-ins that trust it may already exist.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

[ ! -d /cache/key ] || exit 0

gpg --batch --passphrase '' --quick-generate-key "$SIGNER" rsa2048 sign never
mkdir key
gpg --armor --export > key/public.asc
(umask 077 && gpg --armor --export-secret-keys > key/secret.asc)
mv key /cache/key
