package ctxvalues

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

const (
	// A key is reported once this many calls in a row repeated an earlier call, each with a value never seen
	// with that call before. A tenant's id comes back sooner; a request's id never does.
	neverRepeats = 64

	// spreadCalls is how many calls are looked at for each key, which bounds the memory and the cost.
	spreadCalls = 4096
)

var spreadSeed = maphash.MakeSeed()

// A spread finds out whether a key's values keep calls from ever sharing.
type spread struct {
	decided atomic.Bool

	mu     sync.Mutex
	seen   map[[2]uint64]bool // a call and a value, or a call and zero
	calls  int
	streak int
}

// NeverShared notes the values of a call, given the rest of its key. Once for each key that seems to differ in
// every call, it returns that key's type.
func (l *List) NeverShared(call []byte, s *Source) (keyType string) {
	for _, k := range l.counted {
		if k.spread.decided.Load() {
			continue
		}
		value, _ := s.appendValue(nil, k)
		if k.spread.note(maphash.Bytes(spreadSeed, call), maphash.Bytes(spreadSeed, value)) {
			return k.typeName()
		}
	}
	return ""
}

func (s *spread) note(call, value uint64) (report bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.decided.Load() {
		return false
	}
	if s.seen == nil {
		s.seen = make(map[[2]uint64]bool)
	}
	if s.seen[[2]uint64{call, value}] {
		s.streak = 0
	} else if s.seen[[2]uint64{call}] {
		s.streak++
	}
	s.seen[[2]uint64{call}], s.seen[[2]uint64{call, value}] = true, true
	s.calls++
	if s.calls == spreadCalls || s.streak == neverRepeats {
		s.seen = nil
		s.decided.Store(true)
	}
	return s.streak == neverRepeats
}
