package main

import (
	"context"
	"database/sql"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

func TestQueryFilesDifferOnlyInMarks(t *testing.T) {
	unmarked := func(file string) map[string]string {
		file = regexp.MustCompile(`sqlc\.arg\(\w+\)`).ReplaceAllLiteralString(file, "$1")
		return parseQueries(anyMark.ReplaceAllString(file, ""))
	}
	tagged, err := os.ReadFile("service/query.sql")
	if err != nil {
		t.Fatal(err)
	}
	got, want := unmarked(service.ChangesQueries), unmarked(string(tagged))
	if !maps.Equal(got, want) || len(got) != strings.Count(generated, "-- name: ") {
		t.Errorf("changes.sql has\n%q\nand query.sql\n%q", got, want)
	}
	for name, query := range changesQueries {
		switch mark := anyMark.FindString(query); mark {
		case "", "/* sqlcollapse */ ", "/* sqlcollapse own-writes */ ":
		default:
			if !strings.Contains(name, "Dashboard") || mark != "/* sqlcollapse max-age=10s */ " {
				t.Errorf("%s has %s", name, mark)
			}
		}
	}
}

// testAdvice leaves the replica identity as it is by default. The stream has to take on every read, and to advise what the
// example runs.
func testAdvice(t *testing.T, s *servers) {
	const database = "advice"
	dsn, err := s.newDatabase(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	owner, err := sql.Open("pgx", s.directDSN("postgres", database))
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Close()
	streamDSN := s.directDSN(streamRole, database)
	if _, err := publish(t.Context(), owner, streamDSN); err != nil {
		t.Fatal(err)
	}
	stream, err := walcollapse.New(streamDSN, walcollapse.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	db, err := service.OpenSQL(dsn, service.ChangesConfig(stream))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()

	var mu sync.Mutex
	latest := map[string]sqlcollapse.StreamEvent{}
	connector, _ := sqlcollapse.ConnectorOf(db)
	connector.Subscribe(func(_ context.Context, e sqlcollapse.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Stream.DependsOn != "" {
			latest[e.Statement] = e.Stream
		}
	})
	done := func() bool {
		mu.Lock()
		defer mu.Unlock()
		advised := map[string]bool{}
		for _, e := range latest {
			if statement, _, _ := strings.Cut(e.Remedy, "\n"); statement != "" {
				advised[statement] = true
			}
		}
		return slices.Equal(slices.Sorted(maps.Keys(advised)), service.ReplicaIdentity) &&
			len(latest) == strings.Count(service.ChangesQueries, "SELECT /*")
	}

	handler := service.Handler(editedSQLStore{db, fromChangesFile})
	for start := time.Now(); !done(); {
		if time.Since(start) > time.Minute {
			t.Fatalf("not every read has a plan, or the advice is not %s\n%+v", service.ReplicaIdentity, latest)
		}
		for _, request := range []string{
			"GET /issues/200000000", "GET /projects/200000000/board", "GET /me/issues", "GET /dashboard", "GET /billing",
			"POST /issues/200000001?status=done", "POST /me?name=other",
		} {
			method, path, _ := strings.Cut(request, " ")
			r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
			r.Header.Set("Authorization", "Bearer token-200000000")
			if handler.ServeHTTP(w, r); w.Code != http.StatusOK {
				t.Fatalf("%s: status %d", request, w.Code)
			}
		}
	}
}
