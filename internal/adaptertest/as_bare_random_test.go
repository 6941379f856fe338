package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestRandomProgramsCannotTellTheWrapperFromTheDriver(t *testing.T) {
	seeds := uint64(4)
	if raceDetector {
		seeds = 1 // a program has one goroutine, so more of them show the detector little
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			eachSetup(t, allFlavors, func(t *testing.T, s setup) {
				fake := &fakedb.DB{Flavor: s.flavor}
				bare := sql.OpenDB(fake.Connector())
				defer bare.Close()
				r := s.open(t, sqlcollapse.Config{})

				want, got := runProgram(seed, bare, fake), runProgram(seed, r.DB, r.fake)
				for i := range min(len(got), len(want)) {
					if got[i] != want[i] {
						t.Fatalf("after\n%s\ngot  %s\nwant %s", strings.Join(got[max(0, i-8):i], "\n"), got[i], want[i])
					}
				}
				wantEqual(t, "lines", len(got), len(want))
				wantEqual(t, "some calls were flights", r.connector.Stats().Executions > 10, true)
			})
		})
	}
}

// A session is a sql.DB, a sql.Conn or a sql.Tx.
type session interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A program makes random calls, and writes down all that it and the driver see.
type program struct {
	*rand.Rand
	db    *sql.DB
	held  []session
	stmts []*sql.Stmt
	lines []string
}

var (
	programTexts = []string{
		"SELECT kinds", "SELECT sets", "SELECT nothing", "SELECT refused", "SELECT cut", "SELECT unclosable",
		"SELECT unparsed", "SELECT one_argument", "SELECT f()", "UPDATE t SET n = 1", "DROP TABLE t",
	}
	programArgs = [][]any{
		nil, nil, {1}, {"a", []byte{}, nil}, {uint8(1), new(float32)}, {sql.Named("a", 1)},
		{sql.NullString{String: "a", Valid: true}}, {struct{}{}}, {[]int{1}}, {uint64(1 << 63)},
	}
)

func runProgram(seed uint64, db *sql.DB, fake *fakedb.DB) []string {
	p := &program{Rand: rand.New(rand.NewPCG(seed, 0)), db: db}
	fake.Handle = p.answer
	fake.NumInput = func(query string) int {
		if query == "SELECT one_argument" {
			return 1
		}
		return -1
	}
	fake.OnPrepare = func(_ context.Context, _ *fakedb.Conn, query string) error {
		if query == "SELECT unparsed" {
			return errDriver
		}
		return nil
	}
	for range 400 {
		p.step()
	}
	for len(p.held) > 0 {
		p.end(0)
	}
	n := fake.Counts()
	p.note("counts", n.Queries, n.Execs, n.Pings, n.Begins, n.Commits, n.Rollbacks)
	return p.lines
}

func (p *program) note(what ...any) { p.lines = append(p.lines, fmt.Sprintln(what...)) }

func (p *program) answer(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	p.note(fmt.Sprintf("driver: %s %#v", call.SQL, call.Args), call.Exec, call.Prepared, call.Conn.InTx)
	now := int64(len(p.lines))
	res := fakedb.Row(now, 1.5, true, "a", []byte("b"), []byte{}, []byte(nil), nil, time.Unix(1, 2).UTC(), float32(1), uint64(1))
	res.LastInsertID, res.RowsAffected = now, -now
	res.Sets[0].Types = []fakedb.ColumnType{
		{ScanType: reflect.TypeFor[int64](), DatabaseType: "INT8", HasNullable: true},
		{DatabaseType: "NUMERIC", Precision: 9, Scale: 2, HasPrecisionScale: true, Nullable: true, HasNullable: true},
		{Length: 1, HasLength: true},
	}
	switch strings.TrimPrefix(call.SQL, "SELECT ") {
	case "sets":
		res.Sets = append(res.Sets, fakedb.Set{}, fakedb.Set{Columns: []string{"a"}, Rows: [][]driver.Value{{"x"}, {nil}}})
	case "nothing":
		res.Sets[0].Rows = nil
	case "refused":
		return nil, errDriver
	case "cut":
		res.Sets[0].Err = errDriver
	case "unclosable":
		res.CloseErr = errDriver
	}
	return res, nil
}

