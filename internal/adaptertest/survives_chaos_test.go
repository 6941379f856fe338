package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// Tenants run at once, give up at random and meet bad connections. Whatever the order, an answer is the
// asker's own, the limit holds, and the rig finds nothing misused or left open.
func TestChaos(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{Scope: sessionOf})
		r.SetMaxOpenConns(8 - 2*s.pool.MaxOpen)
		var calls, answered atomic.Int64
		r.breakWhen(func(*fakedb.Conn) error {
			n := calls.Add(1)
			for range n % 8 {
				runtime.Gosched()
			}
			if n%37 == 0 {
				return driver.ErrBadConn
			}
			return nil
		})
		r.fake.OnValid = func(*fakedb.Conn) bool { return calls.Add(1)%41 != 0 }
		r.hookSessions()
		hooked := s.flavor != fakedb.NoSession && s.flavor != fakedb.Old
		stmt := r.prepare(fastRead)

		var wg sync.WaitGroup
		for seed := range uint64(16) {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(seed, 0))
				for range 100 {
					tenant, arg := anyOf(rng, "a", "b"), rng.IntN(2)
					ctx, cancel := context.WithCancel(inSession(anyOf(rng, allowed, allowed, unmarked), tenant))
					if yields := rng.IntN(40); yields < 10 {
						wg.Go(func() {
							for range yields {
								runtime.Gosched()
							}
							cancel()
						})
					}
					switch p := r.askSomehow(ctx, rng.IntN(8), stmt, arg); {
					case p.err == nil:
						answered.Add(1)
						if p.args != fmt.Sprint([]int{arg}) || hooked && p.session != tenant {
							t.Errorf("tenant %s asked for %d and got %+v", tenant, arg, p)
						}
					case ctx.Err() == nil && p.err.Error() != driver.ErrBadConn.Error() && !errors.Is(p.err, sql.ErrConnDone):
						t.Errorf("an error with no cause: %v", p.err)
					}
					cancel()
				}
			})
		}
		wg.Wait()

		limit := max(s.pool.MaxOpen, r.Stats().MaxOpenConnections)
		if peak := r.fake.Counts().PeakOpen; peak > limit || answered.Load() < 800 {
			t.Errorf("%d calls were answered, on %d connections of %d", answered.Load(), peak, limit)
		}
	})
}

func (r *rig) askSomehow(ctx context.Context, how int, stmt *sql.Stmt, arg int) reply {
	switch how {
	case 0:
		tx, err := r.BeginTx(ctx, nil)
		if err != nil {
			return reply{err: err}
		}
		defer func() { _ = tx.Commit() }()
		return replyOf(tx.StmtContext(ctx, stmt).QueryRowContext(ctx, arg))
	case 1:
		conn, err := r.Conn(ctx)
		if err != nil {
			return reply{err: err}
		}
		defer conn.Close()
		_ = replyOf(conn.QueryRowContext(ctx, fastRead, arg))
		return replyOf(conn.QueryRowContext(ctx, fastRead, arg))
	case 2:
		own, err := r.PrepareContext(ctx, fastRead)
		if err != nil {
			return reply{err: err}
		}
		defer own.Close()
		return replyOf(own.QueryRowContext(ctx, arg))
	case 3:
		return replyOf(stmt.QueryRowContext(ctx, arg))
	case 4:
		_, _ = r.ExecContext(ctx, "ALTER TABLE t ADD n int")
	}
	return r.ask(ctx, fastRead, arg)
}
