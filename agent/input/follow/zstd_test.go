package follow

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/klauspost/compress/zstd"

	"spoofwall/agent/input/follow/find"
)

func TestZstdFilesShareOneWindow(t *testing.T) {
	const window = 32 << 20
	encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	var texts, files [8][]byte
	for i := range files {
		var file bytes.Buffer
		texts[i] = bytes.Repeat(fmt.Appendln(nil, "line", i), 50_000)
		encoder.Reset(&file)
		_, _ = encoder.Write(texts[i]) // Close reports its error.
		if err := encoder.Close(); err != nil {
			t.Fatal(err)
		}
		files[i] = file.Bytes()
	}
	files[2] = files[2][:len(files[2])-9] // A damaged one must not spoil the next.

	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i, file := range files {
		text, release := unpack(bytes.NewReader(file), find.Zstd)
		got, err := io.ReadAll(text)
		release()
		if whole := err == nil && bytes.Equal(got, texts[i]); whole != (i != 2) {
			t.Errorf("file %d: %d bytes, and the error %v", i, len(got), err)
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2*window {
		t.Errorf("%d MiB were allocated", allocated>>20)
	}
}
