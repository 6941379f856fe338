// Package transactions checks Config.ShareInTx on PostgreSQL, directly and through PgBouncer.
package transactions

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }
