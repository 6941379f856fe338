package pgxcollapse_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const schemas, counters = 4, 10

var errLeftOpen = errors.New("the rows were left open")

// visit reads a counter of one schema, which must have reached floor. Now and then it raises that, or fails.
func visit(ctx context.Context, t *testing.T, db querier, schema string, id int, floor *atomic.Int64) error {
	var raised int64
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT set_config('search_path', $1, true)", schema); err != nil {
			return err
		}
		for range 1 + rand.IntN(3) {
			mark := []string{"/* sqlcollapse */", "/* sqlcollapse max-age=1h tag=counter:$1 */"}[rand.IntN(2)]
			owner, n, least := "", int64(0), floor.Load()
			if err := tx.QueryRow(ctx, mark+" SELECT owner, n FROM counters WHERE id = $1", id).Scan(&owner, &n); err != nil {
				return err
			}
			if owner != schema || n < least {
				t.Errorf("%s got %d of %s, want at least %d of %s", mark, n, owner, least, schema)
			}
		}
		switch rand.IntN(20) {
		case 0:
			const raise = "/* sqlcollapse tag=counter:$1 */ UPDATE counters SET n = n + 1 WHERE id = $1 RETURNING n"
			return tx.QueryRow(ctx, raise, id).Scan(&raised)
		case 1:
			_, err := tx.Query(ctx, "/* sqlcollapse */ SELECT * FROM counters WHERE id > $1", id)
			return errors.Join(err, errLeftOpen)
		}
		return nil
	})
	if err == nil && raised > 0 {
		floor.Store(raised) // a late store lowers it, which only makes the check weaker
	}
	return err
}

func TestACrowdOfTransactionsSeesItsOwnSchemasAndWrites(t *testing.T) {
	d := newDatabase(t)
	for i := range schemas {
		d.exec(t, fmt.Sprintf(`CREATE SCHEMA s%d;
			CREATE TABLE s%[1]d.counters AS SELECT i AS id, 's%[1]d' AS owner, 0 AS n FROM generate_series(0, %d) i`, i, counters))
	}
	var floors [schemas][counters]atomic.Int64
	for _, mode := range execModes {
		t.Run(mode.String(), func(t *testing.T) {
			p := wrap(t, bare(t, d.dsn, 3, inMode(mode)), inTx)
			var callers sync.WaitGroup
			for range 40 {
				callers.Go(func() {
					for range 15 {
						limit, s, id := patience, rand.IntN(schemas), rand.IntN(counters)
						if rand.IntN(100) == 0 {
							limit = rand.N(20 * time.Millisecond)
						}
						ctx, cancel := context.WithTimeout(t.Context(), limit)
						err := visit(ctx, t, p, fmt.Sprint("s", s), id, &floors[s][id])
						if cancel(); err != nil && limit == patience && !errors.Is(err, errLeftOpen) {
							t.Error(err)
						}
					}
				})
			}
			callers.Wait()
		})
	}
}
