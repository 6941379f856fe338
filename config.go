package sqlcollapse

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// Config says what to share and within which limits. The zero value works. A negative number is an error.
// Its functions are called concurrently.
type Config struct {
	// Mode says which reads are shared. The default is the marked ones.
	Mode Mode

	// Match marks the statements for which it returns true.
	Match func(query string) bool

	// Defaults are the options for marked reads that name none. They do not apply in a transaction.
	Defaults []Option

	// Scope returns the tenant that a call is for. Calls with different scopes never share. If it returns "", the
	// call runs alone. [WithScope] can add more parts after this one.
	Scope func(context.Context) string

	// RequireScope makes a call run alone if it has no scope, or an empty string in it. A transaction needs no scope if
	// it sets a role, search_path or a custom setting such as app.tenant.
	RequireScope bool

	// IgnoreValue returns true for context keys that do not affect rows, such as that of a request id. Without it, calls
	// share only if they have the same value for every key that the driver or its tracer reads.
	//
	// The keys of the standard library and of OpenTelemetry are always ignored, except for baggage that a connection
	// hook reads. IgnoreValue is called once or twice for each key.
	IgnoreValue func(key any) bool

	// ShareInTx lets marked reads be shared and cached inside a READ COMMITTED transaction. It needs PostgreSQL.
	//
	// Sharing lasts until the transaction writes, locks or runs an unmarked read. The transaction may make settings with
	// SET LOCAL or set_config(…, true), and then shares only with others that made the same. A read with no option is
	// [Strict] in a transaction.
	ShareInTx bool

	// Dialect says which kind of database this is. Set it if the driver is not recognised, or is behind another wrapper.
	Dialect Dialect

	// ReadOnlyFuncs lists your SQL functions that only read. Write "name" or "schema.name", whichever your queries use.
	// On PostgreSQL, a STABLE function needs no entry if all that it calls is STABLE or IMMUTABLE too.
	ReadOnlyFuncs []string

	// Pool limits the real connections.
	Pool Pool

	// Timeout limits a shared query, including its wait for a connection. Zero means no limit.
	Timeout time.Duration

	// MaxFlightAge is how long a running query accepts new callers. Later ones start another, so a query that hangs does
	// not hold them up. Waiting for a free connection does not count. Zero means 5 seconds.
	MaxFlightAge time.Duration

	// MaxWait is how long a caller waits for another's query. Zero means no limit.
	MaxWait time.Duration

	// MaxWaiters is how many callers may wait for the same read. Zero means 100,000.
	MaxWaiters int

	// MaxOverflow is how many callers beyond MaxWait or MaxWaiters may run alone at one time. The rest get
	// [ErrOverloaded].
	MaxOverflow int

	// MaxResultBytes is the largest result that is shared. Zero means 8 MiB.
	MaxResultBytes int64

	// MaxBufferedBytes limits all the shared results that are being read. Results under 64 KiB are shared
	// even beyond it. Zero means 256 MiB.
	MaxBufferedBytes int64

	// MaxCacheBytes limits the results cached for [MaxAge], the stale options and Changes. Zero means 64 MiB.
	MaxCacheBytes int64

	// CheckHits is the fraction of cache hits, from 0 to 1, that are run again in the background and compared. A difference
	// that nothing has evicted is a [MissedEviction]. 1 suits tests, and 0.01 production. A hit is not checked if its
	// read has only an age, or if no connection is free.
	CheckHits float64

	// Logger gets warnings about marks and settings that have no effect. Nil means slog.Default().
	Logger *slog.Logger

	// OnQuery is called once for each marked query; see [Event]. The query waits for it.
	OnQuery func(context.Context, Event)

	// Fleet, if set, shares queries and evictions with other processes. See package rediscollapse.
	Fleet Fleet

	// Changes, if set, caches each marked read until its rows change, whoever changes them. It needs PostgreSQL 15 or
	// later. See package walcollapse.
	Changes Changes
}

// Changes is a database's change stream, as walcollapse.New returns it. Every sql.DB on that database can use the same
// one. Closing a sql.DB does not close it.
type Changes interface {
	// Source is for this package.
	Source() changes.Source
}

