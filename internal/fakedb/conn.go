package fakedb

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// A Conn is the state of one connection, as handlers and hooks see it. Like a
// real one it has no lock: only the goroutine that holds it may touch it.
type Conn struct {
	ID      int // 1 for the first dial
	DSN     string
	Session any // for hooks and handlers to set
	InTx    bool

	db       *DB
	busy     atomic.Bool
	touches  int // written only for the race detector
	closed   bool
	panicked bool // a call did not return, so its caller cannot be expected to tidy up
	stmts    int
	rows     *rows
}

// ConnOf returns the state behind c, or nil if c is not from this package.
func ConnOf(c driver.Conn) *Conn {
	if c, ok := c.(interface{ state() *Conn }); ok {
		return c.state()
	}
	return nil
}

func (c *Conn) misuse(op, problem string) error {
	err := fmt.Errorf("fakedb: connection %d: %s %s", c.ID, op, problem)
	c.db.record(err)
	return err
}

// use runs f as the connection's only call.
func (c *Conn) use(op string, f func() error) error {
	// The touches come first and last because busy and the counters' lock order
	// everything between them, which would hide a race from the detector.
	c.touches++
	if !c.busy.CompareAndSwap(false, true) {
		return c.misuse(op, "during another call")
	}
	returned := false
	defer func() {
		c.panicked = c.panicked || !returned
		c.busy.Store(false)
		c.touches++
	}()
	var err error
	if c.closed {
		err = c.misuse(op, "after the connection closed")
	} else {
		err = f()
	}
	returned = true
	return err
}

// send is use for a call that needs the wire to itself. It adds one to counter.
func (c *Conn) send(op string, counter *int, f func() error) error {
	return c.use(op, func() error {
		if c.rows != nil {
			return c.misuse(op, "while rows are open")
		}
		c.db.add(counter, 1)
		return f()
	})
}

func (c *Conn) close() error {
	return c.use("Close", func() error {
		if !c.panicked && (c.rows != nil || c.stmts > 0 || c.InTx) {
			_ = c.misuse("Close", fmt.Sprintf("with work open (rows: %t, statements: %d, transaction: %t)", c.rows != nil, c.stmts, c.InTx))
		}
		c.closed = true
		if c.rows != nil {
			c.rows.release()
		}
		c.db.add(&c.db.counts.OpenStmts, -c.stmts)
		c.db.add(&c.db.counts.Open, -1)
		if c.db.OnClose == nil {
			return nil
		}
		return c.db.OnClose(c)
	})
}

// checkIdle is for the calls that come only between two holders.
func (c *Conn) checkIdle(op string) {
	if !c.panicked && (c.rows != nil || c.InTx) {
		_ = c.misuse(op, "while rows or a transaction are open")
	}
}

// handle asks the handler about a call, which came through s unless that is nil.
func (c *Conn) handle(ctx context.Context, s *stmt, call Call) (*Result, error) {
	call.Conn, call.Args = c, slices.Clone(call.Args)
	if s != nil {
		if s.closed {
			return nil, c.misuse("statement", "used after it closed")
		}
		call.Prepared, call.PreparedIn = true, s.session
	}
	if c.db.Handle == nil {
		return &Result{}, nil
	}
	res, err := c.db.Handle(ctx, &call)
	if res == nil {
		res = &Result{}
	}
	return res, err
}

func (c *Conn) query(ctx context.Context, s *stmt, sql string, args []driver.NamedValue) (out driver.Rows, err error) {
	if strings.Contains(sql, "/* sqlcollapse asks ") {
		return c.answerQuestion(ctx, s, sql)
	}
	err = c.send("Query", &c.db.counts.Queries, func() error {
		res, err := c.handle(ctx, s, Call{SQL: sql, Args: args})
		if err == nil {
			out = openRows(ctx, c, s, res)
		}
		return err
	})
	return out, err
}

// answerQuestion answers what the wrapper asks for itself, which [DB.Handle] does not see.
func (c *Conn) answerQuestion(ctx context.Context, s *stmt, sql string) (out driver.Rows, err error) {
	err = c.send("Query", &c.db.counts.Questions, func() error {
		res := Row("read committed,read committed,f,1,fakedb")
		if c.db.OnQuestion != nil {
			own, err := c.db.OnQuestion(ctx, c, sql)
			if err != nil {
				return err
			}
			res = cmp.Or(own, res)
		}
		out = openRows(ctx, c, s, res)
		return nil
	})
	return out, err
}

func (c *Conn) exec(ctx context.Context, s *stmt, sql string, args []driver.NamedValue) (out driver.Result, err error) {
	err = c.send("Exec", &c.db.counts.Execs, func() error {
		res, err := c.handle(ctx, s, Call{SQL: sql, Args: args, Exec: true})
		if err == nil {
			out = execResult{c, res.LastInsertID, res.RowsAffected}
		}
		return err
	})
	return out, err
}

func numbered(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, v := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return args
}
