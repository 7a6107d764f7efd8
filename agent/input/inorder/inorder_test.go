package inorder_test

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"

	"spoofwall/agent/input/inorder"
)

type block struct {
	number, size, effort int
	worked               bool
}

func (b *block) Size() int { return b.size }

func TestBlocksComeInOrderAndFewAreHeld(t *testing.T) {
	for size, most := range map[int]int64{1: 32, 8 << 20: 2} {
		random := rand.New(rand.NewPCG(1, 1))
		var held atomic.Int64
		read, taken := 0, 0
		inorder.Run(8, func() (*block, bool) {
			if held.Add(1) > most {
				t.Errorf("over %d blocks of %d bytes are held", most, size)
			}
			read++
			return &block{number: read, size: size, effort: random.IntN(50)}, read <= 2000
		}, func(b *block) {
			for range b.effort {
				runtime.Gosched()
			}
			b.worked = true
		}, func(b *block) {
			taken++
			held.Add(-1)
			if b.number != taken || !b.worked {
				t.Errorf("%+v came as number %d", b, taken)
			}
		})
		if taken != 2000 {
			t.Errorf("%d blocks were taken", taken)
		}
	}
}
