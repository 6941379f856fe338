package main

import (
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) {
	if os.Getenv(jobVariable) != "" {
		main()
	}
	os.Exit(testserver.PatientMain(m))
}

func TestRun(t *testing.T) {
	o := options{redis: testserver.Redis(t).Addr, processes: 4, callers: 10}
	// On a busy machine a process can come after the query has ended, and then rightly runs its own.
	want := regexp.MustCompile(`(?s)without the fleet +4 .*with the fleet +1 .*All 80 calls got the right rows`)
	var out strings.Builder
	for range 5 {
		out.Reset()
		if err := run(t.Context(), t, o, &out); err != nil {
			t.Fatal(err)
		}
		if want.MatchString(out.String()) {
			return
		}
	}
	t.Errorf("no %q in:\n%s", want, &out)
}

func TestSaysHowToGetRedis(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := run(t.Context(), t, options{}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "apt install redis-server") {
		t.Errorf("got %v", err)
	}
}

func TestBadServers(t *testing.T) {
	server := testserver.Redis(t)
	wantError := func(o options, want string) {
		t.Helper()
		o.processes, o.callers = 2, 1
		if err := run(t.Context(), t, o, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantError(options{redis: "http://" + server.Addr}, "-redis must be like")
	wantError(options{redis: server.Addr, dsn: "shop.db"}, "shop.db")
	server.Stop()
	wantError(options{redis: server.Addr}, "pinging Redis at")
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-processes 0":  "-processes must be",
		"-processes 91": "-processes must be",
		"-callers -1":   "-callers must be",
		"-callers many": "invalid value",
		"extra":         "only flags",
	} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
