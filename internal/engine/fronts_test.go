package engine_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakepg"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// A front is one of the two front ends, over a fakedb.DB: database/sql, or pgxcollapse by way of fakepg.
type front struct {
	pgx bool

	// These are for pgx, and may be nil.
	readRow []driver.Value // has the types of a read's columns; by default a number and some bytes
	tune    func(*pgxpool.Config)
}

// eachFront runs test as the subtests "sql" and "pgx".
func eachFront(t *testing.T, test func(*testing.T, front)) {
	t.Helper()
	t.Run("sql", func(t *testing.T) { test(t, front{}) })
	t.Run("pgx", func(t *testing.T) { test(t, front{pgx: true}) })
}

// A collapser is what a sqlcollapse.Connector and a pgxcollapse.Pool have in common.
type collapser interface {
	Stats() sc.Stats
	SetMode(sc.Mode)
	Subscribe(func(context.Context, sc.Event)) (cancel func())
	Forget(ctx context.Context, query string, args ...any)
	ForgetScope(context.Context)
	SubscribeWrites(func(context.Context, sc.Event)) (cancel func())
	MissedEvictions() []sc.MissedEviction
	WaitForChecks(context.Context) error
	ForgetAll()
	ForgetTags(ctx context.Context, tags ...string) error
}

// A database is either front end, with the methods of a sql.DB.
type database struct {
	handle
	Ping    func() error
	BeginTx func(context.Context, *sql.TxOptions) (*transaction, error)

	close func() error

	sql *sql.DB           // nil on pgx
	pgx *pgxcollapse.Pool // nil on database/sql
}

// Close does not wait for the calls that are running.
func (db *database) Close() error { return db.close() }

func (db *database) Begin() (*transaction, error) { return db.BeginTx(bg, nil) }

type transaction struct {
	handle
	Commit, Rollback func() error
}

// A handle sends statements, on a database, a transaction or a sql.Conn.
type handle struct {
	QueryContext   func(context.Context, string, ...any) (resultRows, error)
	ExecContext    func(context.Context, string, ...any) (sql.Result, error)
	PrepareContext func(context.Context, string) (*sql.Stmt, error) // nil on pgx, which prepares by itself
}

type resultRows interface {
	Columns() ([]string, error)
	Next() bool
	Scan(...any) error
	Err() error
	Close() error
}

func (h handle) Exec(text string, args ...any) (sql.Result, error) {
	return h.ExecContext(bg, text, args...)
}

func (h handle) QueryRow(text string, args ...any) firstRow {
	return h.QueryRowContext(bg, text, args...)
}

func (h handle) QueryRowContext(ctx context.Context, text string, args ...any) firstRow {
	rows, err := h.QueryContext(ctx, text, args...)
	return firstRow{rows, err}
}

type firstRow struct {
	rows resultRows
	err  error
}

func (r firstRow) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	defer r.rows.Close()
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), sql.ErrNoRows)
	}
	if err := r.rows.Scan(dest...); err != nil {
		return err
	}
	return r.rows.Close()
}

// open wraps fake. On pgx, cfg.Pool sets up the pgxpool, and Pool zero stands for one that is large enough.
func (f front) open(t testing.TB, fake *fakedb.DB, cfg sc.Config) (*database, collapser) {
	t.Helper()
	if f.pgx {
		return f.openPgx(t, fake, cfg)
	}
	db, c := open(t, fake, cfg)
	begin := func(ctx context.Context, opts *sql.TxOptions) (*transaction, error) {
		return sqlTransaction(db.BeginTx(ctx, opts))
	}
	return &database{handle: sqlHandle(db), Ping: db.Ping, close: db.Close, BeginTx: begin, sql: db}, c
}