// Pool limits the real connections. The sql.DB sees only virtual ones, which cost the server nothing.
//
// Set MaxOpen in place of db.SetMaxOpenConns, and move the other limits here too. Any number of callers can then wait
// for one query.
//
// If Pool is zero, the settings of the sql.DB limit the real connections. SetMaxOpenConns then also limits how many
// callers can share a query.
type Pool struct {
	MaxOpen     int           // must be set if another field is
	MaxIdle     int           // zero means MaxOpen, where database/sql would keep 2
	MaxLifetime time.Duration // zero means no limit
	MaxIdleTime time.Duration // zero means no limit
}

// A Dialect says how to read SQL.
type Dialect int

const (
	// DialectAuto recognises the driver by its package. With an unknown driver, a statement is shared only if it is
	// safe in all three dialects.
	DialectAuto     Dialect = Dialect(sqltext.Unknown)
	DialectPostgres Dialect = Dialect(sqltext.Postgres)
	DialectMySQL    Dialect = Dialect(sqltext.MySQL) // MariaDB too
	DialectSQLite   Dialect = Dialect(sqltext.SQLite)
)

// A Mode says which reads are shared.
type Mode int

const (
	ModeMarked  Mode = iota // reads marked by Allow, a comment or Config.Match
	ModeAll                 // every read counts as marked
	ModeObserve             // none, but measure what sharing and caching would save
	ModeOff                 // none
)

func (m Mode) valid() bool { return ModeMarked <= m && m <= ModeOff }

