package engine

import (
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// A Digest sums up the rows that one caller read.
type Digest struct {
	Rows  int64
	Sum   [2]uint64
	Whole bool // the rows were read to their end
}

// differs also compares reads that stopped after the same number of rows, as every QueryRow does.
func (d Digest) differs(other Digest) bool {
	switch {
	case d.Rows == other.Rows:
		return d.Sum != other.Sum
	case d.Rows < other.Rows:
		return d.Whole
	default:
		return other.Whole
	}
}

// overlaps holds the keys of the observed calls that are running.
type overlaps struct {
	mu   sync.Mutex
	keys map[flight.Key]*overlap
}

// An overlap is an unbroken run of overlapping calls with one key.
type overlap struct {
	running int
	last    read // of the latest call that ended well
}

// start notes a call, and returns how many with its key are running, itself included. end must follow.
func (t *overlaps) start(key flight.Key) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.keys[key]
	if o == nil {
		if t.keys == nil {
			t.keys = make(map[flight.Key]*overlap)
		}
		o = new(overlap)
		t.keys[key] = o
	}
	o.running++
	return o.running
}

// end notes the end of a call, with a nil r if there is nothing to compare. It reports whether r differs from the
// read of an overlapping call.
func (t *overlaps) end(key flight.Key, r *read) (differs bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.keys[key]
	if o.running--; o.running == 0 {
		delete(t.keys, key)
	}
	if r == nil {
		return false
	}
	other := o.last
	o.last = *r
	return other.end > r.start && other.digest.differs(r.digest)
}
