package main

import (
	"context"
	"database/sql"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

func mustParse(t *testing.T, args ...string) options {
	t.Helper()
	o, err := parseFlags(args, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func wantNoSchema(t *testing.T, dsn string) {
	t.Helper()
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var left int
	if err := db.QueryRow("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'bench%'").Scan(&left); err != nil || left > 0 {
		t.Errorf("schemas left: %d, %v", left, err)
	}
}

// TestQuickRun asserts counts, and nothing that depends on the machine's speed.
func TestQuickRun(t *testing.T) {
	dsn, dir := startPostgres(t), t.TempDir()
	args := []string{"-quick", "-dsn", dsn}
	for _, flag := range []string{"markdown", "svg", "cpuprofile", "mutexprofile"} {
		args = append(args, "-"+flag, filepath.Join(dir, flag))
	}
	o := mustParse(t, args...)
	o.throwaway = true
	results, err := run(t.Context(), o, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	wantNoSchema(t, dsn)
	t.Run("a stale list is noticed", func(t *testing.T) { testStaleFeeds(t, dsn) })

	written := func(flag string) string {
		content, err := os.ReadFile(filepath.Join(dir, flag))
		if err != nil || len(content) == 0 {
			t.Fatalf("-%s wrote %d bytes: %v", flag, len(content), err)
		}
		return string(content)
	}
	written("cpuprofile")
	written("mutexprofile")
	page, svg := written("markdown"), written("svg")
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || strings.Contains(svg, "NaN") {
		t.Errorf("the chart is malformed: %v\n%s", err, svg)
	}
	if strings.Contains(page, dsn) {
		t.Error("the page shows the DSN")
	}

	byName := map[string]*result{}
	for _, r := range results {
		byName[r.name] = r
		if !strings.Contains(page, "## "+r.name+"\n") || !strings.Contains(svg, ">"+r.name+":") {
			t.Errorf("%s is missing from the page or the chart", r.name)
		}
		for _, target := range r.targets {
			if j := r.judge(target); j.verdict == notRun || target.always && j.verdict != holds {
				t.Errorf("%s: %s: %s", r.name, target.name, j.verdict)
			}
		}
	}
	for _, c := range []struct {
		workload   string
		contenders []contender
		want       float64
	}{
		{"stampede", []contender{bare, otel}, 1},
		{"unmarked", []contender{bare, otel, ours, oursByName}, 1},
		{"lone", []contender{flightDo, flightChan, sturdyPassthrough, groupUncached, ours}, 1},
		{"null-new", []contender{otel, ours}, 1},
		{"replay", []contender{bare, ours}, 1},
		{"replay", []contender{oursKept}, 0},
		{"kept", []contender{sturdy, group, oursKept}, 0},
		{"zipf", []contender{bare}, 1},
		{"distinct", []contender{flightDo, ours, oursByName}, 1},
	} {
		for _, contender := range c.contenders {
			if got := byName[c.workload].spread(of(contender.name, executionsPerRead)).median; got != c.want {
				t.Errorf("%s: %s executed %v times a read, want %v", c.workload, contender.name, got, c.want)
			}
		}
	}
}

func testStaleFeeds(t *testing.T, dsn string) {
	pg, err := openPostgres(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer pg.close()

	neverEvicts := feedsContender{name: "never-evicts", open: func(p *feedsPlayer) error {
		return p.openHandle(sqlcollapse.Config{Defaults: []sqlcollapse.Option{sqlcollapse.MaxAge(keepFor)}})
	}}
	w := feeds(tinySize)
	w.contenders = []contender{neverEvicts.contender(1, 20)}
	if _, err := measure(t.Context(), w, pg); err == nil || !strings.Contains(err.Error(), "wrong rows") {
		t.Errorf("got %v, want wrong rows", err)
	}
}

func TestWrongAndStaleRowsAreNoticed(t *testing.T) {
	pg, err := openPostgres(t.Context(), testserver.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	defer pg.close()

	offByOne := contender{name: "off-by-one", open: openBare, front: func(r repository) front {
		return front{read: func(ctx context.Context, id int64) (product, error) { return r.read(ctx, id+1) }}
	}}
	for _, w := range allWorkloads(tinySize) {
		switch {
		case w.name == "null-new", w.name == "transaction", w.name == "stream-distinct", w.name == "stream-feeds",
			strings.HasPrefix(w.name, "overload-"): // do not read through a front
			continue
		case w.name == "replay":
			w.rows[500][1] = int64(-1)
			w.contenders = []contender{floor}
		default:
			w.contenders = []contender{offByOne}
		}
		if _, err := measure(t.Context(), w, pg); err == nil || !strings.Contains(err.Error(), "wrong row") {
			t.Errorf("%s: got %v, want a wrong row", w.name, err)
		}
	}

	untold := oursKept
	untold.front = nil
	for _, c := range []struct {
		contender
		stale int64
	}{{untold, 1}, {oursKept, 0}, {sturdy, 0}, {group, 0}} {
		client, err := zipf(tinySize).connect(c.contender, pg)
		if err != nil {
			t.Fatal(err)
		}
		defer client.db.Close()
		m := newMix(client, 1, 1)
		for _, err := range []error{m.read(0, 0), m.write(client.db, 0), m.read(0, 0)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := m.stale.Load(); got != c.stale {
			t.Errorf("%s: %d stale reads, want %d", c.name, got, c.stale)
		}
	}
}

func TestLostCommitIsNoticed(t *testing.T) {
	pg, err := openPostgres(t.Context(), testserver.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	defer pg.close()

	w := overloadBurst.workload(tinySize)
	w.contenders = []contender{{name: "never-commits", open: openBare, front: func(r repository) front {
		return front{transact: func(ctx context.Context, work func(statements) error) error {
			tx, err := r.db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			return errors.Join(work(sqlStatements{tx}), tx.Rollback())
		}}
	}}}
	if _, err := measure(t.Context(), w, pg); err == nil || !strings.Contains(err.Error(), "is lost") {
		t.Errorf("got %v, want a lost order", err)
	}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestInterrupt(t *testing.T) {
	dsn := testserver.Postgres(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if _, err := run(ctx, mustParse(t, "-dsn", dsn), writerFunc(interrupt)); err == nil || err.Error() != "interrupted" {
		t.Errorf("got %v, want interrupted", err)
	}
	wantNoSchema(t, dsn)
}

func TestChosenWorkloadsNeedNoServer(t *testing.T) {
	var out strings.Builder
	o := mustParse(t, "-quick", "-rounds", "3", "-workloads", "null-*", "-contenders", "sqlcollapse,floor")
	results, err := run(t.Context(), o, &out)
	if err != nil {
		t.Fatal(err)
	}
	if len(results) != 2 || len(results[0].samples) != 3 || len(results[0].samples[0]) != 2 ||
		!strings.Contains(out.String(), "Not run: 2.") { // those that need otelsql
		t.Errorf("want 2 workloads, 3 rounds and 2 contenders:\n%s", &out)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads lone,loan":             `nothing matches "loan"`,
		"-workloads kept -contenders otel": `-contenders: nothing matches "otel"`,
		"-rounds -1":                       "-rounds must be",
		"-svg no/such/folder.svg":          "cannot write",
		"lone":                             "after -workloads",
		"-dsn shop.db":                     "-dsn must be like postgres://",
	} {
		o, err := parseFlags(strings.Fields(args), io.Discard)
		if err == nil {
			_, err = run(t.Context(), o, io.Discard)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
