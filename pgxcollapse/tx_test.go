package pgxcollapse_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var inTx = sqlcollapse.Config{ShareInTx: true}

// fewestTrips leaves out the pings that pgxpool sends if a slow machine leaves a connection idle.
func fewestTrips(proxy *testserver.Proxy, f func()) int {
	fewest := 1 << 30
	for range 3 {
		before := proxy.RoundTrips()
		f()
		fewest = min(fewest, proxy.RoundTrips()-before)
	}
	return fewest
}

func TestRoundTripsOfATransaction(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	proxy := testserver.NewProxy(t, d.dsn)
	for _, mode := range execModes {
		t.Run(mode.String(), func(t *testing.T) {
			plain, p := bare(t, proxy.DSN, 1, inMode(mode)), wrap(t, bare(t, proxy.DSN, 1, inMode(mode)), inTx)
			reads := func(db querier, n int) int {
				return fewestTrips(proxy, func() {
					check(t, pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
						_, err := tx.Exec(ctx, setTenant, "a")
						for range n {
							want(t, "answer", text(tx.QueryRow(ctx, sharedName, 1)), "aann")
						}
						return err
					}))
				})
			}
			want(t, "round trips with no read", reads(p, 0), 0)
			if mode != pgx.QueryExecModeDescribeExec && mode != pgx.QueryExecModeSimpleProtocol {
				want(t, "round trips with one read", reads(p, 1), 1)
			}
			if ours, theirs := reads(p, 20), reads(plain, 20); ours > theirs {
				t.Errorf("twenty reads take %d round trips, and %d on pgxpool", ours, theirs)
			}
			want(t, "what is left in the session", text(p.QueryRow(ctx, "SELECT tenant()")), "")
		})
	}
}

func TestSetupDecidesHowAReadIsPrepared(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	d.exec(t, `CREATE SCHEMA a; CREATE TABLE a.t AS SELECT 1 AS id, 'text' AS v;
		CREATE SCHEMA b; CREATE TABLE b.t AS SELECT 1 AS id, 'b' AS v;
		CREATE SCHEMA c; CREATE TABLE c.t AS SELECT 1 AS id, 42 AS v`)
	p := wrap(t, bare(t, d.dsn, 1), inTx)
	want(t, "the first transaction, which goes step by step", inTenant(ctx, p, "a", sharedName, 1), "aann")
	for _, c := range []struct {
		schema string
		want   any
	}{{"a", "text"}, {"b", "b"}, {"a", "text"}, {"c", int32(42)}, {"c", int32(42)}} {
		check(t, pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "SET LOCAL search_path = "+c.schema)
			check(t, err)
			var got any
			err = tx.QueryRow(ctx, "/* sqlcollapse */ SELECT v FROM t WHERE id = @id", pgx.NamedArgs{"id": 1}).Scan(&got)
			want(t, c.schema, got, c.want)
			return err
		}))
	}
}

