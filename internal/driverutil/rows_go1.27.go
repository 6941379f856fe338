//go:build go1.27

package driverutil

import "database/sql/driver"

var _ driver.RowsColumnScanner = (*scanningRows)(nil)

// keepScanner gives r the scanning methods only if its inner rows have them:
// database/sql stops calling Next as soon as it sees them.
func keepScanner(r closingRows) driver.Rows {
	if scanner, ok := r.Rows.Rows.(driver.RowsColumnScanner); ok {
		return &scanningRows{closingRows: r, scanner: scanner}
	}
	plain := r // Taking r's own address would allocate it on both paths.
	return &plain
}

type scanningRows struct {
	closingRows
	scanner driver.RowsColumnScanner
}

func (r *scanningRows) NextRow() error { return r.note(r.scanner.NextRow()) }

func (r *scanningRows) ScanColumn(ctx driver.ScanContext, index int, dest any) error {
	return r.scanner.ScanColumn(ctx, index, dest)
}
