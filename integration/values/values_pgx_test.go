// Package values_test compares what callers scan from shared rows with what the bare drivers give.
package values_test

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// native is whether database/sql lets pgx fill the destinations. The
// comparisons hold either way.
const native = sqlrows.Flavor == "scan"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A target is a database and a way to connect to it.
type target struct {
	config  *pgx.ConnConfig
	options []stdlib.OptionOpenDB
	wrap    func(driver.Connector) driver.Connector // goes between sqlcollapse and pgx
}

func newTarget(t *testing.T, options ...stdlib.OptionOpenDB) target {
	return target{config: must(pgx.ParseConfig(testserver.Postgres(t))), options: options}
}

func (to target) connector() driver.Connector {
	c := stdlib.GetConnector(*to.config, to.options...)
	if to.wrap != nil {
		return to.wrap(c)
	}
	return c
}

func (to target) bare(t *testing.T) *sql.DB {
	db := sql.OpenDB(to.connector())
	t.Cleanup(func() { db.Close() })
	return db
}

// wrapped returns a database with one real connection.
func (to target) wrapped(t *testing.T, cfg sqlcollapse.Config) (*sql.DB, *sqlcollapse.Connector) {
	cfg.Pool.MaxOpen = 1
	cfg.OnQuery = func(ctx context.Context, e sqlcollapse.Event) {
		if into, ok := ctx.Value(eventKey{}).(*sqlcollapse.Event); ok {
			*into = e
		}
	}
	c := must(sqlcollapse.NewConnector(to.connector(), cfg))
	db := sql.OpenDB(c)
	t.Cleanup(func() { db.Close() })
	return db, c
}

type eventKey struct{}

// A probe is a query and the destinations to try on its rows.
type probe struct {
	query string
	dests []reflect.Type
	want  []scanned
}

// runsAlone reports whether the probe reads an array, row or range of a type that pgx does not know.
func (p *probe) runsAlone() bool {
	column := p.want[0].value.(sql.ColumnType)
	_, err := strconv.Atoi(column.DatabaseTypeName())
	scalar := strings.Contains(p.query, `::"Mood" AS`) || strings.Contains(p.query, "NULL::person")
	return native && err == nil && !scalar
}

// scanned is one thing that a caller saw.
type scanned struct {
	what  string
	value any
	err   string
}

// With tightLimit, row 1 is buffered and row 24 is live.
const tightLimit = 2600

func newProbe(id int, expr string, dests ...reflect.Type) *probe {
	return &probe{dests: dests, query: fmt.Sprintf(
		`SELECT /* sqlcollapse */ n AS n%d, %s AS v, ARRAY[n], n, n FROM generate_series(1, 24) n`, id, expr)}
}

// read scans some of the rows, so that a replay has to skip the others.
func (p *probe) read(ctx context.Context, db *sql.DB) (all []scanned, e sqlcollapse.Event) {
	rows, err := db.QueryContext(context.WithValue(ctx, eventKey{}, &e), p.query)
	if err != nil {
		return []scanned{{what: "query", err: err.Error()}}, e
	}
	defer rows.Close()
	c := must(rows.ColumnTypes())[1]
	all = append(all, scanned{what: "column", value: *c})
	for n := 1; rows.Next(); n++ {
		for i, typ := range p.dests {
			if n != 1 && n != 24 && (n+i)%11 != 0 || typ == to[spoiler]() || typ == to[[]spoiler]() || typ == to[sql.RawBytes]() {
				continue
			}
			all = append(all, scanInto(rows, n, typ))
		}
		// These come last: on bare pgx the one ruins the row, and the other ends its scans.
		last := []reflect.Type{to[spoiler](), to[[]spoiler](), to[sql.RawBytes]()}[n%3]
		if slices.Contains(p.dests, last) {
			all = append(all, scanInto(rows, n, last))
		}
	}
	return append(all, scanned{what: "end", err: fmt.Sprint(rows.Err())}), e
}

func scanInto(rows *sql.Rows, n int, typ reflect.Type) scanned {
	dest, other := reflect.New(typ), new(any)
	s := scanned{what: fmt.Sprintf("row %d into %v", n, typ)}
	if err := rows.Scan(other, dest.Interface(), other, other, other); err != nil {
		s.err = err.Error()
	} else if raw, ok := dest.Interface().(*sql.RawBytes); ok {
		s.value = bytes.Clone(*raw)
	} else {
		s.value = dest.Elem().Interface()
	}
	return s
}

// check compares a call with the bare driver's, and returns its event.
func (p *probe) check(ctx context.Context, t *testing.T, db *sql.DB) sqlcollapse.Event {
	got, e := p.read(ctx, db)
	for i, want := range p.want {
		if i >= len(got) || !reflect.DeepEqual(got[i], want) {
			t.Errorf("%s (%s):\n got %+v\nwant %+v", p.query, e.Outcome, got[min(i, len(got)-1)], want)
			break
		}
	}
	return e
}

// probes returns the table, with the bare driver's answers.
func probes(t *testing.T, bare *sql.DB, customized bool) (all []*probe) {
	for i, c := range cases {
		own := newProbe(i, c.expr, c.dests...)
		if own.want, _ = own.read(t.Context(), bare); native && customized {
			for _, s := range own.want[:len(own.want)-1] {
				if s.err != "" {
					t.Errorf("bare pgx refuses %s: %+v", c.expr, s)
					break
				}
			}
		}
		all = append(all, newProbe(i, c.expr, slices.Concat(c.dests, everywhere)...))
	}
	for _, c := range refused {
		if native || c.dest != to[loop]() { // database/sql would follow it forever
			all = append(all, newProbe(len(all), c.expr, c.dest))
		}
	}
	for i, p := range all {
		if p.want, _ = p.read(t.Context(), bare); len(p.want) < 3 || i >= len(cases) && p.want[1].err == "" {
			t.Fatalf("%s on bare pgx: %+v", p.query, p.want)
		}
	}
	return all
}

