package accesslog

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	jsonName    = "json"
	w3cName     = "w3c"
	haproxyName = "haproxy"
	customName  = "custom"

	// Parts that the formats below share.
	common      = `$remote_user [$time_local] "$request" $status $body_bytes_sent`
	headers     = ` "$http_referer" "$http_user_agent"`
	combined    = `$remote_addr - ` + common + headers
	forwarded   = ` "$http_x_forwarded_for"`
	bitrixStart = `$remote_addr - $remote_user [$time_local - $upstream_response_time] `
	npmRequest  = `$status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] `
	npmHeaders  = `"$http_user_agent" "$http_referer"`
	envoyStart  = `[$time_iso8601] "$request" $status $_word `
	envoyMiddle = `$_number $body_bytes_sent $_number $_number "$http_x_forwarded_for" "$http_user_agent" "$_text" "$http_host" "$_text"`
	haproxyHTTP = `$remote_addr:$remote_port [$time_local] $_word $_word $_word $status $bytes_sent $_word $_word $_word $_word $_word `
)

// builtin is a format that needs no pasting. Several may share a name.
type builtin struct {
	template string
	traits
}

// shorthands are names for formats that are recognised by their shape. Of those
// that fit a recognised line, the first lends its name.
var shorthands = []builtin{
	{combined + forwarded, traits{name: "main"}},
	{combined, traits{name: "combined", tail: tailOptional}},
	{combined, traits{name: "combined-unescaped", escape: escapeNone, newlines: true}},
	{combined, traits{name: "ingress-nginx", tail: tailRequired}},
	{combined, traits{name: "varnish", escape: escapeJSON, tail: tailOptional}}, // It can have an empty user name.
	{`$http_cf_connecting_ip - ` + common + headers + forwarded, traits{name: "cloudpanel-cloudflare"}},
	{bitrixStart + `$status "$request" $body_bytes_sent` + headers + forwarded, traits{name: "bitrix"}},
	{bitrixStart + `"$request" $status $bytes_sent` + headers, traits{name: "bitrix", tail: tailOptional}},
	{`$remote_addr - $remote_user [$time_local] $request "$status" $body_bytes_sent` + headers + forwarded, traits{name: "hestia"}},
	{`["$server_name"] ` + combined, traits{name: "litespeed", tail: tailOptional}},
	{combined, traits{name: "litespeed", tail: tailOptional}},
	{`$remote_addr $_host ` + common + headers, traits{name: "lighttpd", tail: tailOptional}},
	{`$_host ` + combined, traits{name: "vhost_combined", tail: tailOptional, sign: defaultPortFirst}},
	{`$http_host ` + combined, traits{name: "prefixed", tail: tailOptional}},
	{`$http_x_forwarded_for ` + combined, traits{name: "xff-first", tail: tailOptional}},
}

// known are the formats that shapes do not reveal: they escape in their own
// way, or have several addresses, or the peer after the request. The first that
// fits a line says why it is refused.
var known = []builtin{
	{template: combined + ` $_number "$_text" "$_text" ${_number}ms`, name: "traefik", escape: escapeNone, sign: endsLikeTraefik, hint: traefikHint},
	{template: `"` + combined + `"`, name: "litespeed"},
	{template: `[$time_local] $upstream_cache_status $upstream_status ` + npmRequest + `[Sent-to $_text] ` + npmHeaders, name: "nginx-proxy-manager", tail: tailOptional},
	{template: `[$time_local] ` + npmRequest + npmHeaders, name: "nginx-proxy-manager", tail: tailOptional},
	{template: envoyStart + envoyMiddle, escape: escapeNone, refusal: envoyNoPeer, sign: endsInQuote},
	{template: envoyStart + `$_word $_word "$_text" ` + envoyMiddle + ` $_word $_word $_word $remote_addr:$remote_port $_text`, name: "istio", escape: escapeNone, hint: envoyHint},
	{template: `$_word $time_iso8601 $_word $remote_addr:$remote_port $_word $_number $_number $_number $status $_number $_number $bytes_sent "$request" "$http_user_agent"`, name: "alb", tail: tailOptional},

	// No capture is taken for X-Forwarded-For, since a client could fill another header.
	haproxy(`{$http_user_agent} $_text"$request`, noFault),
	haproxy(`{$http_host|$http_user_agent} $_text"$request`, noFault),
	haproxy(`{$http_host|$http_user_agent|$_text} $_text"$request`, noFault),
	haproxyBadRequest,
	haproxy(`{$_text|$_text|$_text|`, haproxyOrder),
	haproxy(`"$request`, haproxyNoUserAgent),
}

var haproxyBadRequest = haproxy(`"<BADREQ>"`, noFault)

func haproxy(end string, refusal fault) builtin {
	return builtin{
		template: haproxyHTTP + end,
		name:     haproxyName, escape: escapeHash, tail: tailOptional, captures: true, hint: haproxyHint, refusal: refusal,
	}
}

var traefikEnd = regexp.MustCompile(`" \d+ "[^"]*" "[^"]*" \d+ms$`)

func endsLikeTraefik(line []byte) bool {
	return bytes.HasSuffix(line, []byte("ms")) && traefikEnd.Match(line[max(len(line)-1024, 0):])
}

// defaultPortFirst shows that the server wrote the first field: browsers leave
// these ports out of Host.
func defaultPortFirst(line []byte) bool {
	first := line[:wordEnd(line, 0)]
	return hasSuffix(first, ":80") || hasSuffix(first, ":443")
}

func endsInQuote(line []byte) bool { return bytes.HasSuffix(line, []byte(`"`)) }

// Names returns the names of the built-in formats.
func Names() []string {
	names := []string{jsonName, w3cName}
	for _, b := range slices.Concat(shorthands, known) {
		if b.name != "" {
			names = append(names, b.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// builtinLayouts compiles the formats of one name.
func builtinLayouts(name string) []*layout {
	if name == jsonName {
		return []*layout{must(jsonLayout(Keys{}))}
	}
	return compileAll(slices.DeleteFunc(slices.Concat(shorthands, known), func(b builtin) bool { return b.name != name }))
}

var (
	knownLayouts = sync.OnceValue(func() []*layout { return append(builtinLayouts(jsonName), compileAll(known)...) })
	namedLayouts = sync.OnceValue(func() []*layout { return compileAll(shorthands) })
)

func compileAll(builtins []builtin) (layouts []*layout) {
	for _, b := range builtins {
		layouts = append(layouts, must(b.compile()))
	}
	return layouts
}

func (b builtin) compile() (*layout, error) {
	b.hint = cmp.Or(b.hint, textHint)
	return compileTemplate(b.template, b.traits)
}

// must is for formats written in this file, all of which the tests compile.
func must(l *layout, err error) *layout {
	if err != nil {
		panic(err)
	}
	return l
}

// haproxyLayouts compiles a list of captured headers, such as Host|User-Agent.
func haproxyLayouts(captures string) ([]*layout, error) {
	names := strings.Split(strings.Trim(captures, " {}"), "|")
	for i, name := range names {
		names[i] = "$http_" + strings.ToLower(notWord.ReplaceAllString(strings.TrimSpace(name), "_"))
	}
	if !slices.Contains(names, "$http_user_agent") {
		return nil, fmt.Errorf("the HAProxy captures %q lack User-Agent; %s, and list the captures in order with | between them", captures, haproxyHint)
	}
	b := haproxy("{"+strings.Join(names, "|")+`} $_text"$request`, noFault)
	b.captures = false
	return []*layout{must(b.compile()), must(haproxyBadRequest.compile())}, nil
}