func anyOf[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (p *program) step() {
	ctx := anyOf(p.Rand, allowed, allowed, unmarked)
	on := anyOf(p.Rand, append([]session{p.db, p.db}, p.held...)...)
	text, args := anyOf(p.Rand, programTexts...), anyOf(p.Rand, programArgs...)
	op := p.IntN(12)
	p.note(fmt.Sprintf("operation %d on %T: %s", op, on, text))
	switch {
	case op < 4:
		p.noteRows(on.QueryContext(ctx, text, args...))
	case op == 4:
		p.noteResult(on.ExecContext(ctx, text, args...))
	case op == 5:
		p.note(p.db.PingContext(ctx))
	case op == 6 && len(p.held) < 3:
		p.hold(ctx)
	case op == 7 && len(p.held) > 0:
		p.end(p.IntN(len(p.held)))
	case op == 8:
		stmt, err := on.PrepareContext(ctx, text)
		if p.note(err); err == nil && on == p.db {
			p.stmts = append(p.stmts, stmt)
		} else if err == nil {
			p.noteRows(stmt.QueryContext(ctx, args...))
			p.note(stmt.Close())
		}
	case op > 8 && len(p.stmts) > 0:
		p.useStmt(ctx, on, args)
	}
}

func (p *program) hold(ctx context.Context) {
	var s session
	var err error
	if p.IntN(2) == 0 {
		s, err = p.db.Conn(ctx)
	} else {
		s, err = p.db.BeginTx(ctx, anyOf(p.Rand, nil, &sql.TxOptions{ReadOnly: true}, &sql.TxOptions{Isolation: sql.LevelSnapshot}))
	}
	if p.note(err); err == nil {
		p.held = append(p.held, s)
	}
}

func (p *program) end(i int) {
	switch s := p.held[i].(type) {
	case *sql.Conn:
		p.note(s.Close())
	case *sql.Tx:
		p.note(anyOf(p.Rand, s.Commit, s.Rollback)())
	}
	p.held = slices.Delete(p.held, i, i+1)
}

func (p *program) useStmt(ctx context.Context, on session, args []any) {
	i := p.IntN(len(p.stmts))
	stmt := p.stmts[i]
	if tx, ok := on.(*sql.Tx); ok {
		stmt = tx.StmtContext(ctx, stmt)
	}
	switch p.IntN(5) {
	case 0:
		p.note(p.stmts[i].Close())
		p.stmts = slices.Delete(p.stmts, i, i+1)
	case 1:
		p.noteResult(stmt.ExecContext(ctx, args...))
	default:
		p.noteRows(stmt.QueryContext(ctx, args...))
	}
}

func (p *program) noteResult(res sql.Result, err error) {
	if p.note(err); err == nil {
		p.note(printed(res.LastInsertId()), printed(res.RowsAffected()))
	}
}

func (p *program) noteRows(rows *sql.Rows, err error) {
	if p.note(err); err != nil {
		return
	}
	for more := true; more; more = rows.NextResultSet() {
		types, err := rows.ColumnTypes()
		p.note(err)
		values, dest := make([]any, len(types)), make([]any, len(types))
		for i, c := range types {
			dest[i] = &values[i]
			p.note(c.Name(), c.ScanType(), c.DatabaseTypeName(),
				fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
		}
		for rows.Next() {
			p.note(rows.Scan(dest...))
			for _, v := range values {
				p.note(fmt.Sprintf("%T %#[1]v", v))
			}
		}
	}
	p.note(rows.Err(), rows.Close())
}
