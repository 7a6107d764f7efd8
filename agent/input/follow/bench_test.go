package follow

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// signal is a Sink that only says when lines arrive.
type signal chan struct{}

func (s signal) Lines([]byte) error { s <- struct{}{}; return nil }
func (signal) Excerpt([]byte)       {}
func (signal) TooLong()             {}

func runQuietly(b *testing.B, pattern string) signal {
	arrived := make(signal, 1)
	f, err := New(Options{Sources: sources(pattern), Open: func(string, Source) Sink { return arrived }})
	check(b, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.Run(ctx) }()
	b.Cleanup(func() {
		cancel()
		check(b, <-done)
	})
	return arrived
}

func BenchmarkWriteToLines(b *testing.B) {
	log := newLog(b)
	arrived := runQuietly(b, log)
	writer, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND, 0)
	check(b, err)
	defer writer.Close()
	line := []byte(numbered("a", 1)[0] + "\n")
	for b.Loop() {
		_, err := writer.Write(line)
		check(b, err)
		<-arrived
	}
}

func BenchmarkThousandIdleFiles(b *testing.B) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for name, layout := range map[string]string{"one directory": "%v.log", "a directory each": "%v/logs/access.log"} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			for i := range 1000 {
				write(b, filepath.Join(dir, fmt.Sprintf(layout, i)), "old")
			}
			runQuietly(b, filepath.Join(dir, fmt.Sprintf(layout, "*")))
			time.Sleep(4 * time.Second) // new directories are listed again until their times settle
			runtime.GC()
			before := cpu()
			for b.Loop() {
				time.Sleep(8 * time.Second)
			}
			b.ReportMetric(100*float64(cpu()-before)/float64(b.Elapsed()), "%core")
			runtime.GC()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc+memory.StackInuse)/(1<<20), "MiB")
		})
	}
}

func BenchmarkNext(b *testing.B) {
	text := strings.Join(numbered("a", 500_000), "\n")
	for name, content := range map[string]string{"plain": text, "gzip": gzipped(b, text), "zstd": zstded(b, text)} {
		log := newLog(b)
		writeRaw(b, log, content)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			buf := make([]byte, BlockSize)
			for b.Loop() {
				r, err := OpenFinished(log)
				check(b, err)
				for err == nil {
					_, err = r.Next(buf)
				}
				r.Close()
			}
		})
	}
}

// BenchmarkStartWithOlderCopies measures the wait for the first line of every log.
func BenchmarkStartWithOlderCopies(b *testing.B) {
	member := gzipped(b, strings.Join(numbered("a", 10_000), "\n")+"\n") // 900 kB of text
	for name, c := range map[string]struct{ logs, copies, members int }{
		"one log, no copy":          {1, 0, 0},
		"one log, 4 GB of text":     {1, 1, 4500},
		"1,000 logs, no copy":       {1000, 0, 0},
		"1,000 logs, 5 copies each": {1000, 5, 1},
	} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			for i := range c.logs {
				log := filepath.Join(dir, fmt.Sprintf("site%d.log", i))
				write(b, log, "new")
				for n := range c.copies {
					writeRaw(b, fmt.Sprintf("%s.%d.gz", log, n+1), strings.Repeat(member, c.members))
				}
			}
			time.Sleep(2 * time.Second) // A directory's listing is kept once its time has settled.
			for b.Loop() {
				arrived := make(signal, c.logs)
				f, err := New(Options{Sources: sources(dir + "/*.log"), FromStart: true, Open: func(string, Source) Sink { return arrived }})
				check(b, err)
				ctx, cancel := context.WithCancel(b.Context())
				go func() {
					for range c.logs {
						<-arrived
					}
					cancel()
				}()
				check(b, f.Run(ctx))
			}
		})
	}
}
