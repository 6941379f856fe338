// Package debugpage serves a page that shows what marking each statement would save, what it has saved, and what
// stands in the way. The manual's observing.md says how to read it.
//
// The page has no argument, scope, literal, comment or error text. It does name tables and columns, so serve
// it where you would serve net/http/pprof.
package debugpage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse"
)

// A Source is what the page reports on: a [*sqlcollapse.Connector], or a *pgxcollapse.Pool.
type Source interface {
	Stats() sqlcollapse.Stats
	Mode() sqlcollapse.Mode
	Subscribe(func(context.Context, sqlcollapse.Event)) (cancel func())
}

// Handler returns the page of c, which can be mounted at any path. It answers in JSON to ?format=json or to
// Accept: application/json, with durations in nanoseconds. A POST of reset=1 starts its counts again, unless a
// browser sends that from another site.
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
	h := &handler{source: c}
	h.table.reset()
	c.Subscribe(h.table.record)
	return h
}

type handler struct {
	source  Source
	table   table
	origins http.CrossOriginProtection
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	order := cmp.Or(r.URL.Query().Get("sort"), "time")
	switch {
	case orders[order] == nil:
		http.Error(w, "debugpage: sort must be one of "+strings.Join(slices.Sorted(maps.Keys(orders)), ", "), http.StatusBadRequest)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.show(w, r, order)
	case r.Method != http.MethodPost || r.FormValue("reset") == "":
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "debugpage: use GET, or POST reset=1", http.StatusMethodNotAllowed)
	case h.origins.Check(r) != nil:
		http.Error(w, "debugpage: another site cannot reset the page", http.StatusForbidden)
	default:
		h.table.reset()
		// http.Redirect would add the path, which a proxy or http.StripPrefix may have changed.
		w.Header().Set("Location", "?sort="+order)
		w.WriteHeader(http.StatusSeeOther)
	}
}

func (h *handler) show(w http.ResponseWriter, r *http.Request, order string) {
	format := r.URL.Query().Get("format")
	if format == "" && strings.Contains(r.Header.Get("Accept"), "application/json") {
		format = "json"
	}

	var body bytes.Buffer
	var err error
	switch format {
	case "", "html":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = page.Execute(&body, h.report(order))
	case "json":
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(h.report(order))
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
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'self'")
	_, _ = body.WriteTo(w) // the client has gone
}
