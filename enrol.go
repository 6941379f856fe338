package sqlcollapse

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"reflect"
	"sync"
	"sync/atomic"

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

func enrol(f Fleet, db database) *enrolment {
	e := &enrolment{fleet: f, database: db}
	if !reflect.ValueOf(f).Comparable() {
		return e
	}
	first, found := enrolments.LoadOrStore(f, e)
	if e = first.(*enrolment); found && (!reflect.ValueOf(db).Comparable() || e.database != db) {
		e.mixed.Store(true)
	}
	return e
}

func (e *enrolment) Usable() bool { return !e.mixed.Load() }

func (e *enrolment) Join(ctx context.Context, call engine.FleetCall) (engine.FleetAnswer, error) {
	a, err := e.fleet.Join(ctx, FleetCall(call))
	return engine.FleetAnswer{Result: a.Result, Sent: a.Sent, Arrived: a.Arrived, Kept: a.Kept, Lease: a.Lease}, err
}
