#!/bin/sh
# Runs after the files have gone. dpkg passes "remove" and perhaps later "purge";
# rpm and install.sh pass 0. The user stays, since files elsewhere may name it.
set -e

# After dpkg's "remove" the units stay enabled, for a later install.
case "$1" in
purge | 0)
	rm -f /etc/systemd/system/multi-user.target.wants/spoofwall.service \
		/etc/systemd/system/spoofwall-docker-logs.* /etc/spoofwall/docker-logs.conf \
		/etc/systemd/system/spoofwall.service.wants/spoofwall-docker-logs.timer \
		/etc/systemd/system/spoofwall.service.wants/spoofwall-reload@*.path
	rmdir /etc/systemd/system/spoofwall.service.wants 2>/dev/null || true
	;;
esac
if [ "$1" = purge ]; then
	rm -rf /var/log/spoofwall
	# A web server that names the deny file would not start without it.
	if [ -e /var/lib/spoofwall/deny.conf ]; then
		find /var/lib/spoofwall/ -mindepth 1 ! -name deny.conf -delete
		echo "the empty /var/lib/spoofwall/deny.conf stays; delete it once your web server no longer names it"
	else
		rm -rf /var/lib/spoofwall
	fi
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
