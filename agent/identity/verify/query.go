package verify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"spoofwall/agent/record"

	"github.com/miekg/dns"
)

// Exchange sends one query and returns the reply, or fails when ctx ends.
// The network is "udp" or "tcp".
type Exchange func(ctx context.Context, network string, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error)

// fault is a query that gave no definite answer.
type fault struct {
	reason record.Reason
	text   string
}

func badReply(text string) *fault { return &fault{record.BadReply, text} }

const maxAliases = 8

// ask resolves a name, following aliases.
func (r *resolver) ask(ctx context.Context, name string, qtype uint16) (answer, *fault) {
	for aliases := 0; ; {
		reply, f := r.exchange(ctx, name, qtype)
		if f != nil {
			return answer{}, f
		}
		asked := name
		for ; aliases <= maxAliases; aliases++ {
			alias := owned(reply, name, dns.TypeCNAME)
			if len(alias) == 0 {
				break
			}
			name = alias[0].(*dns.CNAME).Target
		}
		a := answer{name: name, records: owned(reply, name, qtype),
			noSuchName: reply.Rcode == dns.RcodeNameError, authoritative: reply.Authoritative}
		for _, rr := range reply.Ns {
			if soa, ok := rr.(*dns.SOA); ok {
				a.soa = soa
			}
		}
		switch {
		case aliases > maxAliases:
			return answer{}, badReply("too many aliases")
		case len(a.records) > 0 && !a.noSuchName:
			return a, nil
		case slices.ContainsFunc(reply.Answer, func(rr dns.RR) bool { return rr.Header().Rrtype == qtype }):
			return answer{}, badReply("the reply contradicts itself, or is about another name")
		case !reply.RecursionAvailable && !reply.Authoritative:
			return answer{}, badReply("the server does not do recursion")
		case a.noSuchName || a.soa != nil:
			return a, nil
		case name == asked:
			return answer{}, badReply("an empty reply with no SOA, such as a referral")
		}
	}
}

func owned(reply *dns.Msg, name string, rrtype uint16) []dns.RR {
	var records []dns.RR
	for _, rr := range reply.Answer {
		if h := rr.Header(); h.Rrtype == rrtype && h.Class == dns.ClassINET && strings.EqualFold(h.Name, name) {
			records = append(records, rr)
		}
	}
	return records
}

// exchange returns a whole NOERROR or NXDOMAIN reply to exactly this question.
// The library checks only the ID.
func (r *resolver) exchange(ctx context.Context, name string, qtype uint16) (*dns.Msg, *fault) {
	query := new(dns.Msg).SetQuestion(name, qtype).SetEdns0(1232, false)
	reply, err := r.send(ctx, "udp", query)
	if reply != nil && reply.Truncated {
		reply, err = r.send(ctx, "tcp", query)
	}
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		r.silence.Add(1)
		return nil, &fault{record.Timeout, "no reply in time"}
	case unreachable || errors.Is(err, context.Canceled):
		return nil, &fault{record.Unreachable, rootCause(err).Error()}
	case err != nil:
		return nil, badReply(err.Error())
	}
	r.silence.Store(0)
	switch q := reply.Question; {
	case reply.Rcode == dns.RcodeServerFailure:
		return nil, &fault{record.ServFail, "SERVFAIL"}
	case reply.Rcode == dns.RcodeRefused:
		return nil, &fault{record.Refused, "REFUSED"}
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, badReply(fmt.Sprintf("response code %d", reply.Rcode))
	case reply.Truncated:
		return nil, badReply("the reply is cut short, over TCP too")
	case !reply.Response || reply.Opcode != dns.OpcodeQuery || len(q) != 1 ||
		q[0].Qtype != qtype || q[0].Qclass != dns.ClassINET || !strings.EqualFold(q[0].Name, name):
		return nil, badReply("the reply is not to the question that was asked")
	}
	return reply, nil
}

func (r *resolver) send(ctx context.Context, network string, query *dns.Msg) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, r.v.settings.Load().Timeout)
	defer cancel()
	return r.v.opts.Exchange(ctx, network, r.addr, query)
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
