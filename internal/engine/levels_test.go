package engine_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// levelOf finds out at which level a call runs, from the flights that it joins.
func levelOf(r *rig, ctx context.Context, text string) string {
	joins := func(between func()) bool {
		defer r.ForgetAll()
		first := r.read(allow(sc.Strict()))
		pass(ms)
		between()
		second := r.ask(ctx, text)
		r.check(second.wait().err)
		return first.wait().n == second.n
	}
	switch afterWrite, atAll := joins(r.write), joins(func() {}); {
	case afterWrite:
		return "relaxed"
	case atAll:
		return "default"
	}
	return "strict"
}

func options(opts ...sc.Option) []sc.Option { return opts }

func TestLevels(t *testing.T) {
	strict, relaxed := options(sc.Strict()), options(sc.Relaxed())
	for _, c := range []struct {
		name     string
		defaults []sc.Option
		ctx      context.Context
		comment  string
		want     string
	}{
		{"no option", nil, allow(), "", "default"},
		{"Strict", nil, allow(strict...), "", "strict"},
		{"Relaxed", nil, allow(relaxed...), "", "relaxed"},
		{"MaxAge", nil, allow(sc.MaxAge(sec)), "", "relaxed"},
		{"StaleWhileRevalidate", nil, allow(sc.StaleWhileRevalidate(sec)), "", "relaxed"},
		{"StaleIfError", nil, allow(sc.StaleIfError(sec)), "", "relaxed"},
		{"Strict beside MaxAge", nil, allow(sc.MaxAge(sec), sc.Strict()), "", "strict"},

		{"bare comment", nil, bg, "/* sqlcollapse */", "default"},
		{"strict", nil, bg, "/* sqlcollapse strict */", "strict"},
		{"relaxed", nil, bg, "/* sqlcollapse relaxed */", "relaxed"},
		{"max-age", nil, bg, "/* sqlcollapse max-age=1s */", "relaxed"},
		{"stale-while-revalidate", nil, bg, "/* sqlcollapse stale-while-revalidate=1s */", "relaxed"},
		{"stale-if-error", nil, bg, "/* sqlcollapse stale-if-error=1s */", "relaxed"},
		{"off", nil, allow(relaxed...), "/* sqlcollapse off */", "strict"},

		{"strict comment, Relaxed context", nil, allow(relaxed...), "/* sqlcollapse strict */", "strict"},
		{"relaxed comment, Strict context", nil, allow(strict...), "/* sqlcollapse relaxed */", "strict"},
		{"relaxed comment, plain context", nil, allow(), "/* sqlcollapse relaxed */", "relaxed"},
		{"bare comment, Relaxed context", nil, allow(relaxed...), "/* sqlcollapse */", "relaxed"},
		{"inner Relaxed", nil, sc.Allow(allow(strict...), relaxed...), "", "relaxed"},
		{"inner Allow with no option", nil, sc.Allow(allow(relaxed...)), "", "default"},

		{"Defaults for Allow", strict, allow(), "", "strict"},
		{"Defaults for a comment", relaxed, bg, "/* sqlcollapse */", "relaxed"},
		{"Defaults yield to the context", strict, allow(relaxed...), "", "relaxed"},
		{"Defaults yield to the comment", strict, bg, "/* sqlcollapse max-age=1s */", "relaxed"},
		{"Defaults mark nothing", relaxed, bg, "", "strict"},
	} {
		runCase(t, c.name, sc.Config{Defaults: c.defaults}, func(r *rig) {
			equal(r, "level", levelOf(r, c.ctx, c.comment+query), c.want)
		})
	}
}

