package sqltext

import "testing"

func TestNormalForm(t *testing.T) {
	const q = "SELECT a FROM t"
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"-- name: A\r\n" + q + "\r\n", "-- name: A\n" + q, true},
		{"/* shard 1 */ " + q, q + "; /* shard 1 */", true},
		{q + ` /*action='it\'s',traceparent='00-1'*/`, q, true},
		{q + " /* shard 1 traceparent='00-1' */", q, false},
		{q + " /*traceparent='00-1' shard 1*/", q, false},
		{q + " /*no_traceparent='00-1'*/", q, false},
		{q + " /* sqlcollapse shard 1 */", q, false},
		{q + " /* a */ /* b */", q + " /* b */ /* a */", false},
		{q + "; /* a */", q + "; /* b */", false},
		{q + ";;", q + ";", false},
		{q + "  WHERE b = '\x00'", q + " WHERE b = '\x00'", false},
		{q + "  WHERE b = '\xff'", q + " WHERE b = '\xff'", false},
		{q + "  WHERE b = 'open", q + " WHERE b = 'open", false},
		{"\uFEFF" + q, q, false},
	} {
		for _, d := range allDialects {
			if a := analyzer(t, d); (normal(a, c.a) == normal(a, c.b)) != c.same {
				t.Errorf("%s: %q and %q: want same to be %v", dialectNames[d], c.a, c.b, c.same)
			}
		}
	}
}

func TestNormalFormKeepsColumnNames(t *testing.T) {
	a := analyzer(t, MySQL)
	for _, start := range []string{
		"SELECT NTH_VALUE(a, 1) FROM FIRST OVER w +",
		"SELECT NTH_VALUE(a, 1) FROM /* c */ last OVER w +",
		"SELECT t. from +",
		"SELECT @from +",
		"SELECT a IS DISTINCT /*+ h */ FROM",
	} {
		if normal(a, start+" 1 FROM t") == normal(a, start+"  1 FROM t") {
			t.Errorf("%q: a gap in a column name was respelled", start)
		}
	}
}

func loose(a *Analyzer, text string) string { return string(a.AppendLoose(nil, text)) }

func TestLooseForm(t *testing.T) {
	const q = "SELECT a, b FROM t WHERE c = 'x'"
	for text, same := range map[string]bool{
		"select A,B\r\nfrom T where c='x';":                       true,
		"-- name: A :one\n" + q + " /* sqlcollapse max-age=1s */": true,
		"SELECT /*+ h */ a, b FROM t WHERE c = 'x'":               true,
		"SELECT a, b FROM t WHERE c = 'X'":                        false,
		"SELECT a, b FROM u WHERE c = 'x'":                        false,
	} {
		for _, d := range allDialects {
			if a := analyzer(t, d); (loose(a, text) == loose(a, q)) != same {
				t.Errorf("%s %q: want same to be %v", dialectNames[d], text, same)
			}
		}
	}
}
