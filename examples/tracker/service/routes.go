package service

import (
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

// Handler returns the tracker's HTTP API.
func Handler(store Store) http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /issues/{id}":         showIssue,
		"GET /projects/{id}/board": showBoard,
		"GET /me/issues":           showMyIssues,
		"GET /dashboard":           showDashboard,
		"GET /billing":             showBilling,
		"POST /issues/{id}":        moveIssue,
		"POST /me":                 renameMe,
		"POST /settings":           changeTheme,
		"DELETE /session":          signOut,
	} {
		mux.Handle(pattern, withTenant(store, h))
	}
	return withSession(store, withFlags(store, mux))
}

// A Page is the answer to a request. Each handler fills in its own part.
type Page struct {
	Flags    []sqldb.Flag
	Settings sqldb.Setting        `json:",omitzero"`
	Project  sqldb.Project        `json:",omitzero"`
	Issues   []sqldb.Issue        `json:",omitzero"`
	Users    []sqldb.User         `json:",omitzero"`
	Activity []sqldb.DashboardRow `json:",omitzero"`
	Invoices []sqldb.Invoice      `json:",omitzero"`
	Seats    int64                `json:",omitzero"`
}

type handler func(r *http.Request, q Queries, me sqldb.Session) (Page, error)

// withTenant runs h in a transaction of the session's tenant, and answers once that has committed.
func withTenant(store Store, h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var page Page
		me := sessionOf(r.Context())
		err := store.WithTenant(r.Context(), me.TenantID, func(q Queries) (err error) {
			page, err = h(r, q, me)
			return err
		})
		if err != nil {
			fail(w, r, err)
			return
		}
		page.Flags = flagsOf(r.Context())
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page) // it fails only if the client has left
	})
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, sql.ErrNoRows): // pgx.ErrNoRows is one too
		http.NotFound(w, r)
	case r.Context().Err() == nil:
		slog.Error("request failed", "path", r.URL.Path, "err", err)
		http.Error(w, "something went wrong", http.StatusInternalServerError)
	}
}

// pathID returns 0, which no row has, for anything but a number.
func pathID(r *http.Request) int64 {
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	return id
}
