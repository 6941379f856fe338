// Package changes checks the cache that PostgreSQL's change stream keeps right, on real servers.
package changes

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }
