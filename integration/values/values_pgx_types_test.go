package values_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/drivers/crowd"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

type zoneKey struct{}

// A hook may register types before any query. A result goes on scanning with
// those that it was read under.
func TestTypesThatChange(t *testing.T) {
	pg := newTarget(t, stdlib.OptionResetSession(func(ctx context.Context, conn *pgx.Conn) error {
		if loc, ok := ctx.Value(zoneKey{}).(*time.Location); ok {
			setZone(conn.TypeMap(), loc)
		}
		return nil
	}))
	bare := pg.bare(t)
	db, _ := pg.wrapped(t, sqlcollapse.Config{Defaults: []sqlcollapse.Option{sqlcollapse.MaxAge(time.Hour)}})
	// The hook does not run on a new connection.
	if err := errors.Join(bare.Ping(), db.Ping()); err != nil {
		t.Fatal(err)
	}
	p := newProbe(0, `ARRAY[timestamptz '2024-07-06 12:00+02']`, to[[]time.Time]())
	for _, want := range []sqlcollapse.Outcome{sqlcollapse.OutcomeExecuted, sqlcollapse.OutcomeCached} {
		for _, zone := range []string{"Asia/Tokyo", "Africa/Lagos", "Asia/Dubai"} {
			ctx := context.WithValue(sqlcollapse.WithScope(t.Context(), zone), zoneKey{}, must(time.LoadLocation(zone)))
			p.want, _ = p.read(ctx, bare)
			if native && p.want[1].value.([]time.Time)[0].Location().String() != zone {
				t.Fatalf("the hook had no effect: %v", p.want[1])
			}
			if e := p.check(ctx, t, db); e.Outcome != want {
				t.Errorf("%s: %s, want %s", zone, e.Outcome, want)
			}
		}
	}
}

// brokenDates is a codec that cannot give database/sql a date.
type brokenDates struct{ pgtype.DateCodec }

func (c brokenDates) PlanScan(m *pgtype.Map, oid uint32, format int16, dest any) pgtype.ScanPlan {
	if _, ok := dest.(*pgtype.Date); ok {
		return c
	}
	return c.DateCodec.PlanScan(m, oid, format, dest)
}

func (brokenDates) Scan([]byte, any) error { return errors.New("broken date") }

// Since Go 1.27 a cell that does not decode fails only the scans that need it, so its rows are not shared.
func TestErrors(t *testing.T) {
	pg := newTarget(t, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "date", OID: pgtype.DateOID, Codec: brokenDates{}})
		return nil
	}))
	bare := pg.bare(t)
	db, c := pg.wrapped(t, sqlcollapse.Config{Fleet: new(mailbox)})
	probes := []*probe{
		newProbe(0, `date '2024-02-29'`, to[time.Time](), to[nativeDate]()),
		newProbe(1, `ARRAY[1 / (n - 20)]`, to[[]int](), to[string]()),
	}
	for _, p := range probes {
		p.want, _ = p.read(t.Context(), bare)
	}
	if want := probes[0].want; native && (want[1].err == "" || want[2].err != "") {
		t.Fatalf("bare pgx: %+v", want)
	}
	together(t, db, c, probes[1:])
	together(t, db, c, probes[1:])
	if s := c.Stats(); s.Executions != 2 {
		t.Errorf("a result with an error was published: %+v", s)
	}
	together(t, db, c, probes[:1])

	for _, dest := range []any{nil, (*[]int)(nil), (*int)(nil), []int{}, 1, map[string]any{}} {
		const query = `SELECT /* sqlcollapse */ ARRAY[1]`
		if got, want := db.QueryRow(query).Scan(dest), bare.QueryRow(query).Scan(dest); got == nil || got.Error() != want.Error() {
			t.Errorf("into %#v: %v, want %v", dest, got, want)
		}
	}
}

// countingCodec has state, which two scans at once would race for.
type countingCodec struct {
	pgtype.TextCodec
	plans int
}

func (c *countingCodec) PlanScan(m *pgtype.Map, oid uint32, format int16, dest any) pgtype.ScanPlan {
	c.plans++
	return c.TextCodec.PlanScan(m, oid, format, dest)
}

// hidden is another wrapper between sqlcollapse and pgx that passes the rows on.
type hidden struct{ driver.Connector }

func (h hidden) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := h.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return struct{ *stdlib.Conn }{conn.(*stdlib.Conn)}, nil
}

