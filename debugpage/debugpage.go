// Package debugpage serves a page that shows which statements a [sqlcollapse.Connector] collapses, which it
// could, and why others run alone.
//
// The page has no argument, scope, literal, comment or error text. It does name tables and columns, so serve
// it where you would serve net/http/pprof.
package debugpage

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// A Source is what the page reports on: a [*sqlcollapse.Connector], or a *pgxcollapse.Pool.
type Source interface {
	Stats() sqlcollapse.Stats
	Mode() sqlcollapse.Mode
	Subscribe(func(context.Context, sqlcollapse.Event)) (cancel func())
}

// Handler returns the page of c, which can be mounted at any path. It answers in JSON to ?format=json or to
// Accept: application/json, with durations in nanoseconds.
//
// From now on it records c's events for as long as c lives, so call it once for each Connector. It keeps the
// 500 statements that matter most. If c is nil, every request gets an error that says so.
func Handler(c Source) http.Handler {
	if v := reflect.ValueOf(c); c == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "debugpage: the Connector is nil: sqlcollapse.ConnectorOf finds one only if "+
				"sqlcollapse is the outermost driver of the sql.DB", http.StatusInternalServerError)
		})
	}
	h := &handler{connector: c, since: time.Now()}
	c.Subscribe(h.table.record)
	return h
}

type handler struct {
	connector Source
	since     time.Time
	table     table
}

// A report is what the page shows. Its field names are those of the JSON.
type report struct {
	Mode       string
	Since      time.Time // of Statements; Stats are since the Connector was made
	Stats      sqlcollapse.Stats
	Dropped    int64 // statements that made room for others
	Statements []statement
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "debugpage: the page is read-only", http.StatusMethodNotAllowed)
		return
	}
	format := r.URL.Query().Get("format")
	if format == "" && strings.Contains(r.Header.Get("Accept"), "application/json") {
		format = "json"
	}

	var body bytes.Buffer
	var err error
	switch format {
	case "", "html":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = page.Execute(&body, h.report())
	case "json":
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(h.report())
	default:
		http.Error(w, "debugpage: format must be html or json", http.StatusBadRequest)
		return
	}
	if err != nil {
		http.Error(w, "debugpage: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	_, _ = body.WriteTo(w) // the client has gone
}

func (h *handler) report() *report {
	r := &report{Mode: h.connector.Mode().String(), Since: h.since, Stats: h.connector.Stats()}
	r.Statements, r.Dropped = h.table.ranked()
	return r
}
