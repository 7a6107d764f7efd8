// Demo shows spoofwall at work. It runs the real daemon against the real
// firewall, in a private network that vanishes when it ends, and exits with 1
// if any outcome is not the expected one.
package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"spoofwall/agent/record"
	"spoofwall/agent/review/report"
	"spoofwall/lab"
	"spoofwall/lab/rig"
)

func main() {
	rig.Intercept()
	err := lab.Enter()
	if err == nil {
		err = run(os.Stdout, cast)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(w io.Writer, cast []client) (err error) {
	out := report.NewTerminal(w)
	defer func() { err = errors.Join(err, out.Flush()) }()
	site, err := lab.New()
	if err != nil {
		return err
	}
	defer site.Close()
	daemon, err := protect(site, cast)
	if err != nil {
		return err
	}
	out.Linef(report.Plain, "spoofwall is following a web server's log, in a private network with its own DNS.")
	out.Linef(report.Plain, "%d clients each request one page. The server asks spoofwall's gate before it serves.", len(cast))

	var wrong []error
	for _, c := range cast {
		status, r, err := visit(site, daemon, c)
		if err != nil {
			return err
		}
		printVerdict(out, c, status, r)
		if (status == http.StatusForbidden) != (r.Event == record.BanEvent) {
			wrong = append(wrong, fmt.Errorf("the first request of %s was answered with %d", c.addr, status))
		}
		if r.Event != c.want {
			wrong = append(wrong, fmt.Errorf("the decision on %s is %q, and should be %q", c.addr, r.Event, c.want))
		}
	}
	out.Linef(report.Plain, "")
	out.Linef(report.Bold, "They all come back:")
	out.Linef(report.Plain, "")
	if err := errors.Join(append(wrong, comeBack(out, site, cast), daemon.Stop(syscall.SIGTERM))...); err != nil {
		return err
	}
	out.Linef(report.Plain, "")
	out.Linef(report.Plain, "Only the impostors were dropped, and only from the web ports. Nothing on this")
	out.Linef(report.Plain, "machine was changed. To see who is in your own log, without banning anyone:")
	out.Linef(report.Plain, "")
	out.Linef(report.Plain, "  go run . scan /var/log/nginx/access.log")
	return nil
}

// protect gives the site's server its services, and starts spoofwall on it.
func protect(site *lab.Site, cast []client) (*rig.Daemon, error) {
	server := site.Server
	resolver, err := server.ServeDNS(zoneOf(cast))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "demo") // The sandbox keeps it in memory.
	if err != nil {
		return nil, err
	}
	daemon, err := rig.New(server, dir, "--offline", "--resolver", resolver.String())
	if err != nil {
		return nil, err
	}
	log := daemon.Path("access.log")
	_, err = server.Serve(":80", &webServer{gate: daemon.Path("gate.sock"), daemon: daemon})
	// A busy machine gets longer to ask DNS than the usual quarter of a second.
	return daemon, errors.Join(err, daemon.Write("spoofwall.yaml", "gate: gate.sock\ngate_timeout: 5s"), server.Echo(lab.TCP, 443), server.Echo(lab.UDP, 443), server.Echo(lab.TCP, 22), daemon.Start(log))
}

// visit makes a client's request, and returns its status and the ban log's decision.
func visit(site *lab.Site, daemon *rig.Daemon, c client) (status int, r record.Record, err error) {
	status, err = rig.Get(site, c.addr, c.agent)
	if err != nil || c.want == "" {
		return status, r, err
	}
	decided := rig.Until(func() bool {
		var records []record.Record
		records, err = daemon.Records()
		i := slices.IndexFunc(records, func(r record.Record) bool { return r.IP == c.addr && r.Event != record.RefuseEvent })
		if i >= 0 {
			r = records[i]
		}
		return i >= 0 || err != nil
	})
	if !decided {
		err = fmt.Errorf("spoofwall made no decision on %s; it said:\n%s", c.addr, daemon.Output())
	}
	// A ban is recorded just before the kernel gets it.
	if r.Event == record.BanEvent {
		rig.Until(func() bool { return !connects(site, c.addr) })
	}
	return status, r, err
}

func connects(site *lab.Site, addr netip.Addr) bool {
	answers, _ := site.Server.Answers(lab.TCP, addr, 80) // comeBack asks again, and reports the error.
	return answers
}

var services = []struct {
	name    string
	network lab.Network
	port    uint16
	web     bool
}{{"HTTP", lab.TCP, 80, true}, {"HTTPS", lab.TCP, 443, true}, {"HTTP/3", lab.UDP, 443, true}, {"SSH", lab.TCP, 22, false}}

// comeBack sends a packet from each client to each port, and prints what became of it.
func comeBack(out *report.Terminal, site *lab.Site, cast []client) error {
	headings := []string{"CLIENT"}
	for _, s := range services {
		headings = append(headings, s.name)
	}
	var rows [][]report.Cell
	var wrong []error
	for _, c := range cast {
		row := report.Cells(c.who)
		for _, s := range services {
			answers, err := site.Server.Answers(s.network, c.addr, s.port)
			if err != nil {
				return err
			}
			cell := report.Cell{Text: "connects", Style: report.Green}
			if !answers {
				cell = report.Cell{Text: "DROPPED", Style: report.Red}
			}
			row = append(row, cell)
			if answers == (s.web && c.want == record.BanEvent) {
				wrong = append(wrong, fmt.Errorf("%s on %s: %q is not the expected outcome", c.addr, s.name, cell.Text))
			}
		}
		rows = append(rows, row)
	}
	out.Table(headings, rows)
	return errors.Join(wrong...)
}
