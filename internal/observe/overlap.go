package observe

import "sync"

// Overlaps holds the keys of the observed calls that are running.
type Overlaps struct {
	mu   sync.Mutex
	keys map[Key]*overlap
}

// An overlap is an unbroken run of overlapping calls with one key.
type overlap struct {
	running int
	last    Read // of the latest call that ended well
}

// Start notes a call, and returns how many with its key are running, itself included. End must follow.
func (t *Overlaps) Start(key Key) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.keys[key]
	if o == nil {
		if t.keys == nil {
			t.keys = make(map[Key]*overlap)
		}
		o = new(overlap)
		t.keys[key] = o
	}
	o.running++
	return o.running
}

// End notes the end of a call, with a nil r if there is nothing to compare. It reports whether r differs from the
// read of an overlapping call.
func (t *Overlaps) End(key Key, r *Read) (differs bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.keys[key]
	o.running--
	if o.running == 0 {
		delete(t.keys, key)
	}
	if r == nil {
		return false
	}
	other := o.last
	o.last = *r
	return other.End > r.Start && other.Digest.differs(r.Digest)
}
