package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"

	"spoofwall/agent/config"
	"spoofwall/agent/serve"
	"spoofwall/agent/serve/control"
	"spoofwall/agent/serve/gate"
	"spoofwall/agent/serve/metrics"
	"spoofwall/agent/serve/spoe"
)

// listen opens the sockets. A dry run beside the real daemon has none.
func (d *Daemon) listen(cfg *config.Config, at place) error {
	if at.socket == "" {
		return nil
	}
	switch listener, err := control.Listen(at.socket); {
	case errors.Is(err, syscall.ENOSPC):
		d.opts.Log.Warn("commands cannot reach this daemon until it is restarted", "error", err)
	case err != nil:
		return err
	default:
		d.serveHTTP(listener, control.Handler(d), serve.ControlLimits)
	}
	if cfg.Metrics != "" {
		listener, err := serve.Listen(cfg.Metrics, "metrics")
		if err != nil {
			return err
		}
		d.serveHTTP(listener, metrics.Handler(d.Status, d.crawlerMetrics), serve.MetricsLimits)
	}
	if cfg.HasGate() {
		d.gate = gate.New(d)
	}
	if cfg.Gate != "" {
		listener, err := serve.Listen(cfg.Gate, "gate")
		if err != nil {
			return err
		}
		d.serve(listener, func(ctx context.Context) error { return d.gate.Run(ctx, listener) })
	}
	if cfg.GateSPOE != "" {
		listener, err := serve.Listen(cfg.GateSPOE, "gate_spoe")
		if err != nil {
			return err
		}
		d.serve(listener, func(ctx context.Context) error { return spoe.Run(ctx, listener, d.gate) })
	}
	return nil
}

// serve has a server run with the daemon, and its listener closed even if it never does.
func (d *Daemon) serve(listener net.Listener, run func(context.Context) error) {
	d.onClose(func() { listener.Close() })
	d.servers = append(d.servers, run)
}

func (d *Daemon) serveHTTP(listener net.Listener, handler http.Handler, limits serve.Limits) {
	d.serve(listener, func(ctx context.Context) error { return serve.Run(ctx, listener, handler, limits) })
}

// Ask answers a question of the gate.
func (d *Daemon) Ask(ctx context.Context, q gate.Question) gate.Answer { return d.pipeline.Ask(ctx, q) }
