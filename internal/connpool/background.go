package connpool

import (
	"context"
	"time"
)

// maxDelay is how long a call waits for work that the bare driver would not have done for it, and that a silent link
// could hold up for minutes.
const maxDelay = 100 * time.Millisecond

// inBackground runs driver code that may hang on a goroutine of its own. A panic there would end the process,
// where on a caller's goroutine it need not, so it is dropped.
func inBackground(work func()) (done <-chan struct{}) {
	c := make(chan struct{})
	go func() {
		defer close(c)
		defer func() { _ = recover() }()
		work()
	}()
	return c
}

// waitFor reports whether done was closed before limit had passed or ctx had ended.
func waitFor(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	t := time.NewTimer(limit)
	defer t.Stop()
	select {
	case <-done:
		return true
	case <-t.C:
	case <-ctx.Done():
	}
	return false
}
