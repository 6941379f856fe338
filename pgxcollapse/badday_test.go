package pgxcollapse_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
)

type beforeConnect = func(context.Context, *pgx.ConnConfig) error

// inBothFronts runs test with a function that opens either front end, with ShareInTx, four connections and a hook.
func inBothFronts(t *testing.T, test func(t *testing.T, open func(dsn string, hook beforeConnect) front)) {
	t.Run("sql", func(t *testing.T) {
		test(t, func(dsn string, hook beforeConnect) front {
			connConfig, err := pgx.ParseConfig(dsn)
			check(t, err)
			cfg := vouch(inTx)
			cfg.Pool.MaxOpen = 4
			c, err := sqlcollapse.NewConnector(stdlib.GetConnector(*connConfig, stdlib.OptionBeforeConnect(hook)), cfg)
			check(t, err)
			return sqlFront(t, sql.OpenDB(c), c)
		})
	})
	t.Run("pgx", func(t *testing.T) {
		test(t, func(dsn string, hook beforeConnect) front {
			return pgxFront(t, wrap(t, bare(t, dsn, 4, func(c *pgxpool.Config) { c.BeforeConnect = hook }), inTx))
		})
	})
}

func noHook(context.Context, *pgx.ConnConfig) error { return nil }

func (f front) beginAs(t *testing.T, tenant string) (session, func(commit bool) error) {
	tx, end := f.begin(t.Context())
	check(t, tx.exec(t.Context(), setTenant, tenant))
	return tx, end
}

func (f front) readAs(t *testing.T, tenant, sql string, args ...any) string {
	tx, end := f.beginAs(t, tenant)
	defer end(true) //nolint:errcheck // the answer has any error
	return tx.read(t.Context(), sql, args...)
}

// dropConnections ends the handles' backends, and has f notice.
func (d *database) dropConnections(t *testing.T, f front) {
	d.admin.Reset()
	d.exec(t, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
	for range 5 {
		_ = f.exec(t.Context(), "SELECT 1") // it fails on each dead connection
	}
}

func TestStricterDefaultLevelHoldsAtOnce(t *testing.T) {
	for name, read := range map[string]string{"executed": sharedName, "cached": keptName} {
		t.Run(name, func(t *testing.T) {
			inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
				d, ctx := newDatabase(t), t.Context()
				f := open(d.dsn, noHook)
				want(t, "before", f.readAs(t, "a", read, 1), "aann")
				d.exec(t, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = "repeatable read"', current_database()); END $$`)
				d.dropConnections(t, f)

				for _, name := range []string{"amy", "ada"} {
					tx, end := f.beginAs(t, "a")
					tx.read(ctx, read, 1)
					d.exec(t, "UPDATE users SET name = '"+name+"' WHERE id = 1")
					want(t, "a write that would overwrite another", describe(tx.exec(ctx, rename, 1, "lost")), "40001")
					check(t, end(false))
				}
			})
		})
	}
}

// Two databases stand for a current replica and one that lags.
func TestTransactionStaysOnOneServer(t *testing.T) {
	inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
		servers, ctx := [...]*database{newDatabase(t), newDatabase(t)}, t.Context()
		servers[0].exec(t, "UPDATE users SET name = 'new'")
		servers[1].exec(t, "UPDATE users SET name = 'old'")
		var dials atomic.Int32
		f := open(servers[0].dsn, func(_ context.Context, c *pgx.ConnConfig) error {
			c.Database = servers[(dials.Add(1)-1)%2].admin.Config().ConnConfig.Database
			return nil
		})
		const gated = "/* sqlcollapse relaxed */ SELECT name FROM users WHERE id = 1 AND gate(1)"
		want(t, "the first server", f.readAs(t, "a", gated), "new")

		// Two transactions share a read. The one that ran it has the connection, so the other dials the second server.
		opened := servers[0].shut(t)
		leader, endLeader := f.beginAs(t, "a")
		led := start(func() string { return leader.read(ctx, gated) })
		servers[0].awaitGate(t, 1)
		follower, endFollower := f.beginAs(t, "a")
		followed := start(func() string { return follower.read(ctx, gated) })
		await(t, "callers", 2, func() int { return f.Stats().Waiters })
		opened()
		want(t, "the first reads", led()+followed(), "newnew")
		want(t, "the follower's second read", follower.read(ctx, sharedName, 2), "anew")
		want(t, "the leader's second read", leader.read(ctx, sharedName, 2), "anew")
		check(t, endLeader(true))
		check(t, endFollower(true))

		var wg sync.WaitGroup
		for i := range 40 {
			wg.Go(func() {
				tx, end := f.beginAs(t, fmt.Sprint(i%2))
				first, second := tx.read(ctx, sharedName, 1), tx.read(ctx, sharedName, 2)
				want(t, "the second read", second, first)
				check(t, end(true))
			})
		}
		wg.Wait()
	})
}