func TestSameAsBarePgx(t *testing.T) {
	base := newTarget(t)
	must(base.bare(t).Exec(schema))
	for _, setup := range []struct {
		name       string
		mode       pgx.QueryExecMode
		customized bool
	}{
		{"default types", pgx.QueryExecModeCacheStatement, false},
		{"own types", pgx.QueryExecModeCacheStatement, true},
		{"own types, simple protocol", pgx.QueryExecModeSimpleProtocol, true},
	} {
		t.Run(setup.name, func(t *testing.T) {
			pg := target{config: base.config.Copy()}
			pg.config.DefaultQueryExecMode = setup.mode
			if setup.customized {
				pg.options = append(pg.options, stdlib.OptionAfterConnect(customize))
			}
			compare(t, pg, probes(t, pg.bare(t), setup.customized))
		})
	}
}

func compare(t *testing.T, pg target, probes []*probe) {
	shared := slices.DeleteFunc(slices.Clone(probes), (*probe).runsAlone)
	each := func(ctx context.Context, t *testing.T, db *sql.DB, want sqlcollapse.Outcome, why sqlcollapse.Reason) {
		for _, p := range shared {
			if e := p.check(ctx, t, db); e.Outcome != want || e.Reason != why {
				t.Errorf("%s: %s for reason %q, want %s for %q", p.query, e.Outcome, e.Reason, want, why)
			}
		}
	}
	t.Run("types unknown to pgx", func(t *testing.T) {
		db, _ := pg.wrapped(t, sqlcollapse.Config{})
		for _, p := range probes {
			if p.runsAlone() {
				if e := p.check(t.Context(), t, db); e.Reason != sqlcollapse.ReasonUncopyable {
					t.Errorf("%s: %s for reason %q", p.query, e.Outcome, e.Reason)
				}
			}
		}
	})
	t.Run("alone", func(t *testing.T) {
		db, _ := pg.wrapped(t, sqlcollapse.Config{})
		each(sqlcollapse.Bypass(t.Context()), t, db, sqlcollapse.OutcomeBypassed, sqlcollapse.ReasonBypass)
	})
	t.Run("observed", func(t *testing.T) {
		db, _ := pg.wrapped(t, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
		for _, p := range probes {
			p.check(t.Context(), t, db)
		}
	})
	t.Run("oversize", func(t *testing.T) {
		db, _ := pg.wrapped(t, sqlcollapse.Config{MaxResultBytes: tightLimit})
		each(t.Context(), t, db, sqlcollapse.OutcomeExecuted, sqlcollapse.ReasonOversize)
	})
	t.Run("kept", func(t *testing.T) {
		db, _ := pg.wrapped(t, sqlcollapse.Config{})
		ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour))
		each(ctx, t, db, sqlcollapse.OutcomeExecuted, "")
		each(ctx, t, db, sqlcollapse.OutcomeCached, "")
	})
	t.Run("waiters", func(t *testing.T) {
		db, c := pg.wrapped(t, sqlcollapse.Config{})
		together(t, db, c, shared)
		if s := c.Stats(); s.Executions != int64(len(shared)) || s.Shared != int64((callers-1)*len(shared)) {
			t.Errorf("%d queries: %+v", len(shared), s)
		}
	})
	t.Run("another process", func(t *testing.T) {
		fleet := new(mailbox)
		sender, _ := pg.wrapped(t, sqlcollapse.Config{Fleet: fleet})
		each(t.Context(), t, sender, sqlcollapse.OutcomeExecuted, "")
		db, c := pg.wrapped(t, sqlcollapse.Config{Fleet: struct{ *mailbox }{fleet}}) // each process has its own Fleet
		var calls sync.WaitGroup
		for range 2 {
			calls.Go(func() { each(t.Context(), t, db, sqlcollapse.OutcomeShared, "") })
		}
		calls.Wait()
		if s := c.Stats(); s.Executions != 0 {
			t.Errorf("the receiver executed: %+v", s)
		}
	})
}

const callers = 3

// together holds the only connection until all callers of all probes wait.
func together(t *testing.T, db *sql.DB, c *sqlcollapse.Connector, probes []*probe) {
	tx := must(db.Begin())
	var calls sync.WaitGroup
	for _, p := range slices.Repeat(probes, callers) {
		calls.Go(func() { p.check(t.Context(), t, db) })
	}
	for c.Stats().Waiters < callers*len(probes) && !t.Failed() {
		time.Sleep(time.Millisecond)
	}
	if err := tx.Rollback(); err != nil {
		t.Error(err)
	}
	calls.Wait()
}

// A mailbox is a fleet in which the first result for a key answers all later calls.
type mailbox struct{ results sync.Map }

func (*mailbox) Attach() func() { return func() {} }

func (m *mailbox) Join(_ context.Context, call sqlcollapse.FleetCall) (sqlcollapse.FleetAnswer, error) {
	if data, ok := m.results.Load(call.Key); ok {
		return sqlcollapse.FleetAnswer{Result: data.([]byte), Sent: time.Now(), Arrived: time.Now()}, nil
	}
	return sqlcollapse.FleetAnswer{Lease: lease{m, call.Key}}, nil
}

type lease struct {
	*mailbox
	key [32]byte
}

func (l lease) Publish(data []byte, _ time.Time, _ time.Duration) { l.results.Store(l.key, data) }
func (lease) Fail()                                               {}
func (lease) Decline()                                            {}
func (lease) HandOver()                                           {}
