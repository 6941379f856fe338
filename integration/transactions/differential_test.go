package transactions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// statements have $1 for a number from 1 to 3. The reads come up most often.
var statements = []string{
	note, note, note, note, note, note,
	"SELECT tenant, version FROM notes WHERE id <= $1 ORDER BY id",
	"SELECT tenant, 6 / (id - 2) FROM notes WHERE id >= $1 ORDER BY id", // fails at id 2
	"SELECT tenant, missing FROM notes WHERE id = $1",
	note + " FOR UPDATE",
	"SELECT now() = transaction_timestamp(), $1::int",
	"SELECT current_setting('transaction_isolation'), $1::int",
	"UPDATE notes SET version = version + 1 WHERE id = $1",
	"UPDATE notes SET version = version + 1 WHERE id = $1 RETURNING tenant, version",
	"SELECT set_config('app.tenant', 't1', true), set_config('app.user', 'u', true)",
	"SET LOCAL app.tenant = 't2'",
	"SAVEPOINT a",
	"ROLLBACK TO a",
}

// play runs one seed's transactions, and returns all that a program could see of them.
func play(s *site, db *sql.DB, seed uint64) string {
	s.pg.Exec("UPDATE notes SET version = 0 WHERE version > 0")
	rng := rand.New(rand.NewPCG(seed, 0))
	var out strings.Builder
	for range 4 {
		ctx := s.marked()
		level := []sql.IsolationLevel{sql.LevelDefault, sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead}[rng.IntN(4)]
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level, ReadOnly: rng.IntN(8) == 0})
		s.must(err)
		_, err = tx.ExecContext(ctx, setTenant, fmt.Sprint("t", rng.IntN(3)))
		s.must(err)
		for failed, n := false, rng.IntN(7); n > 0; n-- {
			query := statements[rng.IntN(len(statements))]
			result, err := step(ctx, tx, query, 1+rng.IntN(3), rng.IntN(10), !s.bouncer)
			failed = failed || err != nil
			fmt.Fprintf(&out, "%s: %s %v\n", query, result, err)
			if rng.IntN(5) == 0 && !failed {
				s.pg.Exec("UPDATE notes SET version = version + 10 WHERE ctid IN (SELECT ctid FROM notes WHERE tenant < 't2' AND length(tenant) = 2 FOR UPDATE SKIP LOCKED)")
			}
		}
		fmt.Fprintln(&out, "end:", []func() error{tx.Commit, tx.Commit, tx.Rollback}[rng.IntN(3)]())
	}
	var table string
	s.must(s.pg.Admin.QueryRow("SELECT coalesce(string_agg(n::text, ' ' ORDER BY tenant, id), '') FROM notes n WHERE version > 0").Scan(&table))
	return out.String() + table
}

func step(ctx context.Context, tx *sql.Tx, query string, arg, how int, mayPrepare bool) (result string, err error) {
	var args []any
	if strings.Contains(query, "$1") {
		args = append(args, arg)
	}
	var rows *sql.Rows
	switch {
	case how == 0 || !strings.Contains(query, "SELECT") && !strings.Contains(query, "RETURNING"):
		res, err := tx.ExecContext(ctx, query, args...)
		if err != nil {
			return "", err
		}
		return fmt.Sprint(res.RowsAffected()), nil
	case how == 1:
		rows, err = tx.QueryContext(sqlcollapse.Bypass(ctx), query, args...)
	case how == 2 && mayPrepare:
		var stmt *sql.Stmt
		if stmt, err = tx.PrepareContext(ctx, query); err == nil {
			defer stmt.Close()
			rows, err = stmt.QueryContext(ctx, args...)
		}
	default:
		rows, err = tx.QueryContext(ctx, query, args...)
	}
	if err != nil {
		return "", err
	}
	defer rows.Close()
	for rows.Next() {
		var a, b string
		if err := rows.Scan(&a, &b); err != nil {
			return result, err
		}
		result += a + "," + b + " "
	}
	return result, rows.Err()
}

func TestRandomTransactionsAreAsOnTheBareDriver(t *testing.T) {
	eachSite(t, func(s *site) {
		bare := s.bare()
		db, c := s.wrapped(sqlcollapse.Config{})
		for seed := range uint64(rig.Heavy(200, 40)) {
			if want, got := play(s, bare, seed), play(s, db, seed); got != want {
				s.Fatalf("seed %d, wrapped:\n%s\n\nbare:\n%s", seed, got, want)
			}
		}
		if stats := c.Stats(); stats.Executions == 0 || stats.Failed == 0 {
			s.Errorf("a path was not taken: %+v", stats)
		}
	})
}

// The error reaches these transactions from another connection, on which their own has never begun.
func TestSharedFailureAbortsEachTransaction(t *testing.T) {
	const callers, failing = 4, "SELECT 1 / count(*) FILTER (WHERE false) FROM notes WHERE gate(1)"
	eachSite(t, func(s *site) {
		afterFailure := func(db *sql.DB, i int) string {
			ctx := s.marked(sqlcollapse.Relaxed())
			return fmt.Sprint(inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
				if err := tx.QueryRowContext(ctx, failing).Scan(new(int)); err == nil {
					return errors.New("the read did not fail")
				}
				switch i % 3 {
				case 0:
					_, err := tx.ExecContext(ctx, "UPDATE notes SET version = 1")
					return err
				case 1:
					return read(s.marked(sqlcollapse.MaxAge(time.Hour)), tx, "t1", note, 1)
				}
				return nil
			}))
		}
		db, c := s.wrapped(sqlcollapse.Config{})
		kept := s.marked(sqlcollapse.MaxAge(time.Hour))
		s.must(inTenant(kept, db, "t1", func(tx *sql.Tx) error { return read(kept, tx, "t1", note, 1) }))

		open := s.pg.Shut(1)
		crowd := rig.Go(s, callers, func(i int) string { return afterFailure(db, i) })
		rig.AwaitWaiters(s, c, callers)
		open()
		for i, got := range crowd.Wait() {
			if want := afterFailure(s.bare(), i); got != want || got == "<nil>" {
				s.Errorf("transaction %d ended in %s, and on the bare driver in %s", i, got, want)
			}
		}
	})
}

func TestFailedSetupLetsNothingRun(t *testing.T) {
	eachSite(t, func(s *site) {
		db, _ := s.wrapped(sqlcollapse.Config{})
		ctx := s.marked()
		err := inTenant(ctx, db, "t1", func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, "SET LOCAL ROLE nobody_at_all"); err != nil {
				return err
			}
			if err := read(ctx, tx, "t1", note, 1); err == nil || !strings.Contains(err.Error(), "nobody_at_all") {
				s.Errorf("the first read got %v", err)
			}
			if _, err := tx.ExecContext(ctx, "UPDATE notes SET version = 1"); err == nil {
				s.Error("a write ran")
			}
			return nil
		})
		if err == nil {
			s.Error("Commit succeeded")
		}
	})
}