// The function is vouched for, and writes all the same.
func TestHiddenWriteStaysInItsTransaction(t *testing.T) {
	inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
		d, ctx := newDatabase(t), t.Context()
		d.exec(t, `CREATE TABLE visits (n serial);
			CREATE FUNCTION visit() RETURNS int LANGUAGE sql AS 'INSERT INTO visits DEFAULT VALUES RETURNING n'`)
		const read = "/* sqlcollapse relaxed */ SELECT visit()::text WHERE gate(1)"
		f := open(d.dsn, noHook)
		f.readAs(t, "a", sharedName, 1)

		opened := d.shut(t)
		var answers []func() string
		for i := range 3 {
			answers = append(answers, start(func() string {
				tx, end := f.beginAs(t, "a")
				defer func() { check(t, end(i == 0)) }()
				return tx.read(ctx, read)
			}))
			await(t, "callers", i+1, func() int { return f.Stats().Waiters })
		}
		opened()
		distinct := map[string]bool{}
		for _, answer := range answers {
			distinct[answer()] = true
		}
		want(t, fmt.Sprint("distinct answers in ", distinct), len(distinct), 3)
		want(t, "rows after one commit and two rollbacks", d.count(t, "SELECT count(*) FROM visits"), 1)
		want(t, "the committed row", fmt.Sprint(d.count(t, "SELECT n FROM visits")), answers[0]())
	})
}

// lineUpCallers starts n reads, and returns once all of them wait. countOtherThan then waits for their answers.
func lineUpCallers(t *testing.T, f front, n int, read func() string) (countOtherThan func(answer string) int) {
	t.Helper()
	var answers []func() string
	for range n {
		answers = append(answers, start(read))
	}
	await(t, "callers", n, func() int { return f.Stats().Waiters })
	return func(right string) (others int) {
		for _, answer := range answers {
			if answer() != right {
				others++
			}
		}
		return others
	}
}

func TestTerminatedBackendFailsAtMostOneCaller(t *testing.T) {
	inBothFronts(t, func(t *testing.T, open func(string, beforeConnect) front) {
		d, ctx := newDatabase(t), t.Context()
		f := open(d.dsn, noHook)
		opened := d.shut(t)
		countOtherThan := lineUpCallers(t, f, 50, func() string { return f.read(ctx, "/* sqlcollapse */ SELECT 'row' WHERE gate(1)") })
		d.awaitGate(t, 1)
		d.exec(t, "SELECT pg_terminate_backend(pid, 5000)"+atGate)
		opened()
		if failed := countOtherThan("row"); failed > 1 {
			t.Errorf("%d callers failed", failed)
		}
	})
}

// wantSavepointEvicts has write rename a cached user in a transaction. Only the context that it is given has the tag.
func wantSavepointEvicts(t *testing.T, write func(tagged context.Context, outer pgx.Tx) error) {
	t.Helper()
	p := wrap(t, bare(t, newDatabase(t).dsn, 2), inTx)
	tagged := sqlcollapse.WithTags(t.Context(), "names")
	want(t, "before", text(p.QueryRow(tagged, keptName, 1)), "ann")
	check(t, pgx.BeginFunc(t.Context(), p, func(outer pgx.Tx) error { return write(tagged, outer) }))
	want(t, "after", text(p.QueryRow(tagged, keptName, 1)), "amy")
}

func TestTagsOfASavepointAreForgottenAtTheCommit(t *testing.T) {
	ctx := t.Context()
	wantSavepointEvicts(t, func(tagged context.Context, outer pgx.Tx) error {
		return pgx.BeginFunc(ctx, outer, func(middle pgx.Tx) error {
			inner, err := middle.Begin(tagged)
			check(t, err)
			_, err = inner.Exec(ctx, "UPDATE users SET name = 'amy'")
			check(t, err)
			return inner.Commit(ctx)
		})
	})
}

func TestTagsOfASavepointHoldForAConnectionThatWasLentBefore(t *testing.T) {
	wantSavepointEvicts(t, func(tagged context.Context, outer pgx.Tx) error {
		outer.Conn()
		return pgx.BeginFunc(tagged, outer, func(inner pgx.Tx) error {
			_, err := inner.Conn().Exec(t.Context(), "UPDATE users SET name = 'amy'")
			return err
		})
	})
}

func TestConnOfATransactionThatCannotBeginIsClosedWhateverTheEnvironment(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	for name, value := range map[string]string{"PGREQUIREAUTH": "scram-sha-256", "PGCHANNELBINDING": "require", "PGMINPROTOCOLVERSION": "3.2"} {
		t.Setenv(name, value)
	}
	p := wrap(t, bare(t, d.dsn, 1, func(c *pgxpool.Config) {
		c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { return context.Canceled }
	}), inTx)
	t.Setenv("PGSERVICE", "none such")
	tx, err := p.Begin(ctx)
	check(t, err)
	_, err = tx.Conn().Exec(ctx, "SELECT 1")
	want(t, "a closed connection", tx.Conn().IsClosed() && err != nil, true)
	want(t, "the commit", tx.Commit(ctx), pgx.ErrTxCommitRollback)
}

func TestOnlyWaitsForAConnectionCountAsWaits(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 1), sqlcollapse.Config{})
	for range 10 {
		want(t, "a read", text(p.QueryRow(ctx, nameOf, 1)), "ann")
	}
	want(t, "with no waits", fmt.Sprint(p.Stats().Pool.WaitCount, p.Stats().Pool.WaitDuration), "0 0s")

	tx, err := p.Begin(ctx)
	check(t, err)
	read := start(func() string { return text(p.QueryRow(ctx, nameOf, 1)) })
	await(t, "waits", 1, func() int64 { return p.Stats().Pool.WaitCount })
	check(t, tx.Rollback(ctx))
	want(t, "the read that waited", read(), "ann")
	want(t, "its wait has a duration", p.Stats().Pool.WaitDuration > 0, true)
}

func TestCallsThatDialTogetherDoNotWait(t *testing.T) {
	const conns = 4
	var dialling atomic.Int32
	mayDial := make(chan struct{})
	p := wrap(t, bare(t, newDatabase(t).dsn, conns, func(c *pgxpool.Config) {
		c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error {
			dialling.Add(1)
			<-mayDial
			return nil
		}
	}), inTx)
	ping := func() error { return p.Ping(t.Context()) }
	var pings []func() error
	for i := range int32(conns) {
		pings = append(pings, start(ping))
		await(t, "dials", i+1, dialling.Load)
	}
	waitsWithRoom := p.Stats().Pool.WaitCount
	pings = append(pings, start(ping))
	await(t, "the wait of one call too many", waitsWithRoom+1, func() int64 { return p.Stats().Pool.WaitCount })
	close(mayDial)
	for _, result := range pings {
		check(t, result())
	}
	want(t, "waits while there was room", waitsWithRoom, 0)
}
