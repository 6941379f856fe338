package sqlrows

import (
	"context"
	"sync/atomic"
)

const (
	// A result under smallResult is never refused, so that a few large results
	// cannot stop all the small ones from being shared.
	smallResult = 64 << 10

	// A reader's copy of a row under smallRow is not counted. The reader's
	// goroutine and request take about as much.
	smallRow = 16 << 10
)

// A Budget limits the bytes of the results that are being captured or read, and
// of the copies that readers get of large rows. A nil Budget counts nothing.
type Budget struct {
	Max  int64 // zero means no limit
	used atomic.Int64

	// seats holds one token for each reader that may go past Max.
	seats chan struct{}
}

// SetPoolSize makes a reader of large rows wait while the budget is full and n
// others are reading. On the bare driver those would hold all n connections, so
// no program waits here that would not have waited there. Without this call, or
// with an n of zero, readers never wait. Call it before the budget is used.
func (b *Budget) SetPoolSize(n int) {
	if n > 0 {
		b.seats = make(chan struct{}, n)
	}
}

// Used returns the bytes charged now. Small results, kept results and readers
// that do not have to wait can take it past Max.
func (b *Budget) Used() int64 {
	if b == nil {
		return 0
	}
	return b.used.Load()
}

func (b *Budget) add(n int64) {
	if b != nil {
		b.used.Add(n)
	}
}

// tryAdd charges n bytes if they fit.
func (b *Budget) tryAdd(n int64) bool {
	for b != nil {
		used := b.used.Load()
		if b.Max > 0 && used+n > b.Max {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			break
		}
	}
	return true
}

// admit charges n bytes for one reader's copies, until the reader calls leave.
// Free seats are taken first, so that their holders are counted within Max.
func (b *Budget) admit(ctx context.Context, n int64) (seated bool, err error) {
	if b != nil && b.seats != nil {
		select {
		case b.seats <- struct{}{}:
		default:
			if b.tryAdd(n) {
				return false, nil
			}
			select {
			case b.seats <- struct{}{}:
			case <-ctx.Done():
				return false, ctx.Err()
			}
		}
		seated = true
	}
	b.add(n)
	return seated, nil
}

func (b *Budget) leave(n int64, seated bool) {
	if b.add(-n); seated {
		<-b.seats
	}
}
