package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"testing/synctest"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestNothingIsSharedInATransaction(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{Mode: sqlcollapse.ModeAll})
		stmt := r.prepare(slowRead)
		tx, err := r.BeginTx(allowed, nil)
		noError(t, err)
		outside := r.askMany(allowed, 2, slowRead)
		inside := launch(1, func(int) reply { return replyOf(tx.QueryRowContext(allowed, slowRead)) })
		replies := r.finish(inside, outside)
		wantEqual(t, "executions", runsOf(replies), 2)
		wantEqual(t, "connection of the transaction", replies[0].conn, 1)
		wantEqual(t, "connection of the flight", replies[1].conn, 2)
		wantEqual(t, "connection of Tx.Stmt", r.good(replyOf(tx.Stmt(stmt).QueryRowContext(allowed))).conn, 1)
		r.good(replyOf(tx.QueryRowContext(allowed, "SELECT random()")))
		r.wantWarning("")

		noError(t, tx.Commit())
		wantEqual(t, "commits and leases", [2]int{r.fake.Counts().Commits, r.connector.Stats().Pool.InUse}, [2]int{1, 0})
	})
}

func TestTransactionOptionsAndErrorsPassThrough(t *testing.T) {
	eachSetup(t, contextFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnBegin = func(_ context.Context, _ *fakedb.Conn, opts driver.TxOptions) error {
			if opts != (driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelSerializable), ReadOnly: true}) {
				return errDriver
			}
			return nil
		}
		r.fake.OnCommit = func(*fakedb.Conn) error { return errDriver }
		r.fake.OnRollback = r.fake.OnCommit
		wantError(t, errOf(r.Begin()), errDriver)
		for _, end := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
			tx, err := r.BeginTx(unmarked, &sql.TxOptions{Isolation: sql.LevelSerializable, ReadOnly: true})
			noError(t, err)
			wantError(t, end(tx), errDriver)
		}
		wantEqual(t, "dials", r.fake.Counts().Dials, 1)
	})
}

func TestCancelledTransactionKeepsItsConnectionOnlyIfTheBareDriverWould(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		bare := sql.OpenDB(r.fake.Connector())
		defer bare.Close()
		kept := func(db *sql.DB) int {
			before := r.fake.Counts().Open
			ctx, cancel := context.WithCancel(unmarked)
			defer cancel()
			noError(t, errOf(db.BeginTx(ctx, nil)))
			cancel()
			synctest.Wait()
			return r.fake.Counts().Open - before
		}
		wantEqual(t, "connections kept", kept(r.DB), kept(bare))
		wantEqual(t, "rollbacks", r.fake.Counts().Rollbacks, 2)
		r.good(r.ask(allowed, fastRead))
	})
}

func TestConnSharesUntilItRunsSomethingAlone(t *testing.T) {
	for name, c := range map[string]struct {
		first func(*sql.Conn) error
		pins  bool
	}{
		"shared query": {func(c *sql.Conn) error { return replyOf(c.QueryRowContext(allowed, fastRead)).err }, false},
		"Ping":         {func(c *sql.Conn) error { return c.PingContext(unmarked) }, false},
		"Prepare": {func(c *sql.Conn) error {
			stmt, err := c.PrepareContext(unmarked, fastRead)
			if err != nil {
				return err
			}
			return stmt.Close()
		}, true},
		"lone query": {func(c *sql.Conn) error { return replyOf(c.QueryRowContext(unmarked, fastRead)).err }, true},
		"Exec":       {func(c *sql.Conn) error { return errOf(c.ExecContext(unmarked, "SET ROLE reader")) }, true},
		"transaction": {func(c *sql.Conn) error {
			tx, err := c.BeginTx(unmarked, nil)
			if err != nil {
				return err
			}
			return tx.Commit()
		}, true},
		"RawConn": {func(c *sql.Conn) error {
			return c.Raw(func(virtual any) error { return errOf(sqlcollapse.RawConn(unmarked, virtual)) })
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			eachSetup(t, allFlavors, func(t *testing.T, s setup) {
				r := s.open(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres, Defaults: []sqlcollapse.Option{sqlcollapse.Relaxed()}})
				conn := r.checkOut(unmarked)
				wantEqual(t, "dials for db.Conn", r.fake.Counts().Dials, 0)
				noError(t, c.first(conn))
				wantEqual(t, "holds a lease", r.connector.Stats().Pool.InUse == 1, c.pins)

				pooled := r.askMany(allowed, 1, slowRead)
				replies := r.finish(launch(1, func(int) reply { return replyOf(conn.QueryRowContext(allowed, slowRead)) }), pooled)
				wantEqual(t, "ran alone", runsOf(replies) == 2, c.pins)
				if c.pins {
					wantEqual(t, "connection", replies[0].conn, 1)
				}

				noError(t, conn.Close())
				wantEqual(t, "leases", r.connector.Stats().Pool.InUse, 0)
			})
		})
	}
}

func TestRawConnGivesTheRealConnection(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		conn := r.checkOut(unmarked)
		noError(t, conn.Raw(func(virtual any) error {
			inner, err := sqlcollapse.RawConn(unmarked, virtual)
			noError(t, err)
			fakedb.ConnOf(inner).Session = "raw"
			again, err := sqlcollapse.RawConn(unmarked, inner)
			wantEqual(t, "RawConn of another driver's connection", again, inner)
			return err
		}))
		wantEqual(t, "session", r.good(replyOf(conn.QueryRowContext(allowed, fastRead))).session, "raw")
		wantText(t, errOf(sqlcollapse.RawConn(unmarked, conn)), "*sql.Conn")
	})
}

func TestOpenRowsHoldALeaseOnlyWhenAlone(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		for leases, ctx := range []context.Context{allowed, unmarked} {
			ctx, cancel := context.WithCancel(ctx)
			noError(t, errOf(r.QueryContext(ctx, fastRead, 1)))
			wantEqual(t, "leases", r.connector.Stats().Pool.InUse, leases)
			cancel()
			synctest.Wait()
			wantEqual(t, "leases once cancelled", r.connector.Stats().Pool.InUse, 0)
		}
	})
}

func TestPingReachesARealConnectionAndIsNoWrite(t *testing.T) {
	eachSetup(t, contextFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		before := r.askMany(allowed, 1, slowRead)
		noError(t, r.Ping())
		r.fake.OnPing = func(context.Context, *fakedb.Conn) error { return errDriver }
		wantError(t, r.Ping(), errDriver)
		wantEqual(t, "executions", runsOf(r.finish(before, r.askMany(allowed, 1, slowRead))), 1)
	})
}
