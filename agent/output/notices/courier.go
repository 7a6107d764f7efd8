package notices

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// Each message is sent by a courier: this program, started again for that one
// job. shoutrrr cannot be told to give up on a server that has stopped talking,
// but a process can be killed. Its memory, logs and panics go with it too.

// CourierCommand is the hidden command that must run Courier.
const CourierCommand = "deliver-notice"

// patience is how long one delivery may take.
const patience = 20 * time.Second

var errNoAnswer = fmt.Errorf("it did not answer within %v", patience)

// errand is what a courier reads. A command line would show the URL to all.
type errand struct {
	URL     string
	Message Message
}

// Send delivers one message. Its error holds nothing of the URL.
func Send(ctx context.Context, to Receiver, m Message) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errNoAnswer)
	defer cancel()
	input, err := json.Marshal(errand{*to.url, m})
	if err != nil {
		return err
	}
	// This path still leads to the running program after an upgrade has replaced it.
	courier := exec.CommandContext(ctx, "/proc/self/exe", CourierCommand)
	courier.Args[0], courier.Stdin = "spoofwall", bytes.NewReader(input)
	why, err := courier.Output()
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("the process that sends it failed: %w", err)
	case len(why) > 0:
		return errors.New(string(why))
	}
	return nil
}

// Courier does the errand that it reads, and writes why it failed, if it did.
func Courier(in io.Reader, out io.Writer) error {
	var e errand
	if json.NewDecoder(in).Decode(&e) != nil {
		return errors.New(`this command is for spoofwall's own use; try "spoofwall notify test"`)
	}
	done := make(chan error, 1)
	go func() { done <- deliver(e) }()
	select {
	case err := <-done:
		if err != nil {
			fmt.Fprint(out, failure(err))
		}
		return nil
	case <-time.After(2 * patience): // Whoever would have ended this process is gone.
		return errNoAnswer
	}
}

func deliver(e errand) error {
	u, err := url.Parse(e.URL)
	if err != nil {
		return err
	}
	service, err := open(u)
	if err != nil {
		return err
	}
	d, params := dialects[serviceOf(u)], types.Params{}
	titled := d.titled && !hasOwnTitle(u)
	if titled {
		params.SetTitle(e.Message.Title)
	}
	lines := e.Message.Lines
	// A webhook gets the title only with some options.
	if !titled || serviceOf(u) == "generic" {
		lines = append([]string{e.Message.Title, ""}, lines...)
	}
	return sendWitnessed(service, d.body(lines), params)
}

func sendWitnessed(service types.Service, body string, params types.Params) (err error) {
	// A courier has the process to itself, so it may replace the default transport.
	seen := &witness{RoundTripper: http.DefaultTransport}
	http.DefaultTransport = seen
	defer func() {
		http.DefaultTransport = seen.RoundTripper
		// shoutrrr panics when it cannot reach Zulip.
		if recover() != nil {
			err = errors.Join(seen.failure, errors.New("panic"))
		}
	}()
	err = service.Send(body, &params)
	// shoutrrr takes every failure for a success, unless Telegram itself explains it.
	if err != nil || service.GetID() == "telegram" {
		return errors.Join(seen.failure, err)
	}
	return nil
}

// witness notes the last request that failed, which not every service reports.
type witness struct {
	http.RoundTripper
	failure error
}

func (w *witness) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := w.RoundTripper.RoundTrip(r)
	if err != nil {
		w.failure = fmt.Errorf("request: %w", err)
	} else if response.StatusCode >= http.StatusBadRequest {
		w.failure = fmt.Errorf("status %d", response.StatusCode)
	}
	return response, err
}

func hasOwnTitle(u *url.URL) bool {
	for key := range u.Query() {
		if strings.EqualFold(key, "title") || strings.EqualFold(key, "subject") {
			// shoutrrr leaves a webhook's own title out of its JSON.
			return serviceOf(u) != "generic"
		}
	}
	return false
}
