package values_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// openSQLite returns a bare and a wrapped handle on a new database.
func openSQLite(t *testing.T, cfg sqlcollapse.Config, schema string) (bare, db *sql.DB, c *sqlcollapse.Connector) {
	dsn := filepath.Join(t.TempDir(), "test.db")
	bare, db = must(sql.Open("sqlite", dsn)), must(sqlcollapse.Open("sqlite", dsn, cfg))
	t.Cleanup(func() {
		bare.Close()
		db.Close()
	})
	must(bare.Exec(schema))
	c, _ = sqlcollapse.ConnectorOf(db)
	return bare, db, c
}

// scanByType reads each row into a destination of the type that the driver names for that row.
func scanByType(ctx context.Context, db *sql.DB) string {
	rows := must(db.QueryContext(ctx, "SELECT n FROM numbers ORDER BY rowid"))
	defer rows.Close()
	var out strings.Builder
	for rows.Next() {
		column, dest := must(rows.ColumnTypes())[0], reflect.ValueOf(new(any))
		if column.ScanType() != nil {
			dest = reflect.New(column.ScanType())
		}
		err := rows.Scan(dest.Interface())
		length, _ := column.Length()
		fmt.Fprintln(&out, column.ScanType(), length, dest.Elem(), err)
	}
	return out.String() + fmt.Sprint(rows.Err())
}

func TestSQLiteTypesFollowTheRow(t *testing.T) {
	const schema = `CREATE TABLE numbers (n NUMERIC); INSERT INTO numbers VALUES (2), (2.5), (NULL), ('two'), (x'02'), (3), (3.5)`
	bare, db, c := openSQLite(t, rig.MaxOpen(1), schema)
	ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour))
	want := scanByType(ctx, bare)
	if !strings.Contains(want, "float64 0 2.5 <nil>") {
		t.Fatalf("the bare driver gave\n%s", want)
	}
	check := func(int) error {
		if got := scanByType(ctx, db); got != want {
			return fmt.Errorf("got\n%s\nwant\n%s", got, want)
		}
		return nil
	}
	crowd.Run(t, db, callers, check)
	rig.Must(t, check(0))
	if s := c.Stats(); s.Shared != callers-1 || s.Cached != 1 {
		t.Errorf("the calls did not share: %+v", s)
	}
}

func TestHeldRawBytesStayWithinTheBudget(t *testing.T) {
	const size, fit, readers = 1 << 20, 7, 40
	cfg := rig.MaxOpen(2)
	cfg.MaxBufferedBytes = (1+fit)*size + size/2 // the result, and a copy for each reader that fits
	_, db, c := openSQLite(t, cfg, fmt.Sprintf(`CREATE TABLE blobs AS SELECT zeroblob(%d) AS b`, size))
	ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour))
	const query = "SELECT b FROM blobs"
	rig.Must(t, db.QueryRowContext(ctx, query).Scan(new([]byte)))

	var holding atomic.Int64
	finish := make(chan struct{})
	all := rig.Go(t, readers, func(int) error {
		rows := must(db.QueryContext(ctx, query))
		defer rows.Close()
		var raw sql.RawBytes
		rows.Next()
		if err := rows.Scan(&raw); err != nil {
			return err
		}
		defer holding.Add(-1)
		n := holding.Add(1)
		raw[0]++
		if <-finish; n > fit || raw[0] != 1 || len(raw) != size {
			return fmt.Errorf("one of %d holders has %d bytes, of which the first is %d", n, len(raw), raw[0])
		}
		return nil
	})
	rig.Await(t, "all have their rows, and those that fit hold a copy", true, func() bool {
		return c.Stats().Cached == readers && holding.Load() >= fit
	})
	if used := c.Stats().BufferedBytes; used < fit*size || used > cfg.MaxBufferedBytes {
		t.Errorf("%d bytes are charged", used)
	}
	close(finish)
	rig.Succeed(all)
}
