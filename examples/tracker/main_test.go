package main

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	if os.Getenv(instanceVariable) != "" {
		main()
	}
	os.Exit(testserver.PatientMain(m))
}

func TestGuideIsQuoted(t *testing.T) {
	doccheck.Quoted(t, "../../docs/adopting.md", "service/*.go", "service/query.sql", "../../debugpage/example_test.go")
}

func TestLoad(t *testing.T) {
	s, err := startServers(t.Context(), t)
	if err != nil {
		t.Fatal(err)
	}
	t.Run("right tags", func(t *testing.T) { testRightTagsRaiseNoAlarm(t, s) })
	for name, pgx := range map[string]bool{"sql": false, "pgx": true} {
		t.Run(name, func(t *testing.T) {
			o := options{pgx: pgx, rate: 50, length: 2 * time.Second, seed: 1}
			m, err := measure(t.Context(), s, o, &progress.Display{W: io.Discard}, bare, wrapped, following)
			if err != nil {
				t.Fatal(err)
			}
			for _, after := range m[1:] {
				if err := wrongAnswer(m[0].Verdict, after.Verdict); err != nil {
					t.Error(err)
				}
			}
			if m[2].reads().calls == 0 || m[2].named(ownReading).calls == 0 {
				t.Errorf("the reads or the stream's statements are not counted: %v", m[2].statements)
			}
			// Even from a cold start, the flags and the users on a board repeat.
			if before, after := m[0].reads().calls, m[1].reads().calls; after == 0 || after > before*9/10 {
				t.Errorf("%d reads wrapped, and %d bare", after, before)
			}
		})
	}
	t.Run("page", func(t *testing.T) { testPage(t, s) })
	t.Run("advice", func(t *testing.T) { testAdvice(t, s) })
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-rate 1":                 "-rate must be",
		"-for 1h":                 "-for must be",
		"-drop-tag x":             "issue or user",
		"-drop-tag user -observe": "none to drop",
		"-changes -observe":       "goes with neither",
		"pgx":                     "only flags",
	} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
