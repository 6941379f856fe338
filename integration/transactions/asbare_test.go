package transactions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/lib/pq"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

const markedDashboard = "/* sqlcollapse relaxed */ " + dashboard

// bareAndWrapped runs test on the bare driver, where c is nil, and then wrapped.
func bareAndWrapped(t *testing.T, maxOpen int, test func(s *site, db *sql.DB, c *sqlcollapse.Connector)) {
	for _, driver := range rig.Drivers {
		t.Run(driver+"/bare", func(t *testing.T) {
			s := newSite(t, driver, false)
			db := s.bare()
			db.SetMaxOpenConns(maxOpen)
			test(s, db, nil)
		})
		t.Run(driver+"/wrapped", func(t *testing.T) {
			s := newSite(t, driver, false)
			db, c := s.wrapped(rig.MaxOpen(maxOpen))
			test(s, db, c)
		})
	}
}

func (s *site) readNote(ctx context.Context, db *sql.DB) error {
	return inTenant(ctx, db, "t1", func(tx *sql.Tx) error { return read(ctx, tx, "t1", note, 1) })
}

// awaitCallers returns once n callers wait for the gate, for a connection or for each other.
func (s *site) awaitCallers(db *sql.DB, c *sqlcollapse.Connector, n int) {
	switch {
	case c != nil:
		rig.AwaitWaiters(s, c, n)
	case db.Stats().MaxOpenConnections == 1:
		rig.Await(s, "callers in the pool's queue", int64(n), func() int64 { return db.Stats().WaitCount })
	default:
		s.pg.AwaitGate(1, n)
	}
}

// goDashboard begins under ctx, and reads with tx.QueryRow, which has no context.
func goDashboard(ctx context.Context, db *sql.DB) chan error {
	done := make(chan error, 1)
	go func() {
		done <- inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
			_, err := owned(tx.QueryRow(markedDashboard), "t1")
			return err
		})
	}()
	return done
}

func TestLeadersCancelAtTheServerFailsNobodyElse(t *testing.T) {
	bareAndWrapped(t, 4, func(s *site, db *sql.DB, c *sqlcollapse.Connector) {
		s.must(s.readNote(s.marked(), db))
		open := s.pg.Shut(1)
		ctx, cancel := context.WithCancel(s.Context())
		first := goDashboard(ctx, db)
		s.pg.AwaitGate(1, 1)
		second := goDashboard(s.Context(), db)
		s.awaitCallers(db, c, 2)
		if cancel(); s.driver == "postgres" || c != nil { // bare pgx finishes the query
			<-first
		}
		open()
		if err := <-second; err != nil {
			s.Errorf("the transaction that was not cancelled got: %v", err)
		}
	})
}

func TestLeadersCancelAtThePoolFailsNobodyElse(t *testing.T) {
	bareAndWrapped(t, 1, func(s *site, db *sql.DB, c *sqlcollapse.Connector) {
		s.must(s.readNote(s.marked(), db))
		busy, err := db.Conn(s.Context())
		s.must(err)
		_, err = busy.ExecContext(s.Context(), "SELECT 1")
		s.must(err)
		ctx, cancel := context.WithCancel(s.Context())
		first := goDashboard(ctx, db)
		s.awaitCallers(db, c, 1)
		second := goDashboard(s.Context(), db)
		s.awaitCallers(db, c, 2)
		cancel()
		<-first
		s.must(busy.Close())
		if err := <-second; err != nil {
			s.Errorf("the transaction that was not cancelled got: %v", err)
		}
	})
}

func TestTransactionsDeadlineEndsItsWait(t *testing.T) {
	bareAndWrapped(t, 1, func(s *site, db *sql.DB, c *sqlcollapse.Connector) {
		s.must(s.readNote(s.marked(), db))
		open := s.pg.Shut(1)
		first := goDashboard(s.Context(), db)
		s.pg.AwaitGate(1, 1)
		ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
		defer cancel()
		if err := <-goDashboard(ctx, db); err == nil {
			s.Error("it was answered while the query was held up")
		}
		open()
		s.must(<-first)
	})
}

func (s *site) lockOut() {
	s.pg.Exec("ALTER ROLE " + s.role + " CONNECTION LIMIT 0")
	s.pg.Exec("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '" + s.role + "'")
}

