package engine

import (
	"database/sql"
	"database/sql/driver"
	"hash/maphash"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

func setupOf(t *testing.T, text string, values ...any) *setup {
	t.Helper()
	analyzer, err := sqltext.NewAnalyzer(sqltext.Postgres, nil)
	if err != nil {
		t.Fatal(err)
	}
	var args Args
	for i, v := range values {
		args = append(args, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	statement := sqltext.NewCache(analyzer).Lookup(text)
	tx := &Tx{state: heldBack}
	if !IsSetup(statement, args) || !tx.AddSetup(t.Context(), statement, args) {
		t.Fatalf("%q is not setup", text)
	}
	return &tx.setup
}

func TestValueOfASettingIsExactOrUnknown(t *testing.T) {
	const (
		unknown = "(unknown)"
		byArg   = "SELECT set_config('app.t', $1, true)"
		uuid    = "0b1c2d3e-0000-4000-8000-00000000000a"
	)
	for _, c := range []struct {
		text string
		args []any
		want string
	}{
		{"SET LOCAL App.T = 'Acme'", nil, "Acme"},
		{"SET LOCAL app.t TO Acme;", nil, "acme"},
		{"SET LOCAL app.t = 7", nil, "7"},
		{"SET LOCAL app.t = '1'; SET LOCAL app.t = '2'", nil, "2"},
		{"SET LOCAL app.t = '1'; SET LOCAL app.t TO DEFAULT", nil, unknown},
		{"SET LOCAL app.t = 007", nil, unknown},
		{"SET LOCAL app.t = -7", nil, unknown},
		{"SET LOCAL app.t = 'a', 'b'", nil, unknown},
		{`SET LOCAL app.t = E'\x41'`, nil, unknown},
		{"SET LOCAL app.t = 'a'\n'b'", nil, unknown},
		{"SET LOCAL app.other = '1'", nil, unknown},
		{"SELECT set_config('app.t', NULL, true)", nil, unknown},
		{"SELECT set_config('app.t', 1::bool::text, true)", nil, unknown},
		{"SELECT set_config('app.t', CAST('07' AS text), true)", nil, "07"},
		{"SELECT set_config('app.t', '07'::int::text, true)", nil, unknown},
		{"SELECT set_config('app.t', $1::bigint::text, true)", []any{int32(7)}, "7"},
		{"SELECT set_config('app.t', $1::uuid::text, true)", []any{uuid}, uuid},
		{"SELECT set_config('app.t', $1::uuid::text, true)", []any{"{" + uuid + "}"}, unknown},
		{"SELECT set_config($1, $2, true)", []any{"APP.t", "x"}, "x"},
		{byArg, []any{"07"}, "07"},
		{byArg, []any{sql.NullString{String: "a", Valid: true}}, "a"},
		{byArg, []any{sql.NullString{}}, unknown},
		{byArg, []any{time.Second}, unknown},
		{byArg, []any{true}, unknown},
		{byArg, []any{nil}, unknown},
	} {
		got, known := setupOf(t, c.text, c.args...).value("app.t")
		if !known {
			got = unknown
		}
		if got != c.want {
			t.Errorf("%q with %v: got %q, want %q", c.text, c.args, got, c.want)
		}
	}
}

func TestTenantsShareAPlanButRolesAndSearchPathsDoNot(t *testing.T) {
	hash := func(s *setup) uint64 {
		var h maphash.Hash
		h.SetSeed(statementSeed)
		s.hashForPlan(&h)
		return h.Sum64()
	}
	for text, wantSame := range map[string]bool{
		"SELECT set_config('app.t', $1, true)":                                true,
		"SELECT set_config('role', 'a', true), set_config('app.t', $1, true)": true,
		"SELECT set_config('statement_timeout', $1, true)":                    true,
		"SELECT set_config('role', $1, true)":                                 false,
		"SELECT set_config('search_path', $1::int::text, true)":               false,
		"SELECT set_config($1, 'a', true)":                                    false,
	} {
		if same := hash(setupOf(t, text, "a")) == hash(setupOf(t, text, "b")); same != wantSame {
			t.Errorf("%q: one plan for two arguments is %v", text, same)
		}
	}
	if hash(setupOf(t, "SET LOCAL search_path = a, public")) == hash(setupOf(t, "SET LOCAL search_path = b, public")) {
		t.Error("two search paths have one plan")
	}
}
