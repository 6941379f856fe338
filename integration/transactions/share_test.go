package transactions

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func TestStampedeOfTransactions(t *testing.T) {
	const callers = 200
	eachSite(t, func(s *site) {
		for name, transact := range map[string]func(context.Context, *sql.DB) error{
			"Exec": func(ctx context.Context, db *sql.DB) error {
				return inTenant(ctx, db, "t1", func(tx *sql.Tx) error { return read(ctx, tx, "t1", dashboard) })
			},
			"QueryRow": func(ctx context.Context, db *sql.DB) error {
				return inTx(ctx, db, func(tx *sql.Tx) error {
					if err := tx.QueryRowContext(ctx, setTenant, "t1").Scan(new(string)); err != nil {
						return err
					}
					return read(ctx, tx, "t1", dashboard)
				})
			},
			"Prepare": func(ctx context.Context, db *sql.DB) error {
				return inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
					stmt, err := tx.PrepareContext(ctx, dashboard)
					if err == nil {
						_, err = owned(stmt.QueryRowContext(ctx), "t1")
					}
					return err
				})
			},
		} {
			if name == "Prepare" && s.bouncer {
				continue // two clients' statements clash in one session, on the bare driver too
			}
			db, c := s.wrapped(sqlcollapse.Config{RequireScope: true})
			before, open := s.pg.Executions(), s.pg.Shut(1)
			crowd := rig.Go(s, callers, func(int) error { return transact(s.marked(), db) })
			rig.AwaitWaiters(s, c, callers)
			open()
			rig.Succeed(crowd)
			if got := s.pg.Executions() - before; got > 3 || s.log.String() != "" {
				s.Errorf("%s: %d executions, and the log says %q", name, got, &s.log)
			}
			s.must(db.Close())
		}
	})
}

func TestRoundTrips(t *testing.T) {
	eachSite(t, func(s *site) {
		proxy := s.counting()
		trips := func(db *sql.DB, ctx context.Context) int {
			var before int
			for range 2 { // the first time dials and prepares
				before = proxy.RoundTrips()
				s.must(inTenant(ctx, db, "t1", func(tx *sql.Tx) (err error) {
					for i := 0; i < 20 && err == nil; i++ {
						err = read(ctx, tx, "t1", note+" AND $2 >= 0", 1, i)
					}
					return err
				}))
			}
			return proxy.RoundTrips() - before
		}
		// pgx pings a connection that has been idle for a second, which a busy machine can make happen at any time.
		least := func(db *sql.DB, ctx context.Context) int { return min(trips(db, ctx), trips(db, ctx), trips(db, ctx)) }
		bare := least(s.bare(), s.Context())
		for name, cfg := range map[string]sqlcollapse.Config{"no limits": {}, "Timeout": {Timeout: time.Minute}} {
			db, _ := s.wrapped(cfg)
			if got := least(db, s.marked()); got > bare || s.driver == "pgx" && !s.bouncer && got != 23 {
				s.Errorf("%s: reads that nobody shares took %d round trips, and %d on the bare driver", name, got, bare)
			}
			if got := trips(db, s.marked(sqlcollapse.MaxAge(time.Hour))); got != 0 {
				s.Errorf("%s: kept results took %d round trips", name, got)
			}
		}
	})
}

func TestWaitersHoldNoConnection(t *testing.T) {
	const callers = 100
	eachSite(t, func(s *site) {
		db, c := s.wrapped(rig.MaxOpen(2))
		// Otherwise all the callers could join the first flight while that asks the catalog.
		s.must(inTenant(s.marked(), db, "t1", func(tx *sql.Tx) error { return read(s.marked(), tx, "t1", dashboard) }))
		before := s.pg.Executions()
		open := s.pg.Shut(1)
		crowd := rig.Go(s, callers, func(i int) error {
			ctx := s.marked()
			return inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
				if err := read(ctx, tx, "t1", note+" AND $2 >= 0", 1, i); err != nil {
					return err
				}
				return read(ctx, tx, "t1", dashboard)
			})
		})
		s.pg.AwaitGate(1, 1)
		rig.Await(s, "transactions past their own read", true, func() bool {
			stats := c.Stats()
			return stats.Waiters == callers && stats.InFlight == 2 && stats.Pool.InUse == 1
		})
		open()
		rig.Succeed(crowd)
		if got := s.pg.Executions() - before; got > 3 {
			s.Errorf("%d executions", got)
		}
	})
}

