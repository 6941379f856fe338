package otelcollapse

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

type codedError struct{ state, text string }

func (e *codedError) Error() string    { return e.text }
func (e *codedError) SQLState() string { return e.state }

// open returns a database whose queries take a second and answer with their arguments. It fails those that say "broken",
// and answers those that say "tenant" for each of two in turn.
func open(t *testing.T, cfg sqlcollapse.Config) (*sql.DB, *sqlcollapse.Connector) {
	var runs atomic.Int64
	fake := &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		time.Sleep(time.Second)
		if strings.Contains(call.SQL, "broken") {
			return nil, &codedError{"42P01", fmt.Sprint(call.SQL, call.Args)}
		}
		if strings.Contains(call.SQL, "tenant") {
			return fakedb.Row("", runs.Add(1)%2), nil
		}
		return fakedb.Row(fmt.Sprint(call.Args), int64(call.Conn.ID)), nil
	}}
	cfg.Dialect, cfg.Logger = sqlcollapse.DialectPostgres, slog.New(slog.DiscardHandler)
	c, err := sqlcollapse.NewConnector(fake.Connector(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(c)
	t.Cleanup(func() { db.Close() })
	return db, c
}

func register(t *testing.T, c *sqlcollapse.Connector, cfg Config) (unregister func() error) {
	t.Helper()
	unregister, err := Register(c, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return unregister
}

// burst makes n marked calls at once.
func burst(ctx context.Context, db *sql.DB, n int, query string, args ...any) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() { _ = db.QueryRowContext(sqlcollapse.Allow(ctx), query, args...).Scan(new(any), new(any)) })
	}
	wg.Wait()
}

// traced returns the span under which work ran.
func traced(t *testing.T, work func(context.Context)) tracetest.SpanStub {
	exporter := tracetest.NewInMemoryExporter()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)).Tracer("").Start(t.Context(), "request")
	work(ctx)
	span.End()
	return exporter.GetSpans()[0]
}

func encoded(attrs []attribute.KeyValue) string {
	set := attribute.NewSet(attrs...)
	return set.Encoded(attribute.DefaultEncoder())
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, reader := newProvider()
		db, c := open(t, sqlcollapse.Config{})
		register(t, c, Config{MeterProvider: provider, PoolName: "a", Attributes: []attribute.KeyValue{attribute.Int("x", 1)}})
		other, c := open(t, sqlcollapse.Config{})
		register(t, c, Config{MeterProvider: provider})

		burst(t.Context(), db, 5, "SELECT 1")
		burst(t.Context(), other, 3, "SELECT broken")
		burst(t.Context(), other, 1, "SELECT price()")

		const a, b = "db.client.connection.pool.name=a,", "db.client.connection.pool.name=default"
		const failure = ",db.response.status_code=42P01,error.type=*otelcollapse.codedError,"
		got := collect(t, reader)
		for series, want := range map[string]float64{
			"counter sqlcollapse.call.shared{" + a + "x=1}":                                    4,
			"count sqlcollapse.call.duration{" + a + "sqlcollapse.outcome=executed,x=1}":       1,
			"count sqlcollapse.call.duration{" + a + "sqlcollapse.outcome=shared,x=1}":         4,
			"sum sqlcollapse.call.duration{" + a + "sqlcollapse.outcome=shared,x=1}":           4,
			"counter sqlcollapse.call.shared{" + b + "}":                                       2,
			"counter sqlcollapse.flight.failed{" + b + "}":                                     1,
			"count sqlcollapse.call.duration{" + b + failure + "sqlcollapse.outcome=shared}":   2,
			"counter sqlcollapse.call.bypassed{" + b + ",sqlcollapse.reason=unknown_function}": 1,
		} {
			if got[series] != want {
				t.Errorf("%s = %v, want %v", series, got[series], want)
			}
		}
		if _, ok := got["level db.client.connection.limit{"+b+"}"]; ok {
			t.Error("a pool with no limit reports one")
		}
	})
}

func TestSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, c := open(t, sqlcollapse.Config{Mode: sqlcollapse.ModeObserve})
		register(t, c, Config{MeterProvider: noop.NewMeterProvider()})
		span := traced(t, func(ctx context.Context) {
			burst(ctx, db, 2, "TABLE t")
			c.SetMode(sqlcollapse.ModeMarked)
			burst(ctx, db, 2, "SELECT 1")
			burst(ctx, db, 1, "SELECT price()")
			burst(ctx, db, 1, "SELECT broken")
		})
		if got := encoded(span.Attributes); got != "sqlcollapse.outcome=executed" {
			t.Errorf("the span has %s, want the last outcome alone", got)
		}
		var got []string
		for _, e := range span.Events {
			got = append(got, e.Name+" "+encoded(e.Attributes))
		}
		if twins := strings.Join(got[:2], " "); strings.Count(twins, "shareable=true") != 1 || strings.Count(twins, "inconclusive=true") != 1 {
			t.Errorf("two observed twins on different connections gave %s", twins)
		}
		want := []string{
			"sqlcollapse.query db.query.text=SELECT ?,sqlcollapse.outcome=executed,sqlcollapse.waiters=2",
			"sqlcollapse.query db.query.text=SELECT ?,sqlcollapse.outcome=shared,sqlcollapse.waiters=2",
			"sqlcollapse.query db.query.text=SELECT broken,db.response.status_code=42P01,error.type=*otelcollapse.codedError," +
				"sqlcollapse.outcome=executed,sqlcollapse.waiters=1",
			"sqlcollapse.query db.query.text=SELECT price(),sqlcollapse.detail=price,sqlcollapse.outcome=bypassed," +
				"sqlcollapse.reason=unknown_function",
		}
		if got = slices.Sorted(slices.Values(got[2:])); !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestAlertOnDivergedFiresInModeMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, reader := newProvider()
		db, c := open(t, sqlcollapse.Config{})
		register(t, c, Config{MeterProvider: provider})
		var events string
		for _, e := range traced(t, func(ctx context.Context) {
			for range 10 {
				burst(ctx, db, 2, "TABLE tenant")
			}
		}).Events {
			events += encoded(e.Attributes)
		}
		if !strings.Contains(events, "sqlcollapse.diverged=true") {
			t.Errorf("the span's events have %s", events)
		}
		if n := collect(t, reader)["counter sqlcollapse.call.diverged{db.client.connection.pool.name=default}"]; n != 5 {
			t.Errorf("the counter is %v, want 5", n)
		}
	})
}

func TestMetricsByNameAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, reader := newProvider()
		db, c := open(t, sqlcollapse.Config{})
		register(t, c, Config{MeterProvider: provider, MaxStatementNames: 2})
		span := traced(t, func(ctx context.Context) {
			for _, name := range []string{"A", "B", "C", "A", "D"} {
				burst(ctx, db, 1, "-- name: "+name+" :one\nSELECT 1")
			}
			burst(ctx, db, 1, "SELECT 1")
		})
		got := map[string]float64{}
		for series, n := range collect(t, reader) {
			if _, name, ok := strings.Cut(series, "statement.name="); ok && strings.HasPrefix(series, "count ") {
				got[strings.TrimSuffix(name, "}")] = n
			}
		}
		if want := map[string]float64{"A": 2, "B": 1, "(other)": 2, "(unnamed)": 1}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if last := encoded(span.Events[4].Attributes); !strings.Contains(last, "sqlcollapse.statement.name=D") {
			t.Errorf("a span's event has %s, want the name even beyond the bound", last)
		}
	})
}

func TestNoSecretIsRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, reader := newProvider()
		db, c := open(t, sqlcollapse.Config{})
		register(t, c, Config{MeterProvider: provider})
		span := traced(t, func(ctx context.Context) {
			for _, mode := range []sqlcollapse.Mode{sqlcollapse.ModeMarked, sqlcollapse.ModeObserve, sqlcollapse.ModeOff} {
				c.SetMode(mode)
				for _, what := range []string{"a", "broken", "price(a)", "a /* sqlcollapse hunter2 */"} {
					query := "SELECT " + what + " FROM t /* hunter2 */ WHERE b = 'hunter2' AND c = $1 -- hunter2"
					burst(sqlcollapse.WithScope(ctx, "hunter2"), db, 2, query, "hunter2")
				}
			}
		})
		all := fmt.Sprint(collect(t, reader), span.Status, encoded(span.Attributes))
		for _, e := range span.Events {
			all += e.Name + encoded(e.Attributes)
		}
		if len(span.Events) != 24 || !strings.Contains(all, "42P01") || strings.Contains(all, "hunter2") {
			t.Errorf("%d span events, and this:\n%s", len(span.Events), all)
		}
	})
}

