package pgxcollapse_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const (
	stricterDefault = `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = "repeatable read"', current_database()); END $$`
	terminateOthers = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

	// The comment of a read vouches for visit(), which writes all the same.
	visitSchema = `CREATE TABLE visits (n serial);
		CREATE FUNCTION visit() RETURNS int LANGUAGE sql AS 'INSERT INTO visits DEFAULT VALUES RETURNING n'`
	gatedVisit = "/* sqlcollapse relaxed */ SELECT (visit() > 0)::text WHERE gate(1)"
)

// Between two round trips, a pooler can give one connection another server.
func TestChangeBehindAPoolerIsNoticed(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	f := pgxFront(t, wrap(t, bare(t, testserver.PgBouncer(t, d.dsn), 1, inMode(pgx.QueryExecModeExec)), inTx))
	want(t, "before", f.readAs(t, "a", sharedName, 1), "aann")

	tx, end := f.beginAs(t, "a")
	want(t, "the read", tx.read(ctx, sharedName, 1), "aann")
	d.exec(t, stricterDefault)
	d.admin.Reset()
	d.exec(t, terminateOthers)
	d.exec(t, "UPDATE users SET name = 'amy' WHERE id = 1")
	want(t, "a write that would overwrite another", describe(tx.exec(ctx, rename, 1, "lost")), "40001")
	check(t, end(false))
}

func TestTransactionReadsAndCommitsWhileItsHandleCloses(t *testing.T) {
	const neverSeen = "/* sqlcollapse */ SELECT tenant() || name FROM users WHERE id = 1"
	play := func(t *testing.T, d *database, f front, beginClosing func()) {
		ctx := t.Context()
		want(t, "before", f.readAs(t, "a", "/* sqlcollapse */ SELECT 'row'"), "row")
		tx, end := f.beginAs(t, "a")
		beginClosing()
		want(t, "a read", tx.read(ctx, neverSeen), "aann")
		want(t, "a write", tx.exec(ctx, rename, 1, "amy"), nil)
		want(t, "the commit", end(true), nil)
		want(t, "rows written", d.count(t, "SELECT count(*) FROM users WHERE name = 'amy'"), 1)
	}
	t.Run("sql", func(t *testing.T) {
		d := newDatabase(t)
		connConfig, err := pgx.ParseConfig(d.dsn)
		check(t, err)
		cfg := vouch(inTx)
		cfg.Pool.MaxOpen = 2
		c, err := sqlcollapse.NewConnector(stdlib.GetConnector(*connConfig), cfg)
		check(t, err)
		db := sql.OpenDB(c)
		play(t, d, sqlFront(t, db, c), func() { check(t, db.Close()) })
	})
	t.Run("pgx", func(t *testing.T) {
		d := newDatabase(t)
		p := wrap(t, bare(t, d.dsn, 2), inTx)
		play(t, d, pgxFront(t, p), func() {
			go p.Close()
			await(t, "refusing calls", true, func() bool { return p.Ping(t.Context()) != nil })
		})
	})
}

// The read that the transaction waits for is not a transaction's, so it gets no connection any more.
func TestCloseDoesNotFailATransactionThatWaitsForAnotherCaller(t *testing.T) {
	const read = "/* sqlcollapse max-age=1ms */ SELECT name FROM users WHERE id = $1"
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 1), inTx)
	f := pgxFront(t, p)
	want(t, "before", f.readAs(t, "a", read, 2), "bob")
	const cached = "/* sqlcollapse max-age=1h */ SELECT 'row'"
	want(t, "to be cached", f.read(ctx, cached), "row")

	holder, endHolder := f.begin(ctx)
	check(t, holder.exec(ctx, "SELECT 1"))
	inPgxpool := start(func() error { return p.Ping(ctx) })
	await(t, "waits", 1, func() int64 { return p.Stats().Pool.WaitCount })
	outside := start(func() string { return f.read(ctx, read, 1) })
	await(t, "waits", 2, func() int64 { return p.Stats().Pool.WaitCount })
	tx, end := f.begin(ctx)
	inside := start(func() string { return tx.read(ctx, read, 1) })
	await(t, "callers", 2, func() int { return f.Stats().Waiters })

	go p.Close()
	await(t, "a cached read", "closed pool", func() string { return f.read(ctx, cached) })
	check(t, endHolder(true))
	want(t, "the transaction's read", inside(), "ann")
	want(t, "the commit", end(true), nil)
	_, _ = inPgxpool(), outside()
}

