#!/bin/sh
# Prints the licences and notices of Go and of each module that is built into spoofwall.
set -eu
modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' .)
# Some distributions move Go's own licence, which is the one that golang.org/x/sys has too.
go=$(go list -m -f '{{.Dir}}' golang.org/x/sys)
printf 'Go %s\n%s\n' "$go" "$modules" | sort -u | while read -r name dir; do
	notices=$(find "$dir" -maxdepth 1 -type f \( -iname 'licen[sc]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) | sort)
	[ -n "$notices" ] || { echo "licences.sh: $name has no licence file in $dir" >&2; exit 1; }
	printf '\n======== %s ========\n\n' "$name"
	echo "$notices" | xargs -d '\n' cat
done
