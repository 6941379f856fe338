package engine_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestManualIsCompiled(t *testing.T) {
	doccheck.Quoted(t, "../../docs/consistency.md", "manual_test.go")
	doccheck.Quoted(t, "../../docs/tags.md", "manual_test.go")
	doccheck.Quoted(t, "../../docs/limits.md", "manual_test.go")
}

const (
	readPrice  = "SELECT /* sqlcollapse max-age=1m tag=price:$1 */ cents FROM prices WHERE id = $1"
	writePrice = "UPDATE /* sqlcollapse tag=price:$2 */ prices SET cents = $1 WHERE id = $2"
)

const writePrices = `
	UPDATE /* sqlcollapse tag=price:$1 */ prices SET cents = 0 WHERE id = ANY($1)
`

const deleteProduct = `
	DELETE /* sqlcollapse tag=product:$1 tag=price:$1 */ FROM products WHERE id = $1
`

const (
	readAnyPrice = "SELECT /* sqlcollapse max-age=1m tag=price:$1 tag=prices */ cents FROM prices WHERE id = $1"
	raiseAll     = "UPDATE /* sqlcollapse tag=prices */ prices SET cents = cents + 10"
)

func forTenant(ctx context.Context, tenant string) context.Context {
	ctx = sqlcollapse.WithTags(ctx, "tenant:"+tenant)
	return ctx
}

func TestManualsTags(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.ask(forTenant(bg, "a"), readPrice, 7).gets(1)
		r.exec(bg, writePrice, 450, 7)
		r.ask(forTenant(bg, "a"), readPrice, 7).gets(2)
		r.exec(forTenant(bg, "a"), update)
		r.ask(forTenant(bg, "a"), readPrice, 7).gets(3)
		r.fake.CheckArg = acceptAll
		r.exec(bg, writePrices, []int64{6, 7})
		r.ask(forTenant(bg, "a"), readPrice, 7).gets(4)
	})
}

func TestManualsCascadeAndBulkWrite(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.ask(bg, readAnyPrice, 7).gets(1)
		r.exec(bg, deleteProduct, 8)
		r.ask(bg, readAnyPrice, 7).gets(1)
		r.exec(bg, deleteProduct, 7)
		r.ask(bg, readAnyPrice, 7).gets(2)
		r.exec(bg, raiseAll)
		r.ask(bg, readAnyPrice, 7).gets(3)
	})
}

func strictByContext(ctx context.Context, db *sql.DB, id int) *sql.Row {
	row := db.QueryRowContext(sqlcollapse.Allow(ctx, sqlcollapse.Strict()), "SELECT role FROM members WHERE id = $1", id)
	return row
}

func strictByComment(ctx context.Context, db *sql.DB, id int) *sql.Row {
	row := db.QueryRowContext(ctx, "SELECT /* sqlcollapse strict */ role FROM members WHERE id = $1", id)
	return row
}

func TestManualsStrictReadsIgnoreTheCache(t *testing.T) {
	db := must(sqlcollapse.Open("manual", "", sqlcollapse.Config{Defaults: []sqlcollapse.Option{sqlcollapse.MaxAge(time.Hour)}}))
	defer db.Close()
	for _, read := range []func(context.Context, *sql.DB, int) *sql.Row{strictByContext, strictByComment} {
		for range 2 {
			_ = read(bg, db, 7).Scan() // only the count matters
		}
	}
	c, _ := sqlcollapse.ConnectorOf(db)
	equal(t, "executions", c.Stats().Executions, 4)
}

func openWithLimits(driverName, dsn string) (*sql.DB, error) {
	db, err := sqlcollapse.Open(driverName, dsn, sqlcollapse.Config{
		Pool:    sqlcollapse.Pool{MaxOpen: 20, MaxIdle: 5, MaxLifetime: time.Hour},
		Timeout: 10 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(1000) // these are virtual, and hold no real connection
	return db, nil
}

func init() { sql.Register("manual", new(fakedb.DB).Driver()) }

func TestAdvisedLimitsAreValid(t *testing.T) {
	db := must(openWithLimits("manual", ""))
	defer db.Close()
	c, _ := sqlcollapse.ConnectorOf(db)
	equal(t, "the limit", c.Stats().Pool.MaxOpenConnections, 20)
}

// The tables under "One race" in docs/consistency.md.
func TestOneRace(t *testing.T) {
	for _, c := range []struct {
		level          string
		own, elsewhere int64
	}{{"relaxed", 1, 1}, {"", 2, 1}, {"strict", 2, 2}} {
		for maxOpen, secondSent := range map[int]time.Duration{0: 40 * ms, 4: 100 * ms} {
			for _, own := range []bool{true, false} {
				runPoolCase(t, c.level, pooled(maxOpen), func(r *rig) {
					a, want := r.read(allow()), c.elsewhere
					if r.at(30 * ms); own {
						r.write()
						want = c.own
					}
					r.at(40 * ms)
					r.ask(bg, "/* sqlcollapse "+c.level+" */"+query).gets(want)
					a.gets(1).at(100 * ms)
					r.wantSent([]time.Duration{0, secondSent}[:want]...)
				})
			}
		}
	}
}
