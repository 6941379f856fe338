package debugpage_test

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
)

// This observes a service's queries, on a port that only its operators reach.
func ExampleHandler() {
	dsn, admin := os.Getenv("DATABASE_URL"), http.NewServeMux()

	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{ // was sql.Open("pgx", dsn)
		Mode: sqlcollapse.ModeObserve,
		Pool: sqlcollapse.Pool{MaxOpen: 10, MaxIdle: 2, MaxLifetime: time.Hour}, // your old settings of db
	})
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxIdleConns(1000) // db's own connections are now virtual, and cost only memory

	connector, _ := sqlcollapse.ConnectorOf(db)
	admin.Handle("/debug/sqlcollapse", debugpage.Handler(connector))

	log.Fatal(http.ListenAndServe("localhost:6060", admin))
}

// This adds a switch for the mode beside the page, and a log of the calls that run alone.
func Example_controls() {
	var connector *sqlcollapse.Connector // as in the example of Handler
	admin := http.NewServeMux()

	for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeOff, sqlcollapse.ModeObserve, sqlcollapse.ModeMarked} {
		admin.HandleFunc("POST /debug/sqlcollapse/"+mode.String(), func(http.ResponseWriter, *http.Request) {
			connector.SetMode(mode)
		})
	}

	cancel := connector.Subscribe(func(ctx context.Context, e sqlcollapse.Event) {
		if e.Reason != "" {
			slog.DebugContext(ctx, "not shared", "statement", e.Statement, "reason", e.Reason, "detail", e.Detail)
		}
	})
	defer cancel()
}
