package engine_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
	"github.com/sqlcollapse/sqlcollapse/internal/fakepg"
)

func (r *rig) exec(ctx context.Context, text string, args ...any) {
	r.Helper()
	_, err := r.db.ExecContext(ctx, text, args...)
	r.check(err)
}

// evicts reports whether a kept result of taggedRead, for id, is gone after write.
func (r *rig) evicts(id any, write func()) bool {
	r.Helper()
	r.check(r.ask(bg, taggedRead, id).wait().err)
	write()
	return r.ask(bg, taggedRead, id).wait().event.Outcome != sc.OutcomeCached
}

func TestWhatForgetsATag(t *testing.T) {
	user7 := sc.WithTags(bg, "user:7")
	inTx := func(end func(*transaction) error) func(*rig) {
		return func(r *rig) {
			tx, err := r.db.Begin()
			r.check(err)
			_, err = tx.Exec(taggedWrite, 7)
			r.check(err)
			r.ask(bg, taggedRead, 7).as(sc.OutcomeCached)
			_ = end(tx) // one case makes it fail
		}
	}
	commit := func(tx *transaction) error { return tx.Commit() }
	rollback := func(tx *transaction) error { return tx.Rollback() }
	for name, c := range map[string]struct {
		write  func(*rig)
		evicts bool
	}{
		"the comment":      {func(r *rig) { r.exec(bg, taggedWrite, 7) }, true},
		"another argument": {func(r *rig) { r.exec(bg, taggedWrite, 70) }, false},
		"a pointer":        {func(r *rig) { r.exec(bg, taggedWrite, &[]int64{7}[0]) }, true},
		"a string":         {func(r *rig) { r.exec(bg, taggedWrite, "7") }, true},
		"a Valuer":         {func(r *rig) { r.exec(bg, taggedWrite, sql.NullInt32{Int32: 7, Valid: true}) }, true},
		"the second of two": {func(r *rig) {
			r.exec(bg, "UPDATE t SET n = $1 WHERE id = $2 /* SQLCOLLAPSE tag=a TAG=user:$2 */;", 1, 7)
		}, true},
		"the context":   {func(r *rig) { r.exec(sc.WithTags(user7, "more"), update) }, true},
		"another scope": {func(r *rig) { r.exec(sc.WithScope(user7, "b"), update) }, true},
		"under Bypass":  {func(r *rig) { r.exec(sc.Bypass(user7), update) }, true},
		"no tag":        {func(r *rig) { r.write() }, false},
		"a read":        {func(r *rig) { r.read(user7).wait() }, false},
		"ForgetTags":    {func(r *rig) { r.check(r.ForgetTags(bg, "a", "user:7")) }, true},
		"RETURNING":     {func(r *rig) { r.ask(bg, taggedWrite+" RETURNING n", 7).wait() }, true},
		"a function":    {func(r *rig) { r.ask(bg, "/* sqlcollapse tag=user:$1 */ SELECT rename($1)", 7).as(sc.OutcomeBypassed) }, true},
		"a write that fails": {func(r *rig) {
			handle := r.fake.Handle
			r.fake.Handle = func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return nil, shutdown }
			_, _ = r.db.Exec(taggedWrite, 7)
			r.fake.Handle = handle
		}, true},
		"a commit":   {inTx(commit), true},
		"a rollback": {inTx(rollback), false},
		"a commit that fails": {func(r *rig) {
			r.fake.OnCommit = func(*fakedb.Conn) error { return shutdown }
			inTx(commit)(r)
		}, true},
		"a million other tags": {func(r *rig) {
			for i := range sized(1_000_000, 40_000) {
				r.check(r.ForgetTags(bg, strconv.Itoa(i)))
			}
		}, false},
	} {
		runCase(t, name, pooled(4), func(r *rig) { equal(r, "evicted", r.evicts(7, func() { c.write(r) }), c.evicts) })
	}
	runSQL(t, "a prepared write", pooled(4), func(r *rig) {
		equal(r, "evicted", r.evicts(7, func() { must(r.prepare(taggedWrite).Exec(7)) }), true)
	})
	runSQL(t, "a typed COMMIT on a sql.Conn", pooled(4), func(r *rig) {
		equal(r, "evicted", r.evicts(7, func() {
			conn := must(r.sql.Conn(bg))
			defer conn.Close()
			for _, text := range []string{"BEGIN", update, "COMMIT"} {
				r.ask(bg, taggedRead, 7).wait()
				must(conn.ExecContext(map[bool]context.Context{true: user7, false: bg}[text == update], text))
			}
		}), true)
	})
}

func TestUUIDMakesItsUsualText(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.fake.CheckArg = acceptAll
		id := [16]byte{0: 0xab, 15: 1}
		equal(r, "evicted", r.evicts(id, func() { r.check(r.ForgetTags(bg, "user:ab000000-0000-0000-0000-000000000001")) }), true)
	})
}

func TestReadGoesByItsOwnTags(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.read(keeping()).gets(1)
		r.check(r.ForgetTags(bg, "a"))
		r.read(sc.WithTags(keeping(), "b")).gets(1)
		r.read(sc.WithTags(keeping(), "b", "a")).gets(2)
	})
}

