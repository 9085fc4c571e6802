# shellcheck shell=bash
# The start of each stand-in's setup.sh. /mnt is the lab's folder, and /media has what was built for it.
set -euo pipefail

# mmdebstrap leaves the machine's package sources and settings behind.
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap
rm -f /etc/debian_version /usr/lib/os-release
