package otelcollapse

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sqlcollapse/sqlcollapse"
)

func newProvider() (*sdk.MeterProvider, sdk.Reader) {
	reader := sdk.NewManualReader()
	return sdk.NewMeterProvider(sdk.WithReader(reader)), reader
}

// collect returns each series, as "kind name{attributes}", with its value. A histogram gives a count and a sum.
func collect(t *testing.T, reader sdk.Reader) map[string]float64 {
	t.Helper()
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(kind string, attrs attribute.Set, value float64) {
				got[fmt.Sprintf("%s %s{%s}", kind, m.Name, attrs.Encoded(attribute.DefaultEncoder()))] = value
			}
			sums := map[bool]string{true: "counter", false: "level"}
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range d.DataPoints {
					put(sums[d.IsMonotonic], p.Attributes, float64(p.Value))
				}
			case metricdata.Sum[float64]:
				for _, p := range d.DataPoints {
					put(sums[d.IsMonotonic], p.Attributes, p.Value)
				}
			case metricdata.Gauge[float64]:
				for _, p := range d.DataPoints {
					put("gauge", p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					put("count", p.Attributes, float64(p.Count))
					put("sum", p.Attributes, p.Sum)
				}
			default:
				t.Fatalf("%s is a %T", m.Name, d)
			}
		}
	}
	return got
}

// seriesOf names the series of each field of Stats. A sum of other fields has none, and nor has a text.
var seriesOf = map[string]string{
	"Executions":              "counter sqlcollapse.flight.executed{}",
	"Shared":                  "counter sqlcollapse.call.shared{}",
	"Cached":                  "counter sqlcollapse.call.cached{}",
	"Stale":                   "counter sqlcollapse.call.stale{}",
	"Bypassed":                "",
	"BypassedBy":              "counter sqlcollapse.call.bypassed{sqlcollapse.reason=pinned}",
	"Refused":                 "counter sqlcollapse.call.refused{}",
	"Canceled":                "counter sqlcollapse.call.canceled{}",
	"Failed":                  "counter sqlcollapse.flight.failed{}",
	"TimedOut":                "counter sqlcollapse.flight.timed_out{}",
	"Shareable":               "counter sqlcollapse.call.shareable{}",
	"MissedEvictions":         "counter sqlcollapse.cache.missed_evictions{}",
	"Diverged":                "counter sqlcollapse.call.diverged{}",
	"Inconclusive":            "counter sqlcollapse.call.inconclusive{}",
	"FleetResults":            "counter sqlcollapse.fleet.results{}",
	"FleetErrors":             "counter sqlcollapse.fleet.errors{}",
	"InFlight":                "level sqlcollapse.flight.active{}",
	"Waiters":                 "level sqlcollapse.call.waiting{}",
	"OldestFlight":            "gauge sqlcollapse.flight.oldest_age{}",
	"BufferedBytes":           "level sqlcollapse.buffer.usage{}",
	"CacheBytes":              "level sqlcollapse.cache.usage{}",
	"Pool.MaxOpenConnections": "level db.client.connection.limit{}",
	"Pool.OpenConnections":    "",
	"Pool.InUse":              "level db.client.connection.count{db.client.connection.state=used}",
	"Pool.Idle":               "level db.client.connection.count{db.client.connection.state=idle}",
	"Pool.WaitCount":          "counter sqlcollapse.pool.waits{}",
	"Pool.WaitDuration":       "counter sqlcollapse.pool.wait_time{}",
	"Pool.MaxIdleClosed":      "counter sqlcollapse.pool.closed{sqlcollapse.pool.limit=max_idle}",
	"Pool.MaxIdleTimeClosed":  "counter sqlcollapse.pool.closed{sqlcollapse.pool.limit=max_idle_time}",
	"Pool.MaxLifetimeClosed":  "counter sqlcollapse.pool.closed{sqlcollapse.pool.limit=max_lifetime}",
	"Stream.Enabled":          "",
	"Stream.Following":        "level sqlcollapse.stream.following{}",
	"Stream.Problem":          "",
	"Stream.Remedy":           "",
	"Stream.Lag":              "gauge sqlcollapse.stream.lag{}",
	"Stream.Hits":             "counter sqlcollapse.stream.hits{}",
	"Stream.Evictions":        "counter sqlcollapse.stream.evictions{}",
	"Stream.Rows":             "counter sqlcollapse.stream.rows{}",
	"Stream.Statements":       "counter sqlcollapse.stream.statements{}",
	"Stream.Restarts":         "counter sqlcollapse.stream.restarts{}",
}

func TestEveryFieldOfStatsIsAMetric(t *testing.T) {
	var stats sqlcollapse.Stats
	want := map[string]float64{}
	var fill func(prefix string, v reflect.Value)
	fill = func(prefix string, v reflect.Value) {
		for field, value := range v.Fields() {
			name, n := prefix+field.Name, int64(len(want)+1)
			switch value.Interface().(type) {
			case int, int64:
				value.SetInt(n)
			case bool:
				value.SetBool(true)
				n = 1
			case time.Duration:
				value.SetInt(n * int64(time.Second))
			case map[sqlcollapse.Reason]int64:
				value.Set(reflect.ValueOf(map[sqlcollapse.Reason]int64{sqlcollapse.ReasonPinned: n}))
			default:
				if value.Kind() == reflect.Struct {
					fill(name+".", value)
					continue
				}
			}
			if series, ok := seriesOf[name]; !ok {
				t.Errorf("Stats.%s has no metric", name)
			} else if series != "" {
				want[series] = float64(n)
			}
		}
	}
	fill("", reflect.ValueOf(&stats).Elem())

	provider, reader := newProvider()
	if _, err := observeStats(provider.Meter(""), nil, func() sqlcollapse.Stats { return stats }); err != nil {
		t.Fatal(err)
	}
	if got := collect(t, reader); !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestStreamHasMetricsOnlyIfThereIsOne(t *testing.T) {
	for _, enabled := range []bool{false, true} {
		provider, reader := newProvider()
		stats := sqlcollapse.Stats{Stream: sqlcollapse.StreamStats{Enabled: enabled}}
		if _, err := observeStats(provider.Meter(""), nil, func() sqlcollapse.Stats { return stats }); err != nil {
			t.Fatal(err)
		}
		if following, reported := collect(t, reader)[seriesOf["Stream.Following"]]; following != 0 || reported != enabled {
			t.Errorf("with Enabled %v, following is %v and reported is %v", enabled, following, reported)
		}
	}
}

func TestManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../docs/observing.md")
	if os.IsNotExist(err) {
		t.Skip("the manual is not part of this module's zip")
	}
	name := regexp.MustCompile(`[a-z_]+\.[a-z_.]+`)
	for _, series := range append(slices.Collect(maps.Values(seriesOf)), "sqlcollapse.call.duration") {
		for _, n := range name.FindAllString(series, -1) {
			if !strings.Contains(string(manual), "`"+n+"`") {
				t.Errorf("docs/observing.md lacks %s", n)
			}
		}
	}
}