func TestDurationsMerge(t *testing.T) {
	for _, c := range []struct {
		name     string
		defaults []sc.Option
		ctx      context.Context
		words    string
		want     time.Duration // for how long the call accepts a kept result
	}{
		{"comment", nil, bg, "max-age=2s", 2 * sec},
		{"shorter comment", nil, allow(sc.MaxAge(3 * sec)), "max-age=2s", 2 * sec},
		{"shorter context", nil, allow(sc.MaxAge(sec)), "max-age=2s", sec},
		{"zero is shorter", nil, allow(sc.MaxAge(0)), "max-age=2s", 0},
		{"twice in one Allow", nil, allow(sc.MaxAge(sec), sc.MaxAge(3*sec)), "", sec},
		{"one from each", nil, allow(sc.MaxAge(sec)), "stale-while-revalidate=3s", 4 * sec},
		{"Relaxed names no duration", nil, allow(sc.Relaxed()), "max-age=2s", 2 * sec},
		{"Strict takes nothing kept", nil, allow(sc.Strict()), "max-age=2s", 0},
		{"inner Allow", nil, sc.Allow(allow(sc.MaxAge(sec)), sc.MaxAge(3*sec)), "", 3 * sec},
		{"Defaults", options(sc.MaxAge(2 * sec)), bg, "", 2 * sec},
		{"Defaults are not merged", options(sc.MaxAge(2 * sec)), bg, "relaxed", 0},
		{"no option", nil, allow(), "", 0},
		{"Relaxed", nil, allow(sc.Relaxed()), "", 0},
		{"StaleIfError while all is well", nil, allow(sc.StaleIfError(time.Hour)), "", 0},
		{"negative", nil, allow(sc.MaxAge(-1)), "max-age=2s", 0},
		{"Bypass", nil, sc.Bypass(bg), "max-age=2s", 0},
	} {
		runCase(t, c.name, sc.Config{Defaults: c.defaults}, func(r *rig) {
			r.serve(taking(0))
			accepts := func(age time.Duration) bool {
				r.ForgetAll()
				kept := r.read(allow(sc.MaxAge(time.Hour))).wait()
				pass(age)
				return r.ask(c.ctx, "/* sqlcollapse "+c.words+" */"+query).wait().n == kept.n
			}
			if c.want > 0 && !accepts(c.want-1) {
				r.Errorf("a result just under %v old was not accepted", c.want)
			}
			if accepts(c.want) {
				r.Errorf("a result %v old was accepted", c.want)
			}
		})
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Each write lets a flight begin at the last moment before it takes effect. It runs on a sql.Conn that stays
// open, so that the end of the lease cannot make up for a missed write.
func TestDefaultLevelReadsTheWritesOfAConn(t *testing.T) {
	for name, write := range map[string]func(r *rig, c *sql.Conn, fly func()){
		"Exec": func(_ *rig, c *sql.Conn, fly func()) {
			fly()
			must(c.ExecContext(bg, update))
		},
		"failed Exec": func(r *rig, c *sql.Conn, fly func()) {
			fly()
			r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return nil, pgError("57014") }
			_, err := c.ExecContext(bg, update)
			equal(r, "error", err, error(pgError("57014")))
			r.fake.Handle = r.handle
		},
		"prepared": func(_ *rig, c *sql.Conn, fly func()) {
			s := must(c.PrepareContext(bg, update))
			defer s.Close()
			fly()
			must(s.Exec())
		},
		"RETURNING, at the close of its rows": func(r *rig, c *sql.Conn, fly func()) {
			rows := must(c.QueryContext(allow(), update+" RETURNING n"))
			fly()
			r.check(rows.Close())
		},
		"function that might write": func(r *rig, c *sql.Conn, fly func()) {
			rows := must(c.QueryContext(allow(), "VALUES (bump())"))
			fly()
			r.check(rows.Close())
		},
		"Commit": func(r *rig, c *sql.Conn, fly func()) {
			tx := must(c.BeginTx(bg, nil))
			must(tx.Exec(update))
			fly()
			r.check(tx.Commit())
		},
		"typed COMMIT": func(_ *rig, c *sql.Conn, fly func()) {
			must(c.ExecContext(bg, "BEGIN"))
			must(c.ExecContext(bg, update))
			fly()
			must(c.ExecContext(bg, "COMMIT"))
		},
		"end of the lease": func(r *rig, c *sql.Conn, fly func()) {
			must(c.ExecContext(bg, update))
			fly()
			r.check(c.Close())
		},
		"RawConn": func(r *rig, c *sql.Conn, fly func()) {
			r.check(c.Raw(func(dc any) error {
				_, err := sc.RawConn(bg, dc)
				fly()
				return err
			}))
		},
		"in ModeOff": func(r *rig, c *sql.Conn, fly func()) {
			fly()
			r.SetMode(sc.ModeOff)
			must(c.ExecContext(bg, update))
			r.SetMode(sc.ModeMarked)
		},
	} {
		runSQLCase(t, name, "sql.Conn", pooled(4), func(r *rig) {
			conn := must(r.sql.Conn(bg))
			defer conn.Close()
			var early *call
			write(r, conn, func() { early = r.read(allow()) })
			late := r.read(allow())
			early.gets(1)
			late.gets(2)
		})
	}
}

// Each write lets a flight begin at the last moment before it takes effect.
func TestDefaultLevelReadsItsWrites(t *testing.T) {
	// during has fly called while the database has the write, which then ends with err.
	during := func(r *rig, fly func(), err error) {
		r.fake.Handle = func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			if call.SQL != update {
				return r.handle(ctx, call)
			}
			fly()
			return nil, err
		}
	}
	for name, write := range map[string]func(r *rig, fly func()){
		"Exec": func(r *rig, fly func()) {
			during(r, fly, nil)
			r.write()
		},
		"failed Exec": func(r *rig, fly func()) {
			during(r, fly, pgError("57014"))
			_, err := r.db.Exec(update)
			equal(r, "the database's error", errors.Is(err, pgError("57014")), true)
		},
		"RETURNING, at the close of its rows": func(r *rig, fly func()) {
			rows := must(r.db.QueryContext(allow(), update+" RETURNING n"))
			fly()
			r.check(rows.Close())
		},
		"function that might write": func(r *rig, fly func()) {
			rows := must(r.db.QueryContext(allow(), "VALUES (bump())"))
			fly()
			r.check(rows.Close())
		},
		"Commit": func(r *rig, fly func()) {
			tx := must(r.db.Begin())
			must(tx.Exec(update))
			fly()
			r.check(tx.Commit())
		},
		"in ModeOff": func(r *rig, fly func()) {
			fly()
			r.SetMode(sc.ModeOff)
			r.write()
			r.SetMode(sc.ModeMarked)
		},
	} {
		runCase(t, name, pooled(4), func(r *rig) {
			var early *call
			write(r, func() { early = r.read(allow()) })
			late := r.read(allow())
			early.gets(1)
			late.gets(2)
		})
	}
}

func TestWhatIsNoWrite(t *testing.T) {
	joinsAfter := func(do func(*rig)) func(*rig) {
		return func(r *rig) {
			r.serve(taking(sec, took))
			r.read(allow())
			do(r)
			r.read(allow()).gets(1).as(sc.OutcomeShared)
		}
	}
	runSQL(t, "Prepare", pooled(4), joinsAfter(func(r *rig) { r.check(r.prepare(update).Close()) }))
	for name, do := range map[string]func(*rig){
		"Ping":          func(r *rig) { r.check(r.db.Ping()) },
		"unmarked read": func(r *rig) { r.ask(bg, byID, 1).gets(2) },
		"transaction that reads": func(r *rig) {
			tx := must(r.db.Begin())
			r.check(tx.QueryRow(query).Scan(new(int)))
			r.check(tx.Commit())
		},
		"write through another handle": func(r *rig) {
			other, _ := r.open(r, r.fake, sc.Config{})
			defer other.Close()
			must(other.Exec(update))
		},
	} {
		runCase(t, name, pooled(4), joinsAfter(do))
	}
}
