package adaptertest

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func (r *rig) prepare(query string) *sql.Stmt {
	r.t.Helper()
	stmt, err := r.Prepare(query)
	noError(r.t, err)
	return stmt
}

func askStmt(ctx context.Context, n int, stmt *sql.Stmt, args ...any) (wait func() []reply) {
	return launch(n, func(int) reply { return replyOf(stmt.QueryRowContext(ctx, args...)) })
}

func TestPreparedCallsShare(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		stmt, twin := r.prepare(slowRead), r.prepare(slowRead)
		wantEqual(t, "leases", r.connector.Stats().Pool.InUse, 0)
		wantEqual(t, "executions", runsOf(r.finish(askStmt(allowed, 50, stmt, 1), askStmt(allowed, 50, twin, 1))), 1)
		n := r.fake.Counts()
		wantEqual(t, "prepares and dials", [2]int{n.Prepares, n.Dials}, [2]int{2, 1})
	})
}

func TestWhenPreparedAndDirectCallsShare(t *testing.T) {
	for dialect, shared := range map[sqlcollapse.Dialect][2]bool{
		sqlcollapse.DialectPostgres: {true, true},
		sqlcollapse.DialectSQLite:   {true, true},
		sqlcollapse.DialectMySQL:    {false, false},
		sqlcollapse.DialectAuto:     {false, true},
	} {
		for i, args := range [][]any{nil, {1}} {
			inBubble(t, fmt.Sprintf("dialect %d with %d arguments", dialect, i), func(t *testing.T) {
				r := setup{}.open(t, sqlcollapse.Config{Dialect: dialect})
				replies := r.finish(askStmt(allowed, 1, r.prepare(slowRead), args...), r.askMany(allowed, 1, slowRead, args...))
				wantEqual(t, "shared", runsOf(replies) == 1, shared[i])
			})
		}
	}
}

func TestBadStatementFailsInPrepare(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnPrepare = func(context.Context, *fakedb.Conn, string) error { return errDriver }
		for range 2 {
			wantError(t, errOf(r.Prepare(fastRead)), errDriver)
		}
		wantEqual(t, "leases", r.connector.Stats().Pool.InUse, 0)
	})
}

func TestEachRealConnectionPreparesOnce(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.SetMaxIdleConns(3)
		stmt := r.prepare(slowRead)
		for range 3 {
			r.gate = fakedb.NewGate()
			wantEqual(t, "executions", runsOf(r.finish(askStmt(unmarked, 3, stmt))), 3)
			noError(t, errOf(stmt.Exec()))
		}
		wantEqual(t, "prepares", r.fake.Counts().Prepares, 3)
	})
}

func TestStatementIsPreparedAgainInAnotherSession(t *testing.T) {
	eachSetup(t, resetFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{Scope: sessionOf})
		r.hookSessions()
		stmt, err := r.PrepareContext(inSession(unmarked, "a"), fastRead)
		noError(t, err)
		for _, ctx := range []context.Context{allowed, unmarked} {
			for _, tenant := range []string{"a", "b"} {
				wantEqual(t, "prepared in", r.good(replyOf(stmt.QueryRowContext(inSession(ctx, tenant)))).preparedIn, tenant)
			}
		}
		wantEqual(t, "open statements", r.fake.Counts().OpenStmts, 1)
	})
}

// lib/pq's COPY begins in Prepare and reports its errors from Close.
func TestPinnedStatementReachesTheDriverAtOnce(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.prepare("COPY t FROM STDIN")
		tx, err := r.Begin()
		noError(t, err)
		stmt, err := tx.Prepare("COPY t FROM STDIN")
		noError(t, err)
		wantEqual(t, "prepares", r.fake.Counts().Prepares, 2)
		noError(t, errOf(stmt.Exec(1)))

		r.fake.OnStmtClose = func(*fakedb.Conn, string) error { return errDriver }
		wantError(t, stmt.Close(), errDriver)
		wantEqual(t, "open statements", r.fake.Counts().OpenStmts, 1)
		noError(t, tx.Commit())
	})
}

func TestStatementOutlivesTheTransactionThatPreparedIt(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		tx, err := r.Begin()
		noError(t, err)
		stmt := r.prepare(fastRead) // on another virtual connection
		wantEqual(t, "connection", r.good(replyOf(tx.Stmt(stmt).QueryRow())).conn, 1)
		noError(t, tx.Commit())
		r.good(replyOf(stmt.QueryRow()))
		r.good(replyOf(stmt.QueryRowContext(allowed)))
	})
}

func TestCloseReachesTheDriver(t *testing.T) {
	besideBare(t, sqlcollapse.Config{}, func(t *testing.T, r *rig) {
		noError(t, r.prepare(fastRead).Close())
		wantEqual(t, "open statements", r.fake.Counts().OpenStmts, 0)
	})
}

func TestFlightOutlivesItsStartersStatement(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		stmt := r.prepare(slowRead)
		ctx, leave := context.WithCancel(allowed)
		starter, other := askStmt(ctx, 1, stmt, 1), r.askMany(allowed, 1, slowRead, 1)
		leave()
		starter()
		noError(t, stmt.Close())
		wantEqual(t, "execution", r.finish(other)[0].run, 1)
		wantEqual(t, "open statements", r.fake.Counts().OpenStmts, 0)
	})
}

func TestRealStatementCountsTheArguments(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.NumInput = func(string) int { return 2 }
		stmt := r.prepare(fastRead)
		for _, ctx := range []context.Context{allowed, unmarked} {
			wantText(t, errOf(stmt.QueryContext(ctx, 1)), "sql: expected 2 arguments, got 1")
		}
	})
}

// If it did, the callers that come next would queue for a connection to prepare on, and miss the flight.
func TestWaiterThatGivesUpDoesNotSpoilTheStatement(t *testing.T) {
	for name, c := range map[string]struct {
		deadline time.Duration
		want     error
	}{
		"its deadline": {time.Millisecond, context.DeadlineExceeded},
		"MaxWait":      {time.Hour, sqlcollapse.ErrOverloaded},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{pool: sqlcollapse.Pool{MaxOpen: 1}}.open(t, sqlcollapse.Config{MaxWait: time.Second})
			stmt := r.prepare(slowRead)
			ctx, cancel := context.WithTimeout(allowed, c.deadline)
			defer cancel()
			starter := askStmt(allowed, 1, stmt)
			wantError(t, replyOf(stmt.QueryRowContext(ctx)).err, c.want)
			later := askStmt(allowed, 10, stmt)
			wantEqual(t, "Waiters", r.connector.Stats().Waiters, 11)
			wantEqual(t, "executions", runsOf(r.finish(starter, later)), 1)
		})
	}
}
