package follow

import (
	"io"
	"sync"
	"weak"

	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the limit that the zstd program applies too.
const maxZstdWindow = 128 << 20

// spareZstd is the decoder that was released last. A decoder holds a whole
// window, however small its file, so files that are read in turn share one and
// need one window's memory in all. The pointer is weak, so an idle daemon keeps none.
var spareZstd struct {
	sync.Mutex
	decoder weak.Pointer[zstd.Decoder]
}

// unpackZstd is unpack for zstd. Calls of release after the first do nothing.
func unpackZstd(from io.Reader) (text io.Reader, release func(), err error) {
	decoder := swapSpareZstd(nil)
	if decoder == nil {
		decoder, err = zstd.NewReader(nil, zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, nil, err
		}
	}
	return decoder, sync.OnceFunc(func() {
		_ = decoder.Reset(nil) // This ends its goroutines, and fails only once it is closed.
		swapSpareZstd(decoder)
	}), decoder.Reset(from)
}

func swapSpareZstd(next *zstd.Decoder) *zstd.Decoder {
	spareZstd.Lock()
	defer spareZstd.Unlock()
	last := spareZstd.decoder.Value()
	spareZstd.decoder = weak.Make(next)
	return last
}
