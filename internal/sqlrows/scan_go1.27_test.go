//go:build go1.27

package sqlrows

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
)

var errCell = errors.New("bad cell")

// foreignRows scan by a rule of their own: they fill a *[]string, and fail on
// the text "bad".
type foreignRows struct {
	driver.Rows
	row row
}

func foreign(t *testing.T, answer *fakedb.Result) *foreignRows {
	_, rows := live(t, fakedb.Full, answer)
	return &foreignRows{rows, make(row, len(rows.Columns()))}
}

func (r *foreignRows) NextRow() error { return r.Next(r.row) }

func (r *foreignRows) ScanColumn(ctx driver.ScanContext, i int, dest any) error {
	text, _ := r.row[i].(string)
	if text == "bad" {
		return errCell
	}
	if list, ok := dest.(*[]string); ok {
		*list = strings.Fields(text)
		return nil
	}
	return sql.ConvertAssign(ctx, dest, r.row[i])
}

func TestUnknownScannerIsNotReplayed(t *testing.T) {
	rows := foreign(t, fakedb.Row("a b"))
	var budget Budget
	_, stream := Capture(t.Context(), nil, nil, rows, 0, &budget)
	if stream == nil || stream.Obstacle != Uncopyable || budget.Used() != 0 {
		t.Fatalf("stream %+v, with %d bytes charged", stream, budget.Used())
	}
	through(stream.Rows(), func(r *sql.Rows) {
		var list []string
		if r.Next(); r.Scan(&list) != nil || len(list) != 2 {
			t.Errorf("a destination that only the driver knows got %q", list)
		}
	})
}

func TestScanningReadersDoNotAlias(t *testing.T) {
	res := captured(t, aliasable())
	res.rule = convertRule
	checkNoAliasing(t, res)
}

func TestHashingKeepsTheScanner(t *testing.T) {
	answer := fakedb.Row("a b")
	_, plain := live(t, fakedb.Full, answer)
	want, _ := digestOf(plain, whole)
	var got observe.Digest
	var list []string
	through(Hashing(foreign(t, answer), func(d observe.Digest, _ bool) { got = d }), func(r *sql.Rows) {
		for r.Next() {
			if err := r.Scan(&list); err != nil {
				t.Error(err)
			}
		}
	})
	if len(list) != 2 || got != want {
		t.Errorf("scanned %q with digest %v, want %v", list, got, want)
	}
	if _, ok := digestOf(foreign(t, fakedb.Row("bad")), whole); ok {
		t.Error("a cell that failed was hashed")
	}
}

func TestBorrowing(t *testing.T) {
	data := encoded(t, goldens(t)["v1-pgx-go1.27.hex"])
	borrows, errBorrow := 0, errors.New("no connection")
	res := must(Decode(data, 0, nil, func(_ context.Context, use func(driver.Conn, *ConnCache)) error {
		if borrows++; borrows == 1 {
			return errBorrow
		}
		use(server{}, new(ConnCache))
		return nil
	}))
	through(res.Open(t.Context()), func(r *sql.Rows) {
		r.Next()
		if err := r.Scan(new(string), new(any)); err != nil || borrows != 0 {
			t.Errorf("plain destinations: error %v after %d borrows", err, borrows)
		}
		if err := r.Scan(new([]int), new(any)); !errors.Is(err, errBorrow) {
			t.Errorf("with no connection: %v", err)
		}
		if err := r.Scan(new([]int), new(any)); err == nil || !strings.Contains(err.Error(), "Bypass") {
			t.Errorf("with a connection that is not pgx's: %v", err)
		}
	})
}
