package debugpage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

// outline has a line for each step, and one for the end of each of its pastes.
func outline(steps []step) string {
	var b strings.Builder
	for _, s := range steps {
		fmt.Fprintf(&b, "\n%s: %s. %s Up to %v old.", s.Kind, s.Title, s.Gain, s.MayBeOld)
		for _, p := range s.Pastes {
			fmt.Fprintf(&b, "\n\t%s: %s", cmp.Or(p.Name, "Go"), strings.ReplaceAll(strings.Replace(p.Text, openStream, "stream; ", 1), "\n", "; "))
		}
	}
	return b.String()
}

func TestStepsComeLargestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.answerAs("replica", "read committed", "true")
		s.observe()
		wantPrinted(t, outline(s.report(t, "").Next), `
age: Cache Dashboard for 10 seconds, if old rows will do. Saves 54% of the database time, and 9% of all reads. Up to 10s old.
	Dashboard: /* sqlcollapse max-age=10s */
stream: Turn on the change stream, and leave ModeObserve. Saves up to 43% of the database time, and 56% of all reads. Up to 1s old.
	Go: stream; cfg.Mode = sqlcollapse.ModeAll; cfg.ShareInTx = true`)
		wantPrinted(t, outline(s.report(t, "&stream=no").Next), `
age: Cache Dashboard for 10 seconds, if old rows will do. Saves 54% of the database time, and 9% of all reads. Up to 10s old.
	Dashboard: /* sqlcollapse max-age=10s */
age: Cache ListFlags for 1 second, if old rows will do. Saves 7% of the database time, and 26% of all reads. Up to 1s old.
	ListFlags: /* sqlcollapse max-age=1s */
tags: Cache GetUser for 1 minute, and let these writes evict it. Saves 7% of the database time, and 17% of all reads. Up to 1m0s old.
	GetUser: /* sqlcollapse max-age=1m tag=users */
	RenameUser: /* sqlcollapse tag=users */
mode: Leave ModeObserve. By itself it saves 0% of all reads. Up to 0s old.
	Go: cfg.Mode = sqlcollapse.ModeAll; cfg.ShareInTx = true`)
		s.wantText(t, "has wal_level=replica", "It takes effect with step 2. Without this step its rows stay fresh", "after the first word of the SQL", "Its rows can then be 10 seconds old", "not: set ShareInTx")
	})
}

func TestEachMarkHasItsOwnSaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.observe()
		r := s.report(t, "")
		wantPrinted(t, strings.Join(r.Obstacles, "\n"), `68% of reads are in transactions: set ShareInTx.
28% of reads do not repeat, because argument 1 (int64) differs each time.
3% of reads call a function that might write: list the function in ReadOnlyFuncs, if it only reads.`)

		// The same traffic with each offer pasted shows what that really saves.
		for _, row := range r.Statements {
			for _, offer := range row.Offers {
				marked := openShopWith(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres, Mode: sqlcollapse.ModeAll, ShareInTx: true})
				marked.pastes = offer.Pastes
				marked.traffic()
				after := marked.report(t, "").Total.Cached
				if after*10 < offer.SavesCalls*9 || after*9 > offer.SavesCalls*10 {
					t.Errorf("%s: it promises %d calls, and saves %d", offer.Title, offer.SavesCalls, after)
				}
				if offer.Kind == stepAge && (row.Mark != offer.Pastes[0].Text || row.CouldSaveCalls != offer.SavesCalls) {
					t.Errorf("%s: Mark is %s, and saves %d calls", offer.Title, row.Mark, row.CouldSaveCalls)
				}
				if !strings.Contains(offer.Caution, inWords(offer.MayBeOld)+" old") {
					t.Errorf("%s: the caution is %q", offer.Title, offer.Caution)
				}
			}
		}
	})
}

func TestStreamIsOfferedOnlyWhereItCanRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		standby, mysql := openShop(t), openShopWith(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectMySQL})
		standby.answerAs("logical", "read committed", "false")
		for _, s := range []*shop{standby, mysql} {
			s.observe()
			s.wantText(t, "Leave ModeObserve", "not: change stream")
		}
		mysql.wantText(t, "not: ShareInTx")
	})
}

// Anywhere else than on PostgreSQL, a Config with ShareInTx is refused.
func TestReadInAndOutsideTransactions(t *testing.T) {
	for dialect, want := range map[sqlcollapse.Dialect]string{
		sqlcollapse.DialectPostgres: shareAll + shareInTx,
		sqlcollapse.DialectMySQL:    shareAll,
		sqlcollapse.DialectSQLite:   shareAll,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := openShopWith(t, sqlcollapse.Config{Dialect: dialect, Mode: sqlcollapse.ModeObserve})
			s.bursts(10, 5, ms, flags)
			s.visit(0, ms, flags)
			next := s.report(t, "&stream=no").Next
			leave := next[slices.IndexFunc(next, func(s step) bool { return s.Kind == stepMode })]
			wantPrinted(t, leave.Pastes[0].Text, want)
			wantPrinted(t, leave.SavesCalls, "40")
		})
	}
}

