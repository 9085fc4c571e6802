#!/bin/bash
# Makes the CentOS stand-in's release package, which tells rpm what came installed.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

load_key
overlay /lab/stand-in/centos/root root
install -D -m 644 /cache/key/public.asc root/etc/pki/rpm-gpg/RPM-GPG-KEY-centosofficial
mapfile -t provides < <(rows /lab/stand-in/centos/provides.txt)
make_rpm root centos-stream-release 9.0 1.el9 release "${provides[@]/#/Provides: }"
