package follow

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestStartsAtTheEndAndTeachesTheRest(t *testing.T) {
	log := newLog(t, "old 1", "old 2")
	writeRaw(t, log, "half a ")
	r := prepare(t, Options{Sources: sources(log)})
	equal(t, len(r.sinks), 0)
	write(t, log, "line", "before Run")
	r.start().expect("half a line", "before Run")
	equal(t, r.sinks[0].history, []string{"old 1", "old 2"})
	equal(t, r.sinks[0].name, log)
}

func TestFromStart(t *testing.T) {
	want := numbered("a", 10_000)
	r := prepare(t, Options{Sources: sources(newLog(t, want...)), FromStart: true}).start()
	r.expect(want...)
	equal(t, r.sinks[0].history, nil)
}

func TestExcerptIsTheHeadAndTailInWholeLines(t *testing.T) {
	old := numbered("a", 60_000)
	log := newLog(t, old...)
	r := follow(t, log)
	write(t, log, "new")
	r.expect("new")
	width := len(old[0]) + 1
	equal(t, r.sinks[0].history, slices.Concat(old[:excerptHead/width], old[len(old)-excerptTail/width:]))
}

func TestUnfinishedLineWaits(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	writeRaw(t, log, "one\ntw")
	r.expect("one")
	equal(t, r.Status(), []Status{{Name: log, Lag: 2}})
	writeRaw(t, log, "o\nthr")
	r.expect("one", "two")
	copyAndTruncate(t, log)
	write(t, log, "four")
	r.expect("one", "two", "four")
}

func TestOverlongLineIsSkippedWhole(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	longest := strings.Repeat("a", MaxLine)
	write(t, log, "first", longest, longest+"b", "middle", strings.Repeat(longest, 3), "last")
	r.expect("first", longest, "middle", "last")
	equal(t, r.tooLong, 2)
}

func TestRestOfAnOverlongLineIsNeverALine(t *testing.T) {
	log := newLog(t)
	writeRaw(t, log, strings.Repeat("a", 2*MaxLine))
	r := follow(t, log)
	writeRaw(t, log, "more")
	r.expect()
	r = resumeFrom(t, r.halt(), log)
	write(t, log, "the end of it", "next")
	r.expect("next")
}

func TestWriterThatDoesNotAppendLeavesAHole(t *testing.T) {
	log := newLog(t)
	writer, err := os.OpenFile(log, os.O_WRONLY, 0)
	check(t, err)
	defer writer.Close()
	r := follow(t, log)
	want := numbered("a", 5000)
	_, err = writer.WriteString(strings.Join(want, "\n") + "\n")
	check(t, err)
	r.expect(want...)
	copyAndTruncate(t, log)
	_, err = writer.WriteString("after\n")
	check(t, err)
	r.expect(append(want, "after")...)
	equal(t, r.tooLong, 0)
}

func TestBlockedSinkHoldsOnlyItsPosition(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	write(t, log, "taken")
	r.expect("taken")
	r.stall()
	write(t, log, "refused")
	r.untilStalled()
	equal(t, r.Status(), []Status{{Name: log, Lag: 8}})
	equal(t, r.Positions()[0].Offset, 6)
	resumeFrom(t, r.halt(), log).expect("refused")
}

func TestLongLineIsDeliveredOnceItIsFinished(t *testing.T) {
	log := newLog(t)
	half := strings.Repeat("a", 3*BlockSize)
	writeRaw(t, log, half)
	r := follow(t, log)
	writeRaw(t, log, half)
	r.expect()
	r = resumeFrom(t, r.halt(), log)
	write(t, log, "the end of it", "next")
	r.expect(half+half+"the end of it", "next")
}
