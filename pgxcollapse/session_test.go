package pgxcollapse_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
)

const (
	hideUsers = "CREATE TEMP TABLE users (id int, name text)"
	hidePath  = "SET search_path = nowhere, public"

	// isAltered is the server's own verdict.
	isAltered = `SELECT (current_setting('search_path') LIKE 'nowhere%' OR
		EXISTS (SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()))::text`
)

// Each script's calls are separated by "|". Those in lower case are the front end's methods. A "!" marks one that fails.
// The value says whether the script leaves anything in the session.
var sessionScripts = map[string]bool{
	"begin | " + hideUsers + " ON COMMIT DROP | commit":                           false,
	"Create Local Temporary Table x On /* it ends */ Commit\r\nDrop As Select 1;": false,
	"begin | CREATE TABLE pg_temp.x () ON COMMIT DROP | DROP TABLE x | commit":    false,
	"begin | " + hideUsers + " | " + hidePath + " | rollback":                     false,
	"begin | " + hideUsers + " | " + hidePath + " | !SELECT 1/0 | !commit":        false,
	"begin | " + hidePath + " | ROLLBACK | rollback":                              false,
	"begin | SAVEPOINT a | " + hidePath + " | ROLLBACK TO a | commit":             false,
	"begin | " + hideUsers + " | DROP TABLE Users | commit":                       false,
	"BEGIN; " + hideUsers + "; ROLLBACK":                                          false,
	"!" + hidePath + "; SELECT 1/0":                                               false,
	"!CREATE TEMP TABLE x AS SELECT 1/0":                                          false,
	hideUsers + ` | DROP TABLE IF EXISTS other, pg_temp."users"`:                  false,
	hideUsers + " | CREATE TEMP VIEW v AS SELECT 1 | DISCARD TEMP":                false,
	"DISCARD TEMPORARY": false,
	hidePath + " | begin | RESET search_path | commit":                              false,
	"begin | " + hideUsers + " ON COMMIT DELETE ROWS | commit":                      true,
	"begin | " + hideUsers + " ON COMMIT DROP | " + hidePath + " | commit":          true,
	"CREATE GLOBAL TEMPORARY TABLE x ()":                                            true,
	"CREATE TABLE pg_temp.x ()":                                                     true,
	"CREATE OR REPLACE TEMP VIEW v AS SELECT 1":                                     true,
	"EXPLAIN ANALYZE CREATE TEMP TABLE x AS SELECT 1":                               true,
	`CREATE TEMP TABLE "X" () | DROP TABLE IF EXISTS X, public."X"`:                 true,
	"CREATE TEMP TABLE x () | ALTER TABLE x RENAME TO y | DROP TABLE IF EXISTS x":   true,
	hideUsers + " | begin | DROP TABLE users | rollback":                            true,
	hideUsers + " | !DROP TABLE users; SELECT 1/0":                                  true,
	hideUsers + " | RESET ALL":                                                      true,
	hidePath + " | DISCARD TEMP":                                                    true,
	hidePath + " | begin | RESET ALL | !SELECT 1/0 | !commit":                       true,
	hidePath + " | begin | RESET ALL | !SELECT 1/0 | COMMIT | rollback":             true,
	hidePath + " | RESET ALL; BEGIN; ROLLBACK":                                      true,
	"begin | " + hidePath + " | SAVEPOINT a | RESET ALL | ROLLBACK TO a | commit":   true,
	"begin | " + hidePath + " | COMMIT | rollback":                                  true,
	"begin | COMMIT | " + hidePath + " | rollback":                                  true,
	"!BEGIN; " + hidePath + "; COMMIT; SELECT 1/0":                                  true,
	"begin | " + hidePath + " | SAVEPOINT a | !SELECT 1/0 | ROLLBACK TO a | commit": true,
}

// openOne returns a front with one connection, on which transactions can share.
func openOne(t *testing.T, kind, dsn string) front {
	cfg := sqlcollapse.Config{ShareInTx: true}
	if kind == "pgx" {
		return pgxFront(t, wrap(t, bare(t, dsn, 1), cfg))
	}
	connConfig, err := pgx.ParseConfig(dsn)
	check(t, err)
	cfg.Pool.MaxOpen = 1
	c, err := sqlcollapse.NewConnector(stdlib.GetConnector(*connConfig), vouch(cfg))
	check(t, err)
	return sqlFront(t, sql.OpenDB(c), c)
}

const cachedConstant = "/* sqlcollapse max-age=1h */ SELECT 'row'"

