package levels

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// These tests are about the statements that a handle sends by itself, and the connections that it takes for them.

// session returns the server's id for the connection that an unmarked read gets.
func (s *service) session() string {
	return s.call(s.Context(), "", "SELECT pg_backend_pid()::text")()
}

func TestPlanIsMadeWithoutClosingTheOnlyConnection(t *testing.T) {
	t.Parallel()
	s := newService(t)
	s.open(onSQL("pgx", 0), s.pg.DSN)
	s.db.SetMaxOpenConns(1)
	before := s.session()
	s.warm(s.note(1))
	if after := s.session(); after != before {
		t.Errorf("session %s has made way for %s", before, after)
	}
}

func TestCallAfterAHitNeedNotDial(t *testing.T) {
	t.Parallel()
	const maxLag = 400 * time.Millisecond
	s := newServiceWithLag(t, maxLag)
	s.open(onSQL("pgx", 0), s.pg.DSN)
	hit := s.warm(s.note(1, sc.Relaxed()))
	before := s.session()
	for start := time.Now(); time.Since(start) < 4*maxLag; time.Sleep(time.Millisecond) {
		hit()
		if now := s.session(); now != before {
			t.Fatalf("session %s has made way for %s", before, now)
		}
	}
}

func TestServerThatRefusesToExplainCostsNoConnection(t *testing.T) {
	t.Parallel()
	for _, open := range []opener{onSQL("pgx", 1), onSQL("postgres", 1), onPgx(func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })} {
		s := newService(t)
		s.pg.Exec("DROP EXTENSION plpgsql CASCADE")
		s.open(open, s.pg.DSN)
		before := s.session()
		s.wantNeverCached(s.note(1), "SQLSTATE 42704")
		if after := s.session(); after != before {
			t.Errorf("session %s has made way for %s", before, after)
		}
	}
}

func TestTransactionThatBeganBeforeTheStreamShowsItsServer(t *testing.T) {
	t.Parallel()
	s := newService(t)
	other, err := pgx.ParseConfig(rig.At(t, testserver.LogicalPostgres(t), schema, edit).DSN)
	rig.Must(t, err)
	var dialled atomic.Bool
	s.stream.freeze()
	s.open(onPgx(func(cfg *pgxpool.Config) {
		cfg.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
			if isFirst := !dialled.Swap(true); isFirst {
				conn.Database = other.Database
			}
			return nil
		}
	}), s.pg.DSN)
	tx, err := s.handle.(*pgxcollapse.Pool).Begin(t.Context())
	rig.Must(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	readInTx := func() { rig.Must(t, tx.QueryRow(sc.Allow(t.Context()), byID, 1).Scan(new(string))) }
	readInTx()
	readInTx() // only the first waits for the catalog, without a connection

	s.stream.thaw()
	s.warm(s.note(2))
	readInTx()
	if readInTx(); s.last.Stream.Answered {
		t.Error("the stream has answered with the rows of another database")
	}
}

func TestPlanIsNotUsedForNewConnectionsWithAnotherSearchPath(t *testing.T) {
	t.Parallel()
	s := newService(t)
	var path atomic.Value
	path.Store("public")
	s.open(onPgx(func(cfg *pgxpool.Config) {
		cfg.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
			conn.RuntimeParams["search_path"] = path.Load().(string)
			return nil
		}
		cfg.BeforeAcquire = func(_ context.Context, conn *pgx.Conn) bool { //nolint:staticcheck // All that an older pgx has.
			return conn.Config().RuntimeParams["search_path"] == path.Load()
		}
	}), s.pg.DSN)
	strict := s.warm(s.note(1, sc.Strict()))
	path.Store("other")
	s.session()
	s.want("on a new connection", strict, "other", executed)
	s.pg.Exec("UPDATE other.notes SET body = 'new'")
	s.want("after its own row", strict, "new", executed)
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	s := newService(t)
	dsn := testserver.PgBouncer(t, s.pg.DSN, "default_pool_size = 1", "query_wait_timeout = 3")
	s.open(onSQL("pgx", 0), dsn+"&default_query_exec_mode=exec")
	strict := s.warm(s.call(sc.Allow(s.Context()), "SET LOCAL app.tenant = '1'", byID, 1))
	s.pg.Exec(edit)
	s.want("after a change", strict, "edited", executed)

	// This takes the pooler's only connection, so a new one of the handle's gets no answer to its first question.
	tx, err := s.db.BeginTx(sc.Bypass(t.Context()), nil)
	rig.Must(t, err)
	defer func() { _ = tx.Rollback() }()
	s.db.SetMaxIdleConns(0)
	if err := s.exec(edit); err == nil || !strings.Contains(err.Error(), "query_wait_timeout") {
		t.Errorf("got %v, want the pooler's own error", err)
	}
}

type callerKey struct{}

// A picky connector wraps a driver. Like an application's own wrapper, it refuses the queries that it does not like.
type picky struct {
	driver.Connector
	check func(ctx context.Context, query string) error
}

type pickyConn struct {
	*stdlib.Conn
	check func(ctx context.Context, query string) error
}

func (p picky) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return pickyConn{c.(*stdlib.Conn), p.check}, nil
}

func (c pickyConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.check(ctx, query); err != nil {
		return nil, err
	}
	return c.Conn.QueryContext(ctx, query, args)
}

func TestWrapperThatDislikesTheQuestionFailsNoCall(t *testing.T) {
	t.Parallel()
	for name, check := range map[string]func(context.Context, string) error{
		"it expects the caller's values": func(ctx context.Context, _ string) error {
			return ctx.Value(callerKey{}).(func() error)()
		},
		"it knows the application's statements": func(_ context.Context, query string) error {
			if query != byID {
				return errors.New("unknown statement")
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t)
			connConfig, err := pgx.ParseConfig(s.pg.DSN)
			rig.Must(t, err)
			c, err := sc.NewConnector(picky{stdlib.GetConnector(*connConfig), check}, sc.Config{Changes: s.stream})
			rig.Must(t, err)
			db := sql.OpenDB(c)
			rig.Adopt(t, db)
			rig.Await(t, "following", true, func() bool { return c.Stats().Stream.Following })
			ctx := context.WithValue(t.Context(), callerKey{}, func() error { return nil })
			_, err = readSQL(ctx, db, "", byID, []any{1})
			rig.Must(t, err)
		})
	}
}
