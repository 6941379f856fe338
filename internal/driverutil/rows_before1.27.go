//go:build !go1.27

package driverutil

import "database/sql/driver"

// keepScanner has nothing to keep: RowsColumnScanner came with Go 1.27.
func keepScanner(r closingRows) driver.Rows { return &r }
