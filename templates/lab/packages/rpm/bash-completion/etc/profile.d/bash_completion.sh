# shellcheck shell=sh source=/dev/null
if [ -n "${BASH_VERSION:-}" ] && [ -n "${PS1:-}" ] && [ -z "${POSIXLY_CORRECT:-}" ]; then
    . /usr/share/bash-completion/bash_completion
fi
