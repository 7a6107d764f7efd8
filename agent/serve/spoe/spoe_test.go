package spoe

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"spoofwall/agent/serve/gate"
)

// The frames are written by hand, so that they do not depend on the library that reads them.
const (
	notifyHead = "\x03\x00\x00\x00\x01\x07\x09" // a whole frame, number 9 of stream 7
	peerValue  = "\x04peer\x06\xc6\x12\x00\x01"
	agentValue = "\x0auser_agent\x08\x09Googlebot"
	question   = notifyHead + "\x07verdict\x02" + peerValue + agentValue
)

// refuser refuses whatever it is asked, so a refusal shows that a frame reached it.
type refuser struct{}

func (refuser) Ask(context.Context, gate.Question) gate.Answer { return gate.Answer{Refuse: true} }

// startAgent returns a function that sends bytes on a new connection, and gives
// all that comes back until the agent hangs up.
func startAgent(t *testing.T) func(sent []byte) []byte {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- Run(t.Context(), listener, refuser{}) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return func(sent []byte) []byte {
		t.Helper()
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		// An agent that waits for more would give up only after this.
		_ = conn.SetDeadline(time.Now().Add(gate.Limits.Request / 2))
		_, _ = conn.Write(sent) // The agent may hang up first.
		answer, err := io.ReadAll(conn)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the agent kept the connection after %.60q", sent)
		}
		return answer
	}
}

func framed(frames ...string) (stream []byte) {
	for _, frame := range frames {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(frame))), frame...)
	}
	return stream
}

func TestMalformedFramesRefuseNobody(t *testing.T) {
	send := startAgent(t)
	const goodbye = "\x02\x00\x00\x00\x01\x00\x00"
	const huge = "\xff\xff\xff\xff\xff\xff\xff\xff\x7f"
	for name, sent := range map[string][]byte{
		"empty":                 framed(""),
		"no flags":              framed("\x03"),
		"no message":            framed(notifyHead),
		"unknown type":          framed("\x42" + question[1:]),
		"fragment":              framed("\x03\x00\x00\x00\x00" + question[5:]),
		"endless number":        framed("\x03\x00\x00\x00\x01\xff\xff\xff"),
		"value cut short":       framed(question[:len(question)-1]),
		"huge name":             framed(notifyHead + huge + "verdict"),
		"huge value":            framed(notifyHead + "\x07verdict\x01\x04host\x08" + huge),
		"unknown type of value": framed(notifyHead + "\x07verdict\x01\x04host\x0f"),
		"one byte too long":     binary.BigEndian.AppendUint32(nil, uint32(gate.Limits.Header)+1),
		"four gigabytes":        {0xff, 0xff, 0xff, 0xff},
		"HTTP":                  []byte("GET / HTTP/1.1\r\n\r\n"),
	} {
		if answer := send(sent); len(answer) > 0 {
			t.Errorf("%s: got the answer %q", name, answer)
		}
	}
	longest := question + string(make([]byte, gate.Limits.Header-len(question)))
	for _, frame := range []string{question, longest} {
		if answer := send(framed(frame, goodbye)); !bytes.Contains(answer, []byte("\x06refuse\x11")) {
			t.Errorf("after them, a sound frame of %d bytes got %q", len(frame), answer)
		}
	}
}

func TestCutFramesMakeNoClaim(t *testing.T) {
	want := gate.Question{Peer: netip.MustParseAddr("198.18.0.1"), UserAgent: "Googlebot"}
	if r, err := decode([]byte(question)); err != nil || r.question != want {
		t.Fatalf("the whole frame gave %+v, %v", r.question, err)
	}
	for length := range len(question) {
		// A cut between two values reads as a frame that lacks the later ones.
		r, err := decode(slices.Clip([]byte(question[:length])))
		if err == nil && r.question.UserAgent != "" {
			t.Errorf("the first %d bytes gave the question %+v", length, r.question)
		}
	}
}

func TestDamagedFramesGiveNoMoreThanTheyHold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		frame := []byte(question)
		for range 1 + random.IntN(4) {
			frame[random.IntN(len(frame))] = byte(random.Uint32())
		}
		r, _ := decode(frame) // It must not panic, whatever it makes of the frame.
		if q := r.question; len(q.UserAgent)+len(q.Host)+len(q.ForwardedFor) > len(frame) {
			t.Fatalf("%q gave %+v", frame, q)
		}
	}
}
