package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// An outerConnector is another wrapper, around this package's. hide removes optional interfaces.
type outerConnector struct {
	driver.Connector
	hide func(driver.Conn) driver.Conn
}

func (o outerConnector) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := o.Connector.Connect(ctx)
	return o.hide(c), err
}

func (r *rig) under(hide func(driver.Conn) driver.Conn) *sql.DB {
	db := sql.OpenDB(outerConnector{r.connector, hide})
	r.t.Cleanup(func() { noError(r.t, db.Close()) })
	return db
}

type resettingConn interface {
	driver.Conn
	driver.QueryerContext
	driver.SessionResetter
}

func withoutIsValid(c driver.Conn) driver.Conn { return struct{ resettingConn }{c.(resettingConn)} }

func TestResetSessionUnpinsWhereIsValidIsHidden(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		db := r.under(withoutIsValid)
		r.good(replyOf(db.QueryRow(fastRead)))
		replies := r.finish(launch(3, func(int) reply { return replyOf(db.QueryRowContext(allowed, slowRead)) }))
		wantEqual(t, "executions and dials", [2]int{runsOf(replies), r.fake.Counts().Dials}, [2]int{1, 1})
		if log := r.log.all(); len(log) != 1 || !strings.Contains(log[0], "hides IsValid") {
			t.Errorf("got the warnings %q, want one about IsValid", log)
		}
	})
}

func TestResetSessionReportsABadConnectionWhereIsValidIsHidden(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnValid = func(c *fakedb.Conn) bool { return c.ID != 1 }
		db := r.under(withoutIsValid)
		r.good(replyOf(db.QueryRow(fastRead)))
		conn, err := db.Conn(unmarked) // which does not retry a statement
		noError(t, err)
		defer conn.Close()
		wantEqual(t, "connection", r.good(replyOf(conn.QueryRowContext(unmarked, fastRead))).conn, 2)
	})
}

// oldConn has only the methods that every connection and statement must have.
type oldConn struct{ driver.Conn }

func (c oldConn) Prepare(query string) (driver.Stmt, error) {
	s, err := c.Conn.Prepare(query)
	return struct{ driver.Stmt }{s}, err
}

func TestOuterWrapperWithoutContexts(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		db := r.under(func(c driver.Conn) driver.Conn { return oldConn{c} })
		wantEqual(t, "arguments", r.good(replyOf(db.QueryRow(fastRead, 1, "a"))).args, "[1 a]")
		tx, err := db.Begin()
		noError(t, err)
		noError(t, errOf(tx.Exec("DELETE FROM t WHERE n = ?", 1)))
		noError(t, tx.Commit())
	})
}
