package engine_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing/synctest"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
)

type callKey struct{}

// A call is a read on a goroutine of its own. Its methods wait for its end, and the checks can be chained.
type call struct {
	r      *rig
	done   chan struct{}
	cancel context.CancelFunc

	n     int64 // the first column of the last row
	rows  int
	err   error
	ended time.Duration
	event sc.Event
}

// begin starts a call and does not wait for it.
func (r *rig) begin(ctx context.Context, ask func(context.Context) (resultRows, error)) *call {
	c := &call{r: r, done: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(context.WithValue(ctx, callKey{}, c))
	go func() {
		defer close(c.done)
		defer c.cancel()
		rows, err := ask(ctx)
		if err == nil {
			err = c.scan(rows)
		}
		c.err, c.ended = err, r.now()
	}()
	return c
}

func (c *call) scan(rows resultRows) error {
	defer rows.Close()
	for ; rows.Next(); c.rows++ {
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		if err := rows.Scan([]any{&c.n, new(any)}[:len(columns)]...); err != nil {
			return err
		}
	}
	return rows.Err()
}

// ask returns once its call has ended or is waiting.
func (r *rig) ask(ctx context.Context, text string, args ...any) *call {
	defer synctest.Wait()
	return r.begin(ctx, func(ctx context.Context) (resultRows, error) { return r.db.QueryContext(ctx, text, args...) })
}

func (r *rig) askStmt(ctx context.Context, s *sql.Stmt, args ...any) *call {
	defer synctest.Wait()
	return r.begin(ctx, func(ctx context.Context) (resultRows, error) { return s.QueryContext(ctx, args...) })
}

func (r *rig) read(ctx context.Context) *call { return r.ask(ctx, query) }

// crowd starts n reads at once.
func (r *rig) crowd(ctx context.Context, n int) []*call {
	defer synctest.Wait()
	calls := make([]*call, n)
	for i := range calls {
		calls[i] = r.begin(ctx, func(ctx context.Context) (resultRows, error) { return r.db.QueryContext(ctx, query) })
	}
	return calls
}

func (r *rig) prepare(text string) *sql.Stmt {
	r.Helper()
	s, err := r.sql.Prepare(text)
	if err != nil {
		r.Fatal(err)
	}
	return s
}

// within returns ctx with a deadline.
func (r *rig) within(ctx context.Context, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(ctx, d)
	r.Cleanup(cancel)
	return ctx
}

func (c *call) wait() *call {
	<-c.done
	return c
}

func (c *call) leave() *call {
	c.cancel()
	synctest.Wait()
	return c
}

// gets checks that the call has the rows of execution n.
func (c *call) gets(n int64) *call {
	c.r.Helper()
	if c.wait(); c.err != nil || c.n != n {
		c.r.Errorf("got the rows of execution %d and error %v, want those of execution %d", c.n, c.err, n)
	}
	return c
}

func (c *call) fails(want error) *call {
	c.r.Helper()
	if !errors.Is(c.wait().err, want) {
		c.r.Errorf("got error %v, want %v", c.err, want)
	}
	return c
}

func (c *call) at(want time.Duration) *call {
	c.r.Helper()
	equal(c.r, "the call's end", c.wait().ended, want)
	return c
}

func (c *call) as(want sc.Outcome) *call {
	c.r.Helper()
	equal(c.r, "outcome", c.wait().event.Outcome, want)
	return c
}

func (c *call) because(want sc.Reason) *call {
	c.r.Helper()
	equal(c.r, "reason", c.wait().event.Reason, want)
	return c
}

// leftOver reports what a Connector still holds although every call has ended.
func leftOver(s sc.Stats) error {
	if s.InFlight != 0 || s.Waiters != 0 || s.BufferedBytes != 0 || s.Pool.InUse != 0 {
		return fmt.Errorf("left over: %d flights, %d waiters, %d buffered bytes, %d connections in use",
			s.InFlight, s.Waiters, s.BufferedBytes, s.Pool.InUse)
	}
	return nil
}
