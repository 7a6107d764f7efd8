package e2e

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

// load logs one request each from new impostors, among visitors and crawlers,
// until stop is called. That returns the impostors.
func (s *server) load() (stop func() []client) {
	done, result := make(chan struct{}), make(chan []client, 1)
	go func() {
		var sent []client
		defer func() { result <- sent }()
		for tick := time.Tick(10 * time.Millisecond); len(sent) < 20_000; {
			select {
			case <-done:
				return
			case <-s.t.Context().Done():
				return
			case <-tick:
			}
			long, short := numbered(len(sent)), numbered(len(sent)+1)
			short.agent = rig.YandexBot
			if s.Append(lines(time.Now(), long, short)+lines(time.Now(), innocent...)) != nil {
				return
			}
			sent = append(sent, long, short)
		}
	}()
	return func() []client {
		close(done)
		return <-result
	}
}

func TestKillsLoseNothingAndCountNothingTwice(t *testing.T) {
	s := newServer(t)
	// These bans are over when their line is read again, and must not come back.
	s.rule("yandex", "ban_times: [1s]")
	s.zone.Delay(5 * time.Millisecond)
	began := time.Now()
	s.start()
	startup := time.Since(began)
	stopLoad := s.load()
	random := rand.New(rand.NewPCG(1, 2))
	pause := func(limit time.Duration) { time.Sleep(time.Duration(random.Float64() * float64(limit))) }

	s.kill()
	for range scaled(200) - 1 {
		switch dice := random.IntN(20); {
		case dice < 6: // while it starts
			s.must(s.Launch())
			pause(startup)
			s.kill()
		case dice < 16: // while it catches up
			s.start()
			pause(60 * time.Millisecond)
			s.kill()
		case dice < 17: // around a checkpoint
			s.start()
			time.Sleep(950 * time.Millisecond)
			pause(100 * time.Millisecond)
			s.kill()
		default:
			records, err := s.Records()
			s.must(err)
			s.reboot()
			s.start()
			pause(60 * time.Millisecond)
			s.kill()
			s.enforced(onlyBans(records))
		}
	}

	sent := stopLoad()
	s.start()
	s.await(record.BanEvent, sent...)
	s.until("the log is read", func() bool { status := s.status(); return status.Sources[0].Lag == 0 && status.Checking == 0 })
	s.stop()
	s.banCount(1, sent...)
	s.banCount(0, innocent...)
	s.served(innocent...)
	records, err := rig.Decode[record.Record](s.read("state/bans.jsonl"))
	s.must(err)
	bans := onlyBans(records)
	for _, ban := range bans {
		if ban.Strike != 1 {
			t.Fatalf("one request made %+v", ban)
		}
	}
	s.enforced(bans)
	t.Logf("%d bans", len(bans))
}

func TestKillJustAfterTheFirstStartLosesNoLine(t *testing.T) {
	s := newServer(t)
	s.log(visitor)
	s.start()
	s.kill()
	s.log(nameless)
	s.start()
	s.dropped(nameless)
}

func TestUndecidedClaimSurvivesAKill(t *testing.T) {
	s := newServer(t)
	s.zone.FailAddr(nameless.addr, fakedns.ServFail)
	s.start()
	s.log(nameless)
	s.await("wait", nameless)
	s.until("the offset is saved", s.offsetSaved)
	s.kill()
	s.zone.FailAddr(nameless.addr, fakedns.None)
	s.start()
	s.dropped(nameless)
}

func TestResumesAfterAKillAcrossARotation(t *testing.T) {
	t.Parallel()
	for name, rotate := range map[string]func(*server){
		"rename": func(s *server) { s.must(os.Rename(s.Path("access.log"), s.Path("access.log.1"))) },
		"copy and truncate": func(s *server) {
			s.must(s.Write("access.log.1", s.read("access.log")))
			s.must(os.Truncate(s.Path("access.log"), 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.start()
			s.ban(nameless)
			s.until("the offset is saved", s.offsetSaved)
			s.kill()
			s.log(foreign)
			rotate(s)
			s.log(forged)
			s.start()
			s.dropped(foreign, forged)
			s.ban(nameless6)
			s.digested(3)
			if n := s.status().Sources[0].Lines; n != 3 {
				t.Errorf("%d lines were read, and 3 were new", n)
			}
		})
	}
}