// String returns "marked", "all", "observe" or "off".
func (m Mode) String() string {
	if !m.valid() {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return [...]string{"marked", "all", "observe", "off"}[m]
}

func (cfg *Config) validate() error {
	for _, field := range []struct {
		name  string
		value int64
	}{
		{"Pool.MaxOpen", int64(cfg.Pool.MaxOpen)},
		{"Pool.MaxIdle", int64(cfg.Pool.MaxIdle)},
		{"Pool.MaxLifetime", int64(cfg.Pool.MaxLifetime)},
		{"Pool.MaxIdleTime", int64(cfg.Pool.MaxIdleTime)},
		{"Timeout", int64(cfg.Timeout)},
		{"MaxFlightAge", int64(cfg.MaxFlightAge)},
		{"MaxWait", int64(cfg.MaxWait)},
		{"MaxWaiters", int64(cfg.MaxWaiters)},
		{"MaxOverflow", int64(cfg.MaxOverflow)},
		{"MaxResultBytes", cfg.MaxResultBytes},
		{"MaxBufferedBytes", cfg.MaxBufferedBytes},
		{"MaxCacheBytes", cfg.MaxCacheBytes},
	} {
		if field.value < 0 {
			return fmt.Errorf("sqlcollapse: Config.%s is negative", field.name)
		}
		if field.value > 0 && cfg.Pool.MaxOpen == 0 && strings.HasPrefix(field.name, "Pool.") {
			return fmt.Errorf("sqlcollapse: Config.%s is set without Pool.MaxOpen", field.name)
		}
	}
	defaults := freshnessOf(cfg.Defaults)
	switch {
	case !cfg.Mode.valid():
		return fmt.Errorf("sqlcollapse: Config.Mode is %d, which is not a mode", cfg.Mode)
	case cfg.Dialect < DialectAuto || cfg.Dialect > DialectSQLite:
		return fmt.Errorf("sqlcollapse: Config.Dialect is %d, which is not a dialect", cfg.Dialect)
	case cfg.CheckHits < 0 || cfg.CheckHits > 1 || math.IsNaN(cfg.CheckHits):
		return fmt.Errorf("sqlcollapse: Config.CheckHits is %v, and has to be from 0 to 1", cfg.CheckHits)
	case defaults.Negative() != "":
		return fmt.Errorf("sqlcollapse: Config.Defaults has a negative %s", defaults.Negative())
	case isNilPointer(cfg.Fleet):
		return errors.New("sqlcollapse: Config.Fleet is a nil pointer")
	case isNilPointer(cfg.Changes):
		return errors.New("sqlcollapse: Config.Changes is a nil pointer")
	}
	return nil
}

func isNilPointer(x any) bool {
	v := reflect.ValueOf(x)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

func (cfg *Config) fillDefaults(d driver.Driver) {
	if cfg.Dialect == DialectAuto {
		cfg.Dialect = Dialect(driverutil.DialectOf(d))
	}
	cfg.MaxFlightAge = cmp.Or(cfg.MaxFlightAge, 5*time.Second)
	cfg.MaxWaiters = cmp.Or(cfg.MaxWaiters, 100_000)
	cfg.MaxResultBytes = cmp.Or(cfg.MaxResultBytes, 8<<20)
	cfg.MaxBufferedBytes = cmp.Or(cfg.MaxBufferedBytes, 256<<20)
	cfg.MaxCacheBytes = cmp.Or(cfg.MaxCacheBytes, 64<<20)
}

// prepare checks and completes cfg for d, and returns it as the engine takes it, without the fleet.
func (cfg *Config) prepare(d driver.Driver) (engine.Config, error) {
	if err := cfg.validate(); err != nil {
		return engine.Config{}, err
	}
	cfg.fillDefaults(d)
	if cfg.ShareInTx && cfg.Dialect != DialectPostgres {
		return engine.Config{}, errors.New("sqlcollapse: Config.ShareInTx needs PostgreSQL; if the driver is a wrapper around one, set Config.Dialect")
	}
	var source changes.Source
	if cfg.Changes != nil {
		if cfg.Dialect != DialectPostgres {
			return engine.Config{}, errors.New("sqlcollapse: Config.Changes needs PostgreSQL; if the driver is a wrapper around one, set Config.Dialect")
		}
		source = cfg.Changes.Source()
	}
	analyzer, err := sqltext.NewAnalyzer(sqltext.Dialect(cfg.Dialect), cfg.ReadOnlyFuncs)
	if err != nil {
		return engine.Config{}, fmt.Errorf("sqlcollapse: Config.ReadOnlyFuncs: %w", err)
	}
	catalog, isMock := catalogAnalyzer(d, cfg, analyzer)
	maxRunning := 1
	if cfg.Pool.MaxOpen == 0 {
		// A queued call then takes up one of SetMaxOpenConns, and one execution at a time would be slower than the bare driver.
		maxRunning = 2
	}
	return engine.Config{
		Analyzer:         analyzer,
		Catalog:          catalog,
		Mock:             isMock,
		Match:            cfg.Match,
		Defaults:         freshnessOf(cfg.Defaults),
		Scope:            cfg.Scope,
		RequireScope:     cfg.RequireScope,
		DedicatedConns:   cfg.Pool.MaxOpen == 0,
		IgnoreValue:      cfg.IgnoreValue,
		Dialect:          sqltext.Dialect(cfg.Dialect),
		ShareInTx:        cfg.ShareInTx,
		MaxResultBytes:   cfg.MaxResultBytes,
		MaxBufferedBytes: cfg.MaxBufferedBytes,
		MaxOverflow:      cfg.MaxOverflow,
		MaxCacheBytes:    cfg.MaxCacheBytes,
		CheckHits:        cfg.CheckHits,
		Logger:           cfg.Logger,
		Changes:          source,
		Flights: flight.Config{
			MaxRunning:   maxRunning,
			Timeout:      cfg.Timeout,
			MaxFlightAge: cfg.MaxFlightAge,
			MaxWait:      cfg.MaxWait,
			MaxWaiters:   cfg.MaxWaiters,
			MaxRefreshes: max(1, cfg.Pool.MaxOpen/4),
			Panicked:     func(value any, stack []byte) error { return &PanicError{value, stack} },
		},
	}, nil
}

// catalogAnalyzer returns the Analyzer for what the database's catalog says, or nil if its kind is not known.
func catalogAnalyzer(d driver.Driver, cfg *Config, forTexts *sqltext.Analyzer) (_ *sqltext.Analyzer, isMock bool) {
	wrapped, isMock := driverutil.WrappedDialect(d)
	switch {
	case cfg.Dialect != DialectAuto:
		return forTexts, isMock
	case wrapped == sqltext.Unknown:
		return nil, isMock
	}
	analyzer, _ := sqltext.NewAnalyzer(wrapped, cfg.ReadOnlyFuncs) // forTexts was made from the same list
	return analyzer, isMock
}
