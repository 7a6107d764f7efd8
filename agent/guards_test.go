package agent_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"spoofwall/agent/ledger"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/lab/fakedns"
)

// guards has one way to be guarded for each guard. The addresses of real
// operators are only text here: nothing is sent anywhere.
var guards = []struct {
	name, addr, reason string
	arrange            func(w *world, addr netip.Addr)
}{
	{name: "loopback", addr: "127.0.0.2", reason: "special-address"},
	{name: "Docker's gateway", addr: "172.18.0.1", reason: "special-address"},
	{name: "CGNAT", addr: "100.64.0.9", reason: "special-address"},
	{name: "link-local", addr: "fe80::1", reason: "special-address"},
	{name: "unique local", addr: "fd00::1", reason: "special-address"},
	{name: "multicast", addr: "224.0.0.9", reason: "special-address"},
	{name: "this host", addr: hostAddr.String(), reason: "own-address"},
	{name: "the resolver", addr: resolver, reason: "own-address"},
	{name: "Cloudflare, offline", addr: "162.158.1.1", reason: "cdn"},
	{name: "Google's load balancer", addr: "35.191.0.1", reason: "cdn"},
	{name: "Google's network", addr: "66.249.70.1", reason: "operator-network"},
	{name: "Yandex's Turkish network", addr: "45.148.65.9", reason: "operator-network"},
	{name: "Bing's network", addr: "157.55.39.1", reason: "operator-network"},
	{"a CDN's download", "192.0.2.1", "cdn", func(w *world, _ netip.Addr) { w.setList("https://www.cloudflare.com/ips-v4", 0, "192.0.2.0/24") }},
	{"a trusted proxy", "192.0.2.1", "trusted-proxy", func(w *world, _ netip.Addr) { w.write("spoofwall.yaml", "trusted_proxies: [192.0.2.1]") }},
	{"the allow list", "192.0.2.1", "allow-list", func(w *world, _ netip.Addr) { w.write("spoofwall.yaml", "allow: [192.0.2.0/28]") }},
	{"a stale list", "192.0.2.1", "crawler-list", func(w *world, _ netip.Addr) { w.setList(commonList, 100*time.Hour, "192.0.2.0/24") }},
	{"another operator's list", "192.0.2.1", "crawler-list", func(w *world, _ netip.Addr) { w.setList("https://openai.com/gptbot.json", 0, "192.0.2.0/24") }},
	{"Google's space outside Cloud", "192.0.2.1", "operator-network", func(w *world, _ netip.Addr) {
		w.setList(googList, 0, "192.0.2.0/24")
		w.setList(cloudList, 0, "192.0.2.128/25")
	}},
	{"Bing's host", "192.0.2.1", "proven-crawler", func(w *world, addr netip.Addr) { w.zone.Host(addr, "msnbot-1.search.msn.com") }},
	{"Google's relay", "192.0.2.1", "proven-crawler", func(w *world, addr netip.Addr) { w.zone.Host(addr, "google-proxy-1.google.com") }},
	{"App Engine", "192.0.2.1", "proven-crawler", func(w *world, addr netip.Addr) { w.zone.Host(addr, "1.gae.googleusercontent.com") }},
	{"an office", "192.0.2.1", "shared-address", func(w *world, addr netip.Addr) { w.crowd(addr, policy.CrowdSize) }},
}

func TestEveryGuardStopsEveryPath(t *testing.T) {
	for _, g := range guards {
		addr := ip(g.addr)
		arranged := func(name string, test func(w *world)) {
			t.Run(g.name+"/"+name, func(t *testing.T) {
				inWorld(t, func(w *world) {
					if g.arrange != nil {
						g.arrange(w, addr)
					}
					test(w)
				})
			})
		}
		arranged("rule", func(w *world) {
			w.request(addr, googlebot)
			w.expect(addr, "spare:"+g.reason, false)
		})
		arranged("by hand", func(w *world) {
			_, err := w.pipeline.Ban(w.t.Context(), control.BanRequest{Target: record.Single(addr), For: time.Hour})
			guarded, _ := errors.AsType[ledger.GuardedError](err)
			if g.reason == "shared-address" {
				w.expect(addr, "ban:manual", true)
			} else if string(guarded.Guard.Reason) != g.reason || w.dropped(addr) {
				w.t.Errorf("got %v, dropped %t", err, w.dropped(addr))
			}
		})
		arranged("another server", func(w *world) {
			_, err := w.pipeline.Ledger.Receive([]record.Record{{Time: w.now(), Event: record.BanEvent, IP: addr, Reason: record.Manual, Origin: "other", Until: w.now().Add(time.Hour)}}, time.Hour)
			w.must(err)
			if g.reason == "proven-crawler" {
				w.wait(time.Second) // DNS has to be asked first.
			}
			if w.dropped(addr) {
				w.t.Error("dropped")
			}
		})
	}
}

