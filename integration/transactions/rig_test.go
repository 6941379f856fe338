package transactions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const (
	tenants = 50

	// Each tenant has three notes, which a policy shows to its setting or its role, and a schema with the same.
	schema = `
CREATE TABLE notes AS SELECT 't' || t AS tenant, n AS id, 0 AS version FROM generate_series(0, 49) t, generate_series(1, 3) n;
CREATE INDEX ON notes (tenant);
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (tenant = (SELECT coalesce(nullif(current_setting('app.tenant', true), ''), substring(current_user FROM 't\d+$'))))`

	note      = "SELECT tenant, version FROM notes WHERE id = $1"
	dashboard = "SELECT min(tenant), sum(version) FROM notes WHERE (SELECT counted(0) AND gate(1))"
	setTenant = "SELECT set_config('app.tenant', $1, true)"
)

// A site is a database, and one way to reach it.
type site struct {
	*testing.T
	pg          *rig.Postgres
	role        string
	driver, dsn string
	bouncer     bool
	log         logLines
}

// eachSite runs test with pgx and lib/pq, directly and through PgBouncer.
func eachSite(t *testing.T, test func(*site)) {
	for _, driver := range rig.Drivers {
		for _, bouncer := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/PgBouncer=%t", driver, bouncer), func(t *testing.T) {
				t.Parallel()
				test(newSite(t, driver, bouncer))
			})
		}
	}
}

func newSite(t *testing.T, driver string, bouncer bool) *site {
	s := &site{T: t, pg: rig.New(t, schema), driver: driver, bouncer: bouncer}
	s.role, s.dsn = s.pg.Reader("notes")
	s.pg.Exec("GRANT UPDATE ON notes TO " + s.role)
	if bouncer {
		s.dsn = testserver.PgBouncer(t, s.dsn) + map[string]string{
			"pgx": "&default_query_exec_mode=exec", "postgres": "&binary_parameters=yes",
		}[driver]
	}
	return s
}

func (s *site) must(err error) {
	s.Helper()
	rig.Must(s, err)
}

// wrapped opens the site with ShareInTx and, unless cfg says otherwise, 10 connections.
func (s *site) wrapped(cfg sqlcollapse.Config) (*sql.DB, *sqlcollapse.Connector) {
	if cfg.Pool.MaxOpen == 0 {
		cfg.Pool.MaxOpen = 10
	}
	cfg.ShareInTx, cfg.Logger = true, slog.New(slog.NewTextHandler(&s.log, nil))
	return rig.Open(s, s.driver, s.dsn, cfg)
}

func (s *site) bare() *sql.DB {
	db, err := sql.Open(s.driver, s.dsn)
	s.must(err)
	s.Cleanup(func() { db.Close() })
	return db
}

// counting makes the handles that are opened from now on go through a proxy.
func (s *site) counting() *testserver.Proxy {
	p := testserver.NewProxy(s, s.dsn)
	s.dsn = p.DSN
	return p
}

func (s *site) marked(opts ...sqlcollapse.Option) context.Context {
	return sqlcollapse.Allow(s.Context(), opts...)
}

func inTenant(ctx context.Context, db *sql.DB, tenant string, work func(*sql.Tx) error) error {
	return inTx(ctx, db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, setTenant, tenant); err != nil {
			return err
		}
		return work(tx)
	})
}

func inTx(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after Commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

var errWrongRow = errors.New("wrong row")

// owned returns the version in a row, which must be tenant's.
func owned(row *sql.Row, tenant string) (version int, err error) {
	var got sql.NullString
	if err = row.Scan(&got, &version); err == nil && got.String != tenant || errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%w: %s got %q", errWrongRow, tenant, got.String)
	}
	return version, err
}

func read(ctx context.Context, tx *sql.Tx, tenant, query string, args ...any) error {
	_, err := owned(tx.QueryRowContext(ctx, query, args...), tenant)
	return err
}

type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
