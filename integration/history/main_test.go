// Package history checks what handles with a change stream answer on PostgreSQL. Two processes read and write through
// each front end while the stream and the server suffer faults, and every read is then compared with the writes.
package history

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	if os.Getenv(streamVariable) != "" {
		runInstance()
		return
	}
	os.Exit(testserver.PatientMain(m))
}
