package engine

import (
	"fmt"
	"net/netip"
	"time"

	"spoofwall/agent/ledger/state"
	"spoofwall/firewall"
)

func (e *Engine) spec() firewall.Spec {
	j := e.Judge()
	return firewall.Spec{Ports: e.Config().PortNumbers(), Protected: j.Gate.Ranges.All}
}

// kernelBan reads the clock afresh, since a large rebuild takes seconds.
func (e *Engine) kernelBan(target netip.Prefix, ban state.Ban) firewall.Ban {
	return firewall.Ban{Prefix: target, For: time.UnixMilli(ban.Until).Sub(e.now) - time.Since(e.ticked)}
}

// rebuild makes the kernel a copy of the state.
func (e *Engine) rebuild() error {
	clear(e.touched)
	e.revision.Add(1)
	if e.opts.Kernel == nil {
		return nil
	}
	e.inKernel = true
	e.health.kernelErr = e.opts.Kernel.Rebuild(e.spec(), func(yield func(firewall.Ban) bool) {
		for target, ban := range e.state.Active(e.now) {
			if !yield(e.kernelBan(target, ban)) {
				return
			}
		}
	})
	if err := e.health.kernelErr; err != nil {
		return fmt.Errorf("set up nftables: %w", err)
	}
	return nil
}

func (e *Engine) applyToKernel() {
	if len(e.touched) == 0 {
		return
	}
	e.revision.Add(1)
	var add []firewall.Ban
	var lift []netip.Prefix
	for target := range e.touched {
		if ban := e.state.Ban(target); ban.Active(e.now) {
			add = append(add, e.kernelBan(target, ban))
		} else {
			lift = append(lift, target)
		}
	}
	e.touched = map[netip.Prefix]struct{}{}
	if e.inKernel && e.health.kernelErr == nil && e.opts.Kernel.Apply(add, lift) != nil {
		_ = e.rebuild() // The health keeps the error, and repair tries again.
	}
}

func (e *Engine) configureKernel() {
	if e.inKernel && e.opts.Kernel.Configure(e.spec()) != nil {
		_ = e.rebuild()
	}
}

// repair puts the table back after someone else has changed it.
func (e *Engine) repair() {
	if !e.inKernel {
		return
	}
	cause := e.health.kernelErr
	if cause == nil {
		cause = e.opts.Kernel.Check()
	}
	if cause != nil && e.rebuild() == nil {
		e.opts.Log.Warn("rebuilt the nftables table", "because", cause)
	}
}