// isCached reports whether a read is answered from the cache.
func isCached(t *testing.T, f front, s session) bool {
	before := f.Stats().Cached
	want(t, "answer", s.read(t.Context(), cachedConstant), "row")
	return f.Stats().Cached > before
}

func transactionsShare(t *testing.T, f front) (cached bool) {
	for range 3 {
		tx, end := f.begin(t.Context())
		cached = isCached(t, f, tx)
		check(t, end(true))
	}
	return cached
}

func wantAltered(t *testing.T, f front, altered bool) {
	want(t, "the server says altered", f.read(t.Context(), isAltered) == "true", altered)
	want(t, "transactions share", transactionsShare(t, f), !altered)
}

func TestOnlyWhatIsLeftChangesASession(t *testing.T) {
	d := newDatabase(t)
	for script, altered := range sessionScripts {
		for _, kind := range []string{"sql", "pgx"} {
			t.Run(kind+"/"+script, func(t *testing.T) {
				f := openOne(t, kind, d.dsn)
				isCached(t, f, f.session)
				s := f.session
				var end func(bool) error
				for call := range strings.SplitSeq(script, " | ") {
					call, fails := strings.CutPrefix(call, "!")
					var err error
					switch call {
					case "begin":
						s, end = f.begin(t.Context())
					case "commit", "rollback":
						err = end(call == "commit")
						s = f.session
					default:
						err = s.exec(t.Context(), call)
					}
					if (err != nil) != fails {
						t.Fatalf("%s: %v", call, err)
					}
				}
				// Others may have read between two calls on the pool.
				wasNeverAltered := !altered && !strings.HasPrefix(script, hideUsers) && !strings.HasPrefix(script, hidePath)
				discards := strings.Contains(script, "DISCARD")
				if altered || wasNeverAltered || discards {
					want(t, "the result is still cached", isCached(t, f, f.session), wasNeverAltered && !discards)
				}
				wantAltered(t, f, altered)
			})
		}
	}
}

func TestDropOfAnUnseenTemporaryTableEvicts(t *testing.T) {
	const (
		hide  = "DO $$ BEGIN CREATE TEMP TABLE pg_am AS SELECT 'temporary' AS amname; END $$"
		query = "/* sqlcollapse max-age=1h */ SELECT min(amname::text) FROM pg_am"
	)
	d := newDatabase(t)
	for _, drop := range []string{"DISCARD TEMP", "discard temporary;", "DROP TABLE pg_temp.pg_am"} {
		for _, kind := range []string{"sql", "pgx"} {
			t.Run(kind+"/"+drop, func(t *testing.T) {
				f := openOne(t, kind, d.dsn+"&default_query_exec_mode=simple_protocol")
				check(t, f.exec(t.Context(), hide))
				f.read(t.Context(), query)
				want(t, "before the drop", f.read(t.Context(), query), "temporary")
				want(t, "cache hits", f.Stats().Cached, 1)
				check(t, f.exec(t.Context(), drop))
				want(t, "after the drop", f.read(t.Context(), query), "brin")
				wantAltered(t, f, false)
			})
		}
	}
}

func TestNestedTransactionUndoesItsSettings(t *testing.T) {
	d := newDatabase(t)
	for _, c := range []struct {
		outer, nested string
		altered       bool
	}{{"SELECT 1", hidePath, false}, {hidePath, "RESET ALL", true}} {
		p := wrap(t, bare(t, d.dsn, 1), sqlcollapse.Config{ShareInTx: true})
		check(t, pgx.BeginFunc(t.Context(), p, func(tx pgx.Tx) error {
			check(t, pgxSession(tx).exec(t.Context(), c.outer))
			nested, err := tx.Begin(t.Context())
			check(t, err)
			check(t, pgxSession(nested).exec(t.Context(), c.nested))
			return nested.Rollback(t.Context())
		}))
		wantAltered(t, pgxFront(t, p), c.altered)
	}
}

func TestCommitOnALentConnectionKeepsSettings(t *testing.T) {
	p := wrap(t, bare(t, newDatabase(t).dsn, 1), sqlcollapse.Config{ShareInTx: true})
	tx, err := p.Begin(t.Context())
	check(t, err)
	check(t, pgxSession(tx).exec(t.Context(), hidePath))
	_, err = tx.Conn().Exec(t.Context(), "COMMIT")
	check(t, err)
	check(t, tx.Rollback(t.Context()))
	wantAltered(t, pgxFront(t, p), true)
}
