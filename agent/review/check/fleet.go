package check

import (
	"context"

	"spoofwall/agent/config"
	"spoofwall/agent/output/fleet"
)

func redis(ctx context.Context, cfg *config.Config) []Finding {
	if cfg.Fleet.Redis == "" {
		return nil
	}
	if err := fleet.Try(ctx, cfg.Fleet.Settings()); err != nil {
		return []Finding{found(Fail, "fleet", "%v", err)}
	}
	return []Finding{found(OK, "fleet", "%s answers, and allows every command that spoofwall uses", cfg.Fleet.Redis)}
}