func TestAGuardThatComesLaterLiftsTheBan(t *testing.T) {
	for _, g := range guards {
		for _, stopped := range []bool{false, true} {
			if g.arrange == nil || stopped && g.reason == "shared-address" {
				continue
			}
			t.Run(g.name, func(t *testing.T) {
				inWorld(t, func(w *world) {
					addr := ip(g.addr)
					w.request(addr, googlebot)
					if stopped {
						w.stop()
						w.kernel.onBan = func(netip.Prefix) {
							if g.reason != "proven-crawler" {
								w.t.Error("the restore passed no gate")
							}
						}
						g.arrange(w, addr)
						w.start()
					} else {
						g.arrange(w, addr)
					}
					if g.reason == "proven-crawler" {
						w.wait(61 * time.Second)
					}
					w.expect(addr, "ban:no-ptr unban:"+g.reason, false)
				})
			})
		}
	}
}

func TestWhatIsNoShelter(t *testing.T) {
	inWorld(t, func(w *world) {
		w.allGoogleLists()
		w.setList(googList, 0, "192.0.2.0/24")
		w.setList(cloudList, 0, "192.0.2.0/25")
		w.setList(commonList, 0, "192.0.2.64/28")
		rented, listed, few, yandexCloud := ip("192.0.2.1"), ip("192.0.2.65"), ip("203.0.113.1"), ip("178.154.192.1")
		w.zone.Host(rented, "1.2.0.192.bc.googleusercontent.com")
		w.crowd(few, policy.CrowdSize-1)
		for _, addr := range []netip.Addr{rented, listed, few, yandexCloud} {
			w.request(addr, googlebot)
		}
		w.expect(rented, "ban:foreign-ptr", true)
		w.expect(listed, "allow:listed", false)
		w.expect(few, "ban:no-ptr", true)
		w.expect(yandexCloud, "ban:no-ptr", true)
		if n := w.zone.QueriesFor(listed); n != 0 {
			w.t.Errorf("a listed crawler took %d queries", n)
		}
	})
}

func TestGooglesSpaceSheltersNobodyUntilCloudIsKnown(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setList(googList, 0, "192.0.2.0/24")
		w.request(ip("192.0.2.1"), googlebot)
		w.expect(ip("192.0.2.1"), "ban:no-ptr", true)
	})
}

func TestAnAllowEntryEnds(t *testing.T) {
	inWorld(t, func(w *world) {
		addr := ip("192.0.2.1")
		w.write("spoofwall.yaml", "allow: [{address: 192.0.2.1, note: Site Scan, until: \"2027-01-02T12:01:00Z\"}]")
		w.request(addr, googlebot)
		w.wait(time.Minute)
		w.request(addr, googlebot)
		w.expect(addr, "spare:allow-list ban:no-ptr", true)
		if note := w.records(addr)[0].Detail; note != "Site Scan" {
			w.t.Errorf("the note is %q", note)
		}
	})
}

func TestAProofProtectsForSevenDays(t *testing.T) {
	inWorld(t, func(w *world) {
		byDNS, byList := ip("192.0.2.1"), ip("192.0.2.2")
		both := func() {
			w.request(byDNS, googlebot)
			w.request(byList, googlebot)
		}
		w.zone.Host(byDNS, "crawl-1.googlebot.com")
		w.setList(commonList, 0, "192.0.2.2/32")
		both()
		w.zone.Forget(byDNS)
		w.setList(commonList, 0, "198.19.0.0/24")
		w.skip(23 * time.Hour)
		w.request(byDNS, googlebot)
		w.skip(5 * 24 * time.Hour)
		both()
		w.skip(2 * 24 * time.Hour)
		both()
		w.expect(byDNS, "allow:dns-confirmed allow:dns-confirmed spare:proven-crawler ban:no-ptr", true)
		w.expect(byList, "allow:listed spare:proven-crawler ban:no-ptr", true)
	})
}

