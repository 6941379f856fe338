package sqlrows

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"
)

var _ driver.RowsNextResultSet = (*replay)(nil)

// Open returns a replay of r, which takes over one reference and drops it when
// closed. ctx ends the replay's waits, for memory or for a borrowed connection.
func (r *Result) Open(ctx context.Context) driver.Rows {
	p := newReplay(ctx, r)
	if r.widest >= SmallRow {
		p.charge = chargeDue
	}
	if r.rule == nextRule {
		return p
	}
	// database/sql stops calling Next as soon as it sees ScanColumn.
	return scanningReplay{p}
}

// A replay is one reader's place in a Result.
type replay struct {
	ctx   context.Context
	res   *Result  // nil once closed
	names []string // the reader's copy of the column names, or empty room for it
	free  []byte   // room for its copies of bytes
	row   int      // how many rows of the set have been read
	set   int32

	charge   chargeState
	hasToken bool // from Budget.Admit
	failed   bool // the reader has been given the error that ended the rows
}

// A chargeState says whether a reader's copies count against the budget. Those of large rows do, from the first row on.
type chargeState uint8

const (
	noCharge chargeState = iota
	chargeDue
	charged
)

func newReplay(ctx context.Context, r *Result) *replay {
	p := allocateReplay(len(r.sets[0].columns))
	p.ctx = ctx
	p.res = r
	return p
}

// allocateReplay makes room for the names of a few columns in the same allocation.
func allocateReplay(columns int) *replay {
	switch {
	case columns <= 1:
		p := new(replayWith[[1]string])
		p.names = p.room[:0]
		return &p.replay
	case columns <= 4:
		p := new(replayWith[[4]string])
		p.names = p.room[:0]
		return &p.replay
	case columns <= 8:
		p := new(replayWith[[8]string])
		p.names = p.room[:0]
		return &p.replay
	}
	return new(replay)
}

type replayWith[Names any] struct {
	replay
	room Names
}

func (p *replay) current() *set { return &p.res.sets[p.set] }

func (p *replay) inLastSet() bool { return int(p.set) == len(p.res.sets)-1 }

// cell returns the index in the result of column i of the current row.
func (p *replay) cell(i int) int {
	s := p.current()
	return s.start + (p.row-1)*len(s.columns) + i
}

// advance moves to the next row.
func (p *replay) advance() error {
	r := p.res
	switch {
	case r == nil:
		return io.EOF
	case p.row < p.current().rows:
		if p.charge == chargeDue {
			hasToken, err := r.budget.Admit(p.ctx, r.widest)
			if err != nil {
				return err
			}
			p.charge = charged
			p.hasToken = hasToken
		}
		p.row++
		return nil
	case r.nextErr != nil && p.inLastSet():
		p.failed = true
		return r.nextErr
	}
	return io.EOF
}

func (p *replay) Next(dest []driver.Value) error {
	if err := p.advance(); err != nil {
		return err
	}
	n := copy(dest, p.res.cells[p.cell(0):][:len(p.current().columns)])
	p.free = ownBytes(dest[:n], p.free, p.current().rows-p.row)
	return nil
}

func (p *replay) HasNextResultSet() bool { return p.res != nil && p.current().more }

func (p *replay) NextResultSet() error {
	r := p.res
	if r == nil {
		return io.EOF
	}
	if !p.inLastSet() {
		p.set++
		p.row = 0
		p.names = nil
		return nil
	}
	p.row = p.current().rows
	if r.nextErr == nil && r.setErr == nil {
		return io.EOF
	}
	// A driver that skips the rest of a set meets the error there too.
	p.failed = true
	return r.Err()
}

// Close reports an error that the reader did not get as far as, like the
// drivers that drain their rows. QueryRow relies on that.
func (p *replay) Close() error {
	r := p.res
	if r == nil {
		return nil
	}
	// A caller that keeps the column names keeps this struct alive, but not the result.
	p.ctx = nil
	p.res = nil
	p.free = nil
	if p.charge == charged {
		r.budget.Leave(r.widest, p.hasToken)
	}
	r.Release()
	if p.failed {
		return r.closeErr
	}
	return r.Err()
}

// Columns returns a copy, because database/sql hands the slice to its caller.
func (p *replay) Columns() []string {
	if len(p.names) > 0 || p.res == nil {
		return p.names
	}
	columns := p.current().columns
	if columns == nil {
		return nil
	}
	if p.names == nil {
		p.names = make([]string, len(columns))
	}
	p.names = p.names[:len(columns):len(columns)]
	for i := range columns {
		p.names[i] = columns[i].name
	}
	return p.names
}

// column returns what the driver said about column i when it was on this row.
func (p *replay) column(i int) *column {
	if p.row > 0 {
		if c := p.res.cellTypes.at(p.cell(i)); c != nil {
			return c
		}
	}
	return &p.current().columns[i]
}

func (p *replay) ColumnTypeScanType(i int) reflect.Type { return p.column(i).scanType }

func (p *replay) ColumnTypeDatabaseTypeName(i int) string { return p.column(i).typeName }

func (p *replay) ColumnTypeLength(i int) (int64, bool) {
	c := p.column(i)
	return c.length, c.hasLength
}

func (p *replay) ColumnTypeNullable(i int) (nullable, ok bool) {
	c := p.column(i)
	return c.nullable, c.hasNullable
}

func (p *replay) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	c := p.column(i)
	return c.precision, c.scale, c.hasPrecision
}
