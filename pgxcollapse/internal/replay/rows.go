package replay

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// Rows is one reader's replay. It checks and fails in the order in which pgx's own rows do.
type Rows struct {
	pgx.Rows // answers the methods that pgx gains later

	res     *Result
	ctx     context.Context
	data    []byte   // the rows to come
	row     []byte   // the reader's copy of the current one
	values  [][]byte // its cells
	fields  []pgconn.FieldDescription
	plans   []plan
	typeMap *pgtype.Map
	pooled  bool // typeMap goes back to the result's types

	charge  int64 // what the copy of a wide row costs the budget
	charged bool
	hasSlot bool // it is one of the few readers that the budget admits even when it is full

	// Only for a result that could not be stored whole.
	rest   pgx.Rows // the connection's rows, which come after the stored ones
	unread bool     // rest is at a row that was not stored

	closed bool
	tag    pgconn.CommandTag
	err    error

	firstValues [4][]byte // spare a narrow row two allocations
	firstPlans  [4]plan
}

type plan struct {
	pgtype.ScanPlan
	dest reflect.Type
}

// NoRows is embedded by rows that have no connection, to answer the methods that pgx gains later.
var NoRows = pgx.RowsFromResultReader(nil, nil)

func (r *Result) open(ctx context.Context) *Rows {
	rows := &Rows{Rows: NoRows, res: r, ctx: ctx, data: r.data}
	rows.values = rows.firstValues[:0]
	rows.plans = rows.firstPlans[:0]
	if r.widest >= sqlrows.SmallRow {
		rows.charge = int64(r.widest)
	}
	return rows
}

// Result returns the result of rows that have not been read. The caller must release it in place of closing them.
func (r *Rows) Result() *Result { return r.res }

// Next implements [pgx.Rows].
func (r *Rows) Next() bool {
	switch {
	case r.closed:
		return false
	case len(r.data) > 0:
		return r.nextStored()
	case r.rest != nil && (r.unread || r.rest.Next()):
		r.values = r.rest.RawValues()
		r.unread = false
		return true
	}
	r.Close()
	return false
}

func (r *Rows) nextStored() bool {
	if r.charge > 0 && !r.charged {
		var err error
		if r.hasSlot, err = r.res.limits.Budget.Admit(r.ctx, r.charge); err != nil {
			_ = r.fail(err) // Err has it
			return false
		}
		r.charged = true
	}
	var stored, cell []byte
	stored, r.data, _ = cut(r.data)
	r.row = append(r.row[:0], stored...)
	r.values = r.values[:0]
	for cells := r.row; len(cells) > 0; {
		cell, cells, _ = cut(cells)
		r.values = append(r.values, cell)
	}
	return true
}

// Close implements [pgx.Rows].
func (r *Rows) Close() {
	if r.closed {
		return
	}
	r.closed = true
	r.values = nil
	r.row = nil
	r.tag = r.res.tag
	if r.charged {
		r.res.limits.Budget.Leave(r.charge, r.hasSlot)
	}
	if r.pooled {
		r.res.types.idle.Put(r.typeMap)
		r.typeMap = nil
		r.pooled = false
	}
	r.res.Release()
	err := r.res.err
	if r.rest != nil {
		r.rest.Close()
		r.tag = r.rest.CommandTag()
		err = r.rest.Err()
	}
	if r.err == nil {
		r.err = err
	}
}

func (r *Rows) fail(err error) error {
	if r.err == nil {
		r.err = err
		r.Close()
	}
	return err
}

// Err implements [pgx.Rows].
func (r *Rows) Err() error { return r.err }

// CommandTag implements [pgx.Rows].
func (r *Rows) CommandTag() pgconn.CommandTag { return r.tag }

// RawValues implements [pgx.Rows].
func (r *Rows) RawValues() [][]byte { return r.values }

// FieldDescriptions implements [pgx.Rows].
func (r *Rows) FieldDescriptions() []pgconn.FieldDescription {
	if r.fields == nil {
		r.fields = slices.Clone(r.res.fields)
	}
	return r.fields
}

// Conn returns nil, as for all rows of pgx that have no connection.
func (r *Rows) Conn() *pgx.Conn { return nil }

// TypeMap implements [pgx.Rows] in newer versions of pgx. The reader may keep the map, so no other gets it.
func (r *Rows) TypeMap() *pgtype.Map {
	m := r.types()
	r.pooled = false
	return m
}

func (r *Rows) types() *pgtype.Map {
	if r.typeMap == nil && r.res.types != nil {
		r.typeMap = r.res.types.take()
		r.pooled = true
	}
	return r.typeMap
}

func (r *Rows) failWithCount(what string, n int) error {
	return r.fail(fmt.Errorf("number of field descriptions must equal number of %s, got %d and %d", what, len(r.res.fields), n))
}

// Scan implements [pgx.Rows].
func (r *Rows) Scan(dest ...any) error {
	fields := r.res.fields
	if len(r.values) != len(fields) {
		return r.failWithCount("values", len(r.values))
	}
	if len(dest) == 1 {
		if scanner, ok := dest[0].(pgx.RowScanner); ok {
			if err := scanner.ScanRow(r); err != nil {
				return r.fail(err)
			}
			return nil
		}
	}
	if len(dest) != len(fields) {
		return r.failWithCount("destinations", len(dest))
	}
	if len(r.plans) == 0 {
		r.plans = slices.Grow(r.plans, len(fields))[:len(fields)]
	}
	for i, d := range dest {
		if d == nil {
			continue
		}
		p := &r.plans[i]
		if t := reflect.TypeOf(d); t != p.dest {
			*p = plan{r.types().PlanScan(fields[i].DataTypeOID, fields[i].Format, d), t}
		}
		if err := p.Scan(r.values[i], d); err != nil {
			return r.fail(scanError(i, fields[i].Name, err))
		}
	}
	return nil
}

func scanError(column int, name string, err error) error {
	e := pgx.ScanArgError{ColumnIndex: column, Err: err}
	if field := reflect.ValueOf(&e).Elem().FieldByName("FieldName"); field.IsValid() { // older versions lack it
		field.SetString(name)
	}
	return e
}

var errClosed = errors.New("rows is closed")

// Values implements [pgx.Rows].
func (r *Rows) Values() ([]any, error) {
	if r.closed {
		return nil, errClosed
	}
	if len(r.values) != len(r.res.fields) {
		return nil, r.failWithCount("values", len(r.values))
	}
	values := make([]any, len(r.values))
	m := r.types()
	for i, cell := range r.values {
		f := &r.res.fields[i]
		typ, known := m.TypeForOID(f.DataTypeOID)
		switch {
		case cell == nil:
		case known:
			var err error
			if values[i], err = typ.Codec.DecodeValue(m, f.DataTypeOID, f.Format, cell); err != nil {
				return nil, r.fail(err)
			}
		case f.Format == pgtype.TextFormatCode:
			values[i] = string(cell)
		default:
			values[i] = slices.Clone(cell)
		}
	}
	return values, nil
}
