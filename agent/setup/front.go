package setup

import (
	"bytes"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go4.org/netipx"

	"spoofwall/agent/config"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/webserver"
)

// proxiesFile has a server take its client's address from the proxies in front.
const proxiesFile = "proxies.conf"

// cdnsLine names the CDNs in that file. Once it works, the logs no longer show them.
const cdnsLine = "# CDNs: "

// front is what stands between a server and its clients.
type front struct {
	cdns []string
	// networks are those that the server should begin to believe, if any.
	networks []netip.Prefix
	// toTrust are the CDNs that spoofwall must see through itself, since the server will not.
	toTrust []string
}

func (f front) file(lineFormat string) string {
	var text strings.Builder
	text.WriteString(ownFileHeader + cdnsLine + strings.Join(f.cdns, " ") + "\n")
	for _, network := range f.networks {
		fmt.Fprintf(&text, lineFormat, network)
	}
	return text.String()
}

func (s *server) findFront(logs *config.Plan) (f front) {
	m := s.plan.machine
	earlier := headerWords(s.draft.file(s.own(proxiesFile)).before.text, cdnsLine)
	s.draft.remove(s.own(proxiesFile)) // It is written again if it is still wanted.

	var proxies netipx.IPSetBuilder
	hasOwnProxies := false
	for _, proxy := range m.Config.TrustedProxies {
		if proxy.Prefix.IsValid() {
			proxies.AddPrefix(proxy.Prefix)
			hasOwnProxies = true
		}
	}
	obstacle := s.realIPObstacle(hasOwnProxies)
	peers := s.recentPeers(logs)
	for _, cdn := range m.Config.CDNs {
		edges := m.Lists.Union(cdn.Networks, cdn.Lists...)
		trusted := slices.Contains(m.Config.TrustedProxies, config.Proxy{CDN: cdn.Name})
		carries := slices.ContainsFunc(peers, func(ofLog []netip.Addr) bool { return carriesMost(edges, ofLog) })
		if !trusted && !carries && !slices.Contains(earlier, cdn.Name) {
			continue
		}
		f.cdns = append(f.cdns, cdn.Name)
		if !trusted {
			f.toTrust = append(f.toTrust, cdn.Name)
		}
		proxies.AddSet(edges)
		for _, customers := range cdn.ForwardedFor.Customers {
			proxies.RemovePrefix(customers)
		}
		if cdn.ForwardedFor.OwnEntries > 0 && obstacle == "" {
			obstacle = cdn.Name + " puts its own address last in X-Forwarded-For"
		}
	}
	switch {
	case len(f.cdns) == 0 && !hasOwnProxies:
	case obstacle != "":
		s.plan.notef("%s's own idea of a client's address stays as it is, because %s. First requests are refused all the same.", s.Kind, obstacle)
	default:
		set, _ := proxies.IPSet() // Only invalid prefixes fail.
		f.networks, f.toTrust = set.Prefixes(), nil
	}
	return f
}

// headerWords returns the words of the comment that begins with a prefix.
func headerWords(text, prefix string) []string {
	_, rest, _ := strings.Cut(text, prefix)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// carriesMost is false for the few requests that a CDN's other customers send.
func carriesMost(edges *netipx.IPSet, peers []netip.Addr) bool {
	through := 0
	for _, peer := range peers {
		if edges.Contains(peer) {
			through++
		}
	}
	return through >= 3 && 2*through > len(peers)
}

// recentPeers returns the public addresses of the last requests in each of the server's logs.
func (s *server) recentPeers(logs *config.Plan) (peers [][]netip.Addr) {
	read := map[string]bool{}
	for _, writer := range s.Writers {
		log := logs.File(writer.Path)
		if read[writer.Path] || log.Compiled == nil {
			continue
		}
		read[writer.Path] = true
		parser := log.Compiled.NewParser()
		var request accesslog.Request
		var ofLog []netip.Addr
		// A log that cannot be read shows no CDN, and openLogs reports it.
		_ = follow.Excerpt(writer.Path, len(s.Writers), func(block []byte) {
			for line := range bytes.Lines(block) {
				err := parser.Parse(bytes.TrimRight(line, "\r\n"), &request)
				if err == nil && request.Peer.IsGlobalUnicast() && !request.Peer.IsPrivate() {
					ofLog = append(ofLog, request.Peer)
				}
			}
		})
		peers = append(peers, ofLog)
	}
	return peers
}

var (
	realIPDirectives = []string{"set_real_ip_from", "real_ip_header", "real_ip_recursive", "remoteipheader", "remoteipproxyprotocol"}
	// peerRule matches a directive, written on one line, that goes by the client's address.
	peerRule = regexp.MustCompile(`(?im)^\s*(?:(?:allow|deny)\s+(?:from\s+)?(?:[\d:]|[a-f\d]+:|[\w-]+\.|localhost)|require\s+(?:not\s+)?(?:ip|host|local|forward-dns)\b|` +
		`geo\s+\S+$|geoip|<?(?:if|elseif|map|geo|set|rewritecond|setenvif\w*|require)\b.*(?:remote_addr|remote_host|\W-R\s))`)
	// loopbackRule matches those of Apache's that name nothing but loopback.
	loopbackRule = regexp.MustCompile(`(?i)^(?:require local|(?:allow from|require ip)(?: (?:127\.[\d./]+|::1|localhost))+)$`)
)

// realIPSetting returns the admin's first directive that has a proxy name the client, or nil.
func (s *server) realIPSetting() *webserver.Directive {
	for d := range walk(s.tree) {
		if !s.isOwn(d) && slices.Contains(realIPDirectives, d.Name) {
			return d
		}
	}
	return nil
}

// realIPObstacle says why the server's idea of the client's address must not
// change, or returns "". Apache takes no loopback address from a header, so its
// rules for loopback matter only if one of our own proxies may be there. nginx
// takes any address, and some CDNs let their customers write the header.
func (s *server) realIPObstacle(loopbackMatters bool) string {
	if d := s.realIPSetting(); d != nil {
		return fmt.Sprintf("%s sets it", d.Pos)
	}
	goesByPeer := func(line string) bool {
		return peerRule.MatchString(line) && (loopbackMatters || !loopbackRule.MatchString(line))
	}
	for d := range walk(s.tree) {
		if !s.isOwn(d) && goesByPeer(d.Name+" "+strings.Join(d.Args, " ")) {
			return fmt.Sprintf("the rule in %s depends on it", d.Pos)
		}
		if s.Kind == webserver.Apache && d.Name == "documentroot" && peerRule.MatchString(htaccess(d.Arg(0))) {
			return fmt.Sprintf("a rule in the .htaccess of %s depends on it", d.Arg(0))
		}
	}
	return ""
}
