package record

// Flaw is a way for clients to forge addresses in a log, as its lines alone have shown.
type Flaw string

// The flaws. A log that has one only observes.
const (
	NoFlaw Flaw = ""
	// HeaderAsPeer is a request header in the address field.
	HeaderAsPeer Flaw = "header-as-peer"
	// MaybeUnescaped is nginx's escape=none, which lines do not tell from escape=json.
	MaybeUnescaped Flaw = "maybe-unescaped"
)

// FlawedLog is what is kept of a log with a flaw. It holds until the log is given another format.
type FlawedLog struct {
	Flaw   Flaw   `json:"flaw"`
	Format string `json:"format"`
}

// Under returns the flaw that the log has if it is read in a format.
func (l FlawedLog) Under(format string) Flaw {
	if l.Format != format {
		return NoFlaw
	}
	return l.Flaw
}

// Describe names the warning of a flaw, and puts it into words.
func (f Flaw) Describe() (name string, m Meaning) {
	if f == MaybeUnescaped {
		return "log may not be escaped", Meaning{
			"its lines have nothing in place of a dash, as under nginx's escape=none, which lets a client forge whole lines",
			"if nginx has escape=none, remove that, reload nginx and start a new log file; then set the log's format, in nginx's case " +
				"to the whole log_format directive, under logs+ (or logs, if it is named there)"}
	}
	return "address from a header", Meaning{
		"its address field holds a request header, which lets a client forge the address",
		"log the connection's peer in the first field, then set the log's format under logs+ (or logs, if it is named there)"}
}
