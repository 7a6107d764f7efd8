package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"spoofwall/agent/config"
	"spoofwall/rules"
)

func idle() {
	var ours float64
	for _, t := range tools() {
		var a *arena
		if t.name == spoofwall.name {
			a = newArena(t)
			a.serveLists()
			t.start(a)
			a.control(patience)
			for _, list := range try(a.Control().Lists(context.Background(), false)) {
				if !list.Fresh {
					must(fmt.Errorf("%s was not loaded: %s", list.URL, list.Error))
				}
			}
		} else {
			a = running(t)
		}
		time.Sleep(10 * time.Second)
		var total, own float64
		for _, p := range a.processes {
			total += mib(p.Pid, "VmRSS")
			own += mib(p.Pid, "RssAnon")
		}
		if ours == 0 {
			ours = total
		}
		row("idle memory: "+t.name, "%.1f MiB resident, %.1fx spoofwall's; %.1f MiB of it not backed by files", total, total/ours, own)
		a.close()
	}
}

// manyFiles shows what following a thousand quiet logs costs the whole daemon.
func manyFiles() {
	const watched = 30 * time.Second
	a := newArena(spoofwall, "--offline")
	defer a.close()
	for i := range 1000 {
		must(a.Write(fmt.Sprintf("sites/%d.access.log", i), claimsOf(1, crawler)))
	}
	must(a.Start(a.Path("access.log"), a.Path("sites/*.access.log")))
	if !a.control(patience) {
		must(errors.New("spoofwall missed an impostor"))
	}
	cpu := func() time.Duration {
		fields := strings.Fields(string(try(os.ReadFile(fmt.Sprintf("/proc/%d/stat", a.Process().Pid)))))
		return time.Duration(try(strconv.Atoi(fields[13]))+try(strconv.Atoi(fields[14]))) * 10 * time.Millisecond
	}
	time.Sleep(3 * time.Second)
	before := cpu()
	time.Sleep(watched)
	row("1,000 idle logs", "%.2f%% of a core, %.1f MiB", 100*float64(cpu()-before)/float64(watched), mib(a.Process().Pid, "VmRSS"))
}

// serveLists stands in for every list's host, over TLS on the server's loopback,
// with 200 made-up prefixes each: about as many in all as the real ones have.
func (a *arena) serveLists() {
	lists := try(config.Load(config.Flags{Path: os.DevNull})).Lists()
	cert := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	for _, list := range lists {
		host := try(url.Parse(list.URL)).Host
		cert.DNSNames = append(cert.DNSNames, host)
		a.zone.Forward(host, netip.MustParseAddr("127.0.0.1"))
	}
	key := try(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := try(x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key))
	must(a.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))))
	a.Env = []string{"SSL_CERT_FILE=" + a.Path("ca.pem"), "HTTPS_PROXY=", "https_proxy="}

	server := &http.Server{ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			i := slices.IndexFunc(lists, func(l rules.List) bool { return l.URL == "https://"+r.Host+r.RequestURI })
			var plain []string
			var entries []map[string]string
			for n := range 200 {
				p := fmt.Sprintf("3fff:1:%x:%x::/64", i, 2*n)
				plain = append(plain, p)
				entries = append(entries, map[string]string{"ipv6Prefix": p, "prefix": p, "ip_prefix": p, "service": "CLOUDFRONT"})
			}
			var body any = map[string]any{"prefixes": entries, "addresses": plain, "ipRanges": plain, "data": map[string]any{"prefixes": entries}}
			if slices.Contains(lists[i].JSON, "@this") {
				body = plain
			} else if slices.Contains(lists[i].JSON, "prefixes") {
				body = map[string]any{"prefixes": plain}
			}
			_ = json.NewEncoder(w).Encode(body) // The daemon reports a list that it did not get.
		})}
	listener := try(a.Host.Listen("127.0.0.1:443"))
	go func() { _ = server.ServeTLS(listener, "", "") }()
}
