package driverutil_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

var (
	bg        = context.Background()
	errDriver = errors.New("the driver's own error")
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// connect returns a connection, and checks when the test ends that nothing was misused or left open.
func connect(t *testing.T, fake *fakedb.DB) driver.Conn {
	c := must(fake.Connector().Connect(bg))
	t.Cleanup(func() {
		if err := errors.Join(c.Close(), fake.Check()); err != nil {
			t.Error(err)
		}
	})
	return c
}

func named(args ...any) []driver.NamedValue {
	out := []driver.NamedValue{}
	for i, arg := range args {
		nv := driver.NamedValue{Ordinal: i + 1, Value: arg}
		if n, ok := arg.(sql.NamedArg); ok {
			nv.Name, nv.Value = n.Name, n.Value
		}
		out = append(out, nv)
	}
	return out
}

// An option is an argument that the driver takes out.
type option struct{}

func TestDriverGetsWhatDatabaseSQLWouldGiveIt(t *testing.T) {
	for _, flavor := range fakedb.Flavors() {
		for _, args := range [][]any{
			{}, {1, "a"}, {int8(1)}, {new(int), (*int)(nil)}, {sql.NullString{}, (*sql.NullInt64)(nil)},
			{uint64(1 << 63), 1}, {1, struct{}{}}, {sql.Named("id", 1), 2}, {sql.Named("id", make(chan int))},
			{option{}, 1, 2}, {sql.Named("gone", option{}), 1, 2},
		} {
			var got string
			newFake := func() *fakedb.DB {
				got = ""
				return &fakedb.DB{
					Flavor:   flavor,
					NumInput: func(string) int { return 2 },
					CheckArg: func(nv *driver.NamedValue) error {
						if nv.Value == (option{}) {
							return driver.ErrRemoveArgument
						}
						return driver.ErrSkip
					},
					Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
						got = fmt.Sprintf("%#v, prepared: %t", call.Args, call.Prepared)
						return nil, nil
					},
				}
			}
			db := sql.OpenDB(newFake().Connector())
			_, err := db.Exec("UPDATE", args...)
			want := fmt.Sprint(got, err)
			db.Close()

			_, err = driverutil.Exec(bg, connect(t, newFake()), "UPDATE", named(args...))
			if got := fmt.Sprint(got, err); got != want {
				t.Errorf("%v, %#v:\n got %s\nwant %s", flavor, args, got, want)
			}
		}
	}
}

func TestFailedCallLeavesItsArgumentsAsTheyWere(t *testing.T) {
	for _, flavor := range fakedb.Flavors() {
		fail := func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return nil, errDriver }
		args := named(int8(1), sql.NullString{})
		_, err := driverutil.Query(bg, connect(t, &fakedb.DB{Flavor: flavor, Handle: fail}), "SELECT", args)
		if err != errDriver || !slices.Equal(args, named(int8(1), sql.NullString{})) {
			t.Errorf("%v: the error is %v, and the arguments are %#v", flavor, err, args)
		}
	}
}

func TestStatementOfAQueryClosesAfterItsRows(t *testing.T) {
	fake := &fakedb.DB{Flavor: fakedb.SkipArgs}
	rows := must(driverutil.Query(bg, connect(t, fake), "SELECT", named(1)))
	before := fake.Counts().OpenStmts
	err := rows.Close()
	if after := fake.Counts().OpenStmts; before != 1 || after != 0 || err != nil {
		t.Errorf("%d statements were open before Close and %d after, with the error %v", before, after, err)
	}
}

func TestOldDriverKeepsNothingOpenForAContextThatHasEnded(t *testing.T) {
	ended, cancel := context.WithCancel(bg)
	cancel()
	c := connect(t, &fakedb.DB{Flavor: fakedb.Old})
	_, prepareErr := driverutil.Prepare(ended, c, "SELECT")
	_, beginErr := driverutil.Begin(ended, c, driver.TxOptions{})
	_, queryErr := driverutil.Query(ended, c, "SELECT", nil)
	for _, err := range []error{prepareErr, beginErr, queryErr} {
		if err != context.Canceled {
			t.Errorf("got the error %v", err)
		}
	}
}

