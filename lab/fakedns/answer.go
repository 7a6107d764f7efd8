package fakedns

import (
	"net/netip"

	"github.com/miekg/dns"
)

// Fault is a way in which the resolver misbehaves.
type Fault int

// The faults.
const (
	None          Fault = iota
	Timeout             // no reply
	ServFail            // SERVFAIL
	Refused             // REFUSED
	Referral            // NOERROR with NS records and no SOA
	Truncated           // cut over UDP and over TCP
	TruncatedUDP        // cut over UDP, whole over TCP
	WrongQuestion       // a denial of another name
	DenyAll             // NXDOMAIN with an SOA, which one reply cannot tell from the truth
	Blocked             // authoritative NXDOMAIN without an SOA
	Sinkhole            // every address is 0.0.0.0 or ::, and other types are empty without an SOA
	DenyEmpty           // NOERROR with an SOA and no records
	DenyAsZone          // NXDOMAIN with an SOA of the filtered zone
)

func (f Fault) String() string {
	return [...]string{
		"None", "Timeout", "ServFail", "Refused", "Referral", "Truncated",
		"TruncatedUDP", "WrongQuestion", "DenyAll", "Blocked", "Sinkhole", "DenyEmpty", "DenyAsZone",
	}[f]
}

// maxAliases is where a resolver gives up on a chain of CNAMEs.
const maxAliases = 11

// Answer counts a query and returns its reply, or nil for silence. It uses no
// socket, so it works inside a testing/synctest bubble.
func (z *Zone) Answer(query *dns.Msg, tcp bool) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if len(query.Question) != 1 {
		reply.Rcode = dns.RcodeFormatError
		return reply
	}
	if !z.respond(reply, tcp) {
		return nil
	}
	limit := dns.MinMsgSize
	if opt := query.IsEdns0(); opt != nil {
		limit = max(limit, int(opt.UDPSize()))
		reply.SetEdns0(1232, false)
	}
	reply.Compress = true
	if reply.Truncated || !tcp && reply.Len() > limit {
		// Like unbound, send no part of a record set that does not fit.
		reply.Truncated, reply.Rcode, reply.Answer, reply.Ns = true, dns.RcodeSuccess, nil, nil
	}
	return reply
}

// resolve follows the question's aliases, and reports whether to reply at all.
func (z *Zone) resolve(reply *dns.Msg, tcp bool) bool {
	name, qtype := reply.Question[0].Name, reply.Question[0].Qtype
	for range maxAliases {
		key := dns.CanonicalName(name)
		if fault, zone := z.faultOf(key); fault != None && (fault != TruncatedUDP || !tcp) {
			fault.spoil(reply, name, zone, qtype)
			return fault != Timeout
		}
		n, exists := z.nodes[key]
		if !exists {
			deny(reply, dns.RcodeNameError)
			return true
		}
		if n.cname == "" {
			records := n.records(name, qtype)
			if len(records) == 0 {
				deny(reply, dns.RcodeSuccess)
			}
			reply.Answer = append(reply.Answer, records...)
			return true
		}
		reply.Answer = append(reply.Answer, &dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: n.cname})
		name = n.cname
	}
	reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
	return true
}

func (z *Zone) faultOf(name string) (fault Fault, zone string) {
	for i, end := 0, false; !end; i, end = dns.NextLabel(name, i) {
		if fault := z.faults[name[i:]]; fault != None {
			return fault, name[i:]
		}
	}
	return z.faults["."], "."
}

func (f Fault) spoil(reply *dns.Msg, name, zone string, qtype uint16) {
	switch f {
	case ServFail:
		reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
	case Refused:
		reply.Rcode, reply.Answer = dns.RcodeRefused, nil
	case Referral:
		reply.Ns = []dns.RR{&dns.NS{Hdr: header(".", dns.TypeNS), Ns: "ns.invalid."}}
	case Truncated, TruncatedUDP:
		reply.Truncated = true
	case WrongQuestion:
		reply.Question[0].Name, reply.Answer = "another.invalid.", nil
		deny(reply, dns.RcodeNameError)
	case DenyAll:
		deny(reply, dns.RcodeNameError)
	case DenyEmpty:
		deny(reply, dns.RcodeSuccess)
	case DenyAsZone:
		deny(reply, dns.RcodeNameError)
		reply.Ns[0].Header().Name = zone
	case Blocked:
		reply.Rcode, reply.Authoritative = dns.RcodeNameError, true
	case Sinkhole:
		sink := node{addrs: []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}}
		reply.Answer, reply.Authoritative = append(reply.Answer, sink.records(name, qtype)...), true
	}
}

func (n node) records(name string, qtype uint16) []dns.RR {
	var records []dns.RR
	hdr := header(name, qtype)
	if qtype == dns.TypePTR {
		for _, ptr := range n.ptrs {
			records = append(records, &dns.PTR{Hdr: hdr, Ptr: dns.Fqdn(ptr)})
		}
	}
	for _, addr := range n.addrs {
		switch {
		case qtype == dns.TypeA && addr.Is4():
			records = append(records, &dns.A{Hdr: hdr, A: addr.AsSlice()})
		case qtype == dns.TypeAAAA && addr.Is6():
			records = append(records, &dns.AAAA{Hdr: hdr, AAAA: addr.AsSlice()})
		}
	}
	return records
}

// deny makes reply a proper negative answer. The root's SOA encloses any name.
func deny(reply *dns.Msg, rcode int) {
	reply.Rcode = rcode
	reply.Ns = []dns.RR{&dns.SOA{Hdr: header(".", dns.TypeSOA), Ns: "ns.invalid.", Mbox: "admin.invalid.", Serial: 1, Minttl: 300}}
}

func header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: 300}
}
