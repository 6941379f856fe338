package sqlrows

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

var (
	errRows  = errors.New("rows failed")
	errClose = errors.New("close failed")
	noon     = time.Date(2024, 7, 6, 12, 0, 0, 123456789, time.UTC)
)

type row = []driver.Value

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func location(name string) *time.Location { return must(time.LoadLocation(name)) }

// live returns the fake driver's rows for answer. They must be closed by the
// end of the test.
func live(t testing.TB, flavor fakedb.Flavor, answer *fakedb.Result) (driver.Conn, driver.Rows) {
	t.Helper()
	fake := &fakedb.DB{Flavor: flavor, Handle: func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return answer, nil }}
	conn := must(fake.Connector().Connect(context.Background()))
	rows := must(driverutil.Query(context.Background(), conn, "q", nil))
	t.Cleanup(func() {
		if err := errors.Join(conn.Close(), fake.Check()); err != nil {
			t.Error(err)
		}
	})
	return conn, rows
}

func tryCapture(t testing.TB, answer *fakedb.Result, maxBytes int64, b *Budget) (*Result, *Stream) {
	t.Helper()
	conn, rows := live(t, fakedb.Full, answer)
	return Capture(context.Background(), conn, nil, rows, maxBytes, b)
}

func captured(t testing.TB, answer *fakedb.Result) *Result {
	t.Helper()
	res, stream := tryCapture(t, answer, 0, nil)
	if stream != nil {
		t.Fatalf("not stored, for cause %d", stream.Obstacle)
	}
	return res
}

// replayOf opens res with a reference of its own.
func replayOf(res *Result) driver.Rows {
	res.Share(1)
	return res.Open(context.Background())
}

// A server is a driver that answers its one query with the given rows.
type server struct {
	driver.Conn
	rows driver.Rows
}

func (s server) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s server) Driver() driver.Driver                        { return nil }
func (s server) Close() error                                 { return nil }

func (s server) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return s.rows, nil
}

// through hands rows to use by way of database/sql, and closes them.
func through(rows driver.Rows, use func(*sql.Rows)) {
	db := sql.OpenDB(server{rows: rows})
	defer db.Close()
	r := must(db.Query("q"))
	defer r.Close()
	use(r)
}

// show tells apart any two values that a caller could.
func show(v any) string {
	switch v := v.(type) {
	case float64:
		return fmt.Sprintf("float64 %x", math.Float64bits(v))
	case float32:
		return fmt.Sprintf("float32 %x", math.Float32bits(v))
	case time.Time:
		loc := v.Location()
		return fmt.Sprint(v.Unix(), v, " in ", loc, loc == time.Local, loc == time.UTC, v.AddDate(0, 6, 0))
	}
	return fmt.Sprintf("%T %#v", v, v)
}

// A reading says how far a caller goes.
type reading struct {
	rows, sets int
	types      bool // it asks for the column types on each row
}

var whole = reading{rows: math.MaxInt, sets: math.MaxInt}

// transcript returns all that a caller of database/sql learns from rows.
func transcript(rows driver.Rows, how reading) string {
	var out strings.Builder
	through(rows, func(r *sql.Rows) {
		for set := 1; ; set++ {
			names, _ := r.Columns()
			fmt.Fprintf(&out, "columns %#v\n", names)
			describe := func() {
				for _, c := range must(r.ColumnTypes()) {
					length, hasLength := c.Length()
					nullable, hasNullable := c.Nullable()
					precision, scale, hasSize := c.DecimalSize()
					fmt.Fprintln(&out, c.Name(), c.ScanType(), c.DatabaseTypeName(), length, hasLength, nullable, hasNullable, precision, scale, hasSize)
				}
			}
			describe()
			for n := 0; n < how.rows && r.Next(); n++ {
				if how.types {
					describe()
				}
				dest := make([]any, len(names))
				for i := range dest {
					dest[i] = new(any)
				}
				fmt.Fprint(&out, "row ", r.Scan(dest...))
				for _, v := range dest {
					fmt.Fprint(&out, ", ", show(*v.(*any)))
				}
				fmt.Fprintln(&out)
			}
			if set == how.sets || !r.NextResultSet() {
				break
			}
		}
		fmt.Fprintln(&out, "end", r.Err(), r.Close(), r.Err())
	})
	return out.String()
}

func same(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s gave\n%.3000s\nwant\n%.3000s", what, got, want)
	}
}

// portable has a value of each type that can be encoded, and their extremes.
func portable() row {
	return row{
		nil, true, false, int64(0), int64(math.MinInt64), int64(math.MaxInt64),
		0.1, math.Copysign(0, -1), math.Float64frombits(0x7ff8000000000123), float32(0.1), float32(math.Inf(-1)),
		"", "text", "\x00\xff", []byte(nil), []byte{}, []byte("bytes"),
		-1, int8(math.MinInt8), int16(math.MaxInt16), int32(math.MinInt32),
		uint(1), uint8(math.MaxUint8), uint16(math.MaxUint16), uint32(math.MaxUint32), uint64(math.MaxUint64),
		time.Time{}, noon, noon.AddDate(-6000, 0, 0), noon.AddDate(290_000, 0, 0), noon.Local(),
		noon.In(time.FixedZone("", -3*3600)), noon.In(time.FixedZone("ODD", 1234)), noon.In(time.FixedZone("", 0)),
		noon.In(location("Europe/Paris")), noon.AddDate(0, 6, 0).In(location("Europe/Paris")), noon.In(location("Etc/UTC")),
	}
}

// randomAnswer returns up to three sets of any shape, without errors.
func randomAnswer(rng *rand.Rand) *fakedb.Result {
	values, answer := portable(), new(fakedb.Result)
	for range 1 + rng.IntN(3) {
		var set fakedb.Set
		if rng.IntN(2) == 0 {
			set.Columns = []string{}
		}
		for i := range []int{0, 1, 2, 4, 5, 17, 65}[rng.IntN(7)] {
			flip := func() bool { return rng.IntN(2) == 0 }
			set.Columns = append(set.Columns, fmt.Sprint("c", i/2))
			set.Types = append(set.Types, fakedb.ColumnType{
				ScanType: types[rng.IntN(len(types))], DatabaseType: fmt.Sprint("T", rng.IntN(3)),
				Length: rng.Int64(), Precision: rng.Int64N(40), Scale: -rng.Int64N(9),
				Nullable: flip(), HasLength: flip(), HasPrecisionScale: flip(), HasNullable: flip(),
			})
		}
		for range rng.IntN(7) {
			cells := make(row, len(set.Columns))
			for i := range cells {
				switch long := strings.Repeat(fmt.Sprint(i%10), rng.IntN(2*shortValue)); rng.IntN(12) {
				case 0:
					cells[i] = long
				case 1:
					cells[i] = []byte(long)
				default:
					cells[i] = values[rng.IntN(len(values))]
				}
			}
			set.Rows = append(set.Rows, cells)
		}
		answer.Sets = append(answer.Sets, set)
	}
	return answer
}

// repeated returns a table of n rows that make gives.
func repeated(n int, make func(i int) row) *fakedb.Result {
	answer := fakedb.Row(make(0)...)
	for i := 1; i < n; i++ {
		answer.Sets[0].Rows = append(answer.Sets[0].Rows, make(i))
	}
	return answer
}
