// Package spoe puts HAProxy's questions to the gate, in the protocol of its
// Stream Processing Offload Engine. HAProxy serves a request unless the answer
// sets a variable, so whatever goes wrong here refuses nobody.
//
// The encoding is haproxy-go's. Its agent is not used: that has one worker for
// each CPU, so a few slow lookups would hold up every known verdict, and it lets
// a client choose frames of up to 2 GB.
package spoe

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/dropmorepackets/haproxy-go/pkg/encoding"

	"spoofwall/agent/serve"
	"spoofwall/agent/serve/gate"
)

// frameType is a frame's first byte. Four bytes of flags follow, then the
// numbers of the stream and of the frame, then the payload.
type frameType byte

const (
	haproxyHello frameType = 1
	notify       frameType = 3
	agentHello   frameType = 101
	ack          frameType = 103
)

// whole is the flag of a frame that is no fragment.
const whole = 1

// Run answers HAProxy until ctx ends, and closes the listener.
func Run(ctx context.Context, listener net.Listener, g gate.Decider) error {
	answer := func(ctx context.Context, frame []byte, _ bool) ([]byte, bool) {
		r, err := decode(frame)
		switch {
		case err == nil && r.kind == haproxyHello:
			return withLength(r.reply(agentHello, greeting(r.frameSize))), false
		case err == nil && r.kind == notify:
			return withLength(r.reply(ack, actions(g.Ask(ctx, r.question)))), false
		default: // HAProxy is leaving, or this is not HAProxy.
			return nil, true
		}
	}
	return serve.Dialogue[[]byte]{Read: readFrame, Answer: answer}.Run(ctx, listener, gate.Limits)
}

func withLength(frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

// readFrame reads the bytes that follow their length.
func readFrame(in *bufio.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(in, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > uint32(gate.Limits.Header) {
		return nil, errors.New("the frame is too long")
	}
	frame := make([]byte, length)
	_, err := io.ReadFull(in, frame)
	return frame, err
}

// request is a frame from HAProxy.
type request struct {
	kind      frameType
	numbers   []byte // of the stream and the frame, which the answer repeats
	frameSize int64  // the most that HAProxy offers in its hello
	question  gate.Question
}

var errMalformed = errors.New("malformed frame")

func decode(frame []byte) (r request, err error) {
	// The library's scanners panic on a frame that is cut short.
	defer func() {
		if recover() != nil {
			err = errMalformed
		}
	}()
	r.kind = frameType(frame[0])
	flags, rest := binary.BigEndian.Uint32(frame[1:]), frame[5:]
	_, streamLen, streamErr := encoding.Varint(rest)
	_, frameLen, frameErr := encoding.Varint(rest[streamLen:])
	if flags != whole || streamErr != nil || frameErr != nil {
		return r, errMalformed
	}
	r.numbers, rest = rest[:streamLen+frameLen], rest[streamLen+frameLen:]

	if r.kind != notify {
		return r, r.readValues(encoding.NewKVScanner(rest, -1))
	}
	var message encoding.Message
	if !encoding.NewMessageScanner(rest).Next(&message) {
		return r, errMalformed
	}
	return r, r.readValues(message.KV)
}

func (r *request) readValues(values *encoding.KVScanner) error {
	var forwarded []string
	for value := new(encoding.KVEntry); values.Next(value); {
		if value.Type() == encoding.DataTypeNull { // The request lacks that header.
			continue
		}
		switch string(value.NameBytes()) {
		case "max-frame-size":
			r.frameSize = value.ValueInt()
		case "peer":
			r.question.Peer = value.ValueAddr()
		case "forwarded_for": // There is one for each line of the header.
			forwarded = append(forwarded, string(value.ValueBytes()))
		case "user_agent":
			r.question.UserAgent = string(value.ValueBytes())
		case "host":
			r.question.Host = string(value.ValueBytes())
		}
	}
	// With no peer, the gate would take the header's word for who is asking.
	if r.question.Peer.IsValid() {
		r.question.ForwardedFor = strings.Join(forwarded, ",")
	}
	return values.Error()
}

func (r *request) reply(kind frameType, payload []byte) []byte {
	return slices.Concat([]byte{byte(kind), 0, 0, 0, whole}, r.numbers, payload)
}

// payloadSize holds any payload of ours, so writing one cannot fail.
const payloadSize = 128

// greeting offers no pipelining. HAProxy then opens a connection for each
// question that is waiting, and the limit on connections bounds those too.
func greeting(offered int64) []byte {
	w := encoding.NewKVWriter(make([]byte, payloadSize), 0)
	_ = w.SetString("version", "2.0")
	_ = w.SetUInt32("max-frame-size", uint32(min(offered, int64(gate.Limits.Header))))
	_ = w.SetString("capabilities", "")
	return w.Bytes()
}

func actions(answer gate.Answer) []byte {
	w := encoding.NewActionWriter(make([]byte, payloadSize), 0)
	_ = w.SetBool(encoding.VarScopeTransaction, "refuse", answer.Refuse)
	_ = w.SetString(encoding.VarScopeTransaction, "identity", answer.Identity.String())
	return w.Bytes()
}
