package otelcollapse

import (
	"go.opentelemetry.io/otel/metric"

	"github.com/sqlcollapse/sqlcollapse"
)

// streamMetrics are those of Config.Changes.
type streamMetrics struct {
	following, hits, evictions, rows, statements, restarts metric.Int64Observable

	lag metric.Float64Observable
}

func newStreamMetrics(m *maker) streamMetrics {
	return streamMetrics{
		following:  m.level("sqlcollapse.stream.following", "{handle}", "1 while the change stream lets results be cached, and otherwise 0."),
		lag:        m.age("sqlcollapse.stream.lag", "How long ago the change stream last showed that it has every change."),
		hits:       m.counter("sqlcollapse.stream.hits", "{call}", "Calls answered by a cached result that the change stream has shown unchanged."),
		evictions:  m.counter("sqlcollapse.stream.evictions", "{result}", "Cached results that a call has found changed."),
		rows:       m.counter("sqlcollapse.stream.rows", "{row}", "Changed rows that the change stream has read."),
		statements: m.counter("sqlcollapse.stream.statements", "{statement}", "Statements that the change stream has sent."),
		restarts:   m.counter("sqlcollapse.stream.restarts", "{restart}", "Times that the change stream has had to connect again."),
	}
}

// observe reports nothing for a handle with no stream, so that an alert on one that has stopped does not fire there.
func (m streamMetrics) observe(o metric.Observer, common labels, s sqlcollapse.StreamStats) {
	if !s.Enabled {
		return
	}
	var following int64
	if s.Following {
		following = 1
	}
	labelled := common.with()
	o.ObserveInt64(m.following, following, labelled)
	o.ObserveFloat64(m.lag, s.Lag.Seconds(), labelled)
	o.ObserveInt64(m.hits, s.Hits, labelled)
	o.ObserveInt64(m.evictions, s.Evictions, labelled)
	o.ObserveInt64(m.rows, s.Rows, labelled)
	o.ObserveInt64(m.statements, s.Statements, labelled)
	o.ObserveInt64(m.restarts, s.Restarts, labelled)
}
