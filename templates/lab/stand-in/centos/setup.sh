#!/bin/bash
# Makes Debian pass for CentOS Stream 9.
# shellcheck source-path=SCRIPTDIR source=../common.sh
. /mnt/stand-in/common.sh

install -D -m 644 /mnt/stand-in/centos/rpm-macros /etc/rpm/macros.dbpath
rpm --import /media/public.asc
rpm --install /media/release/x86_64/*.rpm
ln -sf dnf /usr/bin/yum
ln -sf bash /usr/bin/sh

# Whatever would use apt or dpkg on this host must fail, as it would on the real thing.
rm -rf /usr/{bin,sbin}/{apt,apt-*,dpkg,dpkg-*} /{etc,usr/lib,var/cache,var/lib,var/log}/{apt,dpkg}
