package session

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

type serverError struct{}

func (serverError) Error() string    { return "division by zero" }
func (serverError) SQLState() string { return "22012" }

// play runs calls that are separated by "|". Those in lower case are the driver's methods. A call fails at the server
// if it ends in "!", and for an unknown reason if it ends in "?".
func play(t *testing.T, d sqltext.Dialect, script string) *State {
	analyzer, err := sqltext.NewAnalyzer(d, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := New(d)
	inTx := false
	for call := range strings.SplitSeq(script, " | ") {
		err := map[byte]error{'!': serverError{}, '?': errors.New("timeout")}[call[len(call)-1]]
		switch call = strings.TrimRight(call, "!?"); call {
		case "begin":
			inTx = true
		case "commit", "rollback":
			s.EndTx(call == "commit", err)
			inTx = false
		case "lend":
			s.Doubt()
		default:
			s.Ran(inTx, err, &sqltext.Text{Statement: analyzer.Analyze(call)})
		}
	}
	return &s
}

// The cases that a real server can show are in pgxcollapse's tests, for both front ends.
func TestWhatIsLeft(t *testing.T) {
	const create = "CREATE TEMPORARY TABLE t (a int)"
	var many, drops string
	for i := range maxNames + 1 {
		many += fmt.Sprintf("CREATE TEMP TABLE t%d (); ", i)
		drops += fmt.Sprintf("DROP TABLE t%d; ", i)
	}
	for d, cases := range map[sqltext.Dialect]map[string]bool{
		sqltext.Postgres: {
			"SET a = 1?":                                     true,
			"begin | SET a = 1 | commit?":                    true,
			"begin | SET a = 1 | commit!":                    false,
			"begin | SET a = 1 | rollback?":                  true,
			"begin | SET a = 1 | lend | rollback":            true,
			"SET a = 1 | begin | RESET a | commit?":          true,
			"BEGIN | SET a = 1 | ROLLBACK":                   false,
			"BEGIN | SET a = 1 | PREPARE TRANSACTION 'x'":    true,
			"SET a = 1 | BEGIN | RESET a | COMMIT":           true,
			"SELECT 1/0; BEGIN; END! | SET a = 1 | ROLLBACK": true,
			many + " | " + drops:                             true,
			many + " | DISCARD TEMP":                         false,
		},
		sqltext.MySQL: {
			"begin | SET a = 1 | rollback":                 true,
			"SET a = 1!":                                   true,
			"begin | " + create + " | rollback":            true,
			create + " | begin | DROP TABLE t | rollback":  false,
			create + " | DROP TEMPORARY TABLE IF EXISTS T": true,
			"DROP TEMPORARY TABLE IF EXISTS t":             false,
		},
		sqltext.SQLite: {
			"begin | PRAGMA query_only = 1 | rollback":         true,
			create + " | begin | DROP TABLE t | rollback":      true,
			create + " | begin | DROP TABLE t | commit":        false,
			"begin | " + create + " | DROP TABLE T | rollback": false,
		},
		sqltext.Unknown: {
			"begin | SET a = 1 | rollback":                true,
			create + " | begin | DROP TABLE t | rollback": true,
			create + " | DROP TABLE t":                    false,
		},
	} {
		for script, want := range cases {
			if got := play(t, d, script).Altered(); got != want {
				t.Errorf("dialect %d, %.100s: altered is %t, want %t", d, script, got, want)
			}
		}
	}
}

func TestSavepointCanBeginATransaction(t *testing.T) {
	for script, want := range map[string]bool{
		"SAVEPOINT a | SAVEPOINT b | RELEASE b": true,
		"SAVEPOINT a | SAVEPOINT b | RELEASE a": false,
		"SAVEPOINT a | ROLLBACK TO a":           true,
		"BEGIN | SAVEPOINT a | RELEASE a":       true,
		"begin | SAVEPOINT a | commit":          false,
		strings.Repeat("SAVEPOINT a | ", maxNames+1) + strings.Repeat("RELEASE a | ", maxNames) + "SELECT 1": true,
	} {
		if got := play(t, sqltext.SQLite, script).InTransaction(); got != want {
			t.Errorf("%.100s: in a transaction is %t, want %t", script, got, want)
		}
	}
}

func TestDropOfWhatNoStatementMade(t *testing.T) {
	for script, want := range map[string]bool{
		"DROP TEMPORARY TABLE t":                             true,
		"DROP TEMPORARY TABLE t?":                            true,
		"DROP TABLE pg_temp.t":                               true,
		"DISCARD ALL":                                        true,
		"CREATE TEMP TABLE t () | DISCARD TEMP":              true,
		"CREATE TEMP TABLE t () | DROP TEMPORARY TABLE t, u": true,
		"CREATE TEMP TABLE t () | DROP TEMPORARY TABLE t":    false,
		"DROP TABLE t":                                       false,
	} {
		s := play(t, sqltext.Unknown, script)
		if got := s.TakeChanges().DroppedUnseen; got != want || s.HasDroppedUnseen() != want {
			t.Errorf("%s: got %t, want %t", script, got, want)
		}
	}
}
