package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"
)

// A nullDB is a driver that only blocks and returns rows, so a call on it costs what database/sql costs.
// It allocates nothing for a row.
type nullDB struct {
	executions *atomic.Int64
	rows       [][]driver.Value // nil means the product that the first argument names

	// A query blocks until the gate opens, which is wait after the first query came to it. That is the best
	// that any way of sharing could do.
	wait time.Duration
	gate atomic.Pointer[chan struct{}]
}

func (db *nullDB) Connect(context.Context) (driver.Conn, error) { return nullConn{db}, nil }
func (db *nullDB) Open(string) (driver.Conn, error)             { return nullConn{db}, nil }
func (db *nullDB) Driver() driver.Driver                        { return db }

func (db *nullDB) currentGate() <-chan struct{} {
	for {
		if gate := db.gate.Load(); gate != nil {
			return *gate
		}
		gate := make(chan struct{})
		if db.gate.CompareAndSwap(nil, &gate) {
			time.AfterFunc(db.wait, func() {
				db.gate.Store(nil)
				close(gate)
			})
			return gate
		}
	}
}

// A nullConn has those of pgx's optional methods that a query meets.
type nullConn struct{ db *nullDB }

var errOnlyQueries = errors.New("the null driver only runs queries")

func (nullConn) Prepare(string) (driver.Stmt, error)      { return nil, errOnlyQueries }
func (nullConn) Begin() (driver.Tx, error)                { return nil, errOnlyQueries }
func (nullConn) Close() error                             { return nil }
func (nullConn) ResetSession(context.Context) error       { return nil }
func (nullConn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (c nullConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if strings.HasPrefix(query, "/* sqlcollapse asks") {
		return &tableRows{}, nil // its catalog is empty
	}
	c.db.executions.Add(1)
	if c.db.wait > 0 {
		select {
		case <-c.db.currentGate():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if c.db.rows != nil {
		return &tableRows{columns: make([]string, len(c.db.rows[0])), rows: c.db.rows}, nil
	}
	return &productRows{args[0].Value}, nil
}

var (
	productColumns = []string{"id", "version", "name"}
	nameValues     = func() (values [len(names)]driver.Value) {
		for i, name := range names {
			values[i] = name
		}
		return values
	}()
)

type productRows struct{ id driver.Value } // nil once it has been read

func (*productRows) Columns() []string { return productColumns }
func (*productRows) Close() error      { return nil }

func (r *productRows) Next(dest []driver.Value) error {
	if r.id == nil {
		return io.EOF
	}
	dest[0], dest[1], dest[2] = r.id, int64(0), nameValues[r.id.(int64)%int64(len(names))]
	r.id = nil
	return nil
}

type tableRows struct {
	columns []string
	rows    [][]driver.Value
}

func (r *tableRows) Columns() []string { return r.columns }
func (*tableRows) Close() error        { return nil }

func (r *tableRows) Next(dest []driver.Value) error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	copy(dest, r.rows[0])
	r.rows = r.rows[1:]
	return nil
}
