// Package consistency checks on PostgreSQL how much is shared and how fresh the answers are.
package consistency

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }
