// This is the program that install-check builds as a user would, with one of the files beside it. It has a
// driver of its own, so that all it depends on comes from sqlcollapse.
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

const callers = 50

func main() {
	log.SetFlags(0)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	inner := new(database)
	connector, verify := connect(inner)
	inner.waiters = func() int { return connector.Stats().Waiters }
	db := sql.OpenDB(connector)

	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			var answer int
			must(db.QueryRowContext(sqlcollapse.Allow(ctx, sqlcollapse.Relaxed()), "SELECT answer").Scan(&answer))
			if answer != 42 {
				log.Fatalf("got %d, want 42", answer)
			}
		})
	}
	wg.Wait()
	if n := inner.queries.Load(); n != 1 {
		log.Fatalf("%d callers cost %d executions, want 1", callers, n)
	}
	verify()
	must(db.Close())
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// database is a driver, its connector and its connection. It answers once all the callers wait.
type database struct {
	waiters func() int
	queries atomic.Int64
}

func (d *database) Open(string) (driver.Conn, error)             { return d, nil }
func (d *database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *database) Driver() driver.Driver                        { return d }
func (d *database) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d *database) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (d *database) Close() error                                 { return nil }

func (d *database) QueryContext(ctx context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	if query != "SELECT answer" {
		return nil, errors.ErrUnsupported // It has no catalog.
	}
	d.queries.Add(1)
	for d.waiters() < callers && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return new(row), ctx.Err()
}

type row struct{ read bool }

func (*row) Columns() []string { return []string{"answer"} }
func (*row) Close() error      { return nil }

func (r *row) Next(dest []driver.Value) error {
	if r.read {
		return io.EOF
	}
	r.read, dest[0] = true, int64(42)
	return nil
}
