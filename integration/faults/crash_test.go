package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// readers is how many callers lose their backend. Each reads a megabyte, which the race detector makes slow.
func readers() int { return rig.Heavy(callers, 10) }

const (
	callers = 100
	whole   = 1000 // rows

	// listing stops at gate 1 before the row that its argument names. Its rows are wide enough for the server
	// to have sent most of the earlier ones by then.
	listing = "SELECT i, repeat('x', 1000), i <> $1 OR gate(1) FROM generate_series(1, 1000) i"
)

// A reading is how far a caller got through rows that begin with their number.
type reading struct {
	rows int
	err  error
}

func read(ctx context.Context, db *sql.DB, query string, args ...any) (r reading) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return reading{err: err}
	}
	defer rows.Close()
	for ; rows.Next(); r.rows++ {
		var i int
		var rest sql.RawBytes
		if r.err = rows.Scan(&i, &rest, &rest); r.err != nil {
			return r
		}
		if i != r.rows+1 {
			r.err = fmt.Errorf("%w: %d after %d", errOrder, i, r.rows)
			return r
		}
	}
	r.err = rows.Err()
	return r
}

var errOrder = errors.New("a row is out of place")

func stampede(ctx context.Context, t *testing.T, db *sql.DB, n, stopAt int) *rig.Crowd[reading] {
	return rig.Go(t, n, func(int) reading { return read(ctx, db, listing, stopAt) })
}

func wantWhole(t testing.TB, readings ...reading) {
	t.Helper()
	for _, r := range readings {
		if r != (reading{rows: whole}) {
			t.Fatalf("a caller got %d rows and error %v, want all %d", r.rows, r.err, whole)
		}
	}
}

// fillPool leaves n idle connections, for a fault to spoil.
func fillPool(t testing.TB, pg *rig.Postgres, db *sql.DB, n int) {
	t.Helper()
	open := pg.Shut(9)
	crowd := rig.Go(t, n, func(int) error {
		_, err := db.ExecContext(t.Context(), "SELECT gate(9)")
		return err
	})
	pg.AwaitGate(9, n)
	open()
	rig.Succeed(crowd)
}

// wantService allows one failed call for each spoilt idle connection, which is what the bare pgx needs too:
// it does not ping one that was used within the last second.
func wantService(t *testing.T, db *sql.DB, c *sqlcollapse.Connector, spoilt int) {
	t.Helper()
	ctx := sqlcollapse.Allow(t.Context())
	r := read(ctx, db, listing, 0)
	for ; r.err != nil && spoilt > 0; spoilt-- {
		r = read(ctx, db, listing, 0)
	}
	wantWhole(t, r)
	wantWhole(t, stampede(ctx, t, db, readers(), 0).Wait()...)
	rig.Await(t, "flights, waiters, leases and buffered bytes", [4]int{}, func() [4]int {
		s := c.Stats()
		return [4]int{s.InFlight, s.Waiters, s.Pool.InUse, int(s.BufferedBytes)}
	})
}

func TestBackendLost(t *testing.T) {
	const idle = 3
	server := testserver.OwnPostgres(t)
	pg := rig.At(t, server.DSN)
	// The server and pg report to this t, so the cases cannot be subtests.
	for _, driver := range rig.Drivers {
		for _, tt := range []struct {
			restart         bool // else only the backend is terminated
			stopAt, maxOpen int
		}{
			{false, 1, 1 + idle},
			{false, whole / 2, 1 + idle},
			{false, whole / 2, 0},
			{true, 1, 1 + idle},
			{true, whole / 2, 1 + idle},
			{true, whole / 2, 0},
		} {
			t.Logf("driver %s, %+v", driver, tt)
			db, c := rig.Open(t, driver, pg.DSN, rig.MaxOpen(tt.maxOpen))
			fillPool(t, pg, db, 1+idle)

			open := pg.Shut(1)
			crowd := stampede(sqlcollapse.Allow(t.Context()), t, db, readers(), tt.stopAt)
			rig.AwaitWaiters(t, c, readers())
			pg.AwaitGate(1, 1)

			spoilt := 0
			if tt.restart {
				server.Stop()
				crowd.Wait()
				server.Start()
				spoilt = idle
			} else {
				pg.TerminateBlocked()
			}
			open()

			// As on the bare driver, a connection that dies fails one call. The others start again.
			failed, mostRows := 0, 0
			for _, r := range crowd.Wait() {
				switch {
				case r.err == nil:
					wantWhole(t, r)
				case errors.Is(r.err, errOrder):
					t.Error(r.err)
				default:
					failed++
					mostRows = max(mostRows, r.rows)
				}
			}
			wantFailed := 1
			if tt.restart {
				wantFailed = readers()
			} else if driver == "postgres" && tt.stopAt == 1 {
				wantFailed = 0 // lib/pq answered driver.ErrBadConn, and the flight tried again
			}
			if failed != wantFailed {
				t.Errorf("%d callers failed, want %d", failed, wantFailed)
			}
			if mostRows >= tt.stopAt || tt.stopAt > 1 && mostRows == 0 {
				t.Errorf("a caller that failed got %d rows, want those that came before row %d", mostRows, tt.stopAt)
			}
			wantService(t, db, c, spoilt)
		}
	}
}
