package gates

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"spoofwall/lab"
	"spoofwall/lab/rig"
)

// probe is a request, and the status that it gets from a server with no recipe.
type probe struct {
	status int
	// line is the method and the target, which is sent as it is written.
	line string
	// headers each end with CRLF.
	headers, body string
}

var frontPage = probe{status: 200, line: "GET /"}

// commonProbes need nothing but the application.
var commonProbes = []probe{
	frontPage,
	{status: 200, line: "HEAD /page"},
	{status: 200, line: "GET /page?a=1&b=%2F+c", headers: "Cookie: a=b\r\n"},
	{status: 200, line: "GET /a%20b/%D0%B0%d0%b1"},
	{status: 200, line: "GET /a%20b/%D0%B0"},
	{status: 200, line: "GET /a%2Fb"},
	{status: 200, line: "GET /a%3Fb%25c%41"},
	{status: 200, line: "GET /a+b;c=d,e:f@g!$&'()*~"},
	{status: 200, line: "GET /page?"},
	{status: 200, line: "POST /upload", body: strings.Repeat("upload ", 300_000)},
	{status: 200, line: "PUT /upload", body: "small"},
	{status: 500, line: "GET /broken"},
	{status: 101, line: "GET /socket", headers: "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"},
}

// send returns the status, and the whole response but for what differs each
// time. A failure has the status 0.
func (m *machine) send(c client, p probe) (status int, response string) {
	conn, err := m.site.Client.Dial(m.t.Context(), lab.TCP, c.addr, netip.AddrPortFrom(m.entry.AddrFor(c.addr), 80))
	if err != nil {
		return 0, err.Error()
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	if p.body != "" {
		p.headers += fmt.Sprintf("Content-Length: %d\r\n", len(p.body))
	}
	// A server may answer before it has read the body.
	go fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: shop.example\r\nUser-Agent: %s\r\n%s\r\n%s", p.line, c.agent, p.headers, p.body)
	stream := bufio.NewReader(conn)
	method, _, _ := strings.Cut(p.line, " ")
	resp, err := http.ReadResponse(stream, &http.Request{Method: method})
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		_, writeErr := fmt.Fprintln(conn, "hello")
		body, err = stream.ReadBytes('\n')
		err = cmp.Or(writeErr, err)
	}
	if err != nil {
		return 0, err.Error()
	}
	var text strings.Builder
	_ = resp.Header.WriteSubset(&text, map[string]bool{"Date": true, "Etag": true, "Last-Modified": true})
	return resp.StatusCode, resp.Status + "\n" + text.String() + strings.ReplaceAll(string(body), m.dir, "DIR")
}

// expect asks for the front page as each client.
func (m *machine) expect(want int, clients ...client) {
	m.t.Helper()
	for _, c := range clients {
		if got, response := m.send(c, frontPage); got != want {
			m.t.Errorf("%s as %.40q: want %d, got:\n%s", c.addr, c.agent, want, response)
		}
	}
}
