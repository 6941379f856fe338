package engine

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// A Fleet is one handle's part in the public Fleet, which has the documentation.
type Fleet interface {
	// Usable reports false once the fleet has been found to serve more than one database.
	Usable() bool

	// Join returns another process's result or the right to execute for all, or neither.
	Join(ctx context.Context, q *FleetQuery) (*RemoteResult, FleetLease, error)

	Listen(forget func([]cache.Name))
	Forget(ctx context.Context, names []cache.Name) error
	Forgets() bool // it carries forgetting from one process to the others
	Current() bool
	Divided() bool
	Close()
}

// maxUnheard is how long another process's forgetting may go unheard here.
const maxUnheard = time.Second

// A FleetQuery is what a flight asks the fleet for.
type FleetQuery struct {
	flight.Need
	Clock       *clock.Clock // that Need's instants are from
	Key         flight.Key
	Names, Tags []cache.Name
	Patience    time.Duration
}

// A RemoteResult is an encoded result from another process.
type RemoteResult struct {
	Data    []byte
	SentAt  clock.Instant
	Arrived time.Time
	Cached  bool // it had arrived before it was asked for
}

// A FleetLease is the right to execute for the whole fleet.
type FleetLease interface {
	Publish(result []byte, arrived time.Time, cacheFor time.Duration)
	Fail()
	Decline()
	HandOver()
}

// A process keeps the fleet's lease only so long while it has no connection to execute on. Another may have one free.
const (
	maxLeaseWait = 100 * time.Millisecond // for a place in the pool
	maxDialWait  = 500 * time.Millisecond // for the driver, which may be waiting for a pool of its own
)

func (x *execution[R]) usesFleet() bool {
	if x.fleet == nil || x.local || !x.fleet.Usable() {
		return false
	}
	_, allAltered := x.backend.Altered()
	return !allAltered || x.text.Marker.Global
}

// throughFleet gets the result from another process, or executes for all of them.
func (x *execution[R]) throughFleet(ctx context.Context) (out *flight.Outcome[execResult[R]]) {
	if !x.learnKeys(ctx) {
		return x.again()
	}
	if !x.findOrigin(ctx) {
		return x.execute(ctx)
	}
	need, patience := x.flight.Asking()
	q := FleetQuery{
		Need:     need,
		Clock:    x.clock,
		Key:      sha256.Sum256(x.backend.AppendFlavor(x.key[:])),
		Names:    x.names[len(x.tags):],
		Tags:     x.tags,
		Patience: patience,
	}
	remote, lease, err := x.fleet.Join(x.watch.Aside(ctx), &q)
	if remote != nil && !x.hasOrigin(remote) { // older releases know only the first key, so the origin is not in that one
		q.Key = sha256.Sum256(append(q.Key[:], x.origin[:]...))
		remote, lease, err = x.fleet.Join(x.watch.Aside(ctx), &q)
	}
	if remote != nil {
		if out := x.openRemote(ctx, remote, &need); out != nil {
			return out
		}
	}
	x.flight.Waiting()
	if lease != nil {
		return x.executeForFleet(ctx, lease)
	}
	down := err != nil && ctx.Err() == nil
	if down {
		x.counters.FleetErrors.Add(1)
	}
	out = x.execute(ctx)
	out.Value.fleetDown = down
	return out
}

// learnKeys dials, if this process never has, to find out which context values its hooks read. Without them it
// would ask the fleet under another key than the others do. It reports false if the flight's key lacks some.
func (x *execution[R]) learnKeys(ctx context.Context) bool {
	if x.backend.Dialled() || x.text.Marker.Global {
		return true
	}
	watched, how := x.how(ctx)
	_ = x.query.Connect(watched, how) // another process may still be able to answer
	return !x.watch.Findings().ChangesKey() && !x.watch.Blind()
}

func (x *execution[R]) hasOrigin(remote *RemoteResult) bool {
	_, ours := x.origin.open(remote.Data)
	return ours
}

// openRemote returns nil for a result that this process cannot use. It may be from another database, role or version,
// or outgrow this process's limit.
func (x *execution[R]) openRemote(ctx context.Context, remote *RemoteResult, need *flight.Need) *flight.Outcome[execResult[R]] {
	data, ours := x.origin.open(remote.Data)
	if !ours {
		return nil
	}
	// Decoding may need a connection, and the transaction may have the pool's last.
	if x.tx != nil && x.tx.HeldBack() && !x.tx.prepareToWait(ctx) {
		return x.again()
	}
	res, err := x.backend.Decode(x.watch.Aside(ctx), data)
	if err != nil {
		return nil
	}
	res.Release() // each reader counts itself
	x.counters.FleetResults.Add(1)
	age := max(time.Since(remote.Arrived), 0)
	return &flight.Outcome[execResult[R]]{
		End:    flight.Complete,
		Value:  execResult[R]{result: res, arrived: x.clock.Elapsed() - age, remote: true, tags: x.tags},
		SentAt: max(remote.SentAt, max(need.NotBefore, need.ForgottenAt)+1),
		Cached: remote.Cached,
		Age:    age,
	}
}

// executeForFleet ends the lease exactly once, even if the driver panics.
func (x *execution[R]) executeForFleet(ctx context.Context, lease FleetLease) *flight.Outcome[execResult[R]] {
	var once sync.Once
	defer once.Do(lease.Fail)
	x.handOver = time.AfterFunc(maxLeaseWait, func() { once.Do(lease.HandOver) })
	defer x.handOver.Stop()
	out := x.execute(ctx)
	once.Do(func() { x.endLease(lease, out) })
	return out
}

func (x *execution[R]) endLease(lease FleetLease, out *flight.Outcome[execResult[R]]) {
	p := &out.Value
	status := x.flight.Status()
	altered, _ := x.backend.Altered()
	switch {
	case status.Ended && !status.TimedOut || !status.Ended && out.End == flight.Again: // nobody here wants the rows
		lease.HandOver()
	case out.End == flight.Streamed && p.why != ReasonBufferFull:
		lease.Decline()
	// The key that the others asked under may not stand for these rows.
	case status.Ended || out.End != flight.Complete || p.private || p.findings.ChangesKey() || altered && !x.text.Marker.Global:
		lease.Fail()
	default:
		arrived := time.Now()
		if data, ok := p.result.Encode(); ok {
			if x.catalog != nil {
				data = x.origin.label(data)
			}
			lease.Publish(data, arrived, status.CacheFor)
		} else {
			lease.Decline()
		}
	}
}
