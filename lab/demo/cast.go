package main

import (
	"net/netip"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

// client is one member of the cast, and what DNS knows about it.
type client struct {
	who   string
	addr  netip.Addr
	agent string
	// name is the address's reverse name, if it has one.
	name string
	// nameOf is the address that the name resolves to, if not the client's.
	nameOf netip.Addr
	fault  fakedns.Fault
	// want is the decision that must come. It is empty for one who claims nothing.
	want record.Event
}

var ip = netip.MustParseAddr

// The addresses are from the ranges kept for documentation.
var cast = []client{
	{who: "A visitor", addr: ip("198.51.100.20"), agent: rig.Browser},
	{who: "The real Googlebot", addr: ip("192.0.2.1"), agent: rig.Googlebot, want: "allow",
		name: "crawl-192-0-2-1.googlebot.com"},
	{who: "The real YandexBot", addr: ip("192.0.2.77"), agent: rig.YandexBot, want: "allow",
		name: "192-0-2-77.spider.yandex.com"},
	{who: "The real Googlebot, DNS failing", addr: ip("192.0.2.2"), agent: rig.Googlebot, want: "wait",
		name: "crawl-192-0-2-2.googlebot.com", fault: fakedns.ServFail},
	{who: "A scraper with no name", addr: ip("203.0.113.7"), agent: rig.Googlebot, want: record.BanEvent},
	{who: "A scraper with a forged name", addr: ip("203.0.113.8"), agent: rig.Googlebot, want: record.BanEvent,
		name: "crawl-192-0-2-1.googlebot.com", nameOf: ip("192.0.2.1")},
	{who: "A machine rented from Google", addr: ip("203.0.113.9"), agent: rig.Googlebot, want: record.BanEvent,
		name: "9.113.0.203.bc.googleusercontent.com"},
	{who: "A scraper with a look-alike name", addr: ip("2001:db8::bad"), agent: rig.YandexBot, want: record.BanEvent,
		name: "spider.yandex.com.example.net"},
}

func zoneOf(cast []client) *fakedns.Zone {
	zone := fakedns.New()
	zone.Canaries()
	for _, c := range cast {
		if c.nameOf.IsValid() {
			zone.PTR(c.addr, c.name)
			zone.Forward(c.name, c.nameOf)
		} else if c.name != "" {
			zone.Host(c.addr, c.name)
		}
		zone.FailAddr(c.addr, c.fault)
	}
	return zone
}
