package adaptertest

import (
	"context"
	"database/sql"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestUnmarkedCallsAndEventsCostNoAllocation(t *testing.T) {
	row := fakedb.Row(int64(1))
	fake := &fakedb.DB{Handle: func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return row, nil }}
	connector, err := sqlcollapse.NewConnector(fake.Connector(), sqlcollapse.Config{})
	noError(t, err)
	bare, db := sql.OpenDB(fake.Connector()), sql.OpenDB(connector)
	defer bare.Close()
	defer db.Close()

	cost := func(db *sql.DB, ctx context.Context) float64 {
		return testing.AllocsPerRun(200, func() {
			rows, err := db.QueryContext(ctx, fastRead)
			noError(t, err)
			noError(t, rows.Close())
		})
	}
	bypassed := sqlcollapse.Bypass(unmarked)
	plain, unheard := cost(bare, unmarked), cost(db, bypassed)
	wantEqual(t, "allocations of an unmarked call", cost(db, unmarked), plain)

	heard := 0
	defer connector.Subscribe(func(context.Context, sqlcollapse.Event) { heard++ })()
	wantEqual(t, "allocations of an unmarked call, with a listener", cost(db, unmarked), plain)
	wantEqual(t, "allocations of a call that is heard", cost(db, bypassed), unheard)
	wantEqual(t, "events", heard, 201)
}
