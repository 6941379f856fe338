// Package debugpage serves a page that says what to do next to spare the database, and shows what each statement
// costs and what has been saved. The manual's observing.md says how to read it.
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
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse"
)

// A Source is what the page reports on: a [*sqlcollapse.Connector], or a *pgxcollapse.Pool.
type Source interface {
	Stats() sqlcollapse.Stats
	Mode() sqlcollapse.Mode
	Subscribe(func(context.Context, sqlcollapse.Event)) (cancel func())
}

// A writeSource is a Source that also tells of writes, as both of those do.
type writeSource interface {
	SubscribeWrites(func(context.Context, sqlcollapse.Event)) (cancel func())
}

// Handler returns the page of c, which can be mounted at any path. It answers in JSON to ?format=json or to
// Accept: application/json, with durations in nanoseconds. A POST of reset=1 starts its counts again, unless a
// browser sends that from another site.
//
// From now on it records c's events for as long as c lives, so call it once for each Connector. It keeps the
// 500 statements that matter most. If c is nil, every request gets an error that says so.
//
// On PostgreSQL, showing the page sends up to two queries through c, at most once in five seconds. They read a few
// settings and pg_stat_statements.
func Handler(c Source) http.Handler {
	if v := reflect.ValueOf(c); c == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "debugpage: the Connector is nil: sqlcollapse.ConnectorOf finds one only if "+
				"sqlcollapse is the outermost driver of the sql.DB", http.StatusInternalServerError)
		})
	}
	h := &handler{source: c}
	h.reset()
	c.Subscribe(h.table.record)
	if w, ok := c.(writeSource); ok {
		w.SubscribeWrites(h.table.writes.record)
	}
	return h
}

type handler struct {
	source   Source
	table    table
	baseline atomic.Pointer[baseline]
	asker    asker
	origins  http.CrossOriginProtection
}

func (h *handler) reset() {
	h.table.reset()
	h.baseline.Store(newBaseline(h.source))
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	v := view{Sort: cmp.Or(query.Get("sort"), "time"), NoStream: query.Get("stream") == "no"}
	switch {
	case orders[v.Sort] == nil:
		http.Error(w, "debugpage: sort must be one of "+strings.Join(slices.Sorted(maps.Keys(orders)), ", "), http.StatusBadRequest)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.show(w, r, v)
	case r.Method != http.MethodPost || r.FormValue("reset") == "":
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "debugpage: use GET, or POST reset=1", http.StatusMethodNotAllowed)
	case h.origins.Check(r) != nil:
		http.Error(w, "debugpage: another site cannot reset the page", http.StatusForbidden)
	default:
		h.reset()
		// http.Redirect would add the path, which a proxy or http.StripPrefix may have changed.
		w.Header().Set("Location", v.Link())
		w.WriteHeader(http.StatusSeeOther)
	}
}

func (h *handler) show(w http.ResponseWriter, r *http.Request, v view) {
	format := r.URL.Query().Get("format")
	if format == "" && strings.Contains(r.Header.Get("Accept"), "application/json") {
		format = "json"
	}

	var body bytes.Buffer
	var err error
	switch format {
	case "", "html":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = page.Execute(&body, h.report(v))
	case "json":
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(h.report(v))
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
	w.Header().Set("Content-Security-Policy", securityPolicy)
	w.Header().Set("Referrer-Policy", "same-origin")
	_, _ = body.WriteTo(w) // the client has gone
}