// Each script runs in a transaction of pgxpool and in one that is held back, and must see the same.
var scripts = map[string]func(ctx context.Context, tx pgx.Tx, log func(...any)){
	"setup whose row is read": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, setTenant, "b")), text(tx.QueryRow(ctx, sharedName, 1)), text(tx.QueryRow(ctx, nameOf, 2)))
	},
	"two settings in one text": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(tx.Exec(ctx, "SET LOCAL app.other = 1; SET LOCAL app.tenant = 'b'"))
		log(text(tx.QueryRow(ctx, sharedName, 1)), text(tx.QueryRow(ctx, sharedName, 2)))
		log(tx.Exec(ctx, setTenant, "c"))
		log(text(tx.QueryRow(ctx, sharedName, 1)))
	},
	"a mode for one read": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, keptName, pgx.QueryExecModeSimpleProtocol, 1)), text(tx.QueryRow(ctx, sharedName, 2)))
	},
	"a level is set after a read": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, sharedName, 1)))
		_, err := tx.Exec(ctx, "set transaction isolation level repeatable read")
		log(describe(err))
	},
	"a typed ROLLBACK after a read has failed": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, point, fails)))
		log(tx.Exec(ctx, "ROLLBACK AND CHAIN"))
	},
	"a read fails": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, point, fails)), text(tx.QueryRow(ctx, sharedName, 1)))
	},
	"a read fails after some rows": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		rows, _ := tx.Query(ctx, "/* sqlcollapse */ SELECT 1 / (3 - i) FROM generate_series(1, 5) i")
		_, err := pgx.CollectRows(rows, pgx.RowTo[int])
		log(describe(err))
	},
	"a read cannot be prepared": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, "/* sqlcollapse */ SELECT nothing FROM users")), text(tx.QueryRow(ctx, sharedName, 1)))
	},
	"no row, and a row that does not scan": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.QueryRow(ctx, sharedName, 3)), tx.QueryRow(ctx, sharedName, 1).Scan(new(int)))
	},
	"a statement while rows are open": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		rows, err := tx.Query(ctx, "/* sqlcollapse */ SELECT repeat('x', 9000) FROM generate_series(1, 9)")
		log(err, rows.Next())
		_, err = tx.Exec(ctx, "SELECT 1")
		log(strings.HasSuffix(fmt.Sprint(err), "conn busy"))
		rows.Close()
	},
	"calls whose context has ended": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_, setErr := tx.Exec(ended, setTenant, "b")
		_, writeErr := tx.Exec(ended, rename, 1, "amy")
		log(describe(setErr), describe(writeErr), text(tx.QueryRow(ended, sharedName, 1)), text(tx.QueryRow(ctx, sharedName, 1)))
	},
	"setup whose argument is changed afterwards": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		tenant := "b"
		log(tx.Exec(ctx, setTenant, &tenant))
		tenant = "c"
		log(text(tx.QueryRow(ctx, sharedName, 1)))
	},
	"savepoints": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		for _, name := range []string{"kept", "undone"} {
			var inner pgx.Tx
			log(pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				inner = tx
				log(tx.Exec(ctx, rename, 1, name))
				return map[string]error{"undone": context.Canceled}[name]
			}))
			log(text(inner.QueryRow(ctx, sharedName, 1)), text(tx.QueryRow(ctx, sharedName, 1)))
		}
	},
	"the connection, a prepared name and a large object": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		log(text(tx.Conn().QueryRow(ctx, "SELECT tenant()")))
		_, err := tx.Prepare(ctx, "by_id", nameOf)
		objects := tx.LargeObjects()
		log(err, text(tx.QueryRow(ctx, "by_id", 1)), describe(objects.Unlink(ctx, 1)))
	},
	"a batch and a copy": func(ctx context.Context, tx pgx.Tx, log func(...any)) {
		b := new(pgx.Batch)
		b.Queue(nameOf, 1).QueryRow(func(row pgx.Row) error { log(text(row)); return nil })
		log(tx.SendBatch(ctx, b).Close())
		log(tx.CopyFrom(ctx, pgx.Identifier{"users"}, []string{"id", "name"}, pgx.CopyFromRows([][]any{{3, "cy"}})))
		log(text(tx.QueryRow(ctx, sharedName, 3)))
	},
}

func TestTransactionsAsOnPgxpool(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeSimpleProtocol} {
		plain := bare(t, d.dsn, 1, inMode(mode))
		p := wrap(t, bare(t, d.dsn, 1, inMode(mode)), sqlcollapse.Config{ShareInTx: true, MaxResultBytes: 10000})
		for name, script := range scripts {
			var seen [2]strings.Builder
			for i, db := range []querier{plain, p} {
				d.reset(t)
				log := func(values ...any) { fmt.Fprintln(&seen[i], values...) }
				tx, err := db.Begin(ctx)
				check(t, err)
				log(tx.Exec(ctx, setTenant, "a"))
				script(ctx, tx, log)
				_, err = tx.Exec(ctx, rename, 2, "last")
				log(describe(err), tx.Commit(ctx), tx.Rollback(ctx), text(tx.QueryRow(ctx, sharedName, 1)))
				log(text(db.QueryRow(ctx, "SELECT tenant() || string_agg(name, ' ' ORDER BY id) FROM users")))
			}
			if seen[0].String() != seen[1].String() {
				t.Errorf("%s, %v: got\n%swant\n%s", name, mode, &seen[1], &seen[0])
			}
		}
	}
}

