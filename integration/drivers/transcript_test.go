package drivers_test

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// A read is one query with its arguments.
type read struct {
	sql    string
	args   []any
	fails  bool // on the bare driver too
	alone  bool // it cannot be shared
	byRows bool // and only its rows show that
	direct bool // it cannot be prepared
}

func ok(sql string, args ...any) read    { return read{sql: sql, args: args} }
func fails(sql string, args ...any) read { return read{sql: sql, args: args, fails: true} }

func (r read) unshared() read {
	r.alone = true
	return r
}

func (r read) onlyDirect() read {
	r.direct = true
	return r
}

// A querier is a sql.DB or a sql.Tx.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// A transcript is all that a caller could learn from a call, a fact to a line.
type transcript struct {
	lines  []string
	failed bool
}

func (tr *transcript) add(format string, args ...any) {
	tr.lines = append(tr.lines, fmt.Sprintf(format, args...))
}

func (tr *transcript) end(step string, err error) *transcript {
	tr.add("%s: %T %v", step, err, err)
	tr.failed = tr.failed || err != nil
	return tr
}

func (tr *transcript) mustEqual(t *testing.T, role string, bare *transcript) {
	t.Helper()
	got, want := append(slices.Clip(tr.lines), "the end"), append(slices.Clip(bare.lines), "the end")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("%s, line %d:\n got %.400s\nbare %.400s", role, i, got[i], want[i])
			return
		}
	}
}

// bind readies r on q, and returns what runs it. If preparing fails, it returns the transcript of that.
func (r read) bind(t *testing.T, q querier, prepared bool) (run func(context.Context) *transcript, refused *transcript) {
	if !prepared {
		return func(ctx context.Context) *transcript { return transcribe(q.QueryContext(ctx, r.sql, r.args...)) }, nil
	}
	stmt, err := q.PrepareContext(t.Context(), r.sql)
	if err != nil {
		return nil, new(transcript).end("Prepare", err)
	}
	t.Cleanup(func() { stmt.Close() })
	return func(ctx context.Context) *transcript { return transcribe(stmt.QueryContext(ctx, r.args...)) }, nil
}

func (r read) run(ctx context.Context, t *testing.T, q querier, prepared bool) *transcript {
	run, refused := r.bind(t, q, prepared)
	if refused != nil {
		return refused
	}
	return run(ctx)
}

func transcribe(rows *sql.Rows, err error) *transcript {
	tr := new(transcript)
	if err != nil {
		return tr.end("Query", err)
	}
	for more := true; more; more = rows.NextResultSet() {
		names, err := rows.Columns()
		tr.add("columns %q %v", names, err)
		types, _ := rows.ColumnTypes()
		for _, c := range types {
			tr.add("type of %q: %q %v, length %s, size %s, nullable %s", c.Name(), c.DatabaseTypeName(), c.ScanType(),
				fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable()))
		}
		for rows.Next() {
			tr.row(rows, len(names))
		}
	}
	return tr.end("Err", rows.Err()).end("Close", rows.Close())
}

// destinations are tried on every cell. Only pgx on Go 1.27 can fill the slices of numbers and strings.
var destinations = []any{
	"", []byte(nil), int64(0), uint8(0), float32(0), false, time.Time{},
	sql.NullString{}, sql.Null[float64]{}, []int32(nil), []string(nil),
}

func (tr *transcript) row(rows *sql.Rows, width int) {
	dest := make([]any, width)
	for column := range dest {
		for i := range dest {
			dest[i] = new(any)
		}
		err := rows.Scan(dest...)
		v := *dest[column].(*any)
		tr.add("column %d: %T %#[2]v %[2]v %v", column, v, err) // %#v lacks a zone's offset
		for _, zero := range destinations {
			into := reflect.New(reflect.TypeOf(zero))
			dest[column] = into.Interface()
			err := rows.Scan(dest...)
			tr.add("column %d into %T: %#v %v", column, zero, into.Elem(), err)
		}
	}
	// Last, since a bare driver lends its own bytes too.
	for i := range dest {
		dest[i] = scribbler{tr}
	}
	tr.add("scanners: %v", rows.Scan(dest...))
}

// A scribbler spoils the bytes that it is lent, which no other caller may notice.
type scribbler struct{ tr *transcript }

func (s scribbler) Scan(src any) error {
	s.tr.add("scanner: %T %#[1]v", src)
	if b, ok := src.([]byte); ok {
		copy(b, strings.Repeat("!", len(b)))
	}
	return nil
}
