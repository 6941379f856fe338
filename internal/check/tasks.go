package check

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Tasks is work in the background that can be waited for, even while more keeps beginning. The zero value is ready.
type Tasks struct {
	mu      sync.Mutex
	running map[chan struct{}]struct{}
}

// Begin adds a task, which lasts until done is called.
func (t *Tasks) Begin() (done func()) {
	ended := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running == nil {
		t.running = make(map[chan struct{}]struct{})
	}
	t.running[ended] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.running, ended)
		close(ended)
	}
}

// Len returns how many there are.
func (t *Tasks) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.running)
}

// Wait waits for those that have begun.
func (t *Tasks) Wait(ctx context.Context) error {
	t.mu.Lock()
	running := slices.Collect(maps.Keys(t.running))
	t.mu.Unlock()
	for _, ended := range running {
		select {
		case <-ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