func TestOnlyReadCommittedIsHeldBack(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	snapshot := func(c *pgxpool.Config) {
		c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "repeatable read"
	}
	for _, c := range []struct {
		opts   pgx.TxOptions
		tweaks []tweak
		want   string
	}{
		{pgx.TxOptions{}, nil, "amy"},
		{pgx.TxOptions{}, []tweak{snapshot}, "ann"},
		{pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadWrite}, []tweak{snapshot}, "amy"},
		{pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, nil, "ann"},
		{pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL SERIALIZABLE"}, nil, "ann"},
	} {
		d.reset(t)
		check(t, pgx.BeginTxFunc(ctx, wrap(t, bare(t, d.dsn, 1, c.tweaks...), inTx), c.opts, func(tx pgx.Tx) error {
			want(t, "first read", text(tx.QueryRow(ctx, sharedName, 1)), "ann")
			d.exec(t, "UPDATE users SET name = 'amy'")
			want(t, fmt.Sprint(c.opts, len(c.tweaks)), text(tx.QueryRow(ctx, sharedName, 1)), c.want)
			return nil
		}))
	}
}

func TestATransactionThatCannotBeginCommitsNothing(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	down := true
	p := wrap(t, bare(t, d.dsn, 1, func(c *pgxpool.Config) {
		c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { return map[bool]error{true: context.Canceled}[down] }
	}), inTx)
	tx, err := p.Begin(ctx)
	check(t, err)
	objects := tx.LargeObjects()
	want(t, "a closed connection", tx.Conn().IsClosed() && objects.Unlink(ctx, 1) != nil, true)
	down = false
	_, err = tx.Exec(ctx, rename, 1, "amy")
	want(t, "the next statement", describe(err), "25P02")
	want(t, "the commit", tx.Commit(ctx), pgx.ErrTxCommitRollback)

	tx, err = p.Begin(ctx)
	check(t, err)
	_, err = tx.Exec(ctx, "SET LOCAL ROLE nobody_at_all")
	check(t, err)
	want(t, "a read after bad setup", text(tx.QueryRow(ctx, sharedName, 1)), "22023")
	want(t, "the commit", tx.Commit(ctx), pgx.ErrTxCommitRollback)
}

func TestTheConnectionIsTheTransactionsWhileRowsAreOpen(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeSimpleProtocol} {
		for _, read := range []string{sharedName, keptName} {
			p := wrap(t, bare(t, d.dsn, 2, inMode(mode)), inTx)
			want(t, "a result to keep", inTenant(ctx, p, "a", keptName, 1), "aann")
			tx, err := p.Begin(ctx)
			check(t, err)
			text(tx.QueryRow(ctx, "/* sqlcollapse */ SELECT 1"))
			_, err = tx.Exec(ctx, setTenant, "a")
			check(t, err)
			rows, _ := tx.Query(ctx, read, 1)
			conn := tx.Conn()
			rows.Close()
			want(t, "the write", text(conn.QueryRow(ctx, rename+" RETURNING tenant()", 1, "amy")), "a")
			want(t, "a read of it", text(tx.QueryRow(ctx, keptName, 1)), "aamy")
			check(t, tx.Rollback(ctx))
			want(t, "after the rollback", text(p.QueryRow(ctx, nameOf, 1)), "ann")
		}
	}
}

func TestTheContextOfBeginBoundsOnlyTheWaitOfConn(t *testing.T) {
	d := newDatabase(t)
	p := wrap(t, bare(t, d.dsn, 1), inTx)
	ctx, cancel := context.WithCancel(t.Context())
	tx, err := p.Begin(ctx)
	check(t, err)
	cancel()
	want(t, "a read", text(tx.QueryRow(t.Context(), sharedName, 1)), "ann")
	want(t, "a read on the connection", text(tx.Conn().QueryRow(t.Context(), nameOf, 1)), "ann")

	ctx, cancel = context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	waiting, err := p.Begin(ctx)
	check(t, err)
	want(t, "a closed connection", start(waiting.Conn)().IsClosed(), true)
	want(t, "the commit", waiting.Commit(t.Context()), pgx.ErrTxCommitRollback)
	check(t, tx.Commit(t.Context()))
}

func TestRowsLeftOpenEndWithTheirTransaction(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 1), inTx)
	for _, read := range []string{sharedName, keptName, keptName, point} {
		tx, err := p.Begin(ctx)
		check(t, err)
		_, err = tx.Query(ctx, read, fails)
		check(t, err)
		check(t, tx.Rollback(ctx))
		want(t, "buffered bytes", p.Stats().BufferedBytes, 0)
	}
}
