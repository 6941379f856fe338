package pgxcollapse_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

func TestBadConfig(t *testing.T) {
	inner := bare(t, "host=localhost", 1) // it is never dialled
	for wanted, cfg := range map[string]sqlcollapse.Config{
		"Config.Pool":    {Pool: sqlcollapse.Pool{MaxOpen: 1}},
		"Config.Dialect": {Dialect: sqlcollapse.DialectMySQL},
		"Config.MaxWait": {MaxWait: -1},
	} {
		if _, err := pgxcollapse.New(inner, cfg); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("got %v, want an error about %s", err, wanted)
		}
	}
	if _, err := pgxcollapse.New(nil, sqlcollapse.Config{}); err == nil {
		t.Error("a nil pool was accepted")
	}
}

// renaming is a QueryRewriter that makes a write of any text.
type renaming struct{ Name string }

func (r renaming) RewriteQuery(context.Context, *pgx.Conn, string, []any) (string, []any, error) {
	return rename + " RETURNING name", []any{1, r.Name}, nil
}

// The context of each has the tag of user 1, unless the statement has.
var writes = map[string]func(ctx context.Context, db querier, name string) error{
	"Exec with a mode": func(ctx context.Context, db querier, name string) error {
		_, err := db.Exec(context.Background(), renameTags, pgx.QueryExecModeExec, 1, name)
		return err
	},
	"Query": func(ctx context.Context, db querier, name string) error {
		return db.QueryRow(ctx, rename+" RETURNING id", 1, name).Scan(nil)
	},
	"a rewriter": func(ctx context.Context, db querier, name string) error {
		return db.QueryRow(ctx, "/* sqlcollapse max-age=1h */ SELECT 1", renaming{name}).Scan(nil)
	},
	"SendBatch": func(ctx context.Context, db querier, name string) error {
		b := new(pgx.Batch)
		b.Queue(renameTags, 1, name)
		return db.SendBatch(context.Background(), b).Close()
	},
	"CopyFrom": func(ctx context.Context, db querier, name string) error {
		_, err := db.CopyFrom(ctx, pgx.Identifier{"renames"}, []string{"name"}, pgx.CopyFromRows([][]any{{name}}))
		return err
	},
	"a savepoint": func(ctx context.Context, db querier, name string) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, rename, 1, name)
			return err
		})
	},
	"Tx.Conn": func(ctx context.Context, db querier, name string) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			_, err := tx.Conn().Exec(ctx, rename, 1, name)
			return err
		})
	},
	"a batch's own transaction": func(ctx context.Context, db querier, name string) error {
		b := new(pgx.Batch)
		newer, ok := any(b).(interface{ BeginTx(pgx.TxOptions) })
		if _, inTx := db.(pgx.Tx); inTx || !ok {
			b.Queue(rename, 1, name)
			return db.SendBatch(ctx, b).Close()
		}
		newer.BeginTx(pgx.TxOptions{})
		results := db.SendBatch(context.Background(), b)
		tx, closeErr := results.(interface{ Tx() pgx.Tx }).Tx(), results.Close()
		_, err := tx.Exec(ctx, rename, 1, name)
		return errors.Join(closeErr, err, tx.Commit(ctx))
	},
}

func TestEveryWayToWriteCounts(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	d.exec(t, `CREATE TABLE renames (name text);
		CREATE FUNCTION renamed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE users SET name = NEW.name; RETURN NULL; END $$;
		CREATE TRIGGER renamed BEFORE INSERT ON renames FOR EACH ROW EXECUTE FUNCTION renamed()`)
	p, tagged := wrap(t, bare(t, d.dsn, 3), inTx), sqlcollapse.WithTags(ctx, "user:1")
	for way, write := range writes {
		for _, inTx := range []bool{false, true} {
			name := fmt.Sprint(way, inTx)
			text(p.QueryRow(ctx, ungatedName, 1))
			open := d.shut(t)
			early := start(func() string { return text(p.QueryRow(ctx, sharedName, 1)) })
			d.awaitGate(t, 1)
			if inTx {
				check(t, pgx.BeginFunc(tagged, p, func(tx pgx.Tx) error { return write(tagged, tx, name) }))
			} else {
				check(t, write(tagged, p, name))
			}
			want(t, "a kept result", text(p.QueryRow(ctx, ungatedName, 1)), name)
			late := start(func() string { return text(p.QueryRow(ctx, sharedName, 1)) })
			await(t, "waiters", 2, func() int { return p.Stats().Waiters })
			open()
			early()
			want(t, "a flight", late(), name)
		}
	}
}

func TestAFlightOutlivesDeadConnections(t *testing.T) {
	d, ctx := newDatabase(t), t.Context()
	proxy := testserver.NewProxy(t, d.dsn)
	inner := bare(t, proxy.DSN, 3)
	p := wrap(t, inner, inTx)
	for _, read := range []func() string{
		func() string { return text(p.QueryRow(ctx, sharedName, 1)) },
		func() string { return inTenant(ctx, p, "", sharedName, 1) },
	} {
		var idle [3]*pgxpool.Conn
		for i := range idle {
			var err error
			idle[i], err = inner.Acquire(ctx)
			check(t, err)
		}
		for _, c := range idle {
			c.Release()
		}
		proxy.Cut()
		want(t, "answer", read(), "ann")
	}
}

type panicking struct{ tracer }

func (*panicking) TraceQueryStart(context.Context, *pgx.Conn, pgx.TraceQueryStartData) context.Context {
	panic("tracer")
}

func TestAPanicCostsNoConnection(t *testing.T) {
	d := newDatabase(t)
	p := wrap(t, bare(t, d.dsn, 1, func(c *pgxpool.Config) { c.ConnConfig.Tracer = new(panicking) }), inTx)
	for range 2 {
		var panicked *sqlcollapse.PanicError
		if err := p.QueryRow(t.Context(), sharedName, 1).Scan(nil); !errors.As(err, &panicked) {
			t.Errorf("got %v, want a PanicError", err)
		}
	}
}

func TestThePageShowsAPool(t *testing.T) {
	p := wrap(t, bare(t, newDatabase(t).dsn, 1), inTx)
	page, w := debugpage.Handler(p), httptest.NewRecorder()
	text(p.QueryRow(t.Context(), sharedName, 1))
	page.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	want(t, "the statement is on the page", strings.Contains(w.Body.String(), "FROM users"), true)
}
