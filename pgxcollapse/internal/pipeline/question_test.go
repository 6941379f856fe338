package pipeline

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // for testserver

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

const (
	// The question counts how often it is asked, and shows that it comes after BEGIN and before the setup.
	question = `SELECT nextval('asked') || ' ' || current_setting('transaction_read_only') || coalesce(current_setting('app.tenant', true), '')`
	readSQL  = `SELECT current_setting('app.tenant') || ' ' || current_setting('transaction_read_only')`
)

// soleGroup is the Progress and Group of reads that nothing stops or tells apart.
type soleGroup struct{}

func (soleGroup) Connecting(bool)          {}
func (soleGroup) Sending() error           { return nil }
func (soleGroup) GroupKey() (string, bool) { return "", true }

type questionSpy struct{ seen atomic.Bool }

func (s *questionSpy) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if data.SQL == question {
		s.seen.Store(true)
	}
	return ctx
}

func (*questionSpy) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func tenantsRead(ctx context.Context, tenant string) *Read {
	return &Read{
		Statement:    Statement{SQL: readSQL},
		Begin:        "begin read only",
		Setup:        []Statement{{SQL: "SELECT set_config('app.tenant', $1, true)", Args: []any{tenant}}},
		BeginContext: ctx,
		Question:     question,
		Progress:     soleGroup{},
		Group:        soleGroup{},
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestQuestion(t *testing.T) {
	dsn := testserver.Postgres(t)
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeExec} {
		t.Run(mode.String(), func(t *testing.T) {
			ctx, spy := t.Context(), new(questionSpy)
			cfg := must(pgxpool.ParseConfig(dsn))
			cfg.MaxConns = 1
			cfg.ConnConfig.DefaultQueryExecMode = mode
			cfg.ConnConfig.Tracer = spy
			pool := must(pgxpool.NewWithConfig(ctx, cfg))
			defer pool.Close()
			limits := &replay.Limits{MaxBytes: 1 << 20}
			limits.Budget.Max = 1 << 20
			connect := func() (Conn, error) { return Wrap(must(pool.Acquire(ctx)), limits), nil }
			c := must(connect())
			defer c.Release()
			check := func(rows pgx.Rows, answer, wanted string) {
				row, err := pgx.CollectOneRow(rows, pgx.RowTo[string])
				if got := row + ", " + answer; err != nil || got != wanted {
					t.Errorf("got %q and %v, want %q", got, err, wanted)
				}
			}

			if _, _, err := c.SendTx(ctx, tenantsRead(ctx, "a")); err != ErrStepByStep {
				t.Fatalf("a question that the server refuses: got %v", err)
			}
			must(c.Exec(ctx, "CREATE TEMP SEQUENCE asked"))
			for _, n := range []string{"1", "2"} {
				rows, answer, err := c.SendTx(ctx, tenantsRead(ctx, "a"))
				check(must(rows, err), answer, "a on, "+n+" on")
			}

			queues := NewQueues(func() int32 { return 0 })
			queues.Assume(readSQL, time.Microsecond, time.Minute)
			var readers sync.WaitGroup
			for i := range 4 {
				readers.Go(func() {
					o := must(queues.Do(ctx, tenantsRead(ctx, fmt.Sprint(i)), connect))
					check(o.Result.Open(ctx), o.Answer, fmt.Sprint(i, " on, 3 on"))
				})
			}
			for queues.Waiting(readSQL) < 4 {
				time.Sleep(time.Millisecond)
			}
			c.Release()
			readers.Wait()
			if spy.seen.Load() {
				t.Error("the tracer saw the question")
			}
		})
	}
}
