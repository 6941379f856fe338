package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func acceptAnyArgument(*driver.NamedValue) error { return nil }

func TestOnlyEqualArgumentsShare(t *testing.T) {
	lists := func() [][]any {
		one, two, noon := 1, 2, time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
		return [][]any{
			{}, {nil}, {nil, nil}, {1}, {2}, {int64(1)}, {1.0}, {"1"}, {[]byte("1")}, {true}, {time.Duration(1)},
			{""}, {[]byte{}}, {[]byte(nil)}, {1, 2}, {2, 1}, {"ab", "c"}, {"a", "bc"}, {&one}, {&two},
			{noon}, {noon.In(time.FixedZone("east", 3600))}, {[]int{1, 2}}, {[]int{1}, []int{2}}, {[16]byte{1}},
			{sql.Named("a", 1)}, {sql.Named("b", 1)}, {sql.NullInt64{}}, {sql.NullInt64{Int64: 1, Valid: true}},
			{pgx.NamedArgs{"a": 1, "b": 2}}, {pgx.NamedArgs{"a": 2, "b": 1}},
		}
	}
	inBubble(t, "each list twice", func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		r.fake.CheckArg = acceptAnyArgument
		n, twice := len(lists()), append(lists(), lists()...)
		replies := r.finish(launch(2*n, func(i int) reply { return r.ask(allowed, slowRead, twice[i]...) }))
		for i, p := range replies {
			wantEqual(t, fmt.Sprintf("execution for %#v", twice[i]), p.run, i%n+1)
		}
	})
}

func TestArgumentWithNoKeyRunsAlone(t *testing.T) {
	secret := "secret"
	for name, arg := range map[string]any{"sql.Out": sql.Out{Dest: &secret}, "chan int": make(chan int)} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{}.open(t, sqlcollapse.Config{})
			r.fake.CheckArg = acceptAnyArgument
			wantEqual(t, "executions", runsOf(r.finish(r.askMany(allowed, 3, slowRead, "secret", arg))), 3)
			r.wantWarning(name)
		})
	}
}

type valuerFunc func() (driver.Value, error)

func (f valuerFunc) Value() (driver.Value, error) { return f() }

type valuedBytes []byte

func (b valuedBytes) Value() (driver.Value, error) { return []byte(b), nil }

func TestValuerThatCannotBeCopiedRunsAlone(t *testing.T) {
	inBubble(t, "a function", func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		var calls atomic.Int64
		pairs := valuerFunc(func() (driver.Value, error) { return (calls.Add(1) - 1) / 2, nil })
		replies := r.finish(r.askMany(allowed, 4, slowRead, pairs))
		wantEqual(t, "calls of Value and executions", [2]int{int(calls.Load()), runsOf(replies)}, [2]int{4, 4})
	})
}

func TestStarterMayReuseItsBuffers(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnConnect = func(ctx context.Context, _ *fakedb.Conn) error { return r.gate.Wait(ctx) }
		ask := func(ctx context.Context) func() []reply {
			return launch(1, func(int) reply {
				plain, valued, n := []byte{1}, []byte{2}, 3
				defer func() { plain[0], valued[0], n = 0, 0, 0 }()
				return r.ask(ctx, fastRead, plain, valuedBytes(valued), &n)
			})
		}
		ctx, leave := context.WithCancel(allowed)
		starter, other := ask(ctx), ask(allowed)
		leave()
		starter()
		wantEqual(t, "arguments", r.finish(other)[0].args, "[[1] [2] 3]")
		wantEqual(t, "dials", r.fake.Counts().Dials, 1)
	})
}

func TestDriverChecksTheRawArguments(t *testing.T) {
	eachSetup(t, contextFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.CheckArg = func(nv *driver.NamedValue) error {
			switch v := nv.Value.(type) {
			case time.Duration:
				nv.Value = "interval " + v.String()
				return nil
			case bool:
				return driver.ErrRemoveArgument
			case float64:
				return errDriver
			}
			return driver.ErrSkip
		}
		for _, ctx := range []context.Context{allowed, unmarked} {
			wantEqual(t, "arguments", r.good(r.ask(ctx, fastRead, true, time.Second, 1)).args, "[interval 1s 1]")
			err := r.ask(ctx, fastRead, 1, 2.5).err
			wantError(t, err, errDriver)
			wantText(t, err, "sql: converting argument $2 type")
		}
	})
}
