// Package flight decides who executes and who waits. A flight is one execution together with the calls that wait
// for it. The package knows nothing of SQL.
//
// There is one rule: a call accepts only a flight that was sent after the instant that it names. A call that finds
// no such flight starts one if its key has few enough running, and otherwise joins the key's one queued flight.
//
// All the state of a key is guarded by its shard's mutex, under which nothing slow runs and no work is started.
package flight

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// A Key names the calls that may answer each other. Its bytes must be evenly spread.
type Key = [32]byte

// Config holds the limits. Only Timeout and MaxWait may be zero, which means none.
type Config struct {
	MaxRunning   int // flights that a key may have running; queue.go has the exceptions
	Timeout      time.Duration
	MaxFlightAge time.Duration
	MaxWait      time.Duration
	MaxWaiters   int
	MaxRefreshes int

	// Busy reports whether a flight beyond MaxRunning would take a connection that others need.
	Busy func() bool

	// Panicked returns the error for the waiters of work that panicked or ended its goroutine.
	Panicked func(value any, stack []byte) error
}

// A Group holds the flights of one database, whose executions each give a T. It is safe for concurrent use.
type Group[T any] struct {
	cfg       Config
	clock     *clock.Clock
	refreshes atomic.Int64
	failed    atomic.Int64
	timedOut  atomic.Int64
	closed    atomic.Bool
	again     Outcome[T] // of every flight that ends with nothing to give
	shards    [256]shard[T]
}

type shard[T any] struct {
	mu     sync.Mutex
	queues map[Key]*queue[T]

	// The last of each that was given up, to save the next key two allocations.
	spareQueue  *queue[T]
	spareFlight *Flight[T]

	_ [32]byte // keeps neighbours off this cache line
}

// NewGroup returns a Group with no flights.
func NewGroup[T any](c *clock.Clock, cfg Config) *Group[T] {
	g := &Group[T]{cfg: cfg, clock: c}
	for i := range g.shards {
		g.shards[i].queues = make(map[Key]*queue[T])
	}
	return g
}

func (g *Group[T]) shard(key *Key) *shard[T] { return &g.shards[key[0]] }

// Close cancels the refreshes that nobody waits for. Other flights finish.
func (g *Group[T]) Close() {
	g.closed.Store(true)
	var refreshes []*Flight[T]
	g.each(func(f *Flight[T]) {
		if f.refresh {
			refreshes = append(refreshes, f)
		}
	})
	for _, f := range refreshes {
		f.stopRefreshing()
	}
}

// Stats is a snapshot, taken shard by shard.
type Stats struct {
	Flights, Waiters int
	Oldest           time.Duration
	Failed, TimedOut int64
}

// Stats counts what is running or queued now.
func (g *Group[T]) Stats() Stats {
	s := Stats{Failed: g.failed.Load(), TimedOut: g.timedOut.Load()}
	now := g.clock.Elapsed()
	g.each(func(f *Flight[T]) {
		if f.state != streaming {
			s.Flights++
			s.Waiters += f.waiters.count
			s.Oldest = max(s.Oldest, now-f.born)
		}
	})
	return s
}

// each calls visit for every flight, under its shard's mutex.
func (g *Group[T]) each(visit func(*Flight[T])) {
	for i := range g.shards {
		s := &g.shards[i]
		s.mu.Lock()
		for _, q := range s.queues {
			for _, f := range q.running {
				visit(f)
			}
			if q.next != nil {
				visit(q.next)
			}
		}
		s.mu.Unlock()
	}
}
