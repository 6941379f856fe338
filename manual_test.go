package sqlcollapse_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
)

func TestManualHasNoDeadLink(t *testing.T) {
	var (
		link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
		heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
		punctuation = regexp.MustCompile(`[^\w -]`)
	)
	hasAnchor := func(page []byte, anchor string) bool {
		for _, h := range heading.FindAllStringSubmatch(string(page), -1) {
			if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
				return true
			}
		}
		return anchor == ""
	}
	pages, _ := filepath.Glob("docs/*.md")
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, l := range link.FindAllStringSubmatch(string(text), -1) {
			target := text
			if l[1] != "" {
				target, err = os.ReadFile(filepath.Join(filepath.Dir(page), l[1]))
			}
			if err != nil || !hasAnchor(target, l[2]) {
				t.Errorf("%s: %s leads nowhere", page, l[0])
			}
			err = nil
		}
	}
}

// The rest of this file is the recipes of docs/testing.md.

func TestRecipesAreCompiled(t *testing.T) { doccheck.Quoted(t, "docs/testing.md", "manual_test.go") }

func openMock(t *testing.T, cfg sqlcollapse.Config) (*sql.DB, sqlmock.Sqlmock) {
	t.Helper()
	mockDB, mock, err := sqlmock.NewWithDSN(t.Name())
	if err != nil {
		t.Fatal(err)
	}
	cfg.Dialect = sqlcollapse.DialectPostgres // that of your real driver
	db, err := sqlcollapse.Open("sqlmock", t.Name(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := mock.ExpectationsWereMet(); err != nil {
			t.Error(err)
		}
		db.Close()
		mockDB.Close() // last: go-sqlmock forgets the DSN with it
	})
	return db, mock
}

func productName(ctx context.Context, db *sql.DB, id int) (name string, err error) {
	err = db.QueryRowContext(sqlcollapse.Allow(ctx), "SELECT name FROM products WHERE id = $1", id).Scan(&name)
	return name, err
}

func TestCallersShareOneQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, mock := openMock(t, sqlcollapse.Config{})
		mock.ExpectQuery("SELECT name FROM products").WithArgs(7).WillDelayFor(time.Second).
			WillReturnRows(sqlmock.NewRows([]string{"name"}).AddRow("kettle"))

		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				if name, err := productName(t.Context(), db, 7); name != "kettle" || err != nil {
					t.Errorf("got %q, %v", name, err)
				}
			})
		}
		wg.Wait()
	})
}

func awaitWaiters(t *testing.T, db *sql.DB, n int) {
	t.Helper()
	c, _ := sqlcollapse.ConnectorOf(db)
	for start := time.Now(); c.Stats().Waiters < n; time.Sleep(time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Errorf("only %d of %d calls are waiting", c.Stats().Waiters, n)
			return
		}
	}
}

func TestHeldFlightAnswersAll(t *testing.T) {
	db, mock := openMock(t, sqlcollapse.Config{Pool: sqlcollapse.Pool{MaxOpen: 1}})
	mock.ExpectBegin()
	mock.ExpectRollback()
	mock.ExpectQuery("SELECT name FROM products").
		WillReturnRows(sqlmock.NewRows([]string{"name"}).AddRow("kettle"))

	tx, err := db.Begin() // takes the only connection
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if name, err := productName(t.Context(), db, 7); name != "kettle" || err != nil {
				t.Errorf("got %q, %v", name, err)
			}
		})
	}
	awaitWaiters(t, db, 20)
	if err := tx.Rollback(); err != nil {
		t.Error(err)
	}
	wg.Wait()
}

func failIfAlone(t testing.TB) func(context.Context, sqlcollapse.Event) {
	return func(_ context.Context, e sqlcollapse.Event) {
		switch e.Reason {
		case "", sqlcollapse.ReasonWrite, sqlcollapse.ReasonPinned, sqlcollapse.ReasonBypass:
		default:
			t.Errorf("%s ran alone: %s %s", e.Statement, e.Reason, e.Detail)
		}
	}
}

type complaints struct {
	testing.TB
	strings.Builder
}

func (c *complaints) Errorf(format string, args ...any) { fmt.Fprintf(c, format, args...) }

func TestFailIfAlone(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT name FROM products":                    "",
		"INSERT INTO products VALUES (1) RETURNING id": "",
		"SELECT next_ticket()":                         "SELECT next_ticket() ran alone: unknown_function next_ticket",
	} {
		t.Run(query, func(t *testing.T) {
			var got complaints
			db, mock := openMock(t, sqlcollapse.Config{OnQuery: failIfAlone(&got), Logger: slog.New(slog.DiscardHandler)})
			mock.ExpectQuery("").WillReturnRows(sqlmock.NewRows([]string{"n"}).AddRow(1))
			noError(t, db.QueryRowContext(allowed, query).Scan(new(int)))
			wantEqual(t, "complaints", got.String(), want)
		})
	}
}

func failOnMissedEvictions(t testing.TB, c *sqlcollapse.Connector) {
	// Each cache hit waits for its check, so the test's next write cannot hide what the check would find.
	c.Subscribe(func(ctx context.Context, e sqlcollapse.Event) {
		if e.Outcome == sqlcollapse.OutcomeCached || e.Outcome == sqlcollapse.OutcomeStale {
			_ = c.WaitForChecks(ctx) // it fails only if ctx ends
		}
	})
	t.Cleanup(func() {
		_ = c.WaitForChecks(context.Background())
		for _, missed := range c.MissedEvictions() {
			t.Errorf("%v", missed)
		}
	})
}

func TestFailOnMissedEvictions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const (
			read  = "SELECT /* sqlcollapse max-age=1m tag=price:$1 */ cents FROM prices WHERE id = $1"
			write = "UPDATE /* sqlcollapse tag=price:$2 */ prices SET cents = $1 WHERE id = $2"
		)
		db, mock := openMock(t, sqlcollapse.Config{CheckHits: 1, Logger: slog.New(slog.DiscardHandler)})
		c, _ := sqlcollapse.ConnectorOf(db)
		got := &complaints{TB: t}
		t.Cleanup(func() {
			if !strings.Contains(got.String(), "write: UPDATE prices SET cents = ?: it has no tag") {
				t.Errorf("got the complaints %q", got.String())
			}
		})
		failOnMissedEvictions(got, c)

		for cents, write := range []string{"UPDATE prices SET cents = 1", write} {
			mock.ExpectQuery("SELECT").WillReturnRows(sqlmock.NewRows([]string{"cents"}).AddRow(cents))
			mock.ExpectExec("UPDATE").WillReturnResult(sqlmock.NewResult(0, 1))
			noError(t, db.QueryRow(read, 7).Scan(new(int)))
			_, err := db.Exec(write, 2, 7)
			noError(t, err)
		}
	})
}
