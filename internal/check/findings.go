package check

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

const maxFindings = 256

// findings has the latest Finding of each read.
type findings struct {
	mu     sync.Mutex
	latest map[uint64]*Finding // by fingerprint; none is changed once it is here

	untold      sync.Map     // of *Finding by fingerprint, until an event has had it
	untoldCount atomic.Int32 // spares most events a look into untold
}

// add sets f's Count.
func (s *findings) add(f *Finding) {
	key := f.Fingerprint
	s.mu.Lock()
	defer s.mu.Unlock()
	f.Count = 1
	if last := s.latest[key]; last != nil {
		f.Count += last.Count
	} else if len(s.latest) == maxFindings {
		return
	}
	if s.latest == nil {
		s.latest = make(map[uint64]*Finding)
	}
	f = f.clone() // so that it keeps nothing else of its doubt alive
	s.latest[key] = f
	if _, wasUntold := s.untold.Swap(key, f); !wasUntold {
		s.untoldCount.Add(1)
	}
}

// Untold returns t's latest Finding, unless it has done so before. Else it returns nil.
func (c *Checker) Untold(t *sqltext.Text) *Finding {
	s := &c.findings
	if s.untoldCount.Load() == 0 {
		return nil
	}
	f, found := s.untold.LoadAndDelete(t.Fingerprint())
	if !found {
		return nil
	}
	s.untoldCount.Add(-1)
	return f.(*Finding).clone()
}

// Findings returns the latest of each read, the most frequent first.
func (c *Checker) Findings() (all []Finding) {
	s := &c.findings
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.latest {
		all = append(all, *f.clone())
	}
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Read.Statement, b.Read.Statement))
	})
	return all
}

func (f *Finding) clone() *Finding {
	copied := *f
	copied.Writes = slices.Clone(f.Writes)
	return &copied
}
