package follow

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

func gzipped(t testing.TB, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	check(t, errors.Join(err, w.Close()))
	return packed.String()
}

func zstded(t testing.TB, text string) string {
	w, err := zstd.NewWriter(nil)
	check(t, err)
	return string(w.EncodeAll([]byte(text), nil))
}

func openText(t testing.TB, content string) *Reader {
	log := newLog(t)
	writeRaw(t, log, content)
	r, err := OpenFinished(log)
	check(t, err)
	t.Cleanup(func() { r.Close() })
	return r
}

func readAll(r *Reader) (string, error) {
	var text strings.Builder
	buf := make([]byte, BlockSize)
	for {
		block, err := r.Next(buf)
		text.Write(block)
		if err != nil {
			return text.String(), err
		}
	}
}

func TestFinishedEncodings(t *testing.T) {
	text := "Яндекс\r\n" + strings.Join(numbered("a", 10_000), "\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		check(t, err)
		return encoded
	}
	for name, content := range map[string]string{
		"plain":          text,
		"final newline":  text + "\n",
		"gzip":           gzipped(t, text),
		"two gzips":      gzipped(t, text[:999]) + gzipped(t, text[999:]),
		"zstd":           zstded(t, text),
		"UTF-8 BOM":      "\xef\xbb\xbf" + text,
		"UTF-16LE":       utf16(unicode.LittleEndian),
		"UTF-16BE, gzip": gzipped(t, utf16(unicode.BigEndian)),
	} {
		r := openText(t, content)
		got, err := readAll(r)
		if got != text+"\n" || !errors.Is(err, io.EOF) || r.Consumed() != int64(len(content)) {
			t.Errorf("%s: %d bytes from %d of %d, then %v", name, len(got), r.Consumed(), len(content), err)
		}
	}
}

func TestFinishedTinyFiles(t *testing.T) {
	for content, want := range map[string]string{"": "", "a": "a\n", "\n": "\n", "a\nb": "a\nb\n", gzipped(t, ""): ""} {
		got, err := readAll(openText(t, content))
		if got != want || !errors.Is(err, io.EOF) {
			t.Errorf("%q gave %q, %v", content, got, err)
		}
	}
}

func TestDamagedArchiveGivesWholeLinesThenAnError(t *testing.T) {
	text := strings.Join(numbered("a", 50_000), "\n")
	for _, packed := range []string{gzipped(t, text), zstded(t, text)} {
		got, err := readAll(openText(t, packed[:len(packed)/2]))
		if got == "" || !strings.HasPrefix(text, got) || errors.Is(err, io.EOF) {
			t.Errorf("got %d bytes, then %v", len(got), err)
		}
		mentions(t, err, "access.log", "damaged")
	}
	for content, want := range map[string]string{"\x1f\x8b": "damaged", "\xfd7zXZ\x00": "xzcat"} {
		_, err := readAll(openText(t, content))
		mentions(t, err, "access.log", want)
	}
}

func TestOverlongLineTakesConstantMemory(t *testing.T) {
	r := openText(t, "first\n"+strings.Repeat("a", 64<<20)+"\nlast\n")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, _ := readAll(r)
	runtime.ReadMemStats(&after)
	equal(t, got, "first\nlast\n")
	equal(t, r.TooLong(), 1)
	if used := after.TotalAlloc - before.TotalAlloc; used > 3*MaxLine {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestExpand(t *testing.T) {
	dir := t.TempDir()
	in := func(names ...string) (paths []string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
		return paths
	}
	for _, path := range in("a[1].log", "access.log", "access.log.1", "error.log", "error.log.2.gz", "nginx.pid", "site/access.log", ".git/x") {
		write(t, path, "text")
	}
	writeRaw(t, in("access.log.2.gz")[0], gzipped(t, "text"))
	writeRaw(t, in("wtmp")[0], "\x07\x00\x00")
	check(t, os.Symlink("access.log", in("link.log")[0]))
	check(t, os.Mkdir(in("empty")[0], 0o755))

	got, err := Expand(append(in("error.log", "a[1].log", "s*/*.log", "."), "-", "-"))
	check(t, err)
	equal(t, got, append(in("error.log", "a[1].log", "site/access.log", "access.log", "access.log.1", "access.log.2.gz"), "-"))

	for name, want := range map[string]string{"absent": "no such file", "*.txt": "no access log", "empty": "no access log", "[": "syntax"} {
		_, err := Expand(in(name))
		mentions(t, err, name, want)
	}
}
