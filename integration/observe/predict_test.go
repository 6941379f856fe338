package observe

import (
	"context"
	"encoding/json"
	"flag"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var (
	size     = flag.Int("requests", 1000, "how many requests the service gets in each run")
	spinners = flag.Int("spinners", 0, "how many goroutines keep the CPUs busy meanwhile")
	saveTo   = flag.String("page", "", "the `file` to save the observing page in")
)

type report struct {
	Total struct {
		Reads, CouldSaveCalls int64
	}
	ServerTimes bool
	Obstacles   []string
	Statements  []struct {
		Name    string
		Repeats [4]struct{ Calls int64 } // the last is for a minute
		Time    time.Duration
		Rough   bool
	}
}

func get(page http.Handler, target string) []byte {
	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w.Body.Bytes()
}

// A usage is what pg_stat_statements says of a statement, or of all the reads.
type usage struct {
	calls int64
	time  time.Duration
}

// run serves the requests, and returns the page and the server's own account.
func run(t *testing.T, pg *rig.Postgres, dsn string, cfg sqlcollapse.Config, mark string) (http.Handler, map[string]usage, usage) {
	cfg.Pool.MaxOpen, cfg.ReadOnlyFuncs = 8, []string{"tenant"}
	db, connector := rig.Open(t, "pgx", dsn, cfg)
	page, s := debugpage.Handler(connector), &service{db, mark}
	pg.Exec("UPDATE issues SET version = 0 WHERE version > 0; SELECT pg_stat_statements_reset()")

	ctx, stop := context.WithCancel(t.Context())
	var spinning sync.WaitGroup
	defer spinning.Wait()
	defer stop()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + *spinners))
	for range *spinners {
		spinning.Go(func() {
			for ctx.Err() == nil {
				continue
			}
		})
	}

	all := requests(*size)
	var next atomic.Int64
	rig.Succeed(rig.Go(t, 8, func(int) (err error) {
		for i := int(next.Add(1)) - 1; i < len(all) && err == nil; i = int(next.Add(1)) - 1 {
			err = s.serve(ctx, all[i])
		}
		return err
	}))

	each, total := map[string]usage{}, usage{}
	for name, statement := range statements {
		// The server replaces the limit, and since PostgreSQL 18 it drops the comment with the name.
		text, _, _ := strings.Cut(statement, " LIMIT")
		var u usage
		rig.Must(t, pg.Admin.QueryRow(`SELECT sum(calls), (sum(total_exec_time) * 1e6)::bigint FROM pg_stat_statements
			WHERE strpos(query, $1) > 0`, text).Scan(&u.calls, &u.time))
		each[name], total = u, usage{total.calls + u.calls, total.time + u.time}
	}
	return page, each, total
}

// The reads get an age of a minute. What a shorter one saves would go by how fast the machine is in each of the two runs.
// For figures from a busy machine:
//
//	go test ./integration/observe -v -run Predicts -requests 10000 -spinners 4
func TestPagePredictsWhatAnAgeSaves(t *testing.T) {
	server := testserver.OwnPostgres(t)
	pg := rig.At(t, server.DSN, schema, tenantFunc, "ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
	server.Stop()
	server.Start()
	pg.Exec("CREATE EXTENSION pg_stat_statements")

	page, before, total := run(t, pg, server.DSN, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}, "")
	var r report
	for try := 0; !r.ServerTimes && try < 60; try++ { // on a busy machine the page may give up waiting for the database
		time.Sleep(time.Duration(min(try, 1)) * time.Second)
		rig.Must(t, json.Unmarshal(get(page, "/?format=json"), &r))
	}
	if *saveTo != "" {
		rig.Must(t, os.WriteFile(*saveTo, get(page, "/"), 0o644))
	}
	_, after, left := run(t, pg, server.DSN, sqlcollapse.Config{ShareInTx: true}, "/* sqlcollapse max-age=1m */")

	var predicted int64
	for _, s := range r.Statements {
		predicted += s.Repeats[3].Calls
		was := before[s.Name]
		t.Logf("%-11s %6d calls, %6d predicted, %6d saved; %6v on the page, %6v on the server", s.Name, was.calls,
			s.Repeats[3].Calls, was.calls-after[s.Name].calls, s.Time.Round(time.Millisecond), was.time.Round(time.Millisecond))
		if s.Rough || (s.Time-was.time).Abs() > was.time/100 {
			t.Errorf("the page does not have the server's time for %s", s.Name)
		}
	}
	saved := total.calls - left.calls
	t.Logf("of %d reads, %d predicted and %d saved", total.calls, predicted, saved)

	if r.Total.Reads != total.calls {
		t.Errorf("the page has %d reads, and the server %d", r.Total.Reads, total.calls)
	}
	if math.Abs(float64(predicted-saved)) > float64(saved)/10 || saved < total.calls/3 {
		t.Errorf("of %d reads, the page predicted %d and the age saved %d", total.calls, predicted, saved)
	}
	if offered := r.Total.CouldSaveCalls; offered > predicted || 4*offered < 3*predicted {
		t.Errorf("a minute saves %d reads, and the page's own marks %d", predicted, offered)
	}
	if len(r.Obstacles) != 1 || !strings.HasSuffix(r.Obstacles[0], "% of reads are in transactions: set ShareInTx.") {
		t.Errorf("the obstacles are %q", r.Obstacles)
	}
}
