package sqlrows

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// Whatever the limit, and however far the caller reads, a replay or a stream
// says what the driver's rows say, and leaves nothing charged.
func TestSameAsTheDriver(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var cache ConnCache
	replays, streams := 0, 0
	for i := range 400 {
		answer, how, flavor := randomAnswer(rng), whole, fakedb.Full
		switch i % 8 {
		case 0:
			answer.Sets[len(answer.Sets)-1].Err = errRows
		case 1:
			answer.Sets[0].Err = errRows
		case 2:
			answer.CloseErr = errClose
		case 3:
			flavor = fakedb.Old
		case 4:
			how = reading{rows: rng.IntN(4), sets: math.MaxInt}
		case 5:
			how = reading{rows: rng.IntN(8), sets: 1 + rng.IntN(2)}
		}
		_, rows := live(t, flavor, answer)
		want := transcript(rows, how)

		var budget Budget
		conn, rows := live(t, flavor, answer)
		res, stream := Capture(t.Context(), conn, &cache, rows, 1+rng.Int64N(256<<rng.IntN(11)), &budget)
		if res != nil {
			rows = res.Open(t.Context())
			replays++
		} else {
			rows = stream.Rows()
			streams++
		}
		same(t, fmt.Sprint("case ", i), transcript(rows, how), want)
		if budget.Used() != 0 {
			t.Fatalf("case %d: %d bytes are still charged", i, budget.Used())
		}
	}
	if replays < 100 || streams < 100 {
		t.Errorf("only %d replays and %d streams", replays, streams)
	}
}

func TestValuesOfOtherTypes(t *testing.T) {
	type text string
	for _, c := range []struct {
		value  driver.Value
		stored bool
	}{
		{text("a"), true}, {[16]byte{1}, true}, {complex(1, 2), true},
		{[]string{"a"}, false}, {map[string]int{"a": 1}, false}, {new(int), false}, {[1]*int{}, false},
		{sql.RawBytes("a"), false}, {struct{ b []byte }{}, false},
	} {
		answer := fakedb.Table([]string{"a", "b"}, row{[]byte("x"), nil}, row{[]byte("y"), c.value}, row{[]byte("z"), nil})
		_, rows := live(t, fakedb.Full, answer)
		want := transcript(rows, whole)
		switch res, stream := tryCapture(t, answer, 0, nil); {
		case res != nil && c.stored:
			same(t, show(c.value), transcript(replayOf(res), whole), want)
		case stream != nil && !c.stored && stream.Obstacle == Uncopyable:
			same(t, show(c.value), transcript(stream.Rows(), whole), want)
		default:
			t.Errorf("%T: stream %+v", c.value, stream)
		}
	}
	if _, ok := weigh(cursor(0)); ok {
		t.Error("a cursor would be shared")
	}
}

type cursor int

func (cursor) Columns() []string         { return nil }
func (cursor) Close() error              { return nil }
func (cursor) Next([]driver.Value) error { return io.EOF }

// QueryRow reads one row and closes, and the drivers that drain their rows
// then report a later error.
func TestErrorBeyondTheReader(t *testing.T) {
	answer := fakedb.Row(int64(1))
	answer.Sets[0].Err, answer.CloseErr = errRows, errClose
	res := captured(t, answer)
	if res.Err() != errRows || res.closeErr != errClose {
		t.Errorf("Err is %v and closeErr %v", res.Err(), res.closeErr)
	}
	db := sql.OpenDB(server{rows: replayOf(res)})
	defer db.Close()
	if err := db.QueryRow("q").Scan(new(int)); err != errRows {
		t.Errorf("QueryRow: %v", err)
	}
	through(replayOf(res), func(r *sql.Rows) {
		if r.NextResultSet() || r.Err() != errRows {
			t.Errorf("NextResultSet: %v", r.Err())
		}
	})
}

// brokenSets announces a further set and then fails to give it.
type brokenSets struct {
	driver.Rows
	err error
}

func (brokenSets) HasNextResultSet() bool { return true }
func (r brokenSets) NextResultSet() error { return r.err }

func TestAnnouncedSetDoesNotCome(t *testing.T) {
	for _, err := range []error{errRows, io.EOF} { // mysql gives io.EOF after a CALL
		open := func() driver.Rows {
			_, rows := live(t, fakedb.Full, fakedb.Row("a"))
			return brokenSets{rows, err}
		}
		res, _ := Capture(t.Context(), nil, nil, open(), 0, nil)
		same(t, "the replay", transcript(replayOf(res), whole), transcript(open(), whole))
		if data, ok := res.Encode(); ok != (err == io.EOF) {
			t.Errorf("after %v, Encode reports %t", err, ok)
		} else if ok && !must(Decode(data, 0, nil, nil)).sets[0].more {
			t.Error("the announcement was lost")
		}
	}
}

func TestCaptureEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	conn, rows := live(t, fakedb.Full, &fakedb.Result{Sets: []fakedb.Set{{
		Columns: []string{"n"},
		More: func(_ context.Context, i int) (row, error) {
			if i == 2 {
				cancel()
			}
			return row{int64(i)}, nil
		},
	}}})
	res, _ := Capture(ctx, conn, nil, rows, 1<<20, nil)
	if res == nil || res.Err() != context.Canceled || len(res.cells) != 3 {
		t.Errorf("result %+v", res)
	}
}

func aliasable() *fakedb.Result {
	return repeated(80, func(i int) row {
		return row{[]byte(fmt.Sprint("a", i)), []byte("b"), bytes.Repeat([]byte("c"), shortValue+i%2)}
	})
}

// A keeper is a sql.Scanner that keeps the driver's bytes.
type keeper []byte

func (k *keeper) Scan(v any) error {
	*k = v.([]byte)
	return nil
}

// checkNoAliasing has readers of res, made from aliasable, overwrite all that
// they are given.
func checkNoAliasing(t *testing.T, res *Result) {
	want := transcript(replayOf(res), whole)
	var readers sync.WaitGroup
	for _, scan := range []func(*sql.Rows) ([][]byte, error){
		scanAs(func(b *sql.RawBytes) []byte { return *b }),
		scanAs(func(b **sql.RawBytes) []byte { return **b }),
		scanAs(func(b *sql.Null[sql.RawBytes]) []byte { return b.V }),
		scanAs(func(b *keeper) []byte { return *b }),
		scanAs(func(b *[]byte) []byte { return *b }),
		scanAs(func(b *any) []byte { return (*b).([]byte) }),
	} {
		readers.Go(func() {
			through(replayOf(res), func(r *sql.Rows) {
				clear(must(r.Columns()))
				for _, wantRow := range aliasable().Sets[0].Rows {
					r.Next()
					cells, err := scan(r)
					if err != nil {
						t.Error(err)
						return
					}
					for i, b := range cells {
						if !bytes.Equal(b, wantRow[i].([]byte)) {
							t.Errorf("read %q, want %q", b, wantRow[i])
						}
						clear(b[:cap(b)])
					}
				}
			})
		})
	}
	readers.Wait()
	same(t, "a later reader", transcript(replayOf(res), whole), want)
}

func scanAs[T any](bytesOf func(*T) []byte) func(*sql.Rows) ([][]byte, error) {
	return func(r *sql.Rows) ([][]byte, error) {
		var a, b, c T
		if err := r.Scan(&a, &b, &c); err != nil {
			return nil, err
		}
		return [][]byte{bytesOf(&a), bytesOf(&b), bytesOf(&c)}, nil
	}
}

func TestReadersDoNotAlias(t *testing.T) { checkNoAliasing(t, captured(t, aliasable())) }

