package follow

import (
	"bufio"
	"io"
	"runtime/debug"
	"sync"
	"weak"

	"github.com/klauspost/compress/zstd"
)

const (
	// maxZstdWindow is the limit that the zstd program applies too.
	maxZstdWindow = 128 << 20
	// largeZstdWindow is more than that program uses unless it is told to.
	largeZstdWindow = 16 << 20
)

// zstdDecoder holds a whole window, however small its file.
type zstdDecoder struct {
	*zstd.Decoder
	window uint64 // of the file that it was made for
}

// spareZstd is the decoder that was released last, so that files which are read
// in turn share one window. The pointer is weak, so an idle daemon keeps none.
var spareZstd struct {
	sync.Mutex
	decoder weak.Pointer[zstdDecoder]
}

// unpackZstd is unpack for zstd. Calls of release after the first do nothing.
func unpackZstd(from *bufio.Reader) (text io.Reader, release func(), err error) {
	decoder, err := zstdDecoderFor(zstdWindow(from))
	if err != nil {
		return nil, nil, err
	}
	return decoder, sync.OnceFunc(func() {
		_ = decoder.Reset(nil) // This ends its goroutines, and fails only once it is closed.
		swapSpareZstd(decoder)
	}), decoder.Reset(from)
}

// zstdWindow is the window of the first frame. The decoder reports a bad header.
func zstdWindow(from *bufio.Reader) uint64 {
	var header zstd.Header
	start, _ := from.Peek(zstd.HeaderMaxSize)
	_ = header.Decode(start)
	if header.SingleSegment {
		return header.FrameContentSize
	}
	return header.WindowSize
}

func zstdDecoderFor(window uint64) (*zstdDecoder, error) {
	spare := swapSpareZstd(nil)
	if spare != nil && window <= max(spare.window, largeZstdWindow) {
		return spare, nil
	}
	if window > largeZstdWindow {
		debug.FreeOSMemory() // Outgrown windows must go before another comes.
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxWindow(maxZstdWindow))
	return &zstdDecoder{decoder, window}, err
}

func swapSpareZstd(next *zstdDecoder) *zstdDecoder {
	spareZstd.Lock()
	defer spareZstd.Unlock()
	last := spareZstd.decoder.Value()
	spareZstd.decoder = weak.Make(next)
	return last
}
