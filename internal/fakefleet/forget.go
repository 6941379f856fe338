package fakefleet

import (
	"context"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

const catchUpEvery = 300 * time.Millisecond

type forgetting struct {
	by    *listener
	names []uint64
}

func (s *Server) suits(l *lease, call *sqlcollapse.FleetCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.suitsLocked(l, call)
}

func (s *Server) suitsLocked(l *lease, call *sqlcollapse.FleetCall) bool {
	covers := func(name uint64) bool {
		return name == 0 || slices.Contains(call.Names, name) || slices.Contains(call.Tags, name)
	}
	return l.granted.After(call.After) && !slices.ContainsFunc(s.log[l.logged:], func(f forgetting) bool {
		return slices.ContainsFunc(f.names, covers)
	})
}

type listener struct {
	*Server
	id     int
	forget func([]uint64)

	// Guarded by the server's mutex.
	heard    int // of the log
	caughtUp time.Time
	timer    *time.Timer // nil once closed
}

func (m *member) Listen(forget func([]uint64)) sqlcollapse.FleetListener {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := &listener{Server: m.Server, id: len(m.listeners), forget: forget, heard: len(m.log), caughtUp: time.Now()}
	l.timer = time.AfterFunc(catchUpEvery, l.catchUp)
	m.listeners = append(m.listeners, l)
	return l
}

func (l *listener) catchUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		return
	}
	if l.timer.Reset(catchUpEvery); l.Cut != nil && l.Cut(l.id) {
		return
	}
	for _, f := range l.log[l.heard:] {
		if f.by != l {
			l.forget(f.names)
		}
	}
	l.heard, l.caughtUp = len(l.log), time.Now()
}

func (l *listener) Forget(_ context.Context, names []uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, forgetting{l, slices.Clone(names)})
	for _, other := range l.listeners {
		if other != l && other.timer != nil && (l.Lost == nil || !l.Lost(other.id)) {
			other.timer.Reset(0)
		}
	}
	return nil
}

func (l *listener) Current() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.caughtUp) < time.Second
}

func (l *listener) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	l.timer = nil
	l.forget = nil
}
