//go:build go1.27

package sqlrows

import (
	"database/sql"
	"database/sql/driver"
)

// Flavor differs between builds that cannot use each other's encoded results.
const Flavor = "scan"

type scanContext = driver.ScanContext

var (
	_ driver.RowsColumnScanner = columnScanner(nil)

	convertAssign = sql.ConvertAssign
)