func TestStaleIfErrorLetsTheTransactionGoOn(t *testing.T) {
	for _, driver := range rig.Drivers {
		t.Run(driver, func(t *testing.T) {
			s := newSite(t, driver, false)
			db, _ := s.wrapped(sqlcollapse.Config{})
			ctx := s.marked(sqlcollapse.StaleIfError(time.Hour))
			page := func() (errs [3]error) {
				errs[2] = inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
					errs[0], errs[1] = read(ctx, tx, "t1", note, 1), read(ctx, tx, "t1", note, 2)
					return nil
				})
				return errs
			}
			if errs := page(); errs != [3]error{} {
				t.Fatal(errs)
			}
			s.lockOut()
			for range 2 {
				if errs := page(); errs != [3]error{} {
					t.Errorf("first read: %.70v; second: %.70v; Commit: %.70v", errs[0], errs[1], errs[2])
				}
			}
		})
	}
}

func TestSetupTakesTheSnapshotAtTheServersRepeatableRead(t *testing.T) {
	bareAndWrapped(t, 2, func(s *site, db *sql.DB, c *sqlcollapse.Connector) {
		s.pg.Exec("ALTER ROLE " + s.role + " SET default_transaction_isolation = 'repeatable read'")
		ctx := s.marked()
		s.must(s.readNote(ctx, db))
		s.must(inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
			s.pg.Exec("UPDATE notes SET version = 1")
			version, err := owned(tx.QueryRowContext(ctx, note, 1), "t1")
			if version != 0 {
				s.Error("saw a write that committed after the transaction's first SELECT")
			}
			return err
		}))
	})
}

// The transaction is the first thing that the handle does, so database/sql has not called IsValid yet.
func TestConnKeepsItsSessionAfterAHeldTransaction(t *testing.T) {
	test := func(s *site, db *sql.DB, _ *sqlcollapse.Connector) {
		ctx := s.Context()
		connOf := func(tenant string) *sql.Conn {
			conn, err := db.Conn(ctx)
			s.must(err)
			s.Cleanup(func() { conn.Close() })
			tx, err := conn.BeginTx(ctx, nil)
			s.must(err)
			_, err = tx.ExecContext(ctx, "SELECT set_config('app.tenant', $1, false)", tenant)
			s.must(errors.Join(err, tx.Commit()))
			return conn
		}
		first := connOf("t1")
		connOf("t2")
		if _, err := owned(first.QueryRowContext(ctx, note, 1), "t1"); err != nil {
			s.Error(err)
		}
	}
	bareAndWrapped(t, 4, test)
	for _, shareInTx := range []bool{false, true} {
		for _, maxOpen := range []int{0, 4} {
			for _, outer := range []bool{false, true} {
				t.Run(fmt.Sprintf("ShareInTx=%t/MaxOpen=%d/otelsql=%t", shareInTx, maxOpen, outer), func(t *testing.T) {
					s := newSite(t, "pgx", false)
					inner, err := pq.NewConnector(s.dsn)
					s.must(err)
					cfg := rig.MaxOpen(maxOpen)
					cfg.ShareInTx = shareInTx
					c, err := sqlcollapse.NewConnector(inner, cfg)
					s.must(err)
					var db *sql.DB
					if outer {
						db = otelsql.OpenDB(c)
						s.must(db.Ping())
					} else {
						db = sql.OpenDB(c)
					}
					s.Cleanup(func() { db.Close() })
					test(s, db, c)
				})
			}
		}
	}
}

func TestReadSeesAWriteWhoseRowsAreOpen(t *testing.T) {
	bareAndWrapped(t, 4, func(s *site, db *sql.DB, c *sqlcollapse.Connector) {
		s.pg.Exec("ALTER TABLE notes DISABLE ROW LEVEL SECURITY")
		open := s.pg.Shut(1)
		sum := func(int) (n int) {
			_ = db.QueryRowContext(s.marked(), dashboard).Scan(new(string), &n)
			return n
		}
		early := rig.Go(s, 1, sum)
		s.pg.AwaitGate(1, 1)
		rows, err := db.Query("UPDATE notes SET version = 1 WHERE tenant = 't1' AND id = 1 RETURNING version")
		s.must(err)
		defer rows.Close()
		rows.Next()
		late := rig.Go(s, 1, sum)
		s.awaitCallers(db, c, 2)
		open()
		if early.Wait(); late.Wait()[0] != 1 {
			s.Error("a read with no option missed the handle's own write")
		}
	})
}
