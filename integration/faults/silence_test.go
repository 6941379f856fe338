package faults

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A link is a database behind a proxy.
type link struct {
	*testserver.Proxy
	pg *rig.Postgres
	db *sql.DB
	c  *sqlcollapse.Connector
}

// onEachLink runs test with each driver and one idle connection.
func onEachLink(t *testing.T, cfg sqlcollapse.Config, test func(*testing.T, link)) {
	for _, driver := range rig.Drivers {
		t.Run(driver, func(t *testing.T) {
			l := link{pg: rig.New(t)}
			l.Proxy = testserver.NewProxy(t, l.pg.DSN)
			l.db, l.c = rig.Open(t, driver, l.DSN, cfg)
			l.awaitService(t) // so that it is the query that meets the silence, and not the question to the catalog
			fillPool(t, l.pg, l.db, 1)
			test(t, l)
		})
	}
}

// silenceAmidRows returns callers that wait for the second half of a result, which will never come.
func (l link) silenceAmidRows(ctx context.Context, t *testing.T) *rig.Crowd[reading] {
	open := l.pg.Shut(1)
	crowd := stampede(sqlcollapse.Allow(ctx), t, l.db, callers, whole/2)
	rig.AwaitWaiters(t, l.c, callers)
	l.pg.AwaitGate(1, 1)
	l.Silence()
	open()
	return crowd
}

// awaitService calls, as traffic with a deadline would, until a call succeeds.
func (l link) awaitService(t *testing.T) {
	t.Helper()
	rig.Await(t, "a new call", reading{rows: whole}, func() reading {
		ctx, cancel := context.WithTimeout(sqlcollapse.Allow(t.Context()), time.Second)
		defer cancel()
		return read(ctx, l.db, listing, whole/2)
	})
}

func wantError(t *testing.T, want error, readings []reading) {
	t.Helper()
	for _, r := range readings {
		if r.rows > 0 || !errors.Is(r.err, want) {
			t.Fatalf("a caller got %d rows and error %v, want none and %v", r.rows, r.err, want)
		}
	}
}

func TestSilenceEndsInTimeout(t *testing.T) {
	cfg := rig.MaxOpen(10)
	cfg.Timeout = 500 * time.Millisecond
	onEachLink(t, cfg, func(t *testing.T, l link) {
		l.Silence()
		// The first flight hangs on the idle connection, the second on a dial.
		for range 2 {
			wantError(t, sqlcollapse.ErrTimeout, stampede(sqlcollapse.Allow(t.Context()), t, l.db, callers, 0).Wait())
		}
		l.Resume()
		l.awaitService(t)
	})
}

func TestSilenceEndsWhenCallersLeave(t *testing.T) {
	cfg := rig.MaxOpen(10)
	cfg.MaxFlightAge = time.Hour
	onEachLink(t, cfg, func(t *testing.T, l link) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		crowd := l.silenceAmidRows(ctx, t)
		cancel()
		wantError(t, context.Canceled, crowd.Wait())
		l.Resume()
		l.awaitService(t)
	})
}

// With no Timeout and no deadline, only a newer flight can answer those who wait on a silent link.
func TestSilenceEndsByNewerFlight(t *testing.T) {
	cfg := rig.MaxOpen(10)
	cfg.MaxFlightAge = 500 * time.Millisecond
	onEachLink(t, cfg, func(t *testing.T, l link) {
		crowd := l.silenceAmidRows(t.Context(), t)
		l.Resume()
		l.awaitService(t)
		wantWhole(t, crowd.Wait()...)
	})
}

// Only pgx can pass this: lib/pq goes on reading from a silent link after its context ends.
func TestSilenceOfWholePool(t *testing.T) {
	const maxOpen = 3
	l := link{pg: rig.New(t)}
	l.Proxy = testserver.NewProxy(t, l.pg.DSN)
	cfg := rig.MaxOpen(maxOpen)
	cfg.Timeout = 300 * time.Millisecond
	l.db, l.c = rig.Open(t, "pgx", l.DSN, cfg)
	fillPool(t, l.pg, l.db, maxOpen)

	l.Silence()
	l.Resume()
	l.awaitService(t)
	rig.Await(t, "leased connections", 0, func() int { return l.c.Stats().Pool.InUse })
}
