package accesslog

import (
	"encoding/binary"
	"strings"
	"time"
)

// Each reader here takes the bytes from a timestamp onwards and returns its
// Unix time and its length, which is 0 if no timestamp is there.

// clock remembers the last minute it read, since most lines share it.
type clock struct {
	stamp  [4]uint64 // the last common-log timestamp, without its seconds
	minute int64
}

const commonTimeLen = len("02/Jan/2006:15:04:05 -0700")

// common reads 02/Jan/2006:15:04:05, with an optional fraction and zone.
// Dashes, and the month before the day, are accepted too.
func (c *clock) common(b []byte) (unix int64, n int) {
	var stamp [4]uint64
	if len(b) >= commonTimeLen {
		le := binary.LittleEndian
		stamp = [4]uint64{le.Uint64(b), le.Uint64(b[8:]), uint64(le.Uint32(b[20:]))<<16 | uint64(le.Uint16(b[16:])), uint64(le.Uint16(b[24:])) + 1}
		differs := (stamp[0] ^ c.stamp[0]) | (stamp[1] ^ c.stamp[1]) | (stamp[2] ^ c.stamp[2]) | (stamp[3] ^ c.stamp[3])
		if second := twoDigits(b[18:]); differs == 0 && second <= 60 {
			return c.minute + int64(second), commonTimeLen
		}
	}
	if len(b) < 20 || b[6] != '/' && b[6] != '-' || b[11] != ':' && b[11] != ' ' {
		return 0, 0
	}
	day, name := b, b[3:6]
	if b[3] == b[6] {
		day, name = b[4:], b[:3]
	} else if b[2] != b[6] {
		return 0, 0
	}
	month := strings.Index(monthNames, string(name))
	if month%3 != 0 {
		return 0, 0
	}
	unix, n = timeOfDay(b, 12, b[7:], month/3+1, twoDigits(day), time.Local)
	if n == commonTimeLen && b[20] == ' ' {
		c.stamp, c.minute = stamp, unix-int64(twoDigits(b[18:]))
	}
	return unix, n
}

const monthNames = "JanFebMarAprMayJunJulAugSepOctNovDec"

// isoTime reads 2006-01-02T15:04:05, with an optional fraction and zone.
// Slashes, and a space or tab for the T, are accepted too.
func isoTime(b []byte, zone *time.Location) (unix int64, n int) {
	if len(b) < 19 || b[4] != '-' && b[4] != '/' || b[7] != b[4] || b[10] != 'T' && b[10] != ' ' && b[10] != '\t' {
		return 0, 0
	}
	return timeOfDay(b, 11, b, twoDigits(b[5:]), twoDigits(b[8:]), zone)
}

// timeOfDay finishes a timestamp whose hour is at b[at]. zone applies if the
// timestamp names none.
func timeOfDay(b []byte, at int, year []byte, month, day int, zone *time.Location) (unix int64, n int) {
	century, years := twoDigits(year), twoDigits(year[2:])
	hour, minute, second := twoDigits(b[at:]), twoDigits(b[at+3:]), twoDigits(b[at+6:])
	if century > 99 || years > 99 || month < 1 || month > 12 || day < 1 || day > 31 ||
		hour > 23 || minute > 59 || second > 60 || b[at+2] != ':' || b[at+5] != ':' {
		return 0, 0
	}
	n = skipFraction(b, at+8)
	offset, length := zoneOffset(b[n:])
	if length > 0 {
		zone = time.UTC
	}
	return time.Date(century*100+years, time.Month(month), day, hour, minute, second, 0, zone).Unix() - offset, n + length
}

func skipFraction(b []byte, i int) int {
	if i+1 < len(b) && b[i] == '.' && isDigit(b[i+1]) {
		return skipDigits(b[:min(len(b), i+20)], i+1)
	}
	return i
}

// zoneOffset reads Z, +0300 or +03:00, the last two after an optional space.
func zoneOffset(b []byte) (seconds int64, n int) {
	if len(b) > 0 && b[0] == 'Z' {
		return 0, 1
	}
	if len(b) > 0 && b[0] == ' ' {
		n++
	}
	if len(b) < n+5 || b[n] != '+' && b[n] != '-' {
		return 0, 0
	}
	sign, hours := b[n], twoDigits(b[n+1:])
	n += 3
	if b[n] == ':' && len(b) >= n+3 {
		n++
	}
	minutes := twoDigits(b[n:])
	if hours > 23 || minutes > 59 {
		return 0, 0
	}
	seconds = int64(hours*3600 + minutes*60)
	if sign == '-' {
		seconds = -seconds
	}
	return seconds, n + 2
}

// epochTime reads seconds since 1970, or a finer unit told by its length.
func epochTime(b []byte) (unix int64, n int) {
	n = skipDigits(b[:min(len(b), 20)], 0)
	switch n {
	case 10, 13, 16, 19:
		return wholeNumber(b[:10]), skipFraction(b, n)
	}
	return 0, 0
}

// any reads a whole value in whichever notation it uses, or returns 0.
func (c *clock) any(b []byte, zone *time.Location) int64 {
	if len(b) > 2 && b[0] == '[' { // Apache's %t brings its own brackets
		b = b[1 : len(b)-1]
	}
	if unix, n := epochTime(b); n > 0 {
		return unix
	}
	if unix, n := isoTime(b, zone); n > 0 {
		return unix
	}
	unix, _ := c.common(b)
	return unix
}

// twoDigits returns 100, which no part of a date reaches, for anything else.
func twoDigits(b []byte) int {
	if high, low := b[0]-'0', b[1]-'0'; high < 10 && low < 10 {
		return int(high)*10 + int(low)
	}
	return 100
}
