package pgxcollapse_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// onEachConn waits until no connection is in use.
func (c *convoy) onEachConn(f func(*pgx.Conn) error) {
	c.Helper()
	await(c.T, "connections in use", 0, func() int { return c.Stats().Pool.InUse })
	for _, conn := range c.inner.AcquireAllIdle(c.Context()) {
		err := f(conn.Conn())
		conn.Release()
		check(c.T, err)
	}
}

// readTogether returns the answers to three reads that wait for a connection.
func (c *convoy) readTogether() string {
	c.Helper()
	answers, free := c.lineUp(c.same, 1, 2, 3)
	defer free()
	return answers[1]() + answers[2]() + answers[3]()
}

// fewestRoundTrips leaves out those that prepare a statement or ping a connection.
func (c *convoy) fewestRoundTrips(f func()) int {
	fewest := 1 << 30
	for range 6 {
		before := c.proxy.RoundTrips()
		f()
		fewest = min(fewest, c.proxy.RoundTrips()-before)
	}
	return fewest
}

func TestReadsFollowAMigration(t *testing.T) {
	const sql = "/* sqlcollapse */ SELECT count(*)::text FROM events WHERE at = $1"
	d := newDatabase(t)
	// After each of these, pgx describes the statement anew.
	renewals := map[string]func(context.Context, *pgx.Conn) error{
		"DeallocateAll": func(ctx context.Context, conn *pgx.Conn) error { return conn.DeallocateAll(ctx) },
		"DISCARD ALL": func(ctx context.Context, conn *pgx.Conn) error {
			if _, err := conn.Exec(ctx, "DISCARD ALL"); err != nil {
				return err
			}
			return conn.DeallocateAll(ctx)
		},
		"a call fails": func(ctx context.Context, conn *pgx.Conn) error {
			if conn.QueryRow(ctx, sql, "no time").Scan(nil) == nil {
				return errors.New("a bad argument was accepted")
			}
			return nil
		},
	}
	for _, mode := range execModes {
		oneRoundTrip := mode != pgx.QueryExecModeDescribeExec && mode != pgx.QueryExecModeSimpleProtocol
		for name, renew := range renewals {
			for _, way := range []string{"alone", "together", "together in transactions"} {
				if !oneRoundTrip && way != "alone" {
					continue
				}
				t.Run(fmt.Sprint(mode, "/", name, "/", way), func(t *testing.T) {
					d.exec(t, `DROP TABLE IF EXISTS events;
						CREATE UNLOGGED TABLE events AS SELECT make_timestamp(2030, 1, id, 10, 0, 0) AS at FROM generate_series(1, 3) id`)
					c := newConvoy(t, d, d.dsn, way != "together", inMode(mode), func(cfg *pgxpool.Config) {
						cfg.ConnConfig.RuntimeParams["timezone"] = "UTC"
					})
					want(t, "the catalog is asked first", text(c.QueryRow(t.Context(), "/* sqlcollapse */ SELECT count(*)::text FROM events")), "3")
					c.sql = sql
					c.arg = func(day int) any { return time.Date(2030, 1, day, 10, 0, 0, 0, time.UTC) }
					read := c.readTogether
					if way == "alone" {
						read = func() string { return c.read(t.Context(), 1) + c.read(t.Context(), 2) + c.read(t.Context(), 3) }
					}
					for range 2 { // once for each connection
						want(t, "before", read(), "111")
					}

					d.exec(t, "ALTER TABLE events ALTER at TYPE timestamptz USING at AT TIME ZONE 'UTC'")
					c.onEachConn(func(conn *pgx.Conn) error { return renew(t.Context(), conn) })
					c.arg = func(day int) any { return time.Date(2030, 1, day, 12, 0, 0, 0, time.FixedZone("", 2*60*60)) }
					for range 2 {
						want(t, "after", read(), "111")
					}
					if oneRoundTrip {
						want(t, "round trips", c.fewestRoundTrips(func() { c.read(t.Context(), 1) }), 1)
					}
				})
			}
		}
	}
}

func TestReadsFollowNewColumnsAndParameters(t *testing.T) {
	d := newDatabase(t)
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe} {
		t.Run(mode.String(), func(t *testing.T) {
			d.exec(t, "DROP TABLE IF EXISTS codes; CREATE UNLOGGED TABLE codes AS SELECT 7 AS code")
			c := newConvoy(t, d, d.dsn, true, inMode(mode))
			const all, one = "/* sqlcollapse */ SELECT * FROM codes", "/* sqlcollapse */ SELECT 'found' FROM codes WHERE code = $1"
			want(t, "a number", inTenant(t.Context(), c.Pool, "a", all), "7")
			want(t, "by a number", inTenant(t.Context(), c.Pool, "a", one, 7), "found")

			d.exec(t, "ALTER TABLE codes ALTER code TYPE inet USING '10.0.0.7'")
			c.onEachConn(func(conn *pgx.Conn) error { return conn.DeallocateAll(t.Context()) })
			want(t, "by an address", inTenant(t.Context(), c.Pool, "a", one, "10.0.0.7"), "found")

			d.exec(t, "ALTER TABLE codes ALTER code TYPE pg_lsn USING '0/7'") // pgx takes this type only as text
			want(t, "a position", inTenant(t.Context(), c.Pool, "a", all), "0/7")
			for _, read := range []func(){
				func() { want(t, "a position", inTenant(t.Context(), c.Pool, "a", all), "0/7") },
				func() { want(t, "a new statement", inTenant(t.Context(), c.Pool, "a", all+" LIMIT 1"), "0/7") },
			} {
				want(t, "round trips", c.fewestRoundTrips(read), 1)
			}
		})
	}
}

// Preparing a read runs its setup, which may be the first to find that the server has lost its statements.
func TestANewReadAfterDeallocateAllTakesOneRoundTrip(t *testing.T) {
	d := newDatabase(t)
	c := newConvoy(t, d, d.dsn, true)
	c.onEachConn(func(conn *pgx.Conn) error { return conn.DeallocateAll(t.Context()) })
	c.sql = "/* sqlcollapse */ SELECT tenant() || $1::int"
	want(t, "round trips", c.fewestRoundTrips(func() { want(t, "answer", c.read(t.Context(), 1), "t1:1") }), 1)
}

// pgx keeps a statement's description on each connection, and drops it at the first error.
func TestOldDescriptionFailsOneCallerOnEachConnection(t *testing.T) {
	for name, migrate := range map[string]string{
		"a column's type":    "ALTER TABLE users ALTER name TYPE varchar(9)",
		"a parameter's type": "ALTER TABLE users ALTER id TYPE text",
	} {
		t.Run(name, func(t *testing.T) {
			inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
				const read = "/* sqlcollapse relaxed */ SELECT name FROM users WHERE id = $1"
				d, ctx := newDatabase(t), t.Context()
				f := open(d.dsn, noHook)
				want(t, "before", f.read(ctx, read, "1"), "ann")
				conns := f.Stats().Pool.OpenConnections

				migration, err := d.admin.Begin(ctx)
				check(t, err)
				_, err = migration.Exec(ctx, migrate)
				check(t, err)
				countOtherThan := lineUpCallers(t, f, 20, func() string { return f.read(ctx, read, "1") })
				check(t, migration.Commit(ctx))
				if failed := countOtherThan("ann"); failed > conns {
					t.Errorf("%d callers failed, on %d connections", failed, conns)
				}
			})
		})
	}
}
