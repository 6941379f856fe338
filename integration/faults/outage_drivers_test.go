package faults

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/uptrace/bun/driver/pgdriver"
	_ "modernc.org/sqlite"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A keeper has read a price of 10, and may serve it again in an outage.
type keeper struct {
	t  *testing.T
	db *sql.DB
	c  *sqlcollapse.Connector
}

func newKeeper(t *testing.T, driver, dsn string) keeper {
	t.Helper()
	db, c := rig.Open(t, driver, dsn, rig.MaxOpen(2))
	k := keeper{t, db, c}
	rig.Must(t, k.read(0))
	return k
}

func (k keeper) read(int) error {
	ctx, cancel := context.WithTimeout(ifError(k.t.Context(), time.Hour), rig.Patience)
	defer cancel()
	var price int
	err := k.db.QueryRowContext(ctx, "SELECT price FROM prices WHERE id = 1").Scan(&price)
	if err == nil && price != 10 {
		err = fmt.Errorf("the price is %d", price)
	}
	return err
}

// wantStale reads while fault runs.
func (k keeper) wantStale(what string, fault func()) {
	k.t.Helper()
	before := k.c.Stats().Stale
	reader := rig.Go(k.t, 1, k.read)
	fault()
	if err := reader.Wait()[0]; err != nil || k.c.Stats().Stale != before+1 {
		k.t.Errorf("%s: got error %v and %d stale answers, want the kept row", what, err, k.c.Stats().Stale-before)
	}
}

func (k keeper) wantRefusal(state string) {
	k.t.Helper()
	if err := k.read(0); err == nil || outage.SQLState(err) != state {
		k.t.Errorf("got error %v, want one with the state %q", err, state)
	}
}

func TestOutagesOfPostgres(t *testing.T) {
	for _, driver := range append([]string{"pg"}, rig.Drivers...) {
		t.Run(driver, func(t *testing.T) {
			pg := rig.New(t, prices)
			role, dsn := pg.Reader("prices")
			proxy := testserver.NewProxy(t, dsn)
			usual, linked := newKeeper(t, driver, dsn), newKeeper(t, driver, proxy.DSN)
			limited := map[string]keeper{}
			for _, setting := range []string{"statement_timeout", "lock_timeout"} {
				pg.Exec("ALTER ROLE " + role + " SET " + setting + " = 500")
				limited[setting] = newKeeper(t, driver, dsn)
				pg.Exec("ALTER ROLE " + role + " RESET ALL")
			}

			unlock := pg.Lock("LOCK prices")
			for setting, k := range limited {
				k.wantStale(setting, func() {})
			}
			// A driver may take a lost connection for one that was never used, and then the query is sent again.
			pg.Exec("ALTER ROLE " + role + " CONNECTION LIMIT 0")
			usual.wantStale("a backend that is ended", func() { pg.AwaitBlocked(1); pg.TerminateBlocked() })
			linked.wantStale("a link that is cut", func() { pg.AwaitBlocked(1); proxy.Cut() })
			unlock()
			pg.Exec("ALTER ROLE " + role + " CONNECTION LIMIT -1")

			pg.Exec("REVOKE SELECT ON prices FROM " + role)
			usual.wantRefusal("42501")
			pg.Exec("DROP TABLE prices")
			usual.wantRefusal("42P01")
		})
	}
}

func TestOutageBehindPgBouncer(t *testing.T) {
	for driver, options := range map[string]string{"pgx": "&default_query_exec_mode=exec", "postgres": "", "pg": ""} {
		t.Run(driver, func(t *testing.T) {
			pg := rig.New(t, prices)
			k := newKeeper(t, driver, testserver.PgBouncer(t, pg.DSN, "query_timeout = 0.5")+options)
			pg.Lock("LOCK prices")
			k.wantStale("query_timeout", func() {})
		})
	}
}

func TestOutagesOfMariaDB(t *testing.T) {
	cfg, err := mysql.ParseDSN(testserver.MariaDB(t))
	rig.Must(t, err)
	admin, err := sql.Open("mysql", cfg.FormatDSN())
	rig.Must(t, err)
	t.Cleanup(func() { admin.Close() })
	admin.SetMaxOpenConns(1) // the lock belongs to the session
	exec := func(statements ...string) {
		t.Helper()
		for _, s := range statements {
			_, err := admin.Exec(strings.ReplaceAll(s, "READER", cfg.DBName))
			rig.Must(t, err)
		}
	}
	exec("CREATE TABLE prices AS SELECT 1 id, 10 price", "CREATE USER READER", "GRANT SELECT ON prices TO READER", "GRANT INSERT ON READER.* TO READER")
	t.Cleanup(func() { exec("UNLOCK TABLES", "DROP USER READER") })
	cfg.User, cfg.Passwd, cfg.Logger = cfg.DBName, "", new(mysql.NopLogger)
	with := func(params map[string]string) keeper {
		cfg.Params = params
		return newKeeper(t, "mysql", cfg.FormatDSN())
	}
	usual := with(nil)
	timed, impatient := with(map[string]string{"max_statement_time": "0.5"}), with(map[string]string{"lock_wait_timeout": "0"})

	exec("LOCK TABLES prices WRITE")
	timed.wantStale("max_statement_time", func() {})
	impatient.wantStale("lock_wait_timeout", func() {})
	for _, kill := range []string{"KILL QUERY ", "KILL CONNECTION "} {
		usual.wantStale(kill, func() {
			var id string
			rig.Await(t, "the error of finding the blocked query", nil, func() error {
				return admin.QueryRow("SELECT id FROM information_schema.processlist WHERE user = ? AND state LIKE 'Waiting%'", cfg.User).Scan(&id)
			})
			exec(kill + id)
		})
	}
	exec("UNLOCK TABLES", "REVOKE SELECT ON prices FROM READER")
	usual.wantRefusal("42000")
}

func TestOutageOfSQLite(t *testing.T) { testOutageOfSQLite(t, "sqlite", "") }

func testOutageOfSQLite(t *testing.T, driver, options string) {
	dsn := "file:" + filepath.Join(t.TempDir(), "db") + options
	admin, err := sql.Open(driver, dsn)
	rig.Must(t, err)
	defer admin.Close()
	admin.SetMaxOpenConns(1) // the lock belongs to the session
	exec := func(statement string) {
		t.Helper()
		_, err := admin.Exec(statement)
		rig.Must(t, err)
	}
	exec("CREATE TABLE prices AS SELECT 1 id, 10 price")
	k := newKeeper(t, driver, dsn)
	exec("BEGIN EXCLUSIVE")
	k.wantStale("SQLITE_BUSY", func() {})
	exec("DROP TABLE prices; COMMIT")
	k.wantRefusal("")
}