// A transaction has the pool's only connection when its read is answered by another process.
func TestResultFromTheFleetNeedsNoSecondConnection(t *testing.T) {
	d, server := newDatabase(t), new(fakefleet.Server)
	open := func() front {
		cfg := sqlcollapse.Config{ShareInTx: true, Fleet: server.Member()}
		f := pgxFront(t, wrap(t, bare(t, d.dsn, 1, beforeAcquire(applyTenant)), cfg))
		for range 2 { // the first shows which values the hook reads
			want(t, "before", f.readAs(t, "a", keptName, 2), "abob")
		}
		return f
	}
	here, there := open(), open()
	want(t, "there", there.readAs(t, "a", keptName, 1), "aann")

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	tx, end := here.beginAs(t, "a")
	want(t, "a read on its own connection", tx.read(ctx, sharedName, 2), "abob")
	before := here.Stats().FleetResults
	want(t, "a read from the fleet", tx.read(ctx, keptName, 1), "aann")
	want(t, "results from the fleet", here.Stats().FleetResults-before, 1)
	want(t, "the commit", end(true), nil)
}

func TestReadOnlyGuardFailsNoCallOutsideATransaction(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	d.exec(t, visitSchema)
	d.exec(t, "CREATE FUNCTION late_visit() RETURNS text LANGUAGE plpgsql AS $$ BEGIN PERFORM gate(1); PERFORM visit(); RETURN 'done'; END $$")
	const read = "/* sqlcollapse relaxed max-age=1ms */ SELECT late_visit()"
	f := pgxFront(t, wrap(t, bare(t, d.dsn, 4), inTx))
	f.readAs(t, "a", sharedName, 1)

	opened := d.shut(t)
	tx, end := f.begin(ctx)
	inside := start(func() string { return tx.read(ctx, read) })
	d.awaitGate(t, 1)
	outside := start(func() string { return f.read(ctx, read) })
	await(t, "callers", 2, func() int { return f.Stats().Waiters })
	opened()
	want(t, "inside", inside(), "done")
	want(t, "outside", outside(), "done")
	check(t, end(true))
}

// The leader's transaction is in a deadlock because of a lock from its earlier read, which the other does not have.
func TestErrorOfATransactionThatHasReadIsItsOwn(t *testing.T) {
	inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
		d, ctx := newDatabase(t), t.Context()
		d.exec(t, "CREATE TABLE notes AS SELECT 'note' AS body")
		const read = "/* sqlcollapse relaxed */ SELECT body FROM notes"
		f := open(d.dsn, func(_ context.Context, c *pgx.ConnConfig) error {
			c.RuntimeParams["deadlock_timeout"] = "300ms"
			return nil
		})
		want(t, "before", f.readAs(t, "a", read), "note")
		leader, endLeader := f.beginAs(t, "a")
		for range 5 { // pgxcollapse begins on the server only after a few
			want(t, "an earlier read", leader.read(ctx, sharedName, 1), "aann")
		}

		migration, err := d.admin.Begin(ctx)
		check(t, err)
		_, err = migration.Exec(ctx, "SET LOCAL deadlock_timeout = '1min'; LOCK notes")
		check(t, err)
		migrated := start(func() error {
			defer migration.Rollback(ctx) //nolint:errcheck // it has only locked
			_, err := migration.Exec(ctx, "LOCK users")
			return err
		})
		d.awaitGate(t, 1)
		led := start(func() string { return leader.read(ctx, read) })
		await(t, "callers", 1, func() int { return f.Stats().Waiters })
		want(t, "the other transaction", f.readAs(t, "a", read), "note")
		want(t, "the leader", led(), "40P01")
		check(t, endLeader(false))
		check(t, migrated())
	})
}

// Once its connection is lost, nobody can say whether a transaction's reads have written. So it must not begin again.
func TestLostConnectionDoesNotHideALostWrite(t *testing.T) {
	const gated = "/* sqlcollapse relaxed */ SELECT 'row' WHERE gate(1)"
	for _, next := range []string{"executes", "waits"} {
		t.Run(next, func(t *testing.T) {
			inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
				d, ctx := newDatabase(t), t.Context()
				d.exec(t, visitSchema)
				f := open(d.dsn, noHook)
				f.readAs(t, "a", "/* sqlcollapse */ SELECT visit()::text FROM users WHERE gate(1) AND false") // for the catalog

				tx, end := f.beginAs(t, "a")
				for range 5 { // pgxcollapse begins on the server only after a few
					tx.read(ctx, sharedName, 1)
				}
				want(t, "the hidden write", tx.read(ctx, gatedVisit), "true")
				d.exec(t, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL")

				if next == "waits" {
					opened := d.shut(t)
					other := start(func() string { return f.readAs(t, "a", gated) })
					d.awaitGate(t, 1)
					defer time.AfterFunc(time.Second, opened).Stop() // in case it does wait
					tx.read(ctx, gated)
					opened()
					want(t, "the other transaction", other(), "row")
				} else {
					tx.read(ctx, sharedName, 1)
				}
				if end(true) == nil {
					t.Error("the commit has succeeded, without the write")
				}
			})
		})
	}
}