func TestErrorsAreNamed(t *testing.T) {
	for _, tc := range []struct {
		err             error
		wantType, state string
	}{
		{sqlcollapse.ErrOverloaded, "sqlcollapse.ErrOverloaded", ""},
		{sqlcollapse.ErrTimeout, "sqlcollapse.ErrTimeout", ""},
		{fmt.Errorf("dial: %w", context.DeadlineExceeded), "context.DeadlineExceeded", ""},
		{context.Canceled, "context.Canceled", ""},
		{fmt.Errorf("%w", &codedError{state: "08006"}), "*fmt.wrapError", "08006"},
		{&codedError{state: "alice"}, "*otelcollapse.codedError", ""},
		{&codedError{state: "4111111111111111"}, "*otelcollapse.codedError", ""},
	} {
		if gotType, state := errorType(tc.err), statusCode(tc.err); gotType != tc.wantType || state != tc.state {
			t.Errorf("%#v: got %q %q, want %q %q", tc.err, gotType, state, tc.wantType, tc.state)
		}
	}
}

func TestUnregister(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, reader := newProvider()
		db, c := open(t, sqlcollapse.Config{})
		unregister := register(t, c, Config{MeterProvider: provider})
		if len(collect(t, reader)) == 0 {
			t.Fatal("no metrics")
		}
		if err := errors.Join(unregister(), unregister()); err != nil {
			t.Fatal(err)
		}
		span := traced(t, func(ctx context.Context) { burst(ctx, db, 2, "SELECT 1") })
		if got := collect(t, reader); len(got)+len(span.Events) > 0 {
			t.Errorf("still reported: %v, %v", got, span.Events)
		}
	})
}

func TestZeroConfigUsesTheGlobalProvider(t *testing.T) {
	provider, reader := newProvider()
	otel.SetMeterProvider(provider)
	defer otel.SetMeterProvider(noop.NewMeterProvider())
	_, c := open(t, sqlcollapse.Config{})
	register(t, c, Config{})
	const want = "counter sqlcollapse.call.shared{db.client.connection.pool.name=default}"
	if got := slices.Collect(maps.Keys(collect(t, reader))); !slices.Contains(got, want) {
		t.Errorf("got %v", got)
	}
}

var errNoGauge = errors.New("no gauges here")

type (
	failingProvider struct{ noop.MeterProvider }
	failingMeter    struct{ noop.Meter }
)

func (failingProvider) Meter(string, ...metric.MeterOption) metric.Meter { return failingMeter{} }

func (failingMeter) Float64ObservableGauge(string, ...metric.Float64ObservableGaugeOption) (metric.Float64ObservableGauge, error) {
	return nil, errNoGauge
}

func TestRegisterFails(t *testing.T) {
	if _, err := Register((*sqlcollapse.Connector)(nil), Config{}); err == nil || !strings.Contains(err.Error(), "Connector is nil") {
		t.Errorf("a nil Connector gave %v", err)
	}
	_, c := open(t, sqlcollapse.Config{})
	if _, err := Register(c, Config{MeterProvider: failingProvider{}}); !errors.Is(err, errNoGauge) {
		t.Errorf("a failing meter gave %v", err)
	}
}

func TestRecordingWithoutASpanDoesNotAllocate(t *testing.T) {
	provider, _ := newProvider()
	c, err := newCalls(provider.Meter(""), labels{attribute.Int("x", 1)}, 1)
	if err != nil {
		t.Fatal(err)
	}
	ctx, event := t.Context(), sqlcollapse.Event{Outcome: sqlcollapse.OutcomeShared, Name: "GetUser"}
	if n := testing.AllocsPerRun(100, func() { c.record(ctx, event) }); n > 0 {
		t.Errorf("%v allocations for each call", n)
	}
}