// Results from one connection share their column lists.
func TestLaterCapturesLeaveEarlierOnes(t *testing.T) {
	var cache ConnCache
	var results []*Result
	var wants []string
	for i := range 3 * len(cache.recent) {
		answer := fakedb.Row([]byte(fmt.Sprint(i)))
		answer.Sets[0].Types = []fakedb.ColumnType{{Length: int64(i / 2), HasLength: true}}
		conn, rows := live(t, fakedb.Full, answer)
		res, _ := Capture(t.Context(), conn, &cache, rows, 0, nil)
		_, rows = live(t, fakedb.Full, answer)
		results, wants = append(results, res), append(wants, transcript(rows, whole))
	}
	for i, res := range results {
		same(t, fmt.Sprint("result ", i), transcript(replayOf(res), whole), wants[i])
	}
}

func TestReplayAllocations(t *testing.T) {
	count := func(n int, cells ...driver.Value) float64 {
		res, dest := captured(t, repeated(n, func(int) row { return cells })), make(row, len(cells))
		return testing.AllocsPerRun(10, func() {
			rows := replayOf(res)
			for rows.Columns(); rows.Next(dest) == nil; {
			}
			rows.Close()
		})
	}
	for _, n := range []int{1, 1000} {
		if got := count(n, int64(1000), strings.Repeat("x", 999), 1.5, noon); got > 1 {
			t.Errorf("%d rows: %v allocations", n, got)
		}
		// A row's bytes take one allocation, and each of its []byte values another.
		if got := count(n, []byte("some"), []byte("bytes")); got > float64(1+3*n) {
			t.Errorf("%d rows of bytes: %v allocations", n, got)
		}
	}
}

// dynamicRows describe a column by its value in the current row, as SQLite does.
type dynamicRows struct {
	driverutil.Rows
	row row
}

func (r *dynamicRows) Next(dest []driver.Value) error {
	err := r.Rows.Next(dest)
	if err == nil {
		r.row = slices.Clone(dest)
	}
	return err
}

func (r *dynamicRows) NextResultSet() error {
	r.row = nil
	return r.Rows.NextResultSet()
}

func (r *dynamicRows) ColumnTypeScanType(i int) reflect.Type {
	if r.row == nil {
		return r.Rows.ColumnTypeScanType(i)
	}
	return reflect.TypeOf(r.row[i])
}

func TestTypesThatFollowTheRow(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	how := reading{rows: math.MaxInt, sets: math.MaxInt, types: true}
	for i := range 60 {
		answer := randomAnswer(rng)
		open := func() driver.Rows {
			_, rows := live(t, fakedb.Full, answer)
			return &dynamicRows{Rows: driverutil.Rows{Rows: rows}}
		}
		want := transcript(open(), how)
		res, stream := Capture(t.Context(), nil, nil, open(), 256<<rng.IntN(12), nil)
		if stream != nil {
			same(t, fmt.Sprint("stream ", i), transcript(stream.Rows(), how), want)
			continue
		}
		same(t, fmt.Sprint("replay ", i), transcript(replayOf(res), how), want)
		if data, ok := res.Encode(); ok {
			same(t, fmt.Sprint("decoded result ", i), transcript(replayOf(must(Decode(data, 0, nil, nil))), how), want)
		}
	}
}

func BenchmarkReplayOneRow(b *testing.B) {
	for _, c := range []struct {
		name  string
		cells row
	}{
		{"1 column", row{int64(1000)}},
		{"4 columns", row{int64(1000), "name", 1.5, noon}},
		{"8 columns", row{int64(1000), "name", 1.5, noon, int64(1000), "name", true, nil}},
		{"4 columns, 1 of bytes", row{int64(1000), []byte("some bytes"), 1.5, noon}},
		{"4 columns, 3 of bytes", row{int64(1000), []byte("some bytes"), []byte("name"), []byte("1.50")}},
	} {
		b.Run(c.name, func(b *testing.B) {
			res, _ := tryCapture(b, fakedb.Row(c.cells...), 0, new(Budget))
			res.Release() // as when it is kept
			dest := make(row, len(c.cells))
			b.ReportAllocs()
			for b.Loop() {
				rows := replayOf(res)
				rows.Columns()
				if err := errors.Join(rows.Next(dest), rows.Close()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
