package service

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

type (
	sessionKey struct{}
	flagsKey   struct{}
)

func sessionOf(ctx context.Context) sqldb.Session { return ctx.Value(sessionKey{}).(sqldb.Session) }
func flagsOf(ctx context.Context) []sqldb.Flag    { return ctx.Value(flagsKey{}).([]sqldb.Flag) }

// withSession finds out who is asking, and for which tenant.
func withSession(store Store, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch session, err := store.Queries().GetSession(r.Context(), token); {
		case errors.Is(err, sql.ErrNoRows):
			http.Error(w, "sign in first", http.StatusUnauthorized)
		case err != nil:
			fail(w, r, err)
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), sessionKey{}, session)))
		}
	})
}

// withFlags reads the feature flags.
func withFlags(store Store, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		flags, err := store.Queries().ListFlags(r.Context())
		if err != nil {
			fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), flagsKey{}, flags)))
	})
}
