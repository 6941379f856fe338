//go:build !go1.27

package sqlrows

import "database/sql/driver"

// Flavor differs between builds that cannot use each other's encoded results.
const Flavor = "next"

// No driver can name this scanContext. So before Go 1.27 no driver's rows are a
// columnScanner, and convertAssign is never called.
type scanContext struct{}

var convertAssign func(scanContext, any, driver.Value) error
