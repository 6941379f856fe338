package transactions

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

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
