// Package levels tests what a handle makes of a real change stream: the levels, ages and tags, and when it has to doubt.
package levels

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

const (
	schema = `CREATE TABLE notes (id int PRIMARY KEY, body text, seen int DEFAULT 0);
		ALTER TABLE notes REPLICA IDENTITY FULL;
		INSERT INTO notes VALUES (1, 'one'), (2, 'two');
		CREATE VIEW shown AS SELECT id, body FROM notes;
		CREATE SCHEMA other;
		CREATE TABLE other.notes (id int PRIMARY KEY, body text);
		INSERT INTO other.notes VALUES (1, 'other');
		CREATE SCHEMA "Other";
		CREATE VIEW "Other".notes AS TABLE notes;
		CREATE PUBLICATION sqlcollapse FOR TABLE notes, other.notes`
	byID = "SELECT body FROM notes WHERE id = $1"
)

// A freezer stands between a stream and a handle, and can keep all that the stream says from the handle.
type freezer struct {
	source
	listener changes.Listener
	stop     func()

	mu     sync.Mutex
	frozen bool

	beforeWait atomic.Pointer[func()] // is called once, when a call is about to wait for the stream
}

type source = changes.Source

func (f *freezer) Source() changes.Source { return f }

func (f *freezer) Listen(l changes.Listener) func() {
	f.listener = l
	f.stop = f.source.Listen(f)
	return func() { f.stop() }
}

func (f *freezer) unlessFrozen(tell func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.frozen {
		tell()
	}
}

func (f *freezer) Begin(p *changes.Period)  { f.unlessFrozen(func() { f.listener.Begin(p) }) }
func (f *freezer) Changed(b *changes.Batch) { f.unlessFrozen(func() { f.listener.Changed(b) }) }
func (f *freezer) CaughtUp(rows, schema time.Time) {
	f.unlessFrozen(func() { f.listener.CaughtUp(rows, schema) })
}

func (f *freezer) CatchUp(ctx context.Context, t time.Time) bool {
	if do := f.beforeWait.Swap(nil); do != nil {
		(*do)()
	}
	return f.source.CatchUp(ctx, t)
}

// thaw returns with the handle at the start of a new period.
func (f *freezer) thaw() {
	f.stop()
	f.mu.Lock()
	f.frozen = false
	f.mu.Unlock()
	f.stop = f.source.Listen(f)
}

func (f *freezer) freeze() { f.unlessFrozen(func() { f.frozen = true }) }

// A handle is either front end.
type handle interface {
	Stats() sc.Stats
	MissedEvictions() []sc.MissedEviction
	WaitForChecks(context.Context) error
	Subscribe(func(context.Context, sc.Event)) func()
	Forget(ctx context.Context, query string, args ...any)
	ForgetTags(ctx context.Context, tags ...string) error
}

// A service is one handle on a database with notes. Without setup, its read is in no transaction.
type service struct {
	*testing.T
	handle
	pg     *rig.Postgres
	stream *freezer
	wal    *walcollapse.Stream
	db     *sql.DB // nil with pgxcollapse
	exec   func(query string) error
	read   func(ctx context.Context, setup, query string, args ...any) (string, error)
	last   sc.Event
}

type opener func(s *service, dsn string, cfg sc.Config)

func onSQL(driver string, maxOpen int) opener {
	return func(s *service, dsn string, cfg sc.Config) {
		cfg.Pool.MaxOpen = maxOpen
		db, connector := rig.Open(s, driver, dsn, cfg)
		s.handle = connector
		s.db = db
		s.exec = func(query string) error {
			_, err := db.Exec(query)
			return err
		}
		s.read = func(ctx context.Context, setup, query string, args ...any) (string, error) {
			return readSQL(ctx, db, setup, query, args)
		}
	}
}

func readSQL(ctx context.Context, db *sql.DB, setup, query string, args []any) (body string, err error) {
	if setup == "" {
		err = db.QueryRowContext(ctx, query, args...).Scan(&body)
		return body, err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, setup); err != nil {
		return "", err
	}
	err = tx.QueryRowContext(ctx, query, args...).Scan(&body)
	return body, err
}

func onPgx(configure func(*pgxpool.Config)) opener {
	return func(s *service, dsn string, cfg sc.Config) {
		poolConfig, err := pgxpool.ParseConfig(dsn)
		rig.Must(s, err)
		configure(poolConfig)
		inner, err := pgxpool.NewWithConfig(s.Context(), poolConfig)
		rig.Must(s, err)
		pool, err := pgxcollapse.New(inner, cfg)
		rig.Must(s, err)
		s.Cleanup(pool.Close)
		s.handle = pool
		s.exec = func(query string) error {
			_, err := pool.Exec(s.Context(), query)
			return err
		}
		s.read = func(ctx context.Context, setup, query string, args ...any) (body string, err error) {
			if setup == "" {
				err = pool.QueryRow(ctx, query, args...).Scan(&body)
				return body, err
			}
			err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				if _, err := tx.Exec(ctx, setup); err != nil {
					return err
				}
				return tx.QueryRow(ctx, query, args...).Scan(&body)
			})
			return body, err
		}
	}
}

func eachFront(t *testing.T, test func(*service)) {
	eachFrontAt(t, func(s *service) string { return s.pg.DSN }, test)
}

func eachFrontAt(t *testing.T, dsn func(*service) string, test func(*service)) {
	t.Parallel()
	for name, open := range map[string]opener{
		"pgx":                onSQL("pgx", 0),
		"pq, one connection": onSQL("postgres", 1),
		"pgxcollapse":        onPgx(func(*pgxpool.Config) {}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t)
			s.open(open, dsn(s))
			test(s)
		})
	}
}

func newService(t *testing.T) *service { return newServiceWithLag(t, rig.Patience) }

func newServiceWithLag(t *testing.T, maxLag time.Duration) *service {
	s := &service{T: t, pg: rig.At(t, testserver.LogicalPostgres(t), schema)}
	stream, err := walcollapse.New(s.pg.DSN, walcollapse.Config{MaxLag: maxLag})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, stream.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	rig.Must(t, stream.Ready(ctx))
	s.wal = stream
	s.stream = &freezer{source: stream.Source()}
	return s
}

func (s *service) open(open opener, dsn string) {
	open(s, dsn, sc.Config{ShareInTx: true, Changes: s.stream, Logger: slog.New(slog.DiscardHandler)})
	s.Subscribe(func(_ context.Context, e sc.Event) { s.last = e })
}

// A call makes one read, always the same.
type call func() string

func (s *service) call(ctx context.Context, setup, query string, args ...any) call {
	return func() string {
		s.Helper()
		body, err := s.read(ctx, setup, query, args...)
		rig.Must(s, err)
		return body
	}
}

func (s *service) note(id int, opts ...sc.Option) call {
	return s.call(sc.Allow(s.Context(), opts...), "", byID, id)
}

// warm repeats a call until the stream answers it.
func (s *service) warm(c call) call {
	s.Helper()
	rig.Await(s, "answered by the stream", true, func() bool {
		c()
		return s.last.Stream.Answered
	})
	return c
}

func (s *service) want(what string, c call, body string, outcome sc.Outcome) {
	s.Helper()
	if got := c(); got != body || s.last.Outcome != outcome {
		s.Errorf("%s: got %q, %s; want %q, %s", what, got, s.last.Outcome, body, outcome)
	}
}
