package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"spoofwall/lab/rig"
)

// varied describes a log with none of the regularity that helps a cache or a
// branch predictor: any of 60,000 visitors may write the next line, with one of
// 5,000 User-Agents, and no two fields in a row have a usual length. A tenth of
// the lines are claims.
type varied struct {
	impostors int // addresses that share a tenth of the claims
	sites     int // if any, each line starts with one of them, as in vhost_combined
	layout    string
}

const (
	variedVisitors = 60_000
	variedAgents   = 5000
)

// caddyLayout is Caddy's JSON, with the headers that a browser usually sends.
const caddyLayout = `{"level":"info","ts":"%[2]s","logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"%[1]s",` +
	`"remote_port":"41342","client_ip":"%[1]s","proto":"HTTP/2.0","method":"GET","host":"www.example.com","uri":"%[3]s","headers":{` +
	`"Accept":["text/html,application/xhtml+xml,*/*;q=0.8"],"Accept-Encoding":["gzip, deflate, br"],"Referer":["%[6]s"],"User-Agent":["%[7]s"]},` +
	`"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"www.example.com"}},"bytes_read":0,"user_id":"",` +
	`"duration":0.000929675,"size":%[5]d,"status":%[4]d,"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html; charset=utf-8"]}}` + "\n"

var (
	pathWords = strings.Fields("a en blog shop static images category wp-content 2026 articles how-to-choose-a-bicycle v2 api search thumbnails")
	statuses  = []int{200, 200, 200, 200, 200, 304, 301, 404}
	claimants = []string{rig.Googlebot, "Googlebot-Image/1.0",
		"Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.6778.85 Mobile Safari/537.36 " +
			"(compatible; Googlebot/2.1; +http://www.google.com/bot.html)"}
)

func variedPath(random *rand.Rand) string {
	var path string
	for range random.IntN(6) {
		path += "/" + pathWords[random.IntN(len(pathWords))]
	}
	path += fmt.Sprint("/", random.IntN(1<<random.IntN(24)))
	if random.IntN(5) == 0 {
		path += fmt.Sprintf("?utm_source=%x", random.Uint64()>>random.IntN(60))
	}
	return path
}

// variedVisitor returns the address and User-Agent of a visitor. One in ten has
// IPv6, and one in twenty is a program.
func variedVisitor(n int) (addr, agent string) {
	addr = fmt.Sprintf("198.18.%d.%d", n>>8, n&255)
	if n%10 == 3 {
		addr = fmt.Sprintf("2001:db8:%x:%x:%x:%x::%x", n>>4, n, n*7&0xffff, n*13&0xffff, n|1)
	}
	kind := n % variedAgents
	if kind%20 == 7 {
		return addr, fmt.Sprintf("python-requests/2.%d", kind)
	}
	return addr, fmt.Sprintf(browsers[kind%len(browsers)], kind)
}

// write generates at least size bytes, ending now, and counts lines and claims.
func (v varied) write(to io.Writer, size int, seed uint64) (lines, claims int) {
	random, w := rand.New(rand.NewPCG(seed, 2)), bufio.NewWriterSize(to, 1<<16)
	var stamp string
	for end, written := time.Now(), 0; written < size; lines++ {
		if lines%200 == 0 {
			stamp = end.Add(-time.Duration(size-written) * time.Second / 1e6).Format("02/Jan/2006:15:04:05 -0700")
		}
		addr, agent := variedVisitor(random.IntN(variedVisitors))
		referer := "-"
		if random.IntN(10) == 0 {
			claims++
			addr, agent = crawler(random.IntN(crawlers)).String(), claimants[random.IntN(len(claimants))]
			if v.impostors > 0 && random.IntN(10) == 0 {
				addr = impostor(random.IntN(v.impostors)).String()
			}
		} else if random.IntN(3) > 0 {
			referer = "https://www.example.com" + variedPath(random)
		}
		if v.sites > 0 {
			written += try(fmt.Fprintf(w, "site-%d.example:443 ", random.IntN(v.sites)))
		}
		status, bytes := statuses[random.IntN(len(statuses))], random.IntN(1<<random.IntN(20))
		written += try(fmt.Fprintf(w, v.layout, addr, stamp, variedPath(random), status, bytes, referer, agent))
	}
	must(w.Flush())
	return lines, claims
}
