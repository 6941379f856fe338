package sqlrows

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"slices"
)

// A columnScanner is Go 1.27's driver.RowsColumnScanner.
type columnScanner interface {
	driver.Rows
	NextRow() error
	ScanColumn(ctx scanContext, index int, dest any) error
}

// A scanningReplay replays rows that filled the Scan destinations themselves.
type scanningReplay struct{ *replay }

func (p scanningReplay) NextRow() error { return p.advance() }

func (p scanningReplay) ScanColumn(ctx scanContext, i int, dest any) error {
	if p.res == nil || p.row == 0 || i < 0 || i >= len(p.current().columns) {
		return errors.New("sqlcollapse: no such column in the current row")
	}
	cell := p.cell(i)
	value := p.res.cells[cell]
	if pgx := p.res.pgx; pgx != nil {
		if handled, err := pgx.Scan(p.ctx, cell, value, dest); handled {
			return err
		}
	}
	if b, ok := value.([]byte); ok {
		switch dest.(type) {
		case *string, *[]byte, *any, *int, *int64, *float64:
			// ConvertAssign copies or parses the bytes for these.
		default:
			value = slices.Clip(bytes.Clone(b))
		}
	}
	return convertAssign(ctx, dest, value)
}