func TestWhichCodecsAndWrappersShare(t *testing.T) {
	base := newTarget(t)
	must(base.bare(t).Exec(`CREATE SCHEMA a; CREATE TYPE a.pair AS (a int, b text); CREATE SCHEMA b; CREATE TYPE b.pair AS (a text)`))
	register := func(name string, oid uint32, codec func() pgtype.Codec) func(context.Context, *pgx.Conn) error {
		return func(_ context.Context, conn *pgx.Conn) error {
			conn.TypeMap().RegisterType(&pgtype.Type{Name: name, OID: oid, Codec: codec()})
			return nil
		}
	}
	spans := tracetest.NewSpanRecorder()
	for _, c := range []struct {
		name, expr string
		dest       reflect.Type
		setup      func(context.Context, *pgx.Conn) error
		wrap       func(driver.Connector) driver.Connector
		alone      bool
	}{
		{
			name: "a codec without state", expr: `ARRAY[1.5]`, dest: to[[]float64](),
			setup: register("numeric", pgtype.NumericOID, func() pgtype.Codec { return struct{ pgtype.NumericCodec }{} }),
		},
		{
			name: "a codec with state", expr: `ARRAY['a']`, dest: to[[]string](), alone: true,
			setup: register("text", pgtype.TextOID, func() pgtype.Codec { return new(countingCodec) }),
		},
		{
			name: "a codec for a binary type", expr: `n::int8`, dest: to[nativeInt](), alone: true,
			setup: register("int8", pgtype.Int8OID, func() pgtype.Codec { return struct{ pgtype.Int8Codec }{} }),
		},
		{
			name: "the name of another built-in type", expr: `n::int8 << 40`, dest: to[nativeInt](),
			setup: register("int4", pgtype.Int8OID, func() pgtype.Codec { return pgtype.Int8Codec{} }),
		},
		{
			name: "one name in two schemas", expr: `ROW(n, 'x')::a.pair`, dest: to[pair](),
			setup: func(ctx context.Context, conn *pgx.Conn) error {
				for _, name := range []string{"a.pair", "b.pair"} {
					typ := must(conn.LoadType(ctx, name))
					typ.Name = "pair"
					conn.TypeMap().RegisterType(typ)
				}
				return nil
			},
		},
		{
			name: "an unknown wrapper", expr: `ARRAY[n]`, dest: to[[]int](), alone: true,
			wrap: func(c driver.Connector) driver.Connector { return hidden{c} },
		},
		{
			name: "otelsql", expr: `ARRAY[n]`, dest: to[[]int](),
			wrap: func(c driver.Connector) driver.Connector {
				provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
				traced := otelsql.WrapDriver(c.Driver(), otelsql.WithTracerProvider(provider))
				return must(traced.(driver.DriverContext).OpenConnector(base.config.ConnString()))
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			pg := target{config: base.config, wrap: c.wrap}
			if c.setup != nil {
				pg.options = append(pg.options, stdlib.OptionAfterConnect(c.setup))
			}
			p := newProbe(0, c.expr, c.dest, to[string]())
			if p.want, _ = p.read(t.Context(), pg.bare(t)); native && p.want[1].err != "" {
				t.Fatalf("bare pgx: %+v", p.want[1])
			}
			db, _ := pg.wrapped(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres})
			ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(time.Hour))
			p.check(ctx, t, db)
			if e := p.check(ctx, t, db); (e.Outcome != sqlcollapse.OutcomeCached) != (c.alone && native) {
				t.Errorf("the second call was %s for reason %q", e.Outcome, e.Reason)
			}
			for _, span := range spans.Ended() {
				if span.Status().Code == codes.Error {
					t.Errorf("span %s has an error that no caller got: %v", span.Name(), span.Events())
				}
			}
		})
	}
}

func TestChosenResultFormats(t *testing.T) {
	pg := newTarget(t)
	db, _ := pg.wrapped(t, sqlcollapse.Config{})
	for _, formats := range []any{pgx.QueryResultFormats{1, 0}, pgx.QueryResultFormatsByOID{pgtype.Int4OID: 1}} {
		var got, want nativeText
		const query = `SELECT /* sqlcollapse */ 1, date '2024-02-29'`
		rig.Must(t, pg.bare(t).QueryRow(query, formats).Scan(new(int), new(any)))
		wantErr := pg.bare(t).QueryRow(query, formats).Scan(new(int), &want)
		if err := db.QueryRow(query, formats).Scan(new(int), &got); got != want || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Errorf("with %#v: got %v, %v, want %v, %v", formats, got, err, want, wantErr)
		}
	}
}

// A document is JSON to pgx only through its registration, since its Value is bytes.
type document map[string]string

func (d document) Value() (driver.Value, error) { return json.Marshal(map[string]string(d)) }

func TestArgumentKeepsItsRegisteredType(t *testing.T) {
	pg := newTarget(t, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterDefaultPgType(document{}, "jsonb")
		return nil
	}))
	pg.config.DefaultQueryExecMode = pgx.QueryExecModeExec
	ask := func(db *sql.DB, options ...sqlcollapse.Option) (text string) {
		ctx := sqlcollapse.Allow(t.Context(), options...)
		rig.Must(t, db.QueryRowContext(ctx, `SELECT $1::text`, document{"a": "b"}).Scan(&text))
		return text
	}
	want := ask(pg.bare(t))
	if want != `{"a":"b"}` {
		t.Fatalf("bare pgx gave %s", want)
	}
	observed, _ := pg.wrapped(t, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
	db, c := pg.wrapped(t, sqlcollapse.Config{})
	keep := sqlcollapse.MaxAge(time.Hour)
	if got := []string{ask(observed), ask(db), ask(db, keep), ask(db, keep)}; !slices.Equal(got, slices.Repeat([]string{want}, 4)) {
		t.Errorf("got %q, want %s", got, want)
	}
	crowd.Run(t, db, callers, func(int) error {
		if got := ask(db, sqlcollapse.Strict()); got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	})
	if s := c.Stats(); s.Cached != 1 || s.Shared != callers-1 {
		t.Errorf("the calls did not share: %+v", s)
	}
}
