package drivers_test

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func TestSameAnswersAsBare(t *testing.T) {
	for _, tt := range []struct {
		engine
		schema []string
		reads  []read
	}{
		{pgxEngine, postgresSchema, slices.Concat(postgresReads(pgxEngine), pgxReads)},
		{pgxEngine.with("simple", "&default_query_exec_mode=simple_protocol"), postgresSchema, postgresTypeReads(pgxEngine)},
		{pqEngine, postgresSchema, slices.Concat(postgresReads(pqEngine), pqReads)},
		{mysqlEngine, mysqlSchema, mysqlReads},
		{mysqlEngine.with("interpolated", "?parseTime=true&interpolateParams=true"), mysqlSchema, mysqlReads},
		{sqliteEngine, sqliteSchema, sqliteReads},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			dsn := tt.database(t, tt.schema...)
			wrap := func(cfg sqlcollapse.Config) *sql.DB { return tt.wrapped(t, dsn, cfg) }
			newDifferential(tt.bare(t, dsn), wrap).compareAll(t, tt.reads)
		})
	}
}

// A differential has one handle on a database for each way that rows can reach a caller.
type differential struct {
	bare, sharing, observing, oversize *sql.DB
}

type outcomeKey struct{}

func newDifferential(bare *sql.DB, wrap func(sqlcollapse.Config) *sql.DB) *differential {
	sharing := rig.MaxOpen(1)
	sharing.OnQuery = func(ctx context.Context, ev sqlcollapse.Event) {
		if outcome, ok := ctx.Value(outcomeKey{}).(*sqlcollapse.Outcome); ok {
			*outcome = ev.Outcome
		}
	}
	return &differential{
		bare:      bare,
		sharing:   wrap(sharing),
		observing: wrap(sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}),
		oversize:  wrap(sqlcollapse.Config{MaxResultBytes: 1}),
	}
}

func (d *differential) compareAll(t *testing.T, reads []read) {
	for _, r := range reads {
		t.Run(fmt.Sprintf("%.50s/direct", r.sql), func(t *testing.T) { d.compare(t, r, false) })
		if !r.direct {
			t.Run(fmt.Sprintf("%.50s/prepared", r.sql), func(t *testing.T) { d.compare(t, r, true) })
		}
	}
}

func (d *differential) compare(t *testing.T, r read, prepared bool) {
	ctx := t.Context()
	allowed := sqlcollapse.Allow(ctx)
	want := r.run(ctx, t, d.bare, prepared)
	if want.failed != r.fails {
		t.Fatalf("with %#v the bare driver's answer ends in %q", r.args, want.lines[max(0, len(want.lines)-2):])
	}
	r.run(ctx, t, d.sharing, prepared).mustEqual(t, "alone", want)
	r.run(ctx, t, d.observing, prepared).mustEqual(t, "observed", want)
	r.run(allowed, t, d.oversize, prepared).mustEqual(t, "too large to share", want)

	run, refused := r.bind(t, d.sharing, prepared)
	if refused != nil {
		refused.mustEqual(t, "marked", want)
		return
	}
	var outcomes [3]sqlcollapse.Outcome
	crowd.Run(t, d.sharing, len(outcomes), func(i int) error {
		got := run(context.WithValue(allowed, outcomeKey{}, &outcomes[i]))
		got.mustEqual(t, string(outcomes[i]), want)
		return nil
	})
	roles := map[sqlcollapse.Outcome]int{}
	for _, o := range outcomes {
		roles[o]++
	}
	wantRoles := map[sqlcollapse.Outcome]int{sqlcollapse.OutcomeExecuted: 1, sqlcollapse.OutcomeShared: 2}
	if r.alone {
		// If only its rows show that a read cannot be shared, the call that finds out has executed it.
		if roles[sqlcollapse.OutcomeExecuted] == 1 && r.byRows {
			delete(roles, sqlcollapse.OutcomeExecuted)
			roles[sqlcollapse.OutcomeBypassed]++
		}
		wantRoles = map[sqlcollapse.Outcome]int{sqlcollapse.OutcomeBypassed: 3}
	}
	if !maps.Equal(roles, wantRoles) {
		t.Errorf("with %#v the outcomes are %v, want %v", r.args, roles, wantRoles)
	}
}
