#!/bin/sh
# Installs or upgrades spoofwall from an unpacked tarball, as the packages do.
# With the argument "uninstall" it removes all but the configuration and state.
#
# PREFIX is /usr/local or /usr, where systemd looks for units. With DESTDIR set,
# the files are only copied there.
set -eu
cd "$(dirname "$0")"
[ -d systemd ] || cd .. # "make uninstall" runs the copy in the source tree.
umask 022

prefix=${PREFIX:-/usr/local}
dest=${DESTDIR:-}
to=$dest$prefix

fail() {
	echo "install.sh: $1" >&2
	exit 1
}

relocated() { sed "s|/usr/bin/spoofwall|$prefix/bin/spoofwall|" "$1"; }

hook() { [ -n "$dest" ] || sh -c "$(relocated "systemd/scripts/$1.sh")" "$1" "$2"; }

# put and drop take a file and its place, so that one list serves both ways.
put() { install -D -m 644 "$1" "$2"; }
drop() { rm -f "$2"; }

each_file() {
	for unit in spoofwall.service spoofwall-reload@.path spoofwall-reload@.service; do
		$1 "systemd/$unit" "$to/lib/systemd/system/$unit"
	done
	$1 systemd/spoofwall.sysusers "$to/lib/sysusers.d/spoofwall.conf"
	$1 completions/bash "$to/share/bash-completion/completions/spoofwall"
	$1 completions/zsh "$to/share/zsh/site-functions/_spoofwall"
	$1 completions/fish "$to/share/fish/vendor_completions.d/spoofwall.fish"
}

[ -n "$dest" ] || [ "$(id -u)" = 0 ] || fail "this needs root; run it with sudo"

case ${1:-install} in
install)
	[ -n "$dest" ] || command -v systemctl >/dev/null ||
		fail 'this system has no systemd; copy the file spoofwall to your PATH, and have your init system start "spoofwall run"'
	copies=1 # as rpm counts them: 2 is an upgrade
	[ ! -e "$to/lib/systemd/system/spoofwall.service" ] || copies=2
	install -D -m 755 spoofwall "$to/bin/spoofwall"
	each_file put
	install -D -m 644 -t "$to/share/man/man8" man/*
	relocated systemd/spoofwall.service >"$to/lib/systemd/system/spoofwall.service"
	rm -rf "$to/share/spoofwall" "$to/share/doc/spoofwall"
	mkdir -p "$to/share/doc" "$dest/etc/spoofwall/rules"
	cp -R --no-preserve=mode configs "$to/share/spoofwall"
	relocated configs/recipes/apache/gate.conf >"$to/share/spoofwall/recipes/apache/gate.conf"
	cp -R --no-preserve=mode docs "$to/share/doc/spoofwall"
	[ -e "$dest/etc/spoofwall/spoofwall.yaml" ] || put configs/spoofwall.yaml "$dest/etc/spoofwall/spoofwall.yaml"
	[ -e "$dest/etc/logrotate.d/spoofwall" ] || put systemd/spoofwall.logrotate "$dest/etc/logrotate.d/spoofwall"
	hook postinstall $copies
	;;
uninstall)
	[ -e "$to/bin/spoofwall" ] || fail "spoofwall is not installed in $to; set PREFIX, or remove it with your package manager"
	hook preremove 0
	each_file drop
	rm -rf "$to/bin/spoofwall" "$to/share/spoofwall" "$to/share/doc/spoofwall" "$to"/share/man/man8/spoofwall*.8.gz
	hook postremove 0
	;;
*) fail "unknown argument $1; give none, or uninstall" ;;
esac