// open is for what concerns only database/sql.
func open(t testing.TB, fake *fakedb.DB, cfg sc.Config) (*sql.DB, *sc.Connector) {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Dialect == sc.DialectAuto {
		cfg.Dialect = sc.DialectPostgres
	}
	c, err := sc.NewConnector(fake.Connector(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return sql.OpenDB(c), c
}

type sqlSender interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func sqlHandle(to sqlSender) handle {
	query := func(ctx context.Context, text string, args ...any) (resultRows, error) {
		return to.QueryContext(ctx, text, args...)
	}
	return handle{QueryContext: query, ExecContext: to.ExecContext, PrepareContext: to.PrepareContext}
}

func sqlTransaction(tx *sql.Tx, err error) (*transaction, error) {
	if err != nil {
		return nil, err
	}
	return &transaction{handle: sqlHandle(tx), Commit: tx.Commit, Rollback: tx.Rollback}, nil
}

func (f front) sample(text string) []driver.Value {
	switch {
	case strings.Contains(text, "/* sqlcollapse asks */"):
		return []driver.Value{""}
	case !strings.Contains(text, "SELECT") && !strings.Contains(text, "RETURNING") && !strings.HasPrefix(text, "VALUES"):
		return nil
	case f.readRow != nil:
		return f.readRow
	}
	return []driver.Value{int64(0), []byte{}}
}

func (f front) openPgx(t testing.TB, fake *fakedb.DB, cfg sc.Config) (*database, collapser) {
	t.Helper()
	server := &fakepg.Server{DB: fake, Sample: f.sample}
	inner := server.PoolConfig()
	inner.MaxConns = int32(cmp.Or(cfg.Pool.MaxOpen, 100))
	inner.MaxConnLifetime = cmp.Or(cfg.Pool.MaxLifetime, inner.MaxConnLifetime)
	inner.MaxConnIdleTime = cmp.Or(cfg.Pool.MaxIdleTime, inner.MaxConnIdleTime)
	inner.AfterConnect = func(_ context.Context, c *pgx.Conn) error {
		c.TypeMap().RegisterDefaultPgType([16]byte{}, "uuid") // fakepg gives parameters no type
		return nil
	}
	if f.tune != nil {
		f.tune(inner)
	}
	cfg.Pool = sc.Pool{}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if onQuery := cfg.OnQuery; onQuery != nil {
		cfg.OnQuery = func(ctx context.Context, e sc.Event) {
			e.Err = server.Explain(e.Err)
			onQuery(ctx, e)
		}
	}
	bare := must(pgxpool.NewWithConfig(bg, inner))
	pool, err := pgxcollapse.New(bare, cfg)
	if err != nil {
		bare.Close()
		t.Fatal(err)
	}
	begin := func(ctx context.Context, opts *sql.TxOptions) (*transaction, error) {
		tx, err := pool.BeginTx(ctx, pgxOptions(opts))
		if err != nil {
			return nil, server.Explain(err)
		}
		return &transaction{
			handle:   pgxHandle(tx, server),
			Commit:   func() error { return server.Explain(tx.Commit(ctx)) },
			Rollback: func() error { return server.Explain(tx.Rollback(ctx)) },
		}, nil
	}
	ping := func() error { return pool.Ping(bg) }
	return &database{handle: pgxHandle(pool, server), Ping: ping, close: closer(pool), BeginTx: begin, pgx: pool}, pool
}

// closer returns a Close that leaves pgxpool to wait for its connections in the background.
func closer(pool *pgxcollapse.Pool) func() error {
	var once sync.Once
	closed := make(chan struct{})
	return func() error {
		once.Do(func() {
			go func() {
				defer close(closed)
				pool.Close()
			}()
		})
		select {
		case <-closed:
		case <-time.After(1): // in a bubble, this comes once Close is waiting
		}
		return nil
	}
}

func pgxOptions(opts *sql.TxOptions) (out pgx.TxOptions) {
	if opts != nil && opts.Isolation != sql.LevelDefault {
		out.IsoLevel = pgx.TxIsoLevel(strings.ToLower(opts.Isolation.String()))
	}
	if opts != nil && opts.ReadOnly {
		out.AccessMode = pgx.ReadOnly
	}
	return out
}

type pgxSender interface {
	Query(context.Context, string, ...any) (pgx.Rows, error)
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
}

func pgxHandle(to pgxSender, server *fakepg.Server) handle {
	return handle{
		QueryContext: func(ctx context.Context, text string, args ...any) (resultRows, error) {
			rows, err := to.Query(ctx, text, args...)
			return pgxRows{rows, server}, server.Explain(err)
		},
		ExecContext: func(ctx context.Context, text string, args ...any) (sql.Result, error) {
			tag, err := to.Exec(ctx, text, args...)
			return driver.RowsAffected(tag.RowsAffected()), server.Explain(err)
		},
	}
}

type pgxRows struct {
	pgx.Rows
	server *fakepg.Server
}

func (r pgxRows) Columns() (names []string, _ error) {
	for _, field := range r.FieldDescriptions() {
		names = append(names, field.Name)
	}
	return names, nil
}

// Scan skips the columns with which fakepg has filled up the row.
func (r pgxRows) Scan(dest ...any) error {
	all := make([]any, max(len(dest), len(r.FieldDescriptions())))
	for i, d := range dest {
		if raw, ok := d.(*sql.RawBytes); ok {
			d = (*pgtype.DriverBytes)(raw)
		}
		all[i] = d
	}
	return r.Rows.Scan(all...)
}

func (r pgxRows) Err() error { return r.server.Explain(r.Rows.Err()) }

func (r pgxRows) Close() error {
	r.Rows.Close()
	return r.Err()
}