func TestNoAgeIsOfferedWhereItWouldNotApply(t *testing.T) {
	for name, c := range map[string]struct {
		mark   string
		opts   []sqlcollapse.Option
		offers int
	}{
		"strict":     {mark: "/* sqlcollapse strict */"},
		"own-writes": {mark: "/* sqlcollapse own-writes */"},
		"Strict":     {opts: []sqlcollapse.Option{sqlcollapse.Strict()}},
		"no age":     {opts: []sqlcollapse.Option{sqlcollapse.MaxAge(0)}},
		"relaxed":    {mark: "/* sqlcollapse relaxed */", offers: 2},
		"by default": {offers: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := openShopWith(t, sqlcollapse.Config{
				Dialect: sqlcollapse.DialectPostgres, Mode: sqlcollapse.ModeObserve, Defaults: []sqlcollapse.Option{sqlcollapse.Strict()},
			})
			_, _ = s.db.Exec("DELETE FROM flags")
			s.bursts(100, 1, ms, flags+c.mark, c.opts...)
			if offers := s.report(t, "").Statements[0].Offers; len(offers) != c.offers {
				t.Errorf("%s: got %s", name, outline(offers))
			}
			s.wantText(t, "The stream saves up to 99% of calls")
		})
	}
}

func TestTagsSayWhichWritesShowLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShopWith(t, sqlcollapse.Config{
			Dialect: sqlcollapse.DialectMySQL, Mode: sqlcollapse.ModeObserve, Fleet: new(fakefleet.Server).Member(),
		})
		_, _ = s.db.Exec("DELETE FROM flags")
		_, _ = s.db.Exec("CALL renew_flags()")
		s.bursts(30, 1, ms, flags)
		s.wantText(t, "These writes show at once on the instance that makes them, and within a second on the others.", "a procedure")
	})
}

// The driver writes the SQL of a COPY, so there is none to paste a comment into.
func TestCopyIsTaggedByItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		_, _ = s.db.Exec(`COPY "flags" FROM STDIN`)
		s.bursts(30, 1, ms, flags)
		wantPrinted(t, s.report(t, "").Statements[0].Offers[0].Pastes[1].Text, `ctx = sqlcollapse.WithTags(ctx, "flags")`)
	})
}

func TestCureThatChangesRowsSaysSo(t *testing.T) {
	type TimesheetID string
	synctest.Test(t, func(t *testing.T) {
		s := openShopWith(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectMySQL, Mode: sqlcollapse.ModeAll})
		for i := range 100 {
			_ = s.db.QueryRow("SELECT 1 FROM sessions WHERE expires > ?", time.Now()).Scan(new(any))
			s.visit(0, ms, user, i)
		}
		s.wantText(t, "Round the time", "a row that has expired since", "Read on the pool", "sees neither the transaction's writes")
		s.reset()
		s.bursts(5, 1, ms, "SELECT /* sqlcollapse tag=flags */ name FROM flags")
		s.wantText(t, "Set max-age", "can then be as old as the age")
	})
	wantPrinted(t, cureFor(fmt.Sprintf("argument 1 (%T)", TimesheetID(""))), "")
}

func TestStricterDefaultIsolationIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.answerAs("logical", "serializable", "true")
		s.observe()
		s.wantText(t, "default isolation level is serializable", "not: wal_level")
	})
}

func TestLeavingObserveAnnouncesAgesThatReadsAlreadyHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		s.bursts(30, 1, ms, flags, sqlcollapse.MaxAge(time.Minute), sqlcollapse.StaleWhileRevalidate(4*time.Minute))
		for _, query := range []string{"", "&stream=no"} {
			next := s.report(t, query).Next
			if len(next) != 1 || next[0].MayBeOld != 5*time.Minute || !strings.HasSuffix(next[0].Caution, "5 minutes old: ListFlags.") {
				t.Errorf("got %+v", next)
			}
		}
	})
}

func TestTagsGoOnEveryWriteToEveryTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShopWith(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectMySQL})
		s.connector.SetMode(sqlcollapse.ModeObserve)
		write := func(query string) { _, _ = s.db.ExecContext(sqlcollapse.Bypass(t.Context()), query) }
		write("-- name: Drop :exec\r\ndelete from Teams where id=1;")
		write("-- name: Add :exec\nINSERT INTO users VALUES (1)")
		write("-- name: Log :exec\nINSERT INTO log SELECT id FROM users")
		s.bursts(30, 1, ms, "-- name: List :many\nSELECT * FROM users JOIN teams USING (team) JOIN plans USING (plan)")
		wantPrinted(t, outline(s.report(t, "").Next[:1]), `
tags: Cache List for 1 second, and let these writes evict it. Saves 97% of all reads. Up to 1s old.
	List: /* sqlcollapse max-age=1s tag=teams tag=users */
	Add: /* sqlcollapse tag=users */
	Drop: /* sqlcollapse tag=teams */`)
		s.wantText(t, "another pool or instance, another program, a trigger, a cascade", "Drop delete from Teams where id=? teams 1 none")

		// With more writes than it can list, the page could not offer them all.
		for i := range maxWrites {
			write(fmt.Sprint("UPDATE t", i, " SET a = 1"))
		}
		s.wantText(t, "not: tag=", "but only the first 200")
	})
}

func TestWhatDiffersEachTimeIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		for i := range 100 {
			s.visit(0, ms, dashboard+" HAVING max(at) < $1", time.Now())
			s.visit(0, ms, user, i%80)
			s.bursts(1, 1, ms, fmt.Sprint(flags, " /* request ", i, " */"))
		}
		s.wantText(t, "Round the time, with Truncate", "because argument 1 (time.Time) differs each time: Dashboard.",
			"because a comment differs each time: ListFlags.", "not: (int")
	})
}

func TestMistakesAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		s.bursts(5, 1, ms, "SELECT /* sqlcollapse maxage=1m */ 1")
		s.bursts(5, 1, ms, "SELECT stars FROM reviews")
		s.wantText(t, "Correct the mark", "maxage has to be spelt max-age", "Every call failed.", "not: would save little")
	})
}

func TestAgeThatAnOptionOverridesIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		const tagged = "SELECT /* sqlcollapse max-age=1m tag=flags */ name FROM flags"
		s.bursts(5, 1, ms, tagged)
		s.wantText(t, "What to do next Nothing.")
		s.bursts(5, 1, ms, tagged, sqlcollapse.OwnWrites())
		s.wantText(t, "What to do next Set max-age, and leave Strict and OwnWrites off the context")
	})
}

func TestNoAgeIsListedWhereTheStreamSavesNearlyAsMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.connector.SetMode(sqlcollapse.ModeObserve)
		s.bursts(100, 1, 400*ms, dashboard) // its rows change after five calls
		s.wantText(t, "The stream saves up to 79% of calls", "An age of 10 seconds saves 96%", "not: Cache Dashboard")
	})
}

// A told is a Source that has the Stats of a change stream.
type told struct {
	Source
	stream sqlcollapse.StreamStats
}

func (s *told) Stats() sqlcollapse.Stats { return sqlcollapse.Stats{Stream: s.stream} }

const alter = "ALTER TABLE public.users REPLICA IDENTITY FULL;"

// stream gives the page the events of a handle with a change stream.
func (s *shop) stream() {
	s.connector.SetMode(sqlcollapse.ModeAll)
	source := &told{Source: s.connector}
	h := Handler(source).(*handler)
	s.page = h
	source.stream = sqlcollapse.StreamStats{Enabled: true, Following: true, Lag: 12 * ms, Hits: 900, Evictions: 95, Rows: 140}
	for name, read := range map[string]struct {
		hits   int
		stream sqlcollapse.StreamEvent
	}{
		"ListFlags": {900, sqlcollapse.StreamEvent{DependsOn: "all of flags"}},
		"GetTeam":   {0, sqlcollapse.StreamEvent{DependsOn: "users where team = $1", EvictedBy: "users", Remedy: alter}},
		"Totals":    {0, sqlcollapse.StreamEvent{DependsOn: "all of orders", EvictedBy: "orders"}},
		"Recent":    {0, sqlcollapse.StreamEvent{NotCached: "it reads the clock"}},
	} {
		for i := range read.hits + 100 {
			event := sqlcollapse.Event{Name: name, Statement: "SELECT ?", Outcome: sqlcollapse.OutcomeCached, Stream: read.stream}
			if i < 100 {
				event.Outcome = sqlcollapse.OutcomeExecuted
				event.Execution = ms
			}
			h.table.record(context.Background(), event)
		}
	}
}

func TestStreamIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.stream()
		s.wantText(t, "Change stream running Its lag, at most 12.0 ms", "Depends on all of flags", "does not cache it: it reads the clock",
			"Let writes to users evict less", alter+" Copy", "Writes to users keep evicting it. What would help", "Writes to orders keep evicting it. No ALTER would help.")

		source := s.page.(*handler).source.(*told)
		source.stream = sqlcollapse.StreamStats{Enabled: true, Problem: "there is no publication", Remedy: "CREATE PUBLICATION sqlcollapse"}
		s.wantText(t, "What to do next Get the change stream running", "There is no publication.", "CREATE PUBLICATION sqlcollapse Copy",
			"Change stream stopped", "not: Its lag")
	})
}

func TestMissedEvictionComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		name := "Ann"
		s.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return fakedb.Row(name), nil }
		s.pastes = []paste{{Text: "/* sqlcollapse max-age=1s tag=user:$1 */", identity: identity{Name: "GetUser"}}}
		for i := range 3 {
			if err := s.db.QueryRow(s.pasted(user), 1).Scan(new(any)); err != nil {
				t.Fatal(err)
			}
			_, _ = s.db.Exec(rename, 1, "new")
			name = fmt.Sprint("name ", i)
			time.Sleep(5 * time.Second)
		}
		s.wantText(t, "What to do next Callers may have got old rows from GetUser", "Its tags: user:$1.", "The write RenameUser may be why: it has no tag.")
		s.reset()
		s.wantText(t, "not: old rows")
	})
}
