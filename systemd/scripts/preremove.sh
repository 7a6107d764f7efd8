#!/bin/sh
# Runs before the files go. A removal passes "remove" (dpkg) or 0 (rpm and
# install.sh). An upgrade passes something else, and the bans stay in force.
set -e

case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac

# The watches stop last, so that the web server sees the emptied deny file.
if [ -d /run/systemd/system ]; then
	systemctl stop spoofwall.service || true
	systemctl stop 'spoofwall-reload@*.path'
fi
# What "spoofwall setup" gave a web server stays, and lets every request through.
# Only its timer, which would go on opening logs, must not outlast the service.
if [ -e /etc/spoofwall/docker-logs.conf ] && [ -d /run/systemd/system ]; then
	systemctl stop spoofwall-docker-logs.timer || true
fi
/usr/bin/spoofwall cleanup ||
	echo 'if the nftables table is still there, remove it with "nft delete table inet spoofwall"' >&2