func TestASharedAddressIsRememberedForADay(t *testing.T) {
	inWorld(t, func(w *world) {
		addr := ip("192.0.2.1")
		w.crowd(addr, policy.CrowdSize)
		w.skip(20 * time.Hour)
		w.request(addr, googlebot)
		w.skip(6 * time.Hour)
		w.request(addr, googlebot)
		w.expect(addr, "spare:shared-address ban:no-ptr", true)
	})
}

func TestWidening(t *testing.T) {
	three := func(w *world, network string) {
		for _, host := range []string{"1", "2", "3"} {
			w.request(ip(network+host), googlebot)
		}
	}
	const network = "2001:db8:1:2::"
	bystander := ip(network + "99")
	t.Run("the impostor that widens is banned once", func(t *testing.T) {
		inWorld(t, func(w *world) {
			third := ip(network + "3")
			w.request(ip(network+"1"), googlebot)
			w.request(ip(network+"2"), googlebot)
			lines := line(third, googlebot, w.now()) + line(third, yandexbot, w.now())
			for range 2 {
				w.feed(lines)
				w.wait(time.Second)
			}
			w.expect(third, "ban:no-ptr", true)
		})
	})
	t.Run("the third impostor widens, and a proof narrows again", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.request(ip(network+"1"), googlebot)
			w.request(ip(network+"2"), googlebot)
			w.skip(time.Second)
			w.expect(bystander, "", false)
			w.request(ip(network+"3"), googlebot)
			w.expect(bystander, "", true)
			w.expect(ip("2001:db8:1:3::1"), "", false)

			w.zone.Host(bystander, "crawl-1.googlebot.com")
			w.request(bystander, googlebot)
			w.wait(time.Second)
			w.expect(bystander, "allow:dns-confirmed", false)
			w.expect(ip(network+"3"), "ban:no-ptr unban:proven-crawler ban:no-ptr", true)
		})
	})
	for name, arrange := range map[string]func(w *world){
		"allowed": func(w *world) { w.write("spoofwall.yaml", "allow: [\""+bystander.String()+"\"]") },
		"shared":  func(w *world) { w.crowd(bystander, policy.CrowdSize) },
		"proven": func(w *world) {
			w.zone.Host(bystander, "a.spider.yandex.com")
			w.request(bystander, yandexbot)
		},
		"in doubt": func(w *world) {
			w.zone.Host(bystander, "a.spider.yandex.com")
			w.zone.FailZone("yandex.com", fakedns.ServFail)
			w.request(bystander, yandexbot)
		},
		"an ordinary visitor's": func(w *world) { w.crowd(bystander, 1) },
	} {
		t.Run("never over an address that is "+name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				arrange(w)
				three(w, network)
				if w.dropped(bystander) || !w.dropped(ip(network+"3")) {
					w.t.Error("only the three should be dropped")
				}
			})
		})
	}
	for name, arrange := range map[string]func(w *world){
		"junk User-Agents": func(w *world) {
			for i := range 10 {
				w.request(bystander, fmt.Sprint("curl/8.", i))
			}
		},
		"a reverse zone that fails": func(w *world) {
			w.zone.FailAddr(bystander, fakedns.ServFail)
			w.request(bystander, googlebot)
		},
		"the impostors' own browsers": func(w *world) {
			for _, host := range []string{"1", "2", "3"} {
				w.crowd(ip(network+host), 1)
			}
		},
	} {
		t.Run("in spite of "+name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				arrange(w)
				three(w, network)
				w.wait(time.Minute)
				if !w.dropped(bystander) {
					w.t.Error("the /64 should be dropped")
				}
			})
		})
	}
	for _, translated := range []string{"64:ff9b::cb00:710", "2001:0:c000:201::"} {
		t.Run("never in "+translated, func(t *testing.T) {
			inWorld(t, func(w *world) {
				three(w, translated)
				w.expect(ip(translated+"3"), "ban:no-ptr", true)
				w.expect(ip(translated+"4"), "", false)
			})
		})
	}
}
