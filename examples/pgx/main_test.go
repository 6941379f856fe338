package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

func TestManualIsQuoted(t *testing.T) { doccheck.Quoted(t, "../../docs/pgx.md", "store.go") }

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), testserver.Postgres(t), &out); err != nil {
		t.Fatal(err)
	}
	// How many reads travel together depends on the machine, so only the executions are checked.
	if want := regexp.MustCompile(`(?s)slow report +\d\d? .*tenant each +500 .*right answer`); !want.MatchString(out.String()) {
		t.Errorf("got\n%s", &out)
	}
}
