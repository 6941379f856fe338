package adaptertest

import (
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// wantWarning checks that there is one warning with text, or none if text is empty.
func (r *rig) wantWarning(text string) {
	r.t.Helper()
	lines := r.log.all()
	if text == "" && len(lines) == 0 {
		return
	}
	if text == "" || len(lines) != 1 || !strings.Contains(lines[0], text) || !strings.Contains(lines[0], "fix=") {
		r.t.Fatalf("got the warnings %q, want %q", lines, text)
	}
	if strings.Contains(lines[0], "secret") {
		r.t.Errorf("the warning quotes data: %s", lines[0])
	}
}

func TestOneWarningCoversAllLiterals(t *testing.T) {
	inBubble(t, "literals", func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		r.good(r.ask(allowed, "SELECT audit(1)"))
		r.good(r.ask(allowed, "SELECT audit(2)"))
		r.wantWarning("might write")
	})
}

func TestPreparedStatementWarnsWhenAMarkedCallRuns(t *testing.T) {
	inBubble(t, "prepared", func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		stmt := r.prepare("SELECT audit('secret')")
		r.good(replyOf(stmt.QueryRowContext(unmarked)))
		r.wantWarning("")
		r.finish(askStmt(allowed, 3, stmt))
		r.wantWarning("might write: audit")
	})
}

func TestEachStatementWarnsUpToABound(t *testing.T) {
	inBubble(t, "ever new statements", func(t *testing.T) {
		r := setup{}.open(t, sqlcollapse.Config{})
		for i := range 2100 {
			r.good(r.ask(allowed, fmt.Sprintf("SELECT random() FROM t%d", i)))
		}
		wantEqual(t, "warnings", len(r.log.all()), 2048)
	})
}

func TestWarningsGoToADefaultLoggerThatWasSetLater(t *testing.T) {
	db, err := sqlcollapse.Open(Registered(new(fakedb.DB).Driver()), "", sqlcollapse.Config{})
	noError(t, err)
	defer db.Close()

	// SetDefault also changes package log, and does not change it back.
	defer log.SetFlags(log.Flags())
	defer log.SetOutput(log.Writer())
	defer slog.SetDefault(slog.Default())
	var lines logLines
	slog.SetDefault(slog.New(slog.NewTextHandler(&lines, nil)))

	wantError(t, db.QueryRowContext(allowed, "SELECT random()").Scan(), sql.ErrNoRows)
	if got := lines.all(); len(got) != 1 || !strings.Contains(got[0], "level=WARN") {
		t.Errorf("got %q, want one warning", got)
	}
}
