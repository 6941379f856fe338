package levels

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const (
	cached   = sc.OutcomeCached
	executed = sc.OutcomeExecuted
	edit     = "UPDATE notes SET body = 'edited' WHERE id = 1"
)

func TestOnlyAChangeToTheResultsRowsEvictsIt(t *testing.T) {
	eachFront(t, func(s *service) {
		strict := s.warm(s.note(1, sc.Strict()))
		s.pg.Exec("UPDATE notes SET body = 'edited' WHERE id = 2; UPDATE notes SET seen = 1")
		s.want("after other rows and columns", strict, "one", cached)
		s.pg.Exec(edit)
		s.want("after its own row", strict, "edited", executed)
		s.want("again", strict, "edited", cached)
		stats := s.Stats().Stream
		if !stats.Following || stats.Evictions != 1 || stats.Hits != 3 || !strings.Contains(s.last.Stream.DependsOn, "notes") {
			s.Errorf("got %+v and %+v", stats, s.last.Stream)
		}
	})
}

func TestEachLevelNeedsTheStreamToReachItsMoment(t *testing.T) {
	const setup = "SET LOCAL app.tenant = '1'"
	eachFront(t, func(s *service) {
		relaxed, plain := s.warm(s.note(1, sc.Relaxed())), s.warm(s.note(1))
		inTx := s.warm(s.call(sc.Allow(s.Context()), setup, byID, 1))
		ownWritesInTx := s.call(s.Context(), setup, "/* sqlcollapse own-writes */"+byID, 1)
		s.warm(ownWritesInTx)
		s.stream.freeze()

		s.pg.Exec(edit)
		s.want("no option, after another's write", plain, "one", cached)
		s.want("own-writes in a transaction", ownWritesInTx, "one", cached)
		s.want("no option in a transaction", inTx, "edited", executed)

		rig.Must(s, s.exec("UPDATE notes SET body = 'own' WHERE id = 1"))
		s.want("relaxed, after its own write", relaxed, "one", cached)
		s.want("no option, after its own write", plain, "own", executed)
		s.want("own-writes, after its own write", ownWritesInTx, "own", executed)
		s.want("strict", s.note(1, sc.Strict()), "own", executed)
	})
}

func TestAgeAnswersWhateverChanges(t *testing.T) {
	eachFront(t, func(s *service) {
		s.warm(s.note(1))
		s.want("after its age", s.note(1, sc.MaxAge(time.Nanosecond)), "one", cached)
		s.pg.Exec(edit)
		s.want("the stream has the change", s.note(2, sc.Strict()), "two", executed)
		s.warm(s.note(2, sc.Strict()))
		s.want("within its age", s.note(1, sc.MaxAge(time.Hour)), "one", cached)
		s.want("after its age and a change", s.note(1, sc.MaxAge(time.Nanosecond)), "edited", executed)
	})
}

// Under load some call always waits. If it ran the query again, it would replace the result under the next, for good.
func TestCallThatWaitsForTheStreamTakesANewerResult(t *testing.T) {
	eachFront(t, func(s *service) {
		strict := s.warm(s.note(1, sc.Strict()))
		replace := func() {
			s.Forget(s.Context(), byID, 1)
			s.want("the other call", strict, "one", executed)
		}
		s.stream.beforeWait.Store(&replace)
		s.want("the call that has waited", strict, "one", cached)
	})
}

func TestStaleIfErrorCountsFromWhenTheResultWasLastShownUnchanged(t *testing.T) {
	const window = 3 * time.Second
	eachFrontAt(t, func(s *service) string { return s.pg.DSN + "&lock_timeout=10" }, func(s *service) {
		lenient := s.warm(s.note(1, sc.StaleIfError(window)))
		time.Sleep(window)
		s.want("older than the window", s.note(1, sc.Strict()), "one", cached)
		s.pg.Exec(edit)
		s.warm(s.note(2, sc.Strict())) // the stream then has the change
		s.pg.Lock("LOCK notes")
		s.want("when the query times out", lenient, "one", sc.OutcomeStale)
	})
}

func TestTagsAndForgetStillEvict(t *testing.T) {
	eachFront(t, func(s *service) {
		tagged := s.warm(s.call(s.Context(), "", "/* sqlcollapse own-writes tag=note:$1 */"+byID, 1))
		rig.Must(s, s.ForgetTags(s.Context(), "note:1"))
		s.want("after its tag", tagged, "one", executed)
		s.want("again", tagged, "one", cached)
		s.Forget(s.Context(), byID, 1)
		s.want("after Forget", tagged, "one", executed)
	})
}

func TestHandlesOwnMigrationHoldsAtOnce(t *testing.T) {
	eachFront(t, func(s *service) {
		relaxed := s.warm(s.call(sc.Allow(s.Context(), sc.Relaxed()), "", "SELECT body FROM shown WHERE id = 1"))
		s.stream.freeze()
		rig.Must(s, s.exec("CREATE OR REPLACE VIEW shown AS SELECT id, upper(body) AS body FROM notes"))
		s.want("after the migration", relaxed, "ONE", executed)
	})
}

