package drivers_test

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// The driver answers driver.ErrSkip to a query with arguments, which then has to be prepared.
func TestMySQLPreparesAndExecutesOnce(t *testing.T) {
	const query = "SELECT body FROM notes WHERE id = ?"
	dsn := mysqlEngine.database(t, mysqlEngine.notes("body text"), "INSERT INTO notes VALUES (7, 'seven')")
	for _, tt := range []struct {
		name                       string
		prepared, bypass           bool
		prepares, executes, closes int
	}{
		{name: "direct", prepares: 1, executes: 1, closes: 1},
		{name: "prepared", prepared: true, prepares: 1, executes: 1, closes: 1},
		{name: "alone", bypass: true, prepares: 100, executes: 100, closes: 100},
	} {
		t.Run(tt.name, func(t *testing.T) {
			db := mysqlEngine.wrapped(t, dsn, rig.MaxOpen(1)) // so one session sees it all
			ctx := sqlcollapse.Allow(t.Context())
			if tt.bypass {
				ctx = sqlcollapse.Bypass(ctx)
			}
			queryRow, done := func() *sql.Row { return db.QueryRowContext(ctx, query, 7) }, func() error { return nil }
			if tt.prepared {
				stmt, err := db.PrepareContext(ctx, query)
				rig.Must(t, err)
				queryRow, done = func() *sql.Row { return stmt.QueryRowContext(ctx, 7) }, stmt.Close
			}
			crowd.Run(t, db, 100, func(int) error {
				var body string
				if err := queryRow().Scan(&body); err != nil || body != "seven" {
					return fmt.Errorf("got %q, %v", body, err)
				}
				return nil
			})
			rig.Must(t, done())

			want := map[string]int{"Com_stmt_prepare": tt.prepares, "Com_stmt_execute": tt.executes, "Com_stmt_close": tt.closes}
			got := map[string]int{}
			for name := range want {
				var n int
				rig.Must(t, db.QueryRow("SHOW SESSION STATUS LIKE '"+name+"'").Scan(new(string), &n))
				got[name] = n
			}
			if !maps.Equal(got, want) {
				t.Errorf("the server counts %v, want %v", got, want)
			}
		})
	}
}

// MySQL sends a FLOAT as rounded text to a direct call, and as its bits to a prepared one.
func TestMySQLKeepsDirectAndPreparedApart(t *testing.T) {
	dsn := mysqlEngine.database(t, "CREATE TABLE floats (f float)", "INSERT INTO floats VALUES (1.2345678)")
	bare, db := mysqlEngine.bare(t, dsn), mysqlEngine.wrapped(t, dsn, rig.MaxOpen(1))
	r, ctx := ok("SELECT f FROM floats"), sqlcollapse.Allow(t.Context())
	want := [2]*transcript{r.run(ctx, t, bare, false), r.run(ctx, t, bare, true)}
	if slices.Equal(want[0].lines, want[1].lines) {
		t.Fatal("the bare driver gives both the same")
	}
	var run [2]func(context.Context) *transcript
	run[0], _ = r.bind(t, db, false)
	run[1], _ = r.bind(t, db, true)
	crowd.Run(t, db, 4, func(i int) error {
		run[i%2](ctx).mustEqual(t, fmt.Sprint("prepared: ", i%2 == 1), want[i%2])
		return nil
	})
}

func TestManualsTagsOnMySQL(t *testing.T) {
	dsn := mysqlEngine.database(t, "CREATE TABLE stock (id int PRIMARY KEY, count int)", "INSERT INTO stock VALUES (7, 1)")
	db := mysqlEngine.wrapped(t, dsn, rig.MaxOpen(2))
	for _, want := range []int{1, 2} {
		for range 2 {
			var got int
			rig.Must(t, db.QueryRowContext(t.Context(), getStock, 7).Scan(&got))
			if got != want {
				t.Errorf("got %d, want %d", got, want)
			}
		}
		_, err := db.ExecContext(t.Context(), setStock, want+1, 7)
		rig.Must(t, err)
	}
	connector, _ := sqlcollapse.ConnectorOf(db)
	if cached := connector.Stats().Cached; cached != 2 {
		t.Errorf("%d cached results, want 2", cached)
	}
}
