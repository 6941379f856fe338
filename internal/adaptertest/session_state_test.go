package adaptertest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// Statements can leave a transaction or a setting behind in a pooled connection, and with a pool of one programs
// rely on that.
func TestKeptResultsFollowWhatStatementsLeaveInTheSession(t *testing.T) {
	const (
		mysql  = sqlcollapse.DialectMySQL
		pg     = sqlcollapse.DialectPostgres
		sqlite = sqlcollapse.DialectSQLite
	)
	for _, c := range []struct {
		dialect sqlcollapse.Dialect
		script  string // statements, and after each the executions that two reads get
	}{
		{sqlite, "BEGIN IMMEDIATE 2 3 | UPDATE t SET n = 0 4 5 | ROLLBACK 6 6"},
		{sqlite, "begin; 2 3 | END 1 1"},
		{sqlite, "SAVEPOINT a 2 3 | SAVEPOINT b 4 5 | RELEASE b 6 7 | ROLLBACK TO a 8 9 | RELEASE a 1 1"},
		{sqlite, "BEGIN; UPDATE t SET n = 0; COMMIT 1 1"},
		{sqlite, "ATTACH 'b' AS b 2 2 | CREATE TEMP TABLE t (n) 3 3"},
		{mysql, "USE b 2 2 | USE a 3 3"},
		{mysql, "SET autocommit = 0 2 3 | COMMIT 4 5 | SET autocommit = 1 1 1"},
		{mysql, "UPDATE t SET n = 0 1 1 | ROLLBACK 2 2"}, // autocommit may be off by the DSN
		{pg, "SET search_path = b 2 2 | RESET search_path 3 3"},
		{pg, "SELECT set_config('app.tenant', 'b', false) 2 2 | DISCARD ALL 3 3"},
		{pg, "SET statement_timeout = '1s' 1 1 | SET LOCAL ROLE b 1 1 | RESET ALL 1 1"},
	} {
		for maxOpen := range 2 {
			inBubble(t, fmt.Sprint(c.script, "/MaxOpen=", maxOpen), func(t *testing.T) {
				r := setup{pool: sqlcollapse.Pool{MaxOpen: maxOpen}}.open(t, sqlcollapse.Config{Dialect: c.dialect})
				r.SetMaxOpenConns(1 - maxOpen)
				r.good(r.ask(keeping, fastRead))
				for step := range strings.SplitSeq(c.script, " | ") {
					statement, want := step[:len(step)-4], step[len(step)-3:]
					noError(t, errOf(r.Exec(statement)))
					r.runs.Add(-1)
					wantEqual(t, "after "+statement, fmt.Sprint(r.good(r.ask(keeping, fastRead)).run, r.good(r.ask(keeping, fastRead)).run), want)
				}
			})
		}
	}
}

func TestSettingThatIsResetBeforeTheConnClosesEvictsNothing(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, postgres)
		first := r.good(r.ask(keeping, fastRead))
		conn := r.checkOut(unmarked)
		for _, statement := range []string{"SET app.tenant = 'a'", "BEGIN", "ROLLBACK", "RESET app.tenant"} {
			noError(t, errOf(conn.ExecContext(unmarked, statement)))
		}
		noError(t, conn.Close())
		wantEqual(t, "execution", r.good(r.ask(keeping, fastRead)).run, first.run)
	})
}

func TestResultOfAChangedSessionEndsWithItsConnection(t *testing.T) {
	inBubble(t, "MaxLifetime", func(t *testing.T) {
		const flags = "/* sqlcollapse global */ SELECT name FROM flags"
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 1, MaxLifetime: time.Minute}}.open(t, postgres)
		global := r.good(r.ask(keeping, flags))
		noError(t, errOf(r.Exec("SET search_path = b")))
		wantEqual(t, "connection", r.good(r.ask(keeping, fastRead)).conn, 1)
		time.Sleep(2 * time.Minute)
		wantEqual(t, "connection", r.good(r.ask(keeping, fastRead)).conn, 2)
		wantEqual(t, "execution of a global statement", r.good(r.ask(keeping, flags)).run, global.run)
	})
}

func TestFlightThatMeetsAnOpenTransactionIsNotShared(t *testing.T) {
	inBubble(t, "it queued before BEGIN ended", func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 1}}.open(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectSQLite})
		begin := launch(1, func(int) error { return errOf(r.Exec("BEGIN /* slow */")) })
		wantEqual(t, "executions", runsOf(r.finish(r.askMany(keeping, 3, fastRead))), 3)
		noError(t, begin()[0])
		wantEqual(t, "CacheBytes", r.connector.Stats().CacheBytes, 0)
	})
}