func TestTagsThatCannotBeHad(t *testing.T) {
	many := make([]string, 1025)
	for i := range many {
		many[i] = strconv.Itoa(i)
	}
	for _, c := range []struct {
		ctx         context.Context
		words, says string
		arg         any
	}{
		{bg, "tag=", "malformed tag=", 1},
		{bg, "tag=user:$", "malformed tag=", 1},
		{bg, "tag=user:$2", "a tag has $2, but there are 1 arguments", 1},
		{bg, "tag=user:$1", "$1 is NULL or a float64", 1.5},
		{bg, "tag=user:$1", "more than 1024 bytes", strings.Repeat("x", 1024)},
		{sc.WithTags(bg, strings.Repeat("x", 1025)), "", "more than 1024 bytes", 1},
		{sc.WithTags(bg, many...), "", "more than 1024 tags", 1},
	} {
		runLogged(t, sc.Config{}, func(r *rig, log *strings.Builder) {
			comment := "/* sqlcollapse max-age=1h " + c.words + " */ "
			for range 2 {
				r.ask(c.ctx, comment+byID, c.arg).because(sc.ReasonBadTag)
				equal(r, "evicted", r.evicts(7, func() { r.exec(c.ctx, comment+update+" WHERE id = $1", c.arg) }), true)
			}
			equal(r, "warnings that say "+c.says+", in "+log.String(), strings.Count(log.String(), c.says), 2)
		})
	}
}

func TestLocalStaysOutOfTheFleet(t *testing.T) {
	runInFleet(t, func(r *rig, server *fakefleet.Server) {
		other, c := r.open(r, r.fake, sc.Config{Fleet: server.Member()})
		defer other.Close()
		for i, read := range []func(*database) firstRow{
			func(db *database) firstRow { return db.QueryRowContext(allow(sc.Local()), taggedRead, 1) },
			func(db *database) firstRow { return db.QueryRow("/* sqlcollapse local */"+taggedRead, 2) },
		} {
			var runs [4]int
			for j, db := range []*database{r.db, other, r.db, r.db} {
				if j == 3 {
					r.check(c.ForgetTags(bg, fmt.Sprint("user:", i+1)))
					pass(ms)
				}
				r.check(read(db).Scan(&runs[j]))
			}
			equal(r, "executions", runs, [4]int{3*i + 1, 3*i + 2, 3*i + 1, 3*i + 3})
		}
	})
}

func TestFleetThatCannotForgetKeepsNothingTagged(t *testing.T) {
	eachFront(t, func(t *testing.T, f front) {
		f.run(t, sc.Config{Fleet: struct{ sc.Fleet }{new(fakefleet.Server).Member()}}, func(r *rig) {
			r.ask(bg, taggedRead, 7).gets(1)
			pass(2 * sec)
			r.ask(bg, taggedRead, 7).gets(2)
		})
	})
}

// This runs on the real clock, so that readers race to refill the result at every point of the write.
func TestReadAfterATaggedWriteIsNeverStale(t *testing.T) { eachFront(t, testReadAfterTaggedWrite) }

func testReadAfterTaggedWrite(t *testing.T, f front) {
	var version atomic.Int64
	db, _ := f.open(t, &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		if call.Exec {
			version.Add(1)
		}
		return fakedb.Row(version.Load()), nil
	}}, pooled(4))
	defer db.Close()
	read := func() (got int64) {
		if err := db.QueryRow(taggedRead, 7).Scan(&got); err != nil {
			t.Error(err)
		}
		return got
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	var done atomic.Bool
	defer done.Store(true)
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				read()
				runtime.Gosched()
			}
		})
	}
	writes := sized(100_000, 5000)
	if f.pgx { // its fake is slower
		writes /= 5
	}
	for i := range int64(writes) {
		if _, err := db.Exec(taggedWrite, 7); err != nil || read() != i+1 {
			t.Fatalf("write %d was not seen; its error is %v", i+1, err)
		}
	}
}

func acceptAll(*driver.NamedValue) error { return nil }

func TestWriteThatCommitsAfterItHasReturned(t *testing.T) {
	for _, lost := range []error{io.ErrUnexpectedEOF, fakepg.Fatal(pgError("08006")), fakepg.Fatal(shutdown)} {
		testLateCommit(t, lost)
	}
}

func testLateCommit(t *testing.T, lost error) {
	runInFleet(t, func(r *rig, server *fakefleet.Server) {
		var version atomic.Int64
		r.serve(func(context.Context, int64) (*fakedb.Result, error) { return fakedb.Row(version.Load()), nil })
		r.fake.OnCommit = func(*fakedb.Conn) error { return lost }
		other, _ := r.open(r, r.fake, sc.Config{Fleet: server.Member()})
		defer other.Close()
		readOther := func() (got int64) {
			r.check(other.QueryRow(taggedRead, 7).Scan(&got))
			return got
		}
		tx, err := r.db.Begin()
		r.check(err)
		_, err = tx.Exec(taggedWrite, 7)
		r.check(err)
		err = tx.Commit()
		inPgxsWords := r.pgx && lost == io.ErrUnexpectedEOF && err != nil
		if !errors.Is(err, lost) && !inPgxsWords {
			r.Errorf("got error %v, want %v", err, lost)
		}

		pass(3*sec + ms)
		r.ask(bg, taggedRead, 7).gets(0)
		equal(r, "another instance, before", readOther(), 0)
		version.Store(1)
		r.ask(bg, taggedRead, 7).gets(1)
		pass(sec)
		equal(r, "another instance, after", readOther(), 1)

		pass(30 * time.Hour)
		equal(r, "evicted with no write", r.evicts(7, func() { pass(time.Minute) }), false)
	})
}
