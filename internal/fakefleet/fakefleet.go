// Package fakefleet is a fleet in memory, for tests of the engine that run on a fake clock.
package fakefleet

import (
	"context"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// A Server stands for Redis. Its zero value is ready.
type Server struct {
	// Lost, if set, reports whether a message to a listener is lost, and Cut whether it cannot catch up either.
	Lost, Cut func(listener int) bool

	mu        sync.Mutex
	log       []forgetting
	listeners []*listener
	leases    map[[32]byte]*lease
	results   map[[32]byte]*lease
}

// Member returns the Fleet of one process.
func (s *Server) Member() sqlcollapse.Fleet { return &member{s} }

type member struct{ *Server }

func (*member) Attach() func() { return func() {} }

type lease struct {
	server  *Server
	key     [32]byte
	granted time.Time
	logged  int // the length of the log when it was granted
	ended   chan struct{}

	// Set before ended is closed.
	result         []byte
	arrived, until time.Time
	handedOver     bool
}

func (m *member) Join(ctx context.Context, call sqlcollapse.FleetCall) (a sqlcollapse.FleetAnswer, _ error) {
	for {
		l, own, kept := m.ask(&call)
		if own {
			return sqlcollapse.FleetAnswer{Lease: l}, nil
		}
		select {
		case <-l.ended:
		case <-ctx.Done():
			return a, ctx.Err()
		}
		if !l.handedOver && m.suits(l, &call) {
			return sqlcollapse.FleetAnswer{Result: l.result, Sent: l.granted, Arrived: l.arrived, Kept: kept}, nil
		}
	}
}

func (s *Server) ask(call *sqlcollapse.FleetCall) (l *lease, own, kept bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if l = s.results[call.Key]; l != nil && s.suitsLocked(l, call) && now.Before(l.until) && now.Sub(l.arrived) < call.MaxAge {
		return l, false, true
	}
	if l = s.leases[call.Key]; l != nil {
		return l, false, false
	}
	if s.leases == nil {
		s.leases, s.results = map[[32]byte]*lease{}, map[[32]byte]*lease{}
	}
	l = &lease{server: s, key: call.Key, granted: now, logged: len(s.log), ended: make(chan struct{})}
	s.leases[call.Key] = l
	return l, true, false
}

func (l *lease) Publish(result []byte, arrived time.Time, keepFor time.Duration) {
	l.result, l.arrived, l.until = result, arrived, arrived.Add(keepFor)
	l.Fail()
}

func (l *lease) Fail() {
	s := l.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.leases, l.key); l.result != nil {
		s.results[l.key] = l
	}
	close(l.ended)
}

func (l *lease) Decline() { l.Fail() }

func (l *lease) HandOver() {
	l.handedOver = true
	l.Fail()
}
