package accesslog

// ErrNotRequest marks a line that is in order but records no request: a blank
// line, a header, part of a split line, or a server's own message.
var ErrNotRequest error = notRequest

// fault says why a line was not read. It is one byte, so returning it as an
// error allocates nothing.
type fault uint8

const (
	noFault fault = iota
	notRequest
	mismatch
	ambiguous
	twoAddresses
	unclearFields
	needsParent
	amongErrors
	strayQuote
	continuation
	bareReturns
	tooLong
	hostNames
	otherEscaping
	emptyPeer
	badPeer
	peerList
	envoyNoPeer
	noUserAgent
	haproxyNoUserAgent
	haproxyOrder
	w3cColumns
	brokenJSON
	duplicateKey
	twoPeerKeys
	noPeerKey
	noUserAgentKey
)

const (
	textHint    = `log it with the "combined" format: $http_user_agent in nginx, %{User-Agent}i in Apache`
	haproxyHint = `add "capture request header User-Agent len 512" to the HAProxy frontend`
	traefikHint = "set accessLog.fields.headers.names.User-Agent to keep in Traefik"
	caddyHint   = "remove the filter that deletes request>headers from Caddy's log directive"
	jsonHint    = `add it ("http_user_agent":"$http_user_agent" in nginx), or name its key in keys.user_agent`
	w3cHint     = "select the cs(User-Agent) field in the server's W3C logging settings"
	envoyHint   = "add %REQ(USER-AGENT)% to the access log format"
)

var faultText = [...]string{
	notRequest: "the line records no request",
	mismatch:   "the line is cut short or does not fit the log format; set format to the server's log_format or LogFormat",
	ambiguous: "the line can be read in two ways, with different addresses or User-Agents; " +
		"set format to the server's log_format or LogFormat, and put every request header in it in double quotes",
	twoAddresses:  "the line has two addresses that could be the peer; set format to the server's log_format or LogFormat",
	unclearFields: "it is not clear which fields of the line are the peer, the time and the User-Agent; set format to the server's log_format or LogFormat",
	needsParent:   "the line must be read in order, after those before it",
	amongErrors:   "the line is on standard error among plain messages, which can quote a client; write the access log to standard output",
	strayQuote: "the line is cut short, or has more quotes than its format and the server does not escape them; " +
		"log in JSON, remove escape=none in nginx, or set format to the server's log_format",
	continuation: "the line follows one that was cut off, and may be the rest of it, written by a client; remove escape=none from nginx's log_format",
	bareReturns:  `the line holds carriage returns, so it may be many lines; convert the file with tr '\r' '\n'`,
	tooLong:      "the parts of a split container line add up to more than 16 MiB; lower the server's limit on header size",
	hostNames: "this log has host names in place of addresses, and a client chooses its own name; " +
		`set "HostnameLookups Off" or log %a in place of %h in Apache, then start a new log file`,
	otherEscaping: "this log has empty user names, which its format does not write; under nginx's escape=none a client can forge whole lines, " +
		"so remove that, reload nginx and start a new log file, or else put escape=json in the format, or name it varnish",
	emptyPeer: "the client field is empty, so it is a request header and not the peer address; log $remote_addr in nginx or %a in Apache",
	badPeer: "the client field is not an IP address; log $remote_addr in nginx or %a in Apache, " +
		"and behind a Unix socket use set_real_ip_from unix: in nginx",
	peerList: "the client field holds a forwarded-for list and not the peer address; " +
		"log $remote_addr in nginx or %a in Apache, or set accessLog.format to json in Traefik",
	envoyNoPeer:        "Envoy's default format has no peer address; log in JSON with downstream_remote_address set to %DOWNSTREAM_REMOTE_ADDRESS%",
	noUserAgent:        "the line has no User-Agent field; " + textHint,
	haproxyNoUserAgent: "the line has no User-Agent field; " + haproxyHint,
	haproxyOrder:       `it is not clear which HAProxy capture is the User-Agent; name them in order, as in format: "haproxy Host|Referer|User-Agent"`,
	w3cColumns:         "the #Fields line lacks the peer address or the User-Agent; select c-ip and cs(User-Agent) in the server's W3C logging settings",
	brokenJSON:         "the line is cut short or is not valid JSON; in nginx, add escape=json to the log_format",
	duplicateKey:       "the line has the same JSON key twice, which a client may have injected; in nginx, add escape=json to the log_format",
	twoPeerKeys:        "the line has two JSON keys with different client addresses; name the one that holds the peer in keys.peer",
	noPeerKey:          `the JSON line has no peer address; add it ("remote_addr":"$remote_addr" in nginx), or name its key in keys.peer`,
	noUserAgentKey:     "the JSON line has no User-Agent field; " + jsonHint,
}

func (f fault) Error() string { return faultText[f] }
