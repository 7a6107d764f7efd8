package accesslog

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	jsonName    = "json"
	w3cName     = "w3c"
	haproxyName = "haproxy"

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
	onlyByName bool // it looks just like another format
}

// builtins is in order of precedence. Where several read a line alike, the
// first names it; one that fits but refuses the line overrules those after it.
var builtins = []builtin{
	{template: combined, traits: traits{name: "combined-unescaped", escape: escapeNone, newlines: true, sign: emptyUser.Match}},
	{template: combined + ` $_number "$_text" "$_text" ${_number}ms`, traits: traits{name: "traefik", escape: escapeNone, sign: endsLikeTraefik, hint: traefikHint}},
	{template: combined + forwarded, traits: traits{name: "main"}},
	{template: combined, traits: traits{name: "combined"}},
	{template: combined, traits: traits{name: "combined", tail: tailRequired}},
	{template: combined, traits: traits{name: "ingress-nginx", tail: tailRequired}, onlyByName: true},
	{template: combined, traits: traits{name: "varnish", tail: tailOptional}, onlyByName: true},
	{template: `$http_cf_connecting_ip - ` + common + headers + forwarded, traits: traits{name: "cloudpanel-cloudflare"}, onlyByName: true},
	{template: bitrixStart + `$status "$request" $body_bytes_sent` + headers + forwarded, traits: traits{name: "bitrix"}},
	{template: bitrixStart + `"$request" $status $bytes_sent` + headers, traits: traits{name: "bitrix", tail: tailOptional}},
	{template: `$remote_addr - $remote_user [$time_local] $request "$status" $body_bytes_sent` + headers + forwarded, traits: traits{name: "hestia"}},
	{template: `["$server_name"] ` + combined, traits: traits{name: "litespeed", tail: tailOptional}},
	{template: `"` + combined + `"`, traits: traits{name: "litespeed"}},
	{template: combined, traits: traits{name: "litespeed", tail: tailOptional}, onlyByName: true},

	// These four differ only in what precedes the time, which clients help to write.
	{template: `$_host ` + combined, traits: traits{name: "vhost_combined", tail: tailOptional, sign: defaultPortFirst}},
	{template: `$_text, ` + combined, traits: traits{tail: tailOptional, refusal: peerList}},
	{template: `$http_host ` + combined, traits: traits{name: "prefixed", tail: tailOptional, sign: plainPrefix.Match}},
	{template: `$remote_addr $_host ` + common + headers, traits: traits{name: "lighttpd", tail: tailOptional, sign: nameSecond}},
	{template: `$http_x_forwarded_for ` + combined, traits: traits{name: "xff-first", tail: tailOptional}, onlyByName: true},

	{template: `$remote_addr $_host ` + common, traits: traits{refusal: noUserAgent}},
	{template: `[$time_local] $upstream_cache_status $upstream_status ` + npmRequest + `[Sent-to $_text] ` + npmHeaders, traits: traits{name: "nginx-proxy-manager", tail: tailOptional}},
	{template: `[$time_local] ` + npmRequest + npmHeaders, traits: traits{name: "nginx-proxy-manager", tail: tailOptional}},
	{template: envoyStart + envoyMiddle, traits: traits{escape: escapeNone, refusal: envoyNoPeer, sign: endsInQuote}},
	{template: envoyStart + `$_word $_word "$_text" ` + envoyMiddle + ` $_word $_word $_word $remote_addr:$remote_port $_text`, traits: traits{name: "istio", escape: escapeNone, hint: envoyHint}},
	{template: `$_word $time_iso8601 $_word $remote_addr:$remote_port $_word $_number $_number $_number $status $_number $_number $bytes_sent "$request" "$http_user_agent"`, traits: traits{name: "alb", tail: tailOptional}},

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
		traits:   traits{name: haproxyName, escape: escapeHash, tail: tailOptional, captures: true, hint: haproxyHint, refusal: refusal},
	}
}

var (
	// nginx writes an absent user as nothing only when told how to escape.
	emptyUser = regexp.MustCompile(`^\S{1,64} -  \[[^\[\]]{26}\] "`)
	// One word, a list, or Docker Compose's "web-1 |". Free text before an
	// address could as well be an error message that quotes a client.
	plainPrefix = regexp.MustCompile(`^(\S*, )*\S*( +\|)? [0-9a-fA-F:.]+ - `)
	traefikEnd  = regexp.MustCompile(`" \d+ "[^"]*" "[^"]*" \d+ms$`)
)

func endsLikeTraefik(line []byte) bool {
	return bytes.HasSuffix(line, []byte("ms")) && traefikEnd.Match(line[max(len(line)-1024, 0):])
}

// defaultPortFirst shows that the server wrote the first field: browsers leave
// these ports out of Host.
func defaultPortFirst(line []byte) bool {
	first, _, _ := bytes.Cut(line, []byte(" "))
	return bytes.HasSuffix(first, []byte(":80")) || bytes.HasSuffix(first, []byte(":443"))
}

func endsInQuote(line []byte) bool { return bytes.HasSuffix(line, []byte(`"`)) }

// nameSecond is false for two addresses in a row, of which either could be the peer.
func nameSecond(line []byte) bool {
	_, rest, _ := bytes.Cut(line, []byte(" "))
	second, _, _ := bytes.Cut(rest, []byte(" "))
	return !parseAddr(second).IsValid()
}

// Names returns the names of the built-in formats.
func Names() []string {
	names := []string{jsonName, w3cName}
	for _, b := range builtins {
		if b.name != "" {
			names = append(names, b.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// builtinLayouts compiles the formats of one name, or with none all that can be guessed.
func builtinLayouts(name string) (layouts []*layout) {
	if name == "" || name == jsonName {
		layouts = append(layouts, must(jsonLayout(Keys{})))
	}
	for _, b := range builtins {
		if name == "" && b.onlyByName || name != "" && name != b.name {
			continue
		}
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
