package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
)

const (
	categories = 5

	reportWait = 40 * time.Millisecond // longer than a thousand callers take to start on a small machine
	serverWait = 10 * time.Second
)

// A report is a tenant's sales in cents, by category.
type report [categories]int64

// A shop is a throwaway database of orders.
type shop struct {
	connector driver.Connector
	admin     *sql.DB // for setting up and counting, outside the measurements
	remove    func() error

	engine    string
	schema    string // with its dot; empty on SQLite
	reportSQL string
	lookupSQL string // the unrelated query

	want      []report      // by tenant, added up in Go
	queryTime time.Duration // of a report on an idle database
}

func (s *shop) open(ctx context.Context, o options) error {
	s.want = make([]report, o.tenants)
	if o.dsn == "" {
		return s.openSQLite(ctx)
	}
	return s.openPostgres(ctx, o.dsn)
}

// close undoes as much as open did.
func (s *shop) close() error {
	if s.remove == nil {
		return nil
	}
	return s.remove()
}

func init() {
	sqlite.MustRegisterScalarFunction("wait_for_disk", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		time.Sleep(reportWait)
		return true, nil
	})
}

// openSQLite makes the report slow with a function that sleeps, so that it takes as long on any machine.
func (s *shop) openSQLite(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "stampede-")
	if err != nil {
		return err
	}
	file := filepath.Join(dir, "shop.db")
	if s.admin, err = sql.Open("sqlite", file); err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	s.engine, s.connector = "Embedded SQLite", sqliteFile{file, s.admin.Driver()}
	s.remove = func() error { return errors.Join(s.admin.Close(), os.RemoveAll(dir)) }

	return s.create(ctx, "AND (SELECT wait_for_disk())")
}

type sqliteFile struct {
	name   string
	driver driver.Driver // the registered one, which has the function
}

func (f sqliteFile) Connect(context.Context) (driver.Conn, error) { return f.driver.Open(f.name) }
func (f sqliteFile) Driver() driver.Driver                        { return f.driver }

// openPostgres makes the report slow with a function that sleeps, and that counts its calls in a sequence.
func (s *shop) openPostgres(ctx context.Context, dsn string) error {
	cfg, err := pgx.ParseConfig(dsn)
	if err != nil {
		return fmt.Errorf("-dsn must be like postgres://user:password@host:5432/database: %w", err)
	}
	if cfg.ConnectTimeout == 0 {
		cfg.ConnectTimeout = serverWait
	}
	s.engine, s.connector = "PostgreSQL through pgx", stdlib.GetConnector(*cfg)
	s.admin = sql.OpenDB(s.connector)
	s.remove = s.admin.Close
	if err := s.admin.PingContext(ctx); err != nil {
		return err
	}

	// Ctrl-C must neither stop the drop nor leave it in doubt whether there is a schema.
	finish := func(statement string) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serverWait)
		defer cancel()
		if _, err := s.admin.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
		return nil
	}
	name := "stampede_" + strings.ToLower(rand.Text())
	if err := finish("CREATE SCHEMA " + name); err != nil {
		return err
	}
	s.schema = name + "."
	s.remove = func() error { return errors.Join(finish("DROP SCHEMA "+name+" CASCADE"), s.admin.Close()) }

	_, err = s.admin.ExecContext(ctx, fmt.Sprintf(`
		CREATE SEQUENCE %[1]s.executions;
		SELECT nextval('%[1]s.executions'); -- the first leaves last_value as it was
		CREATE FUNCTION %[1]s.count_and_sleep() RETURNS boolean LANGUAGE sql
			AS $$ SELECT nextval('%[1]s.executions') > 0 FROM pg_sleep(%[2]f) $$`, name, reportWait.Seconds()))
	if err != nil {
		return err
	}
	return s.create(ctx, "AND (SELECT "+name+".count_and_sleep())")
}

func (s *shop) create(ctx context.Context, condition string) error {
	table := s.schema + "orders"
	s.reportSQL = "/* sqlcollapse */ SELECT category, sum(cents) FROM " + table +
		" WHERE tenant = $1 " + condition + " GROUP BY category"
	s.lookupSQL = "SELECT cents FROM " + table + " WHERE id = 1"
	_, err := s.admin.ExecContext(ctx,
		"CREATE TABLE "+table+" (id integer PRIMARY KEY, tenant integer, category integer, cents integer)")
	if err != nil {
		return err
	}
	return s.addOrders(ctx, max(100, len(s.want)))
}

// addOrders inserts n orders, and times the report.
func (s *shop) addOrders(ctx context.Context, n int) error {
	values := make([]string, n)
	for id := range values {
		tenant, category, cents := id%len(s.want), id/len(s.want)%categories, 100+id
		s.want[tenant][category] += int64(cents)
		values[id] = fmt.Sprintf("(%d, %d, %d, %d)", id, tenant, category, cents)
	}
	if _, err := s.admin.ExecContext(ctx, "INSERT INTO "+s.schema+"orders VALUES "+strings.Join(values, ",")); err != nil {
		return err
	}

	var times [3]time.Duration
	for i := range times {
		start := time.Now()
		if _, err := s.report(ctx, s.admin, 0); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	s.queryTime = slices.Min(times[:])
	return nil
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// report is the slow query. It is ordinary database/sql code, the same for every contender.
func (s *shop) report(ctx context.Context, db querier, tenant int) (r report, err error) {
	rows, err := db.QueryContext(ctx, s.reportSQL, tenant)
	if err != nil {
		return r, err
	}
	defer rows.Close()
	for rows.Next() {
		var category, cents int64
		if err := rows.Scan(&category, &cents); err != nil {
			return r, err
		}
		r[category] += cents
	}
	return r, rows.Err()
}

// executions returns how often the report has run: as PostgreSQL counts it, or else as m does.
func (s *shop) executions(ctx context.Context, m *meter) (n int, err error) {
	if s.schema == "" {
		return m.executions(), nil
	}
	err = s.admin.QueryRowContext(ctx, "SELECT last_value FROM "+s.schema+"executions").Scan(&n)
	return n, err
}
