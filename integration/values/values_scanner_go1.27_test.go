//go:build go1.27

package values_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// A lite answers every query with a DATETIME and a BOOLEAN, and scans them as ncruces/go-sqlite3 does.
type lite struct{ driver.Conn }

func (c lite) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (c lite) Begin() (driver.Tx, error)                    { return c, nil }
func (lite) Driver() driver.Driver                          { return nil }
func (lite) Close() error                                   { return nil }
func (lite) Commit() error                                  { return nil }
func (lite) Rollback() error                                { return nil }

func (lite) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return new(liteRows), nil
}

type liteRows struct {
	driver.Rows
	read bool
}

func (*liteRows) Columns() []string { return []string{"at", "done"} }
func (*liteRows) Close() error      { return nil }

func (r *liteRows) NextRow() error {
	if r.read {
		return io.EOF
	}
	r.read = true
	return nil
}

// ScanColumn gives a string or an int what is stored, and other destinations what it stands for.
func (*liteRows) ScanColumn(ctx driver.ScanContext, i int, dest any) error {
	switch dest.(type) {
	case *string, *int:
		return sql.ConvertAssign(ctx, dest, []any{"2024-07-06 12:00:00", int64(1)}[i])
	}
	return sql.ConvertAssign(ctx, dest, []any{time.Date(2024, 7, 6, 12, 0, 0, 0, time.UTC), true}[i])
}

func TestDriverWithItsOwnConversions(t *testing.T) {
	db := sql.OpenDB(must(sqlcollapse.NewConnector(lite{}, rig.MaxOpen(1))))
	defer db.Close()
	ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour))
	check := func(int) error {
		var at string
		var done int
		err := db.QueryRowContext(ctx, "SELECT at, done FROM tasks").Scan(&at, &done)
		if err != nil || at != "2024-07-06 12:00:00" || done != 1 {
			return fmt.Errorf("got %q, %d, %v", at, done, err)
		}
		return nil
	}
	crowd.Run(t, db, callers, check)
	rig.Must(t, check(0))
}