func TestAfterCloseReportsTheFirstErrorOnce(t *testing.T) {
	for name, c := range map[string]struct {
		result fakedb.Result
		want   error
	}{
		"none":             {fakedb.Result{}, nil},
		"of Close":         {fakedb.Result{CloseErr: errDriver}, errDriver},
		"of Next":          {fakedb.Result{Sets: []fakedb.Set{{Err: errDriver}}, CloseErr: errors.New("later")}, errDriver},
		"a panic in Close": {fakedb.Result{OnClose: func() { panic("in the driver") }}, driver.ErrBadConn},
	} {
		fake := &fakedb.DB{Handle: func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return &c.result, nil }}
		var got []error
		inner := must(driverutil.Query(bg, connect(t, fake), "SELECT", nil))
		rows := driverutil.AfterClose(inner, func(err error) { got = append(got, err) })
		_ = rows.Next(nil)
		for range 2 {
			func() {
				defer func() { _ = recover() }()
				_ = rows.Close()
			}()
		}
		if len(got) != 1 || !errors.Is(got[0], c.want) {
			t.Errorf("%s: got %v, want only %v", name, got, c.want)
		}
	}
}

// A liveResult reads its connection when it is asked, as SQLite's do.
type liveResult struct{ lastID *int64 }

func (r liveResult) LastInsertId() (int64, error) { return *r.lastID, nil }
func (r liveResult) RowsAffected() (int64, error) { panic("not supported") }

func TestSnapshotAnswersAsItsResultDid(t *testing.T) {
	lastID := int64(1)
	snapshot := driverutil.Snapshot(liveResult{&lastID})
	lastID = 2
	if id, err := snapshot.LastInsertId(); id != 1 || err != nil {
		t.Errorf("got %d and %v", id, err)
	}
	defer func() {
		if got := recover(); got != "not supported" {
			t.Errorf("RowsAffected panicked with %v", got)
		}
	}()
	_, _ = snapshot.RowsAffected()
}

func TestConnectorOf(t *testing.T) {
	connector := new(fakedb.DB).Connector()
	db := sql.OpenDB(connector)
	defer db.Close()
	if got := driverutil.ConnectorOf(db); got != connector {
		t.Errorf("got %#v", got)
	}
}

// An originConn notes where each Prepare was called from.
type originConn struct {
	driver.Conn
	origin *driverutil.Origin
}

func (c originConn) Prepare(query string) (driver.Stmt, error) {
	*c.origin = driverutil.CalledFrom()
	return c.Conn.Prepare(query)
}

type originConnector struct {
	driver.Connector
	origin *driverutil.Origin
}

func (c originConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	return originConn{conn, c.origin}, err
}

func TestCalledFrom(t *testing.T) {
	var got driverutil.Origin
	db := sql.OpenDB(originConnector{new(fakedb.DB).Connector(), &got})
	defer db.Close()
	conn, tx := must(db.Conn(bg)), must(db.Begin())
	defer conn.Close()
	defer func() { _ = tx.Rollback() }()
	for want, call := range map[driverutil.Origin]func(){
		driverutil.FromElsewhere: func() { must(db.Exec("UPDATE")) },
		driverutil.FromPrepare:   func() { must(db.Prepare("UPDATE")) },
		driverutil.FromConn:      func() { must(conn.ExecContext(bg, "UPDATE")) },
		driverutil.FromTxPrepare: func() { must(tx.Prepare("UPDATE")) },
	} {
		got = driverutil.FromOpener
		call()
		if got != want {
			t.Errorf("got the origin %d, want %d", got, want)
		}
	}
}
