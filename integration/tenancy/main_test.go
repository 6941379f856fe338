// Package tenancy checks row-level security on PostgreSQL, and holds the code of docs/tenancy.md.
package tenancy

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }
