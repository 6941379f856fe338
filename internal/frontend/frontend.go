// Package frontend is how a front end gets its engine from the root package, which alone can read a Config and make an
// Event or a Stats. The root imports this package, so those types are parameters here.
package frontend

import (
	"context"
	"database/sql"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
)

// An Opener makes handles from its Config. The driver that sqlcollapse.Wrap returns is one.
type Opener[Mode, Event, Stats any] interface {
	OpenHandle(FrontEnd) (Handle[Mode, Event, Stats], error)
}

// A FrontEnd is what the root package needs to know of one.
type FrontEnd struct {
	// Database is equal for two handles only if they reach the same database.
	Database any

	// NewEngine makes the front end's engine from the Config, which has been checked and completed.
	NewEngine func(engine.Config) (Engine, *engine.Warnings)

	// Usage returns how many bytes of results are being read, and describes the real connections.
	Usage func() (bufferedBytes int64, pool sql.DBStats)
}

// An Engine is an [engine.Engine] for any type of rows.
type Engine interface {
	JoinFleet(engine.Fleet)
	Mode() engine.Mode
	SetMode(engine.Mode)
	Subscribe(engine.Listener) (cancel func())
	SubscribeWrites(engine.Listener) (cancel func())
	MissedEvictions() []check.Finding
	WaitForChecks(context.Context) error
	Counters() *engine.Counters
	Flights() flight.Stats
	CacheBytes() int64
	Inspect() engine.Inspection
	Changes() (match.Status, bool)
	Forget(ctx context.Context, query string, args engine.Args)
	ForgetScope(context.Context)
	ForgetAll()
	ForgetTags(ctx context.Context, tags []string) error
}

// A Handle has the methods that a sqlcollapse.Connector and a pgxcollapse.Pool have in common.
type Handle[Mode, Event, Stats any] interface {
	Mode() Mode
	SetMode(Mode)
	Subscribe(func(context.Context, Event)) (cancel func())
	SubscribeWrites(func(context.Context, Event)) (cancel func())
	MissedEvictions() []check.Finding
	WaitForChecks(context.Context) error
	Stats() Stats
	Inspect() engine.Inspection
	Forget(ctx context.Context, query string, args ...any)
	ForgetScope(context.Context)
	ForgetAll()
	ForgetTags(ctx context.Context, tags ...string) error
}
