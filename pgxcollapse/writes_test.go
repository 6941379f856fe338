package pgxcollapse_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const (
	ungatedName = "/* sqlcollapse max-age=1h tag=user:$1 */ SELECT name FROM users WHERE id = $1"
	addRename   = "INSERT INTO renames VALUES ($1)"

	// A row in renames renames the users as it commits, after waiting at the gate.
	slowCommit = `CREATE TABLE renames (name text);
		CREATE FUNCTION renamed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			PERFORM gate(1); UPDATE users SET name = NEW.name; RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER renamed AFTER INSERT ON renames INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION renamed()`
)

// loseCancelRequests leaves a statement running when pgx gives it up.
func loseCancelRequests(c *pgxpool.Config) {
	dial := c.ConnConfig.DialFunc
	c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		return noCancelConn{conn}, err
	}
}

type noCancelConn struct{ net.Conn }

func (c noCancelConn) Write(b []byte) (int, error) {
	if len(b) > 4 && new(pgproto3.CancelRequest).Decode(b[4:]) == nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(b)
}

var slowWrites = map[string]func(ctx context.Context, db querier, name string) error{
	"Exec": func(ctx context.Context, db querier, name string) error {
		_, err := db.Exec(ctx, addRename, name)
		return err
	},
	"Query": func(ctx context.Context, db querier, name string) error {
		return db.QueryRow(ctx, addRename+" RETURNING name", name).Scan(nil)
	},
	"a batch": func(ctx context.Context, db querier, name string) error {
		b := new(pgx.Batch)
		b.Queue(addRename, name)
		return db.SendBatch(ctx, b).Close()
	},
	"a batch whose callback has its own error": func(ctx context.Context, db querier, name string) error {
		b := new(pgx.Batch)
		b.Queue(addRename+" RETURNING name", name).QueryRow(func(row pgx.Row) error {
			_ = row.Scan(nil)
			return errors.New("try again later")
		})
		return db.SendBatch(ctx, b).Close()
	},
	"CopyFrom": func(ctx context.Context, db querier, name string) error {
		_, err := db.CopyFrom(ctx, pgx.Identifier{"renames"}, []string{"name"}, pgx.CopyFromRows([][]any{{name}}))
		return err
	},
	"Commit": func(ctx context.Context, db querier, name string) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, addRename, name)
			return err
		})
	},
}

func TestAWriteThatCommitsAfterItHasFailedLeavesNoOldResult(t *testing.T) {
	d := newDatabase(t)
	d.exec(t, slowCommit)
	for way, write := range slowWrites {
		for _, how := range []string{"cancelled", "cut off"} {
			name := way + ", " + how
			t.Run(name, func(t *testing.T) {
				d.reset(t)
				proxy, open := testserver.NewProxy(t, d.dsn), d.shut(t)
				p := wrap(t, bare(t, proxy.DSN, 2, loseCancelRequests), inTx)
				read := func() string { return text(p.QueryRow(t.Context(), ungatedName, 1)) }
				ctx, cancel := context.WithCancel(sqlcollapse.WithTags(t.Context(), "user:1"))
				defer cancel()
				written := start(func() error { return write(ctx, p, name) })
				d.awaitGate(t, 1)
				map[string]func(){"cancelled": cancel, "cut off": proxy.Cut}[how]()
				want(t, "the write has failed", written() != nil, true)
				want(t, "before the commit", read(), "ann")
				open()
				await(t, "the commit", 0, func() int { return d.count(t, "SELECT count(*) FROM users WHERE name = 'ann'") })
				want(t, "after it", read(), name)
			})
		}
	}
}

func TestAWriteThatWasRefusedLetsResultsBeKept(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 1), inTx)
	_, err := p.Exec(ctx, "/* sqlcollapse tag=user:$1 */ INSERT INTO users VALUES ($1)", 1)
	want(t, "the write", describe(err), "23505")
	want(t, "answers", text(p.QueryRow(ctx, keptName, 1))+text(p.QueryRow(ctx, keptName, 1)), "annann")
	want(t, "executions", d.executions(t), 1)
}

func TestAWriteAfterACommitByTextCounts(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 2), inTx)
	tx, err := p.Begin(ctx)
	check(t, err)
	defer func() { check(t, tx.Rollback(ctx)) }()
	_, err = tx.Exec(ctx, "COMMIT")
	check(t, err)
	want(t, "before", text(p.QueryRow(ctx, keptName, 1)), "ann")
	_, err = tx.Exec(ctx, renameTags, 1, "amy")
	check(t, err)
	want(t, "after", text(p.QueryRow(ctx, keptName, 1)), "amy")
}

func TestABatchsSettingEndsWithItsReset(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 1), inTx)
	for _, sql := range []string{"SET timezone = 'Asia/Tokyo'", "RESET timezone"} {
		b := new(pgx.Batch)
		b.Queue(sql)
		check(t, p.SendBatch(ctx, b).Close())
	}
	want(t, "answers", inTenant(ctx, p, "a", keptName, 1)+inTenant(ctx, p, "a", keptName, 1), "aannaann")
	want(t, "executions", d.executions(t), 1)
}

func TestABatchThatGetsNoConnection(t *testing.T) {
	p := wrap(t, bare(t, "host=localhost", 1, func(c *pgxpool.Config) {
		c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { return context.Canceled }
	}), inTx)
	b := new(pgx.Batch)
	b.Queue(rename, 1, "amy")
	results := p.SendBatch(t.Context(), b)
	want(t, "errors", fmt.Sprint(text(results.QueryRow()), describe(results.Close())), "canceledcanceled")
	want(t, "its transaction", results.(interface{ Tx() pgx.Tx }).Tx().Rollback(t.Context()), pgx.ErrTxClosed)
}

func TestWritesThatAreEasyToMissEvict(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	p := wrap(t, bare(t, d.dsn, 2), inTx)
	read := func() string { return text(p.QueryRow(ctx, ungatedName, 1)) }
	want(t, "at first", read(), "ann")

	for _, name := range []string{"amy", "ava"} { // the second time it is prepared already
		rows, err := p.Query(ctx, renameTags+" RETURNING name", 1, name)
		check(t, err)
		rows.Next()
		want(t, "while the write's rows are open", read(), name)
		rows.Close()
	}

	check(t, pgx.BeginFunc(sqlcollapse.WithTags(ctx, "user:1"), p, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, rename, 1, "abe")
		return err
	}))
	want(t, "with the tag on the transaction", read(), "abe")
}
