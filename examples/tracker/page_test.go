package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

var (
	pageFor  = flag.Duration("page.for", 0, "load the page's tests for this long, and then also judge its estimated times")
	pageSave = flag.String("page.save", "", "the `directory` to save the pages in")
)

// A report is the page's JSON.
type report struct {
	Next        []step
	Stats       sqlcollapse.Stats
	ServerTimes bool
	Total       struct{ Reads, Cached int64 }
	Statements  []struct {
		Name         string
		Write, Rough bool
		Time         time.Duration
		Offers       []step
	}
}

type step struct {
	Kind, Title, Gain string
	Pastes            []struct{ Name, Text string }
	MayBeOld          time.Duration
}

// A trial runs the service in this process, so that a test can give it any marks and Config.
type trial struct {
	*servers
	database, dsn string
	worker        service.Store
}

// An instance has two pages of one handle. The second is for a test that needs one which has not yet asked the database.
type instance struct {
	url             string
	page, otherPage http.Handler
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (tr trial) exec(t *testing.T, query string) {
	t.Helper()
	if err := tr.asOwner(t.Context(), tr.database, query); err != nil {
		t.Fatal(err)
	}
}

func (tr trial) start(t *testing.T, config func() sqlcollapse.Config, e edit) (all [load.Instances]instance) {
	for i := range all {
		db := must(service.OpenSQL(tr.dsn, config()))(t)
		t.Cleanup(func() { db.Close() })
		connector, _ := sqlcollapse.ConnectorOf(db)
		server := httptest.NewServer(service.Handler(editedSQLStore{db, e}))
		t.Cleanup(server.Close)
		all[i] = instance{server.URL, debugpage.Handler(connector), debugpage.Handler(connector)}
	}
	return all
}

func (tr trial) play(t *testing.T, instances [load.Instances]instance, seed uint64, lag load.Lag) load.Verdict {
	target := load.Target{Worker: tr.worker, Lag: lag}
	for i := range instances {
		target.URLs[i] = instances[i].url
	}
	trace := load.NewTrace(seed, 100, cmp.Or(*pageFor, 2*time.Second))
	return must(load.Run(t.Context(), trace, target, new(atomic.Int64)))(t).Verdict
}

const changeTheme, showIssue = "POST /settings?theme=dark", "GET /issues/1000000"

// request sends one as a user of the largest tenant.
func request(t *testing.T, in instance, line string) (page service.Page) {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r := must(http.NewRequestWithContext(t.Context(), method, in.url+path, nil))(t)
	r.Header.Set("Authorization", "Bearer token-1000000")
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if err := json.NewDecoder(answer.Body).Decode(&page); err != nil {
		t.Fatalf("%s: %s: %v", line, answer.Status, err)
	}
	return page
}

func get(page http.Handler, query string) []byte {
	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
	return w.Body.Bytes()
}

func reportOf(t *testing.T, page http.Handler, query string) (r report) {
	t.Helper()
	if err := json.Unmarshal(get(page, "format=json&"+query), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func save(t *testing.T, page http.Handler, name, query string) {
	if *pageSave == "" {
		return
	}
	if err := os.WriteFile(*pageSave+"/"+name+".html", get(page, query), 0o644); err != nil {
		t.Error(err)
	}
}

func unmarked(query string) string { return anyMark.ReplaceAllString(query, "") }

// testPage observes the service with no marks, checks the page's times, and follows its advice. For figures:
//
//	go test ./examples/tracker -v -run Load/page -page.for 1m
func testPage(t *testing.T, s *servers) {
	tr := trial{servers: s, database: "page"}
	tr.dsn = must(s.newDatabase(t.Context(), tr.database))(t)
	worker := must(openBareSQL(tr.dsn))(t)
	t.Cleanup(func() { worker.Close() })
	tr.worker = service.NewSQLStore(worker)

	instances := tr.start(t, func() sqlcollapse.Config { return sqlcollapse.Config{Mode: sqlcollapse.ModeObserve} }, unmarked)
	request(t, instances[0], changeTheme) // a short load may have none
	tr.play(t, instances, 1, nil)
	server := measurement{statements: must(statementsOf(t.Context(), s.admin, tr.database))(t)}

	estimated := timesOf(t, instances[0].otherPage, instances[1].otherPage)
	save(t, instances[0].otherPage, "estimated", "")
	t.Log("without the extension, the first reads are", reportOf(t, instances[0].otherPage, "").firstReads())
	tr.exec(t, installStatistics)
	for _, in := range instances {
		awaitServerTimes(t, in.page)
	}
	checkTimes(t, server, timesOf(t, instances[0].page, instances[1].page), estimated)

	page := instances[0].page
	save(t, page, "observing", "")
	save(t, page, "no-stream", "stream=no")
	var offers []step
	noStream := reportOf(t, page, "stream=no")
	for _, read := range noStream.Statements {
		offers = append(offers, read.Offers[:min(1, len(read.Offers))]...)
	}
	leave := slices.DeleteFunc(slices.Clone(noStream.Next), func(s step) bool { return s.Kind != "mode" })
	for name, steps := range map[string][]step{
		"the list":            reportOf(t, page, "").Next,
		"without the stream":  noStream.Next,
		"every read's advice": append(offers, leave...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr.follow(t, name, steps)
		})
	}
}

func (r report) firstReads() (names []string) {
	for _, s := range r.Statements {
		if !s.Write && len(names) < 3 {
			names = append(names, s.Name)
		}
	}
	return names
}

// awaitServerTimes is for a machine so busy that the page gives up waiting for the database.
func awaitServerTimes(t *testing.T, page http.Handler) {
	for start := time.Now(); !reportOf(t, page, "").ServerTimes; time.Sleep(time.Second) {
		if time.Since(start) > time.Minute {
			t.Fatal("the page does not read pg_stat_statements")
		}
	}
}

// timesOf adds up the times that the pages show. A read is left out if one of them shows none.
func timesOf(t *testing.T, pages ...http.Handler) map[string]time.Duration {
	times, unknown := map[string]time.Duration{}, map[string]bool{}
	for _, page := range pages {
		for _, s := range reportOf(t, page, "").Statements {
			times[s.Name] += s.Time
			unknown[s.Name] = unknown[s.Name] || s.Rough || s.Write
		}
	}
	for name := range unknown {
		if unknown[name] {
			delete(times, name)
		}
	}
	return times
}

// checkTimes takes the pages' times with the extension pg_stat_statements in their database, and without it.
func checkTimes(t *testing.T, server measurement, shown, estimated map[string]time.Duration) {
	for _, s := range server.statements {
		if !s.isRead() {
			continue
		}
		estimate, known := estimated[s.name] // zero where the page shows none
		t.Logf("%-13s %6d calls; %9v on the server, %9v on the page, %9v estimated", s.name, s.calls,
			s.time.Round(time.Microsecond), shown[s.name].Round(time.Microsecond), estimate.Round(time.Microsecond))
		if (shown[s.name] - s.time).Abs() > s.time/100 {
			t.Errorf("the page does not have the server's time for %s", s.name)
		}
		if known && *pageFor > 0 && (estimate > 2*s.time || s.time > 2*estimate) {
			t.Errorf("the estimate for %s is not within a factor of two", s.name)
		}
	}
}
