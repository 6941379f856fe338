// Package crowd makes calls overlap on a real database, with no sleep in the query and no luck.
package crowd

import (
	"database/sql"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// Run makes n calls through db, which must have Pool.MaxOpen set, and fails t for each error. It keeps every
// real connection busy until all the calls wait, for a flight or for a connection.
func Run(t testing.TB, db *sql.DB, n int, call func(i int) error) {
	t.Helper()
	c, ok := sqlcollapse.ConnectorOf(db)
	if !ok {
		t.Fatal("sqlcollapse is not the outermost driver")
	}
	RunOn(t, db, c, n, call)
}

// RunOn is Run for a db whose Connector is behind another wrapper.
func RunOn(t testing.TB, db *sql.DB, c *sqlcollapse.Connector, n int, call func(i int) error) {
	t.Helper()
	var calls sync.WaitGroup
	defer calls.Wait()
	for range c.Stats().Pool.MaxOpenConnections {
		tx, err := db.Begin()
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = tx.Rollback() }()
	}

	queuedBefore := c.Stats().Pool.WaitCount
	var returned atomic.Int64
	for i := range n {
		calls.Go(func() {
			defer returned.Add(1)
			if err := call(i); err != nil {
				t.Errorf("call %d: %v", i, err)
			}
		})
	}
	rig.Await(t, "all the calls have arrived", true, func() bool {
		s := c.Stats()
		// Each flight is in the pool's queue too, unless it waits for another's question to the catalog.
		alone := max(s.Pool.WaitCount-queuedBefore-int64(s.InFlight), 0)
		return int64(s.Waiters)+alone+returned.Load() >= int64(n)
	})
}
