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
	Mode Mode

	// Match marks the statements for which it returns true.
	Match func(query string) bool

	// Defaults apply to a marked call whose comment and context name no option.
	Defaults []Option

	// Scope returns the application's own tenant, which then comes before the parts of [WithScope]. A call for
	// which it returns "" runs alone.
	Scope func(context.Context) string

	// RequireScope makes a call run alone if it has no scope, or an empty part in it. A transaction's setup counts as a
	// scope if it sets a role, search_path or a setting with a dot in its name.
	RequireScope bool

	// IgnoreValue names the context keys whose values do not decide rows, such as a logger or a request's id that
	// a tracer reads. Calls share only if they have the same values under every other key that the driver reads,
	// apart from those of the standard library and OpenTelemetry. Baggage does count if a session hook reads it.
	// IgnoreValue is asked once or twice for each key.
	IgnoreValue func(key any) bool

	// ShareInTx lets marked reads be shared and cached inside a READ COMMITTED transaction, for as long as that has
	// done nothing but read and make settings with SET LOCAL or set_config(…, true). Only calls with the same
	// settings share. A read with no option is [Strict] there. It needs PostgreSQL.
	ShareInTx bool

	Dialect Dialect

	// ReadOnlyFuncs lists the application's SQL functions that only read. "name" covers unqualified calls, and
	// "schema.name" qualified ones. On PostgreSQL a STABLE function that calls only such functions needs no entry.
	ReadOnlyFuncs []string

	Pool Pool

	// Timeout limits a flight, its wait for a connection included. Zero means no limit.
	Timeout time.Duration

	// MaxFlightAge is how long a flight takes new waiters once it has its place in the pool. Zero means 5 seconds.
	MaxFlightAge time.Duration

	// MaxWait is how long a call waits for another call's flight. Zero means no limit.
	MaxWait time.Duration

	// MaxWaiters is how many calls may wait for one key. Zero means 100,000.
	MaxWaiters int

	// MaxOverflow is how many calls beyond MaxWait or MaxWaiters may be running alone. The others get
	// [ErrOverloaded].
	MaxOverflow int

	// MaxResultBytes is the largest result that is shared. Zero means 8 MiB.
	MaxResultBytes int64

	// MaxBufferedBytes limits all the shared results that are being read. Results under 64 KiB are shared
	// even beyond it. Zero means 256 MiB.
	MaxBufferedBytes int64

	// MaxCacheBytes limits the results cached for [MaxAge], the stale options and Changes. Zero means 64 MiB.
	MaxCacheBytes int64

	// CheckHits is the share of cache hits, from 0 to 1, that are run again in the background and compared. A difference
	// that nothing has evicted is a [MissedEviction]. 1 suits tests, and 0.01 production. A hit is not checked if its
	// read has only an age, or if no connection is free.
	CheckHits float64

	// Logger gets warnings about marks and settings that have no effect. Nil means slog.Default().
	Logger *slog.Logger

	// OnQuery is called once for each marked query; see [Event]. The query waits for it.
	OnQuery func(context.Context, Event)

	// Fleet, if set, shares flights with other processes.
	Fleet Fleet

	// Changes, if set, caches each marked read until a row that it depends on changes, whoever changes it. It needs
	// PostgreSQL 15 or later. In any doubt the read goes to the database.
	Changes Changes
}

// Changes is a database's stream of changes: a *Stream of the module walcollapse. Any number of handles on that database
// can use one. Closing a handle does not close it.
type Changes interface {
	// Source is for this package.
	Source() changes.Source
}

// Pool limits the real connections.
//
// If it is zero, each connection of the sql.DB has a real one of its own from when it first needs it, so the
// settings of the sql.DB apply. SetMaxOpenConns then also limits how many callers can wait for a flight.
//
// With MaxOpen set any number can wait: remove SetMaxOpenConns, raise SetMaxIdleConns, and move the lifetimes
// here.
type Pool struct {
	MaxOpen     int           // needed by the other fields
	MaxIdle     int           // zero means MaxOpen
	MaxLifetime time.Duration // zero means no limit
	MaxIdleTime time.Duration // zero means no limit
}

// A Dialect says how to read SQL.
type Dialect int

const (
	// DialectAuto goes by the driver's package. For a driver that it does not know, it shares only what is
	// safe in all three dialects.
	DialectAuto     Dialect = Dialect(sqltext.Unknown)
	DialectPostgres Dialect = Dialect(sqltext.Postgres)
	DialectMySQL    Dialect = Dialect(sqltext.MySQL) // MariaDB too
	DialectSQLite   Dialect = Dialect(sqltext.SQLite)
)

// A Mode says which reads are shared.
type Mode int

const (
	ModeMarked  Mode = iota // those marked by Allow, a comment or Config.Match
	ModeAll                 // all that can be
	ModeObserve             // none, but count those that could be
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
