//go:build ncruces

// This driver takes half a minute to compile, so the test runs only under -tags ncruces.

package faults

import (
	"testing"

	_ "github.com/ncruces/go-sqlite3/driver"
)

func TestOutageOfNcrucesSQLite(t *testing.T) {
	testOutageOfSQLite(t, "sqlite3", "?_pragma=busy_timeout(0)")
}
