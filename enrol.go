package sqlcollapse

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/weakid"
)

// databaseAt returns a value that stands for the database at dsn, and holds no password.
func databaseAt(d driver.Driver, dsn string) [sha256.Size]byte {
	return sha256.Sum256([]byte(driverutil.TypeName(d) + "\x00" + dsn))
}

// An enrolment ties a Fleet to the one database that it stands for. Two databases in one fleet would answer each
// other's queries. Both then go without it, because which came first can differ from process to process.
type enrolment struct {
	database        weakid.ID
	hasTwoDatabases atomic.Bool
}

// enrolments maps the weakid.ID of a Fleet to its *enrolment. An entry outlasts its Connectors, as the fleet's
// results do, and goes when the Fleet is collected. It keeps no Fleet, pool or password in memory.
var enrolments sync.Map

// enrolmentOf records that f is used for db.
func enrolmentOf(f Fleet, db any) *enrolment {
	fleetID, ok := weakid.Of(f)
	if !ok {
		return new(enrolment) // a Fleet that cannot be compared cannot be recognised again
	}
	databaseID, identified := weakid.Of(db)
	stored, found := enrolments.LoadOrStore(fleetID, &enrolment{database: databaseID})
	e := stored.(*enrolment)
	if !found {
		weakid.AfterCollected(f, func() { enrolments.Delete(fleetID) })
	} else if !identified || e.database != databaseID {
		e.hasTwoDatabases.Store(true)
	}
	return e
}

// A member is one Connector's use of a Fleet.
type member struct {
	fleet        Fleet
	enrolment    *enrolment
	detach       func()
	listener     FleetListener // nil unless fleet is a ForgettingFleet
	divided      func() bool   // nil unless listener has that method
	maxFlightAge time.Duration
	warnings     *engine.Warnings
}

func enrol(cfg *Config, db any, warnings *engine.Warnings) *member {
	f := cfg.Fleet
	m := &member{fleet: f, enrolment: enrolmentOf(f, db), maxFlightAge: cfg.MaxFlightAge, warnings: warnings}
	if !m.Usable() {
		warnings.Warn("Config.Fleet was given to two databases, so neither uses it",
			"fix", "give each database a Fleet of its own, with its own namespace")
	}
	m.detach = f.Attach()
	return m
}

func (m *member) Usable() bool { return !m.enrolment.hasTwoDatabases.Load() }

func (m *member) Join(ctx context.Context, q *engine.FleetQuery) (*engine.RemoteResult, engine.FleetLease, error) {
	a, err := m.fleet.Join(ctx, FleetCall{
		Key:          q.Key,
		Names:        q.Names,
		Tags:         q.Tags,
		After:        q.Clock.Time(max(q.NotBefore, q.ForgottenAt)),
		Forgotten:    q.Clock.Time(q.ForgottenAt),
		MaxAge:       q.MaxAge,
		MaxFlightAge: m.maxFlightAge,
		Patience:     q.Patience,
	})
	switch {
	case err != nil:
		return nil, nil, err
	case a.Lease != nil:
		return nil, a.Lease, nil
	case a.Result != nil:
		return &engine.RemoteResult{Data: a.Result, SentAt: q.Clock.Instant(a.Sent), Arrived: a.Arrived, Cached: a.Kept}, nil, nil
	}
	return nil, nil, nil
}

func (m *member) Listen(forget func([]cache.Name)) {
	if f, ok := m.fleet.(ForgettingFleet); ok {
		m.listener = f.Listen(forget)
	}
	if l, ok := m.listener.(interface{ Divided() bool }); ok {
		m.divided = l.Divided
	}
}

func (m *member) Forget(ctx context.Context, names []cache.Name) error {
	if m.listener == nil {
		return nil
	}
	return m.listener.Forget(ctx, names)
}

func (m *member) Forgets() bool { return m.listener != nil }

func (m *member) Current() bool {
	if m.listener == nil {
		m.warnings.Once("reads with tags use no cached result, because Config.Fleet cannot carry forgetting",
			"fix", "use a sqlcollapse.ForgettingFleet, such as that of a newer rediscollapse")
		return false
	}
	return m.listener.Current()
}

func (m *member) Divided() bool { return m.divided != nil && m.divided() }

func (m *member) Close() {
	if m.listener != nil {
		m.listener.Close()
	}
	m.detach()
}
