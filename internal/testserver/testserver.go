// Package testserver runs throwaway database servers on loopback for tests,
// benchmarks and programs.
//
// It imports no driver. The binary registers "pgx" to use [Postgres] and
// "mysql" to use [MariaDB]. A test binary calls [Main] from its TestMain, and
// any other program calls [Run].
//
// A test that needs a server which is not installed is skipped, or fails if
// the environment has CI=true. SQLCOLLAPSE_POSTGRES_BIN chooses among several
// versions of PostgreSQL: it names the directory that has initdb and postgres.
package testserver

import (
	"fmt"
	"os"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/catalog"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// patience bounds each wait for a server.
const patience = time.Minute

// TB is the part of testing.TB that this package uses.
type TB interface {
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Helper()
	Name() string
	Skip(args ...any)
}

// Main runs the tests, stops the shared servers, lists the tests skipped for
// want of a server and returns the exit code:
//
//	func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }
func Main(m interface{ Run() int }) int {
	code := m.Run()
	closeShared()
	if err := reportSkipped(); err != nil {
		fmt.Fprintln(os.Stderr, "testserver:", err)
		return 1
	}
	return code
}

// PatientMain is Main after WaitLongerForCatalog.
func PatientMain(m interface{ Run() int }) int {
	WaitLongerForCatalog()
	return Main(m)
}

// WaitLongerForCatalog is for tests that count executions. On a very busy machine
// the answer of the catalog or the change stream can be late, and calls would then run alone.
func WaitLongerForCatalog() {
	catalog.Patience = 10 * time.Second
	changes.MinWait = 10 * time.Second
}
