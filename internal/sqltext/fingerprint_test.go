package sqltext

import (
	"strings"
	"testing"
)

func TestFingerprint(t *testing.T) {
	long := "SELECT " + strings.Repeat("a, ", 1000)
	// The texts of a group are one statement. Each second one is the first as pg_stat_statements has it.
	groups := [][]string{
		{"-- name: Get :one\r\nselect /* sqlcollapse */ a from t where id=$1 limit 20;", "SELECT a FROM t WHERE id = $1 LIMIT $2"},
		{"SELECT a FROM t WHERE b IN (1, -2, 'x') AND c = true", "SELECT a FROM t WHERE b IN ($1 /*, ... */) AND c = $2"},
		{"SELECT coalesce(a, NULL), b - 1, interval '1 day'", "SELECT coalesce(a, $1), b - $2, interval $3"},
		{"INSERT INTO t VALUES (1, 2), (3, 4), (5, 6)", "INSERT INTO t VALUES ($1, $2)"},
		{"SELECT a b FROM t"},
		{"SELECT ab FROM t"},
		{long + "b FROM t"},
		{long + "b FROM u"},
	}
	a, _ := NewAnalyzer(Postgres, nil)
	seen := map[uint64]bool{}
	for _, group := range groups {
		first := a.Fingerprint(group[0])
		if seen[first] {
			t.Errorf("%.60q has another statement's fingerprint", group[0])
		}
		seen[first] = true
		if last := group[len(group)-1]; a.Fingerprint(last) != first {
			t.Errorf("%q and %q have different fingerprints", group[0], last)
		}
	}

	unknown, _ := NewAnalyzer(Unknown, nil)
	if unknown.Fingerprint(`SELECT "ann"`) != unknown.Fingerprint(`SELECT "bob"`) {
		t.Error("what MySQL takes for a string is part of the fingerprint")
	}
}