func TestHungFirstTransactionHoldsUpNoOther(t *testing.T) {
	d := newDatabase(t)
	hung, entered := make(chan struct{}), make(chan struct{}, 1)
	p := wrap(t, bare(t, d.dsn, 4, beforeAcquire(func(ctx context.Context, c *pgx.Conn) error {
		if ctx.Value(tenantKey{}) == "slow" {
			entered <- struct{}{}
			<-hung
		}
		return nil
	})), sqlcollapse.Config{ShareInTx: true, MaxFlightAge: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	want(t, "before", inTenant(asTenant(ctx, "a"), p, "a", sharedName, 1), "aann")
	slow := start(func() string { return inTenant(asTenant(t.Context(), "slow"), p, "slow", sharedName, 1) })
	<-entered
	want(t, "another tenant", inTenant(asTenant(ctx, "b"), p, "b", sharedName, 1), "bann")
	close(hung)
	slow()
}

func TestHungFirstDialHoldsUpOtherTransactionsOnlyForAWhile(t *testing.T) {
	d := newDatabase(t)
	hung, dialling := make(chan struct{}), make(chan struct{})
	var dials atomic.Int32
	p := wrap(t, bare(t, d.dsn, 4, func(c *pgxpool.Config) {
		c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error {
			if dials.Add(1) == 1 {
				close(dialling)
				<-hung
			}
			return nil
		}
	}), sqlcollapse.Config{ShareInTx: true, MaxFlightAge: 50 * time.Millisecond})
	first := start(func() string { return inTenant(t.Context(), p, "a", sharedName, 1) })
	<-dialling
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	want(t, "the second", inTenant(ctx, p, "b", sharedName, 1), "bann")
	close(hung)
	want(t, "the first", first(), "aann")
}

// Two databases stand for two replicas. Nothing shows which of them has answered a read outside a transaction.
func TestTransactionWithNoSetupStaysOnOneServer(t *testing.T) {
	inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
		current, lagging, ctx := newDatabase(t), newDatabase(t), t.Context()
		current.exec(t, "UPDATE users SET name = 'new'")
		lagging.exec(t, "UPDATE users SET name = 'old'")
		var next atomic.Pointer[database]
		next.Store(current)
		f := open(current.dsn, func(_ context.Context, c *pgx.ConnConfig) error {
			c.Database = next.Load().admin.Config().ConnConfig.Database
			return nil
		})
		const gated = "/* sqlcollapse relaxed */ SELECT name FROM users WHERE id = 1 AND gate(1)"
		want(t, "before", f.readAs(t, "a", gated), "new")
		tx, end := f.begin(ctx)
		want(t, "the first read", tx.read(ctx, gated), "new")

		next.Store(lagging)
		opened := lagging.shut(t)
		outside := start(func() string { return f.read(ctx, gated) })
		lagging.awaitGate(t, 1)
		defer time.AfterFunc(time.Second, opened).Stop() // in case the transaction waits for that read
		want(t, "the second read", tx.read(ctx, gated), "new")
		opened()
		want(t, "outside", outside(), "old")
		check(t, end(true))
	})
}

// The server's idle_session_timeout does this, and spares the bare driver's connection because that is in a transaction.
func TestTransactionOutlivesAConnectionOnWhichItHasNotBegun(t *testing.T) {
	const terminateIdle = terminateOthers + " AND state = 'idle' AND application_name = 'front'"
	inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
		d, ctx := newDatabase(t), t.Context()
		f := open(d.dsn, func(_ context.Context, c *pgx.ConnConfig) error {
			c.RuntimeParams["application_name"] = "front"
			return nil
		})
		for range 2 {
			want(t, "before", f.readAs(t, "a", sharedName, 1), "aann")
		}
		tx, end := f.beginAs(t, "a")
		d.exec(t, terminateIdle)
		want(t, "the read", tx.read(ctx, sharedName, 1), "aann")
		d.exec(t, terminateIdle)
		want(t, "the write", tx.exec(ctx, rename, 1, "amy"), nil)
		want(t, "the commit", end(true), nil)
	})
}