func TestReadWithNoOptionSeesAnotherHandlesWrite(t *testing.T) {
	eachSite(t, func(s *site) {
		db, _ := s.wrapped(sqlcollapse.Config{Defaults: []sqlcollapse.Option{sqlcollapse.MaxAge(time.Hour)}})
		ctx, version := s.marked(), make(chan int, 2)
		ask := func(int) error {
			return inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
				v, err := owned(tx.QueryRowContext(ctx, dashboard), "t1")
				version <- v
				return err
			})
		}
		open := s.pg.Shut(1)
		early := rig.Go(s, 1, ask)
		s.pg.AwaitGate(1, 1)
		s.pg.Exec("UPDATE notes SET version = 1")
		late := rig.Go(s, 1, ask)
		open()
		rig.Succeed(early)
		rig.Succeed(late)
		if a, b := <-version, <-version; a+b != 3 {
			s.Errorf("the reads saw %d and %d, want 0 and 3", a, b)
		}
	})
}

func TestSpellingsOfTheSetup(t *testing.T) {
	s := newSite(t, "pgx", false)
	db, c := s.wrapped(sqlcollapse.Config{})
	ctx := s.marked(sqlcollapse.MaxAge(time.Hour))
	for _, setup := range []struct {
		sql    string
		args   []any
		shared bool
	}{
		{"set local app.tenant to 't1'", nil, true},
		{"SET LOCAL \"app.tenant\" = t1;\r\n", nil, true},
		{"SET LOCAL work_mem = '8MB'; SET LOCAL app.tenant = 't1' -- both", nil, true},
		{"select pg_catalog.SET_CONFIG('app.tenant', $1::text, TRUE), set_config('app.user', 'u', true)", []any{"t1"}, true},
		{"SELECT set_config($1, $2, $3)", []any{"app.tenant", "t1", true}, true},
		{"SELECT set_config('app.tenant', 't' || 1, true)", nil, false},
		{"SELECT set_config($1, $2, $3)", []any{"app.tenant", "t1", false}, false},
	} {
		before := c.Stats().Cached
		for range 2 {
			s.must(inTx(ctx, db, func(tx *sql.Tx) error {
				if _, err := tx.ExecContext(ctx, setup.sql, setup.args...); err != nil {
					return err
				}
				return read(ctx, tx, "t1", note, 1)
			}))
		}
		if shared := c.Stats().Cached > before; shared != setup.shared {
			t.Errorf("after %q with %v: shared is %t", setup.sql, setup.args, shared)
		}
	}
}

func TestWarnings(t *testing.T) {
	for want, first := range map[string]string{
		"already run a write": "UPDATE notes SET version = 1",
		"transaction's clock": "",
	} {
		s := newSite(t, "pgx", false)
		db, _ := s.wrapped(sqlcollapse.Config{})
		ctx := s.marked()
		for range 3 {
			s.must(inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
				if first == "" {
					return read(ctx, tx, "t1", note+" AND now() IS NOT NULL", 1)
				}
				if _, err := tx.ExecContext(ctx, first); err != nil {
					return err
				}
				return read(ctx, tx, "t1", note, 1)
			}))
		}
		if log := s.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, want) || !strings.Contains(log, "fix=") {
			t.Errorf("want one warning that says %q, got %s", want, log)
		}
	}
}

func TestServersDefaultLevelCounts(t *testing.T) {
	for _, driver := range rig.Drivers {
		s := newSite(t, driver, false)
		s.pg.Exec(fmt.Sprintf("ALTER ROLE %s SET default_transaction_isolation = 'repeatable read'", s.role))
		db, _ := s.wrapped(sqlcollapse.Config{})
		for round := range 2 {
			ctx := s.marked(sqlcollapse.Relaxed())
			s.must(inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
				for range 2 {
					if version, err := owned(tx.QueryRowContext(ctx, note, 1), "t1"); err != nil || version != 2*round {
						return fmt.Errorf("got version %d and %w", version, err)
					}
					s.pg.Exec("UPDATE notes SET version = version + 1")
				}
				return nil
			}))
		}
		if log := s.log.String(); !strings.Contains(log, "READ COMMITTED") {
			t.Errorf("the log says %q", log)
		}
	}
}