func TestHandleOutlivesItsStream(t *testing.T) {
	eachFront(t, func(s *service) {
		relaxed := s.warm(s.note(1, sc.Relaxed()))
		rig.Must(s, s.wal.Close())
		s.pg.Exec(edit)
		s.want("after Close", relaxed, "edited", executed)
	})
}

func TestEachSearchPathHasItsOwnPlan(t *testing.T) {
	eachFront(t, func(s *service) {
		s.warm(s.call(sc.Allow(s.Context()), "SET LOCAL search_path = public", byID, 1))
		other := s.warm(s.call(sc.Allow(s.Context()), "SET LOCAL search_path = other", byID, 1))
		s.pg.Exec(edit)
		s.want("after the first schema's row", other, "other", cached)
		s.pg.Exec("UPDATE other.notes SET body = 'new'")
		s.want("after its own row", other, "new", executed)
	})
}

func TestQuotedSearchPathHasItsOwnPlan(t *testing.T) {
	eachFront(t, func(s *service) {
		s.warm(s.call(sc.Allow(s.Context()), "SELECT set_config('search_path', 'Other', true)", byID, 1))
		quoted := s.warm(s.call(sc.Allow(s.Context()), "SET LOCAL search_path = 'Other'", byID, 1))
		s.pg.Exec(edit)
		s.want("after its own row", quoted, "edited", executed)
	})
}

func (s *service) wantNeverCached(c call, why string) {
	s.Helper()
	rig.Await(s, "the reason is given", true, func() bool {
		c()
		return strings.Contains(s.last.Stream.NotCached, why)
	})
	for range 20 {
		if c(); s.last.Outcome != executed {
			s.Fatalf("a call was %s", s.last.Outcome)
		}
	}
}

func TestSetOnAPooledConnectionEndsCaching(t *testing.T) {
	eachFront(t, func(s *service) {
		plain := s.warm(s.note(1))
		rig.Must(s, s.exec("SET search_path = other"))
		s.wantNeverCached(plain, "SET")
	})
}

func TestArgumentThatMayBeTheTimeIsNotCached(t *testing.T) {
	eachFront(t, func(s *service) {
		const query = "SELECT body FROM notes WHERE id = 1 AND $1::text <> ''"
		s.warm(s.call(sc.Allow(s.Context()), "", query, "2030-01-01"))
		s.wantNeverCached(s.call(sc.Allow(s.Context()), "", query, "Today"), "time")
	})
}

func TestSettingThatMayBeTheTimeIsNotCached(t *testing.T) {
	eachFront(t, func(s *service) {
		const query = "SELECT current_setting('app.as_of')::timestamptz::text FROM notes WHERE id = 1"
		s.warm(s.call(sc.Allow(s.Context()), "SET LOCAL app.as_of = '2030-01-01'", query))
		asOfNow := s.call(sc.Allow(s.Context()), "SET LOCAL app.as_of = 'now'", query)
		for range 20 {
			asOfNow()
			if s.last.Outcome != sc.OutcomeBypassed || s.last.Detail != "transaction's clock" {
				s.Fatalf("a call was %s: %s", s.last.Outcome, s.last.Detail)
			}
		}
	})
}

func TestHookThatReadsTheContextEndsCaching(t *testing.T) {
	t.Parallel()
	type tenantKey struct{}
	s := newService(t)
	s.open(onPgx(func(cfg *pgxpool.Config) {
		cfg.BeforeAcquire = func(ctx context.Context, _ *pgx.Conn) bool { //nolint:staticcheck // All that an older pgx has.
			_ = ctx.Value(tenantKey{})
			return true
		}
	}), s.pg.DSN)
	s.wantNeverCached(s.call(sc.Allow(context.WithValue(s.Context(), tenantKey{}, 1)), "", byID, 1), "context")
}

func TestHandleOnAnotherDatabaseCachesNothing(t *testing.T) {
	t.Parallel()
	for _, open := range []opener{onSQL("pgx", 0), onPgx(func(*pgxpool.Config) {})} {
		s := newService(t)
		s.open(open, rig.At(t, testserver.LogicalPostgres(t), schema).DSN)
		s.wantNeverCached(s.note(1), "another server or database")
		if stats := s.Stats().Stream; stats.Following || stats.Problem == "" {
			t.Errorf("got %+v", stats)
		}
	}
}

func TestChangesNeedsPostgresAndAStream(t *testing.T) {
	for want, cfg := range map[string]sc.Config{
		"nil pointer":      {Changes: (*freezer)(nil)},
		"needs PostgreSQL": {Changes: new(freezer), Dialect: sc.DialectMySQL},
	} {
		if _, err := sc.Open("pgx", "", cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
