// Package observe checks the debug page's predictions and the alarm for a missing scope on PostgreSQL.
package observe

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }
