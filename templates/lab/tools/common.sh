# shellcheck shell=bash source-path=SCRIPTDIR
# What the scripts that run in the mirror image share. Each starts in a scratch folder in the cache.
set -euo pipefail
shopt -s inherit_errexit
umask 022

. "$(dirname "${BASH_SOURCE[0]}")/text.sh"
. "$(dirname "${BASH_SOURCE[0]}")/files.sh"
. "$(dirname "${BASH_SOURCE[0]}")/signing.sh"
. "$(dirname "${BASH_SOURCE[0]}")/deb.sh"
. "$(dirname "${BASH_SOURCE[0]}")/rpm.sh"
. "$(dirname "${BASH_SOURCE[0]}")/image.sh"
. "$(dirname "${BASH_SOURCE[0]}")/releases.sh"
