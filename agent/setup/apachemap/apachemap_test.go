package apachemap

import (
	"testing"
	"time"
)

func TestAHungGateHoldsAQueueForAboutASecond(t *testing.T) {
	r, start := ration{patience: 300 * time.Millisecond}, time.Now()
	now := start
	for range 100 {
		began := now
		now = now.Add(r.grant(began))
		r.spend(began, now)
	}
	if took := now.Sub(start); took > 1200*time.Millisecond {
		t.Errorf("100 questions took %s", took)
	}
	if wait := r.grant(now.Add(time.Second)); wait != r.patience {
		t.Errorf("after a quiet second, a question gets only %s", wait)
	}
}
