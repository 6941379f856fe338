// Package frameworks_test runs ORMs, query builders and a migration tool over sqlcollapse, on PostgreSQL.
package frameworks_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // some tests mark what must run alone
	os.Exit(testserver.PatientMain(m))
}

const callers = 40

// An Author is a row of the table authors, by the naming rules of sqlx, GORM and bun alike.
type Author struct {
	ID   int64 `bun:",pk,autoincrement"`
	Name string
}

// The server counts each statement that reads authors, once, without a function in the caller's text.
const countedAuthors = `
CREATE TABLE author_rows (id bigserial PRIMARY KEY, name text NOT NULL);
INSERT INTO author_rows (name) VALUES ('Ada'), ('Grace');
CREATE VIEW authors AS SELECT * FROM author_rows WHERE (SELECT counted(0))`

var seeded = [...]Author{{1, "Ada"}, {2, "Grace"}}

// A fixture is a database with two authors, and a wrapped handle on it.
type fixture struct {
	*rig.Postgres
	t         *testing.T
	db        *sql.DB
	connector *sqlcollapse.Connector
}

// newFixture gives cfg two real connections. The driver is a registered name, or "pgdriver".
func newFixture(t *testing.T, driver string, cfg sqlcollapse.Config) *fixture {
	t.Helper()
	f := &fixture{Postgres: rig.New(t, countedAuthors), t: t}
	cfg = rig.Vouch(cfg)
	cfg.Pool.MaxOpen = 2
	var err error
	if driver == "pgdriver" {
		f.db, err = openPgdriver(f.DSN, cfg)
	} else {
		f.db, err = sqlcollapse.Open(driver, f.DSN, cfg)
	}
	rig.Must(t, err)
	f.connector = rig.Adopt(t, f.db)
	t.Cleanup(func() {
		rig.Await(t, "connections in use at rest", 0, func() int { return f.connector.Stats().Pool.InUse })
	})
	return f
}

// overlap makes the callers' calls at once, and checks how often the server read authors for them.
func (f *fixture) overlap(executions int, call func(i int) error) {
	f.t.Helper()
	before := f.Executions()
	crowd.Run(f.t, f.db, callers, call)
	if got := f.Executions() - before; got != executions {
		f.t.Errorf("%d executions for %d callers, want %d; ran alone: %v",
			got, callers, executions, f.connector.Stats().BypassedBy)
	}
}

// A reader fetches an author by id.
type reader func(ctx context.Context, id int64) (Author, error)

func (read reader) expect(ctx context.Context, want Author) error {
	if got, err := read(ctx, want.ID); err != nil || got != want {
		return fmt.Errorf("read %+v, %v; want %+v", got, err, want)
	}
	return nil
}

// readBoth has half of the callers read each seeded author, which takes two executions if they share.
func (f *fixture) readBoth(ctx context.Context, read reader, executions int) {
	f.t.Helper()
	f.overlap(executions, func(i int) error { return read.expect(ctx, seeded[i%2]) })
}

func sqlState(err error) string {
	if state := (interface{ SQLState() string })(nil); errors.As(err, &state) {
		return state.SQLState()
	}
	return ""
}
