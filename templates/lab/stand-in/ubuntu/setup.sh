#!/bin/bash
# Makes Debian pass for Ubuntu 24.04, with its firewall on.
# shellcheck source-path=SCRIPTDIR source=../common.sh
. /mnt/stand-in/common.sh

cp -r --no-preserve=mode /mnt/stand-in/ubuntu/root/. /
install -m 644 /media/public.asc /usr/share/keyrings/ubuntu-archive-keyring.asc

ufw allow 22/tcp
ufw --force enable
