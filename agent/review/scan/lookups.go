package scan

import (
	"net/netip"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/rules"
)

// maxWaiting is how many lookups may be under way. Reading then waits for DNS.
const maxWaiting = 20_000

// answer is where a lookup is put when it ends. Nil is a claim that needs none.
type answer struct {
	found   *verify.Lookup // may be shared, and then has another's time
	checked int64          // in Unix nanoseconds
}

func (a *answer) lookup() verify.Lookup {
	if a == nil || a.found == nil {
		return verify.Lookup{}
	}
	l := *a.found
	if !l.Checked.IsZero() {
		l.Checked = time.Unix(0, a.checked)
	}
	return l
}

// nameless is all that tells apart two lookups which found no name and had no trouble.
type nameless struct {
	resolver netip.AddrPort
	trust    verify.Trust
}

// keep returns the answer of a lookup. Most of a flood's addresses have no name, and share one.
func (x *Examiner) keep(l verify.Lookup) answer {
	found := any(&l)
	if len(l.PTR) == 0 && l.Fault == "" && l.Witness == "" && !l.Checked.IsZero() {
		found, _ = x.nameless.LoadOrStore(nameless{l.Resolver, l.Trust}, found)
	}
	return answer{found.(*verify.Lookup), l.Checked.UnixNano()}
}

// Lookups says how many lookups have ended and how many have begun. Unlike the
// other methods, it may be called at any time.
func (x *Examiner) Lookups() (answered, asked int64) { return x.answered.Load(), x.asked.Load() }

// begin starts the lookup that a claim needs. Its answer may be read after wait.
func (x *Examiner) begin(addr netip.Addr, robot *rules.Robot) *answer {
	known, ask := x.Judge.Recall(addr, robot, time.Now())
	if !ask && len(known.Confirmed) > 0 {
		return new(x.keep(known))
	} else if !ask {
		return nil
	}
	select {
	case x.waiting <- struct{}{}:
	case <-x.ctx.Done():
		return nil
	}
	a := new(answer)
	x.asked.Add(1)
	x.pending.Add(1)
	x.verifier.Submit(addr, robot.Rule(), verify.NewClaim, func(l verify.Lookup) {
		*a = x.keep(l)
		x.answered.Add(1)
		<-x.waiting
		x.pending.Done()
	})
	return a
}

// question is one lookup: an address, as a witness about one operator sees it.
type question struct {
	addr netip.Addr
	rule *rules.Rule
}

// ask is begin, unless the lookup has been asked for already.
func (x *Examiner) ask(addr netip.Addr, robot *rules.Robot) {
	q := question{addr, robot.Rule()}
	if x.answers[q] != nil {
		return
	}
	if a := x.begin(addr, robot); a != nil {
		x.answers[q] = a
	}
}

// answerTo returns what came of ask.
func (x *Examiner) answerTo(addr netip.Addr, robot *rules.Robot) *answer {
	return x.answers[question{addr, robot.Rule()}]
}

// wait returns when every lookup has ended.
func (x *Examiner) wait() error {
	done := make(chan struct{})
	go func() {
		x.pending.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-x.ctx.Done():
	}
	return x.ctx.Err()
}
