// Package drivers_test runs sqlcollapse over real drivers and databases.
package drivers_test

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	_ "modernc.org/sqlite"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // many tests mark what must run alone
	os.Exit(testserver.PatientMain(m))
}

// An engine is a driver, its settings and its kind of database.
type engine struct {
	name, driver string
	dialect      sqlcollapse.Dialect
	params       string // added to the DSN
}

var (
	pgxEngine    = engine{"pgx", "pgx", sqlcollapse.DialectPostgres, ""}
	pqEngine     = engine{"pq", "postgres", sqlcollapse.DialectPostgres, ""}
	mysqlEngine  = engine{"mysql", "mysql", sqlcollapse.DialectMySQL, ""}
	sqliteEngine = engine{"sqlite", "sqlite", sqlcollapse.DialectSQLite, "?_pragma=busy_timeout(60000)&_pragma=synchronous(off)"}

	engines = []engine{pgxEngine, pqEngine, mysqlEngine, sqliteEngine}
)

func (e engine) with(name, params string) engine {
	e.name, e.params = e.name+"-"+name, e.params+params
	return e
}

// database returns the DSN of a new database in which the statements have run.
func (e engine) database(t *testing.T, statements ...string) string {
	t.Helper()
	var dsn string
	switch e.dialect {
	case sqlcollapse.DialectPostgres:
		dsn = testserver.Postgres(t)
	case sqlcollapse.DialectMySQL:
		dsn = testserver.MariaDB(t)
	default:
		dsn = "file:" + filepath.Join(t.TempDir(), "test.db")
	}
	dsn += e.params
	db := e.bare(t, dsn)
	defer db.Close()
	exec(t, db, statements...)
	return dsn
}

func (e engine) bare(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(e.driver, dsn)
	return opened(t, db, err)
}

func (e engine) wrapped(t *testing.T, dsn string, cfg sqlcollapse.Config) *sql.DB {
	t.Helper()
	db, err := sqlcollapse.Open(e.driver, dsn, cfg)
	return opened(t, db, err)
}

// opened closes db when the test ends, and fails the test if a real connection is left.
func opened(t *testing.T, db *sql.DB, err error) *sql.DB {
	t.Helper()
	rig.Must(t, err)
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
		if c, ok := sqlcollapse.ConnectorOf(db); ok {
			if s := c.Stats(); s.Pool.OpenConnections != 0 || s.InFlight != 0 {
				t.Errorf("left after Close: %+v", s)
			}
			// A flight that its callers have left may not have let go of its rows yet.
			rig.Await(t, "buffered bytes after Close", 0, func() int64 { return c.Stats().BufferedBytes })
		}
	})
	return db
}

func stats(db *sql.DB) sqlcollapse.Stats {
	c, _ := sqlcollapse.ConnectorOf(db)
	return c.Stats()
}

func exec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, s := range statements {
		if _, err := db.Exec(s); err != nil {
			t.Fatalf("%s: %v", s, err)
		}
	}
}

// one returns the only value of an unmarked query.
func one[T any](t *testing.T, db *sql.DB, query string, args ...any) (v T) {
	t.Helper()
	rig.Must(t, db.QueryRowContext(context.Background(), query, args...).Scan(&v))
	return v
}
