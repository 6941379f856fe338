package sqlrows

import (
	"context"
	"sync/atomic"
)

const (
	// SmallResult is the size under which a result is never refused, so that a few
	// large results cannot stop all the small ones from being shared.
	SmallResult = 64 << 10

	// SmallRow is the size under which a reader's copy of a row is not counted. The
	// reader's goroutine and request take about as much.
	SmallRow = 16 << 10
)

// A Budget limits the bytes of the results that are being captured or read, and
// of the copies that readers get of large rows. A nil Budget counts nothing.
type Budget struct {
	Max  int64 // zero means no limit
	used atomic.Int64

	// tokens holds one for each reader that may go past Max.
	tokens chan struct{}
}

// SetPoolSize makes a reader of large rows wait while the budget is full and n
// others are reading. On the bare driver those would hold all n connections, so
// no program waits here that would not have waited there. Without this call, or
// with an n of zero, readers never wait. Call it before the budget is used.
func (b *Budget) SetPoolSize(n int) {
	if n > 0 {
		b.tokens = make(chan struct{}, n)
	}
}

// Used returns the bytes charged now. Small results, cached results and readers
// that do not have to wait can take it past Max.
func (b *Budget) Used() int64 {
	if b == nil {
		return 0
	}
	return b.used.Load()
}

// Add charges n bytes, or gives them back if n is negative.
func (b *Budget) Add(n int64) {
	if b != nil {
		b.used.Add(n)
	}
}

// TryAdd charges n bytes if they fit.
func (b *Budget) TryAdd(n int64) bool {
	if b == nil {
		return true
	}
	for {
		used := b.used.Load()
		if b.Max > 0 && used+n > b.Max {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// Admit charges n bytes for one reader's copies, until the reader calls Leave.
// Free tokens are taken first, so that their holders are counted within Max.
func (b *Budget) Admit(ctx context.Context, n int64) (hasToken bool, err error) {
	if b == nil || b.tokens == nil {
		b.Add(n)
		return false, nil
	}
	select {
	case b.tokens <- struct{}{}:
		b.Add(n)
		return true, nil
	default:
	}
	if b.TryAdd(n) {
		return false, nil
	}
	select {
	case b.tokens <- struct{}{}:
		b.Add(n)
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// Leave follows Admit.
func (b *Budget) Leave(n int64, hasToken bool) {
	b.Add(-n)
	if hasToken {
		<-b.tokens
	}
}
