package pipeline

import (
	"bytes"
	"context"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

func TestALostConnectionLeavesNoGoroutine(t *testing.T) {
	ctx := t.Context()
	pool := must(pgxpool.New(ctx, testserver.Postgres(t)))
	defer pool.Close()
	c := Wrap(must(pool.Acquire(ctx)), new(replay.Limits))
	defer c.Release()
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	read := tenantsRead(ctx, "a")
	read.Question = "SELECT pg_sleep(60)::text"
	if _, _, err := c.SendTx(ctx, read); !IsContextError(err) {
		t.Fatalf("got %v, want a timeout", err)
	}

	var stacks bytes.Buffer
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(time.Millisecond) {
		stacks.Reset()
		if err := pprof.Lookup("goroutine").WriteTo(&stacks, 1); err != nil {
			t.Fatal(err)
		}
		if !bytes.Contains(stacks.Bytes(), []byte("ctxwatch")) {
			return
		}
	}
	t.Errorf("pgx still watches the context:\n%s", &stacks)
}
