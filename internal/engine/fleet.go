package engine

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// A Fleet is the public Fleet and FleetListener, which have the documentation.
type Fleet interface {
	// Usable reports false once the fleet has been found to serve more than one database.
	Usable() bool
	Join(ctx context.Context, call FleetCall) (FleetAnswer, error)
	Listen(forget func([]cache.Name))
	Forget(ctx context.Context, names []cache.Name) error
	Forgets() bool // it carries forgetting from one process to the others
	Current() bool
	Divided() bool
	Close()
}

// maxUnheard is how long another process's forgetting may go unheard here.
const maxUnheard = time.Second

type FleetCall struct {
	Key                            [32]byte
	Names, Tags                    []cache.Name
	After, Forgotten               time.Time
	MaxAge, MaxFlightAge, Patience time.Duration
}

type FleetAnswer struct {
	Result        []byte
	Sent, Arrived time.Time
	Kept          bool
	Lease         FleetLease
}

type FleetLease interface {
	Publish(result []byte, arrived time.Time, keepFor time.Duration)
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
func (x *execution[R]) throughFleet(ctx context.Context) (out flight.Outcome[product[R]]) {
	if !x.learnKeys(ctx) {
		return out
	}
	if !x.findOrigin(ctx) {
		return x.execute(ctx)
	}
	need, patience := x.flight.Asking()
	call := FleetCall{
		Key:          sha256.Sum256(x.backend.AppendFlavor(x.key[:])),
		Names:        x.names[len(x.tags):],
		Tags:         x.tags,
		After:        x.clock.Time(max(need.NotBefore, need.ForgottenAt)),
		Forgotten:    x.clock.Time(need.ForgottenAt),
		MaxAge:       need.MaxAge,
		MaxFlightAge: x.cfg.Flights.MaxFlightAge,
		Patience:     patience,
	}
	a, err := x.fleet.Join(x.watch.Aside(ctx), call)
	result, ours := x.origin.open(a.Result)
	if !ours { // older releases know only the first key, so the origin is not in that one
		call.Key = sha256.Sum256(append(call.Key[:], x.origin[:]...))
		a, err = x.fleet.Join(x.watch.Aside(ctx), call)
		result, ours = x.origin.open(a.Result)
	}
	if err == nil && a.Lease == nil && result != nil && ours {
		// What does not decode was written by another version, or outgrows this process's limit.
		if res, err := x.backend.Decode(x.watch.Aside(ctx), result); err == nil {
			return x.remote(res, &a, &need)
		}
	}
	x.flight.Waiting()
	if err == nil && a.Lease != nil {
		return x.executeForFleet(ctx, a.Lease)
	}
	down := err != nil && ctx.Err() == nil
	if down {
		x.counters.fleetErrors.Add(1)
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
	return !x.watch.Findings().Matter() && !x.watch.Blind()
}

func (x *execution[R]) remote(res Result[R], a *FleetAnswer, need *flight.Need) flight.Outcome[product[R]] {
	res.Release() // each reader counts itself
	x.counters.fleetResults.Add(1)
	age := max(time.Since(a.Arrived), 0)
	return flight.Outcome[product[R]]{
		End:    flight.Complete,
		Value:  product[R]{result: res, arrived: x.clock.Elapsed() - age, remote: true, tags: x.tags},
		SentAt: max(x.clock.Instant(a.Sent), max(need.NotBefore, need.ForgottenAt)+1),
		Kept:   a.Kept,
		Age:    age,
	}
}

// executeForFleet ends the lease exactly once, even if the driver panics.
func (x *execution[R]) executeForFleet(ctx context.Context, lease FleetLease) flight.Outcome[product[R]] {
	var once sync.Once
	defer once.Do(lease.Fail)
	x.handOver = time.AfterFunc(maxLeaseWait, func() { once.Do(lease.HandOver) })
	defer x.handOver.Stop()
	out := x.execute(ctx)
	once.Do(func() { x.endLease(lease, &out) })
	return out
}

func (x *execution[R]) endLease(lease FleetLease, out *flight.Outcome[product[R]]) {
	p := &out.Value
	need, running := x.flight.Need()
	altered, _ := x.backend.Altered()
	switch {
	case x.flight.Abandoned() || running && out.End == flight.Void:
		lease.HandOver()
	case out.End == flight.Streamed && p.why != ReasonBufferFull:
		lease.Decline()
	// The key that the others asked under may not stand for these rows.
	case !running || out.End != flight.Complete || p.private || p.findings.Matter() || altered && !x.text.Marker.Global:
		lease.Fail()
	default:
		arrived := time.Now()
		if data, ok := p.result.Encode(); ok {
			if x.catalog != nil {
				data = x.origin.label(data)
			}
			lease.Publish(data, arrived, need.KeepFor)
		} else {
			lease.Decline()
		}
	}
}
