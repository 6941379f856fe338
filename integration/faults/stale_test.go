package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

const prices = "CREATE TABLE prices AS SELECT id, 10 * id AS price FROM generate_series(1, 50) id"

func price(ctx context.Context, db *sql.DB, id int) (price int, err error) {
	err = db.QueryRowContext(ctx, "SELECT price FROM prices WHERE id = $1", id).Scan(&price)
	return price, err
}

func wantPrice(ctx context.Context, t *testing.T, db *sql.DB, id, want int) {
	t.Helper()
	if got, err := price(ctx, db, id); got != want || err != nil {
		t.Fatalf("price %d is %d with error %v, want %d", id, got, err, want)
	}
}

// wantKeptPrices sends a crowd at the ids up to keys, and wants the prices that the table began with.
func wantKeptPrices(ctx context.Context, t *testing.T, db *sql.DB, keys int) {
	t.Helper()
	rig.Succeed(rig.Go(t, 5*callers, func(i int) error {
		id := 1 + i%keys
		got, err := price(ctx, db, id)
		if err == nil && got != 10*id {
			err = fmt.Errorf("price %d is %d, want the kept %d", id, got, 10*id)
		}
		return err
	}))
}

func ifError(ctx context.Context, window time.Duration) context.Context {
	return sqlcollapse.Allow(ctx, sqlcollapse.StaleIfError(window))
}

func TestStaleIfErrorWithServerStopped(t *testing.T) {
	const window = time.Second
	server := testserver.OwnPostgres(t)
	pg := rig.At(t, server.DSN, prices)
	for _, driver := range rig.Drivers {
		t.Log("driver", driver)
		pg.Exec("UPDATE prices SET price = 10 * id")
		db, c := rig.Open(t, driver, pg.DSN, rig.MaxOpen(4))
		var event sqlcollapse.Event
		unsubscribe := c.Subscribe(func(_ context.Context, e sqlcollapse.Event) { event = e })
		long, short := ifError(t.Context(), time.Hour), ifError(t.Context(), window)

		wantPrice(long, t, db, 1, 10)
		earliest := time.Now().Add(window)
		wantPrice(short, t, db, 2, 20)
		latest := time.Now().Add(window)
		pg.Exec("UPDATE prices SET price = price + 1")
		server.Stop()

		// The first call meets the broken connection, and the second a refused dial.
		for range 2 {
			wantPrice(long, t, db, 1, 10)
			if event.Outcome != sqlcollapse.OutcomeStale || event.Err == nil {
				t.Errorf("the event is %+v, want a stale one with the error that it spared", event)
			}
		}
		if s := c.Stats(); s.Stale != 2 || s.Cached != 2 || s.Failed != 2 {
			t.Errorf("Stats is %+v, want 2 each of Stale, Cached and Failed", s)
		}
		unsubscribe()
		wantKeptPrices(long, t, db, 1)

		// The window ends between earliest and latest, however slow the machine is.
		var err error
		for err == nil {
			time.Sleep(window / 20)
			var got int
			began := time.Now()
			if got, err = price(short, db, 2); err == nil && (got != 20 || began.After(latest)) {
				t.Fatalf("got %d, %v after the window ended", got, began.Sub(latest))
			}
		}
		if time.Now().Before(earliest) || !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("got %v with %v of the window left, want a refused dial at its end", err, time.Until(earliest))
		}
		if got, err := price(sqlcollapse.Allow(t.Context()), db, 1); err == nil {
			t.Errorf("a call without the option got %d", got)
		}

		server.Start()
		wantPrice(long, t, db, 1, 11)
	}
}

func TestStaleIfErrorReplacesHalfAResult(t *testing.T) {
	for _, driver := range rig.Drivers {
		t.Run(driver, func(t *testing.T) {
			pg := rig.New(t)
			db, c := rig.Open(t, driver, pg.DSN, rig.MaxOpen(4))
			ctx := ifError(t.Context(), time.Hour)
			wantWhole(t, read(ctx, db, listing, whole/2))

			pg.Shut(1)
			crowd := stampede(ctx, t, db, callers, whole/2)
			rig.AwaitWaiters(t, c, callers)
			pg.AwaitGate(1, 1)
			pg.TerminateBlocked()
			wantWhole(t, crowd.Wait()...)
			if s := c.Stats(); s.Stale != callers {
				t.Errorf("%d stale answers, want %d", s.Stale, callers)
			}
		})
	}
}

func TestStaleIfErrorOnlyWhenUnavailable(t *testing.T) {
	for _, driver := range rig.Drivers {
		t.Run(driver, func(t *testing.T) {
			pg := rig.New(t, prices)
			role, dsn := pg.Reader("prices")
			db, c := rig.Open(t, driver, dsn, rig.MaxOpen(4))
			ctx := ifError(t.Context(), time.Hour)
			wantPrice(ctx, t, db, 1, 10)
			call := func(ctx context.Context) *rig.Crowd[error] {
				return rig.Go(t, 1, func(int) error {
					_, err := price(ctx, db, 1)
					return err
				})
			}

			pg.Exec("REVOKE SELECT ON prices FROM " + role)
			var coded interface{ SQLState() string }
			if err := call(ctx).Wait()[0]; !errors.As(err, &coded) || coded.SQLState() != "42501" {
				t.Errorf("got error %v, want permission denied", err)
			}
			pg.Exec("GRANT SELECT ON prices TO " + role)

			pg.Lock("LOCK prices")
			cancelled, cancel := context.WithCancel(ctx)
			defer cancel()
			caller := call(cancelled)
			pg.AwaitBlocked(1)
			cancel()
			if err := caller.Wait()[0]; !errors.Is(err, context.Canceled) {
				t.Errorf("got error %v, want the caller's cancellation", err)
			}
			// This error is a net.Error, like that of a lost connection.
			hurried, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			if err := call(hurried).Wait()[0]; !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got error %v, want the caller's deadline", err)
			}
			if s := c.Stats(); s.Stale != 0 {
				t.Errorf("%d stale answers, want none", s.Stale)
			}

			// The result was there all along. With the table locked, nothing else could answer this.
			kept, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			wantPrice(sqlcollapse.Allow(kept, sqlcollapse.MaxAge(time.Hour)), t, db, 1, 10)
		})
	}
}
