package main

import (
	"context"
	"database/sql"
	"io"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

var (
	small = options{callers: 30, conns: 3, tenants: 2, ttl: 40 * time.Millisecond}
	quiet = &progress.Display{W: io.Discard}
)

// onBothEngines also checks that test leaves no file and no schema.
func onBothEngines(t *testing.T, test func(*testing.T, options)) {
	t.Run("sqlite", func(t *testing.T) {
		dir := t.TempDir()
		t.Setenv("TMPDIR", dir)
		test(t, small)
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left in the temporary folder: %v, %v", left, err)
		}
	})
	t.Run("postgres", func(t *testing.T) {
		o := small
		o.dsn = testserver.Postgres(t)
		before := catalog(t, o.dsn)
		test(t, o)
		if after := catalog(t, o.dsn); after != before {
			t.Errorf("schemas, relations and functions: %s before, %s after", before, after)
		}
	})
}

func catalog(t *testing.T, dsn string) (counts string) {
	t.Helper()
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.QueryRow(`SELECT concat_ws(' ', (SELECT count(*) FROM pg_namespace),
		(SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_proc))`).Scan(&counts)
	if err != nil {
		t.Fatal(err)
	}
	return counts
}

func TestRun(t *testing.T) {
	onBothEngines(t, func(t *testing.T, o options) {
		var out strings.Builder
		if err := run(t.Context(), o, &out, quiet); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{
			`bare driver +30 +[1-3] `,
			`name changed +\d+ +[1-3] `,
			`Pool.MaxOpen +[12]?\d +[12] `, // fewer than the callers, and one connection for a tenant
			`cache-aside +\d+ +[1-3] `,
			`sqlcollapse +\d+ +[12] `,
			`All 360 calls got the right rows`,
		} {
			if !regexp.MustCompile(want).MatchString(out.String()) {
				t.Errorf("no %q in:\n%s", want, &out)
			}
		}
	})
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestInterrupt(t *testing.T) {
	onBothEngines(t, func(t *testing.T, o options) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		o.callers = 1000 // so that the first sign of progress comes in mid-stampede
		err := run(ctx, o, io.Discard, &progress.Display{W: writerFunc(interrupt), Terminal: true})
		if err == nil || err.Error() != "interrupted" {
			t.Errorf("got %v, want interrupted", err)
		}
	})
}

func TestWrongRowsAreNoticed(t *testing.T) {
	s := new(shop)
	defer s.close()
	if err := s.open(t.Context(), small); err != nil {
		t.Fatal(err)
	}
	leaky := contender{"leaky", openBare, func(query read, _ options) read {
		return func(ctx context.Context, _ int) (report, error) { return query(ctx, 0) }
	}}
	_, err := compare(t.Context(), s, small, quiet, stampede, leaky)
	if err == nil || !strings.Contains(err.Error(), "wrong rows for tenant 1") {
		t.Errorf("got %v, want wrong rows", err)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-callers 0":            "-callers must be",
		"-callers 100001":       "-callers must be",
		"-callers many":         `invalid value "many" for flag -callers`,
		"-conns -1":             "-conns must be",
		"-tenants 0":            "-tenants must be",
		"-callers 5 -tenants 6": "-tenants must be from 1 to -callers (5)",
		"-ttl 0":                "-ttl must be",
		"postgres://":           "goes after -dsn",
		"-dsn shop.db":          "-dsn must be like postgres://",
	} {
		o, err := parseFlags(strings.Fields(args), io.Discard)
		if err == nil {
			err = run(t.Context(), o, io.Discard, quiet)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestProgressWithoutATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		var done atomic.Int64
		done.Store(400)
		stop := watch(&progress.Display{W: &out}, "bare driver", &done, 1000)
		time.Sleep(7 * time.Second)
		stop()
		if want := strings.Repeat("   bare driver: 400 of 1,000 answered\n", 2); out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}
