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
			"its absent values are empty, which in nginx means escape=json or escape=none; the latter lets a client forge whole lines",
			"remove any escape=none from the log_format, then paste that whole directive as the log's format under logs"}
	}
	return "address from a header", Meaning{
		"its address field holds a request header, which lets a client forge the address",
		"log the connection's peer in the first field, then set the log's format under logs"}
}
