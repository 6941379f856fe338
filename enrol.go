package sqlcollapse

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// A database is all that is known of which database a Connector reaches: its DSN, or else its inner connector.
type database struct {
	dsn       [sha256.Size]byte // hashed, since it outlives the Connector and may hold a password
	connector driver.Connector
}

func databaseAt(d driver.Driver, dsn string) database {
	return database{dsn: sha256.Sum256([]byte(driverutil.TypeName(d) + "\x00" + dsn))}
}

// An enrolment ties a Fleet to the one database that it stands for. Two databases in one fleet would answer each
// other's queries. Both then go without it, because which came first can differ from process to process.
type enrolment struct {
	fleet    Fleet
	database database
	mixed    atomic.Bool
}

// enrolments maps a Fleet to its *enrolment. An entry outlasts its Connectors, as the fleet's results do.
var enrolments sync.Map

// A member is one Connector's use of a Fleet.
type member struct {
	*enrolment
	detach   func()
	listener FleetListener // nil unless it is a ForgettingFleet
	warnings *engine.Warnings
}

func enrol(f Fleet, db database, warnings *engine.Warnings) *member {
	e := &enrolment{fleet: f, database: db}
	if reflect.ValueOf(f).Comparable() {
		first, found := enrolments.LoadOrStore(f, e)
		if e = first.(*enrolment); found && (!reflect.ValueOf(db).Comparable() || e.database != db) {
			e.mixed.Store(true)
		}
	}
	if !e.Usable() {
		warnings.Warn("Config.Fleet was given to two databases, so neither uses it",
			"fix", "give each database a Fleet of its own, with its own namespace")
	}
	return &member{enrolment: e, detach: f.Attach(), warnings: warnings}
}

func (e *enrolment) Usable() bool { return !e.mixed.Load() }

func (e *enrolment) Join(ctx context.Context, call engine.FleetCall) (engine.FleetAnswer, error) {
	a, err := e.fleet.Join(ctx, FleetCall(call))
	return engine.FleetAnswer{Result: a.Result, Sent: a.Sent, Arrived: a.Arrived, Kept: a.Kept, Lease: a.Lease}, err
}

func (m *member) Listen(forget func([]cache.Name)) {
	if f, ok := m.fleet.(ForgettingFleet); ok {
		m.listener = f.Listen(forget)
	}
}

func (m *member) Forget(ctx context.Context, names []cache.Name) error {
	if m.listener == nil {
		return nil
	}
	return m.listener.Forget(ctx, names)
}

func (m *member) Current() bool {
	if m.listener == nil {
		m.warnings.Once("reads with tags use no cached result, because Config.Fleet cannot carry forgetting",
			"fix", "use a sqlcollapse.ForgettingFleet, such as that of a newer rediscollapse")
		return false
	}
	return m.listener.Current()
}

func (m *member) Close() {
	if m.listener != nil {
		m.listener.Close()
	}
	m.detach()
}
