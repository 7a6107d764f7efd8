#!/bin/sh
# Runs once the files are in place. A first install passes "configure" with no
# old version (dpkg), or 1 (rpm and install.sh).
set -e

# What install.sh put under /usr/local would hide a package's program and units.
# In install.sh's own copy of this script, the next line names its program.
program=/usr/bin/spoofwall
old=/usr/local
if [ $program != $old/bin/spoofwall ] && [ -e $old/lib/systemd/system/spoofwall.service ]; then
	rm -rf $old/bin/spoofwall $old/share/spoofwall $old/share/doc/spoofwall $old/share/man/man8/spoofwall*.8.gz \
		$old/lib/systemd/system/spoofwall.service $old/lib/systemd/system/spoofwall-reload@.* $old/lib/sysusers.d/spoofwall.conf \
		$old/share/bash-completion/completions/spoofwall $old/share/zsh/site-functions/_spoofwall \
		$old/share/fish/vendor_completions.d/spoofwall.fish
	link=/etc/systemd/system/multi-user.target.wants/spoofwall.service
	[ ! -L $link ] || ln -sf /usr/lib/systemd/system/spoofwall.service $link
	echo "this replaces the spoofwall in $old; if Apache asks the gate, run \"spoofwall setup\" again"
fi

systemd-sysusers spoofwall.conf
if [ -e /usr/lib/tmpfiles.d/spoofwall.conf ]; then
	systemd-tmpfiles --create spoofwall.conf || true # "spoofwall status" names a log that stays closed.
fi

case "$1:${2-}" in
configure: | 1:) systemctl enable spoofwall.service || true ;; # The admin may have masked it.
esac

# While an image is being built, systemd is not running.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	if systemctl --quiet is-enabled spoofwall.service || systemctl --quiet is-active spoofwall.service; then
		systemctl restart spoofwall.service ||
			echo 'spoofwall is installed but could not start, and keeps trying; see "journalctl -u spoofwall"' >&2
	fi
fi
